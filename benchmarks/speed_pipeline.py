"""The whole pipeline: the demo, a gate with nothing to do, and the cost of orchestration.

The peer of the large gate is the same work through the notebook API: `--notebook` runs it.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.harness import DATA, RANKLENS, process, report

FOLDER = DATA / "pipeline"
N_QUERIES, N_DOCUMENTS, N_SHOWN, SHOWS_PER_DAY = 100_000, 20, 10, 200_000
DAYS = [f"2026-03-0{day}" for day in range(1, 8)]
NOISE = {"production": 1.0, "next/better": 0.7, "next/same": 1.0, "next/worse": 1.4}
METRICS = ["ndcg@10", "mrr@10"]
REWARDS = {"click": 1}


def write_project() -> None:
    rng = np.random.default_rng(0)
    grades = rng.choice(4, (N_QUERIES, N_DOCUMENTS), p=[0.55, 0.25, 0.13, 0.07])
    queries = pa.array([f"q{n}" for n in range(N_QUERIES)])
    names = pa.array([f"d{n}" for n in range(N_QUERIES + N_DOCUMENTS)])
    documents = np.arange(N_QUERIES)[:, None] + np.arange(N_DOCUMENTS)
    pairs = {
        "query_id": queries.take(np.arange(N_QUERIES).repeat(N_DOCUMENTS)),
        "doc_id": names.take(documents.ravel()),
    }

    def write(name: str, table: pa.Table) -> None:
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, FOLDER / f"{name}.parquet")

    labels = pa.table({**pairs, "relevance": grades.ravel()})
    write("labels", labels.filter(rng.random(len(labels)) > 0.02))
    devices = rng.choice(["mobile", "desktop", "tablet"], N_QUERIES)
    write("queries", pa.table({"query_id": queries, "device": devices}))
    scores = {name: grades + rng.normal(0, noise, grades.shape) for name, noise in NOISE.items()}
    for name, score in scores.items():
        write(f"runs/{name}", pa.table({**pairs, "score": score.ravel()}))
    for day in DAYS:
        asked = (N_QUERIES * rng.random(SHOWS_PER_DAY) ** 3).astype(int)
        jittered = scores["production"][asked] + rng.normal(0, 1, (SHOWS_PER_DAY, N_DOCUMENTS))
        shown = np.argsort(-jittered)[:, :N_SHOWN]
        items = documents[asked[:, None], shown]
        requests = pa.array([f"{day}-{n}" for n in range(SHOWS_PER_DAY)])
        times = np.datetime64(day, "ms") + np.sort(rng.integers(0, 86_000_000, SHOWS_PER_DAY))
        lists = pa.ListArray.from_arrays(
            np.arange(0, items.size + 1, N_SHOWN), names.take(items.ravel())
        )
        shows = {"request_id": requests, "query_id": queries.take(asked), "ts": times}
        write(f"shows/{day}", pa.table({**shows, "items": lists}))
        chance = (0.02 + 0.15 * grades[asked[:, None], shown]) / np.arange(1, N_SHOWN + 1) ** 0.7
        rows, places = np.nonzero(rng.random(chance.shape) < chance)
        clicks = {
            "request_id": requests.take(rows),
            "doc_id": names.take(items[rows, places]),
            "event": pa.repeat("click", len(rows)),
            "ts": times[rows] + 20_000,
        }
        write(f"feedback/{day}", pa.table(clicks))
    config = {
        "qrels": "labels.parquet",
        "queries": "queries.parquet",
        "baseline": {"run": "runs/production.parquet"},
        "candidates": {"run": "runs/next/*"},
        "metrics": METRICS,
        "segments": ["device"],
        "events": {
            "shows": "shows/*",
            "feedback": "feedback/*",
            "start": DAYS[0],
            "end": DAYS[-1],
            "rewards": REWARDS,
            "window": "5min",
        },
    }
    (FOLDER / "ranklens.yaml").write_text(yaml.safe_dump(config))


def notebook() -> None:
    """What a careful user would write for the same verdicts and reports, storing no table."""
    import ranklens_pipeline as rl
    from ranklens_pipeline import events, explain, offpolicy
    from ranklens_pipeline.config.offpolicy import OffPolicySettings
    from ranklens_pipeline.report import Findings, write_report
    from ranklens_pipeline.stats.top_of_list import top_of_list

    qrels, queries = rl.qrels(FOLDER / "labels.parquet"), rl.queries(FOLDER / "queries.parquet")
    baseline, cut = rl.run(FOLDER / "runs/production.parquet"), {"by": "device", "queries": queries}
    log = rl.impressions_from_events(FOLDER / "shows", FOLDER / "feedback", REWARDS, window="5min")
    statistics, settings = events.click_statistics(log.table, cascade=True), OffPolicySettings()
    propensity = offpolicy.fit_propensity(statistics, settings, queries=queries)
    rows = []
    for path in sorted(FOLDER.glob("runs/next/*")):
        pair = (baseline, rl.run(path))
        comparison = rl.compare(*pair, qrels, METRICS, **cut)
        estimates = offpolicy.estimate_for_gate(
            statistics, pair[:1], pair[1:], propensity, settings, **cut
        )
        decision = rl.decide(comparison, rewards=estimates.evidence)
        findings = Findings(
            candidate=path.stem,
            decision=decision,
            comparison=comparison,
            estimates=estimates,
            diagnosis=explain.diagnose(*pair, qrels, METRICS[0], queries=queries),
            top_of_list=top_of_list(*pair, qrels, METRICS[0]),
            judging_queue=rl.judging_queue(*pair, qrels, METRICS, budget=200, queries=queries),
        )
        write_report(FOLDER / f"{path.stem}.html", findings)
        rows.append({"candidate": path.stem, "verdict": decision.verdict.value})
    print(json.dumps({"rows": rows}))


def verdicts(measured) -> dict[str, str]:
    return {row["candidate"]: row["verdict"] for row in json.loads(measured.stdout)["rows"]}


def gate_twice(name: str, folder: Path):
    shutil.rmtree(folder / ".ranklens", ignore_errors=True)
    command = [*RANKLENS, "gate", "--config", folder, "--format", "json"]
    first, again = (process(*command, exit_codes=(0, 4, 5)) for _ in range(2))
    assert first.stdout == again.stdout
    detail = f"{again.seconds:.1f} s against {first.seconds:.1f} s"
    report(
        f"{name}: unchanged / first run", again.seconds / first.seconds, at_most=0.25, detail=detail
    )
    return first


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report("demo, seconds", process(*RANKLENS, "demo", folder).seconds, at_most=30)
        gate_twice("demo gate", Path(folder))
    if not (FOLDER / "ranklens.yaml").exists():
        write_project()
    gated = gate_twice("100,000-query gate", FOLDER)
    plain = process(sys.executable, "-m", "benchmarks.speed_pipeline", "--notebook")
    assert verdicts(gated) == verdicts(plain), (verdicts(gated), verdicts(plain))
    report(
        "100,000-query gate / the same work in a notebook",
        gated.seconds / plain.seconds,
        at_most=1.25,
        detail=f"{gated.seconds:.1f} s, {gated.peak_gb:.1f} GB against "
        f"{plain.seconds:.1f} s, {plain.peak_gb:.1f} GB",
    )


if __name__ == "__main__":
    notebook() if "--notebook" in sys.argv else main()
