"""Small, ragged inputs of every shape: seeds, several lists, gaps, zero weights, gold."""

import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl

METRICS = ["ndcg@3", "mrr", "dcg@2"]


def ragged_inputs(rng):
    ids = [f"q{index}" for index in range(rng.choice([1, 2, 6, 25]))]

    def seed():
        rows = [
            {"query_id": query, "list_id": device, "device": device, "doc_id": doc, "rank": rank}
            for query in ids
            for device in ("mobile", "tv")
            if (query, device) == ("q0", "mobile") or rng.random() < 0.7
            for rank, doc in enumerate(rng.permutation([*"abcxy"])[: rng.integers(3, 6)].tolist())
        ]
        return rl.run(pa.Table.from_pylist(rows), list_id="list_id", segments="device")

    def labels(queries):
        return rl.qrels({query: {doc: int(rng.integers(3)) for doc in "abc"} for query in queries})

    rankers = ([seed() for _ in range(rng.integers(1, 3))] for _ in range(2))
    weights = [1, *rng.choice([0, 1, 1e6], len(ids) - 1)]
    options = {
        "by": ["locale", "device", ["device", "locale"]],
        "queries": {
            "query_id": ids,
            "locale": rng.choice(["de", "fi"], len(ids)),
            "weight": weights,
        },
        "gold": labels(ids[: rng.integers(len(ids)) + 1]) if rng.random() < 0.5 else None,
    }
    return (*rankers, labels(ids), METRICS), options


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_figures_are_consistent_and_the_verdict_is_explained(seed):
    given, options = ragged_inputs(np.random.default_rng(seed))
    comparison = rl.compare(*given, **options, resamples=200)
    for metric in METRICS:
        overall, *segments = (row for row in comparison.rows if row["metric"] == metric)
        for cut in {tuple(row["segment"]) for row in segments}:
            parts = [row["contribution"] for row in segments if tuple(row["segment"]) == cut]
            assert sum(parts) == pytest.approx(overall["delta"], abs=1e-9)
    for row in comparison.rows:
        assert row["wins"] + row["ties"] + row["losses"] == row["n_queries"]
        assert row["ci_low"] is None or row["ci_low"] <= row["delta"] <= row["ci_high"]
        assert row["q_value"] is None or 0 < row["p_value"] <= row["q_value"] + 1e-12 <= 1 + 1e-9

    settings = {"improve": "mrr", "protect": {"segment": {"device": "tv"}}}
    decision = rl.decide(comparison, settings=settings)
    assert decision.verdict != "ship"
    assert decision.reasons
    assert decision.next_steps
    assert "nan" not in " ".join(decision.reasons + decision.next_steps).split()
