"""How long a report takes and how large it is, against Plotly's own export of the same charts."""

import argparse
import json
import re
import tempfile
from pathlib import Path

import plotly.graph_objects as go

from benchmarks import harness
from ranklens_pipeline import demo, report
from tests.report import scenes


def measure(name: str, findings: report.Findings, path: Path) -> None:
    first, _ = harness.call(lambda: report.write_report(path, findings))
    seconds, _ = harness.call(lambda: report.write_report(path, findings), repeats=3)
    page = path.read_text(encoding="utf-8")
    specs = [json.loads(text) for text in re.findall(r'application/json">(.*?)</script>', page)]

    def export_charts() -> None:
        charts = (
            go.Figure(spec).to_html(full_html=False, include_plotlyjs=not index)
            for index, spec in enumerate(specs)
        )
        path.with_name("plotly.html").write_text("".join(charts), encoding="utf-8")

    peer, _ = harness.call(export_charts, repeats=3)
    detail = f"{seconds:.2f} s (first {first:.2f} s) against {peer:.2f} s for {len(specs)} charts"
    harness.report(f"report, {name}: times Plotly's export", peer / seconds, detail=detail)
    harness.report(f"report, {name}: MB", path.stat().st_size / 1e6, at_most=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true", help="add a million queries")
    sizes = [(4000, 25), *[(5000, 200)] * parser.parse_args().scale]
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "report.html"
        measure("the shop", scenes.shop_findings(demo.write_shop(path.parent / "shop")), path)
        for segments, each in sizes:
            findings = scenes.crowded_findings(segments, each, ["ndcg@10", "mrr@10", "precision@1"])
            measure(f"{segments * each:,} queries in {segments:,} segments", findings, path)


if __name__ == "__main__":
    main()
