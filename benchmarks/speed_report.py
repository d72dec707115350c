"""How long a report takes to write, and how large it is."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from ranklens_pipeline import demo, report
from tests.report import scenes


def measure(name: str, findings: report.Findings, path: Path) -> None:
    started = time.process_time()
    seconds, _ = harness.call(lambda: report.write_report(path, findings))
    detail = f"{time.process_time() - started:.2f} s of CPU"
    harness.report(f"report, {name}: seconds", seconds, detail=detail)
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
