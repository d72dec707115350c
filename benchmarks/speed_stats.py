"""The permutation test and the bootstrap against SciPy: 10,000 resamples, 5 metrics.

python -m benchmarks.speed_stats [--scale]

SciPy's cost is linear in metrics and resamples, so by default it is timed on a part of the work
and scaled up. `--scale` gives it all of the work, which takes about 20 minutes.
"""

import sys

import numpy as np
import pyarrow as pa
from scipy import stats

from benchmarks.harness import call, report
from ranklens_pipeline import inputs
from ranklens_pipeline.metrics import evaluate
from ranklens_pipeline.stats import compare_evaluations

METRICS = ["ndcg@10", "mrr", "map", "precision@5", "recall@3"]
RESAMPLES = 10_000
DEPTH = 10


def evaluations(n_queries, rng):
    """Score two equally good rankers, and put the queries in 1,000 segments."""
    query_ids = pa.array(np.arange(n_queries)).cast(pa.string())
    pairs = {
        "query_id": query_ids.take(np.repeat(np.arange(n_queries), DEPTH)),
        "doc_id": np.tile(np.arange(DEPTH), n_queries),
    }
    grades = rng.choice(4, n_queries * DEPTH, p=[0.6, 0.2, 0.15, 0.05])
    qrels = inputs.qrels(pa.table(pairs | {"relevance": grades}))
    runs = (pa.table(pairs | {"score": rng.normal(grades, 2)}) for _ in range(2))
    queries = pa.table({"query_id": query_ids, "shop": rng.integers(1000, size=n_queries)})
    return [evaluate(run, qrels, METRICS) for run in runs], inputs.queries(queries)


def with_scipy(differences, resamples):
    options = {"n_resamples": resamples, "batch": 4_000_000 // len(differences), "rng": 0}
    flips = stats.permutation_test((differences,), np.mean, permutation_type="samples", **options)
    draws = stats.bootstrap((differences,), np.mean, method="percentile", **options)
    return flips.pvalue, *draws.confidence_interval, draws.standard_error


def errors(row, theirs, resamples):
    """Return the gaps between the two results, in Monte Carlo standard errors."""
    p_value, low, high, spread = theirs
    noise = np.sqrt(1 / resamples + 1 / RESAMPLES)
    # SciPy doubles one tail. A 2.5% quantile of m normal draws errs by 2.67 sd / sqrt(m).
    return (
        abs(row["p_value"] - p_value) / (np.sqrt(p_value * (2 - p_value)) * noise),
        abs(row["ci_low"] - low) / (2.67 * spread * noise),
        abs(row["ci_high"] - high) / (2.67 * spread * noise),
    )


def measure(n_queries, target, n_metrics, resamples):
    rankers, queries = evaluations(n_queries, np.random.default_rng(0))

    def ours(**options):
        return call(lambda: compare_evaluations(*rankers, **options), repeats=3)

    seconds, comparison = ours(interval="bootstrap")
    differences = comparison.per_query["delta"].to_numpy().reshape(len(METRICS), -1)
    peer_seconds, theirs = call(lambda: [with_scipy(d, resamples) for d in differences[:n_metrics]])
    peer_seconds *= len(METRICS) / n_metrics * RESAMPLES / resamples
    report(
        f"permutation test and bootstrap, {n_queries:,} queries: times SciPy",
        peer_seconds / seconds,
        at_least=target,
        detail=f"{seconds:.2f} s against {peer_seconds:.0f} s",
    )
    gaps = [
        errors(row, peer, resamples) for row, peer in zip(comparison.rows, theirs, strict=False)
    ]
    report("  largest gap from SciPy, in Monte Carlo standard errors", np.max(gaps), at_most=3.5)
    for interval in ("padded_t", "bootstrap"):
        plain, _ = ours(interval=interval)
        segmented, _ = ours(interval=interval, by="shop", queries=queries)
        name = f"  1,000 segments over none, {interval} interval"
        report(name, segmented / plain, at_most=10, detail=f"{segmented:.2f} s")


if __name__ == "__main__":
    is_full = "--scale" in sys.argv
    measure(7000, 30, len(METRICS), RESAMPLES if is_full else 4000)
    measure(100_000, 200, *((len(METRICS), RESAMPLES) if is_full else (1, 2000)))
