"""How often the diagnosis finds a planted fault, and how often an importance interval holds."""

import tempfile
from pathlib import Path

import numpy as np

import ranklens_pipeline as rl
from benchmarks import harness
from ranklens_pipeline import demo
from ranklens_pipeline.inputs.features import features

N_SHOPS = 20
N_SAMPLES = 100


def diagnose_a_shop(folder: Path, seed: int) -> tuple[str, list[dict]]:
    """Plant a fault in a random feature and segment. Return that feature, and the suspects."""
    rng = np.random.default_rng(seed)
    feature = str(rng.choice(demo.FAULTY_FEATURES))
    segment = demo.FAULTY_SEGMENTS[rng.integers(len(demo.FAULTY_SEGMENTS))]
    demo.write_shop(folder, seed=seed, faulty_feature=feature, faulty_segment=segment, events=False)
    diagnosis = rl.diagnose(
        folder / "runs/production.trec",
        folder / "runs/candidate.trec",
        folder / "labels",
        segment=dict([segment]),
        queries=folder / "queries.csv",
        features=folder / "features.parquet",
        baseline_model=folder / "models/production.txt",
        candidate_model=folder / "models/next/mobile_regression.txt",
    )
    return feature, diagnosis.suspects.to_pylist()


def planted_faults(folder: Path) -> None:
    outcomes = [diagnose_a_shop(folder, seed) for seed in range(N_SHOPS)]
    shares = [found[0]["share"] for planted, found in outcomes if found[0]["feature"] == planted]
    harness.report(
        f"diagnosis: shops of {N_SHOPS} with the planted feature first",
        len(shares),
        at_least=18,
        detail=f"its share is {min(shares):.0%} to {max(shares):.0%}",
    )


def coverage(folder: Path) -> None:
    """Take the drops over all of a shop's queries for the truth, and measure small samples."""
    explainer = rl.explainer(
        folder / "models/production.txt", features(folder / "features.parquet"), fast_path=True
    )
    for metric in ("ndcg@10", "mrr(rel=3)@10"):
        everything = explainer.importance(metric, repeats=50).rows
        truth = {row["feature"]: row["drop"] for row in everything if row["drop"]}
        for n_queries in (25, 100):
            held = dict.fromkeys(truth, 0)
            for seed in range(N_SAMPLES):
                for row in explainer.importance(metric, max_queries=n_queries, seed=seed).rows:
                    if (feature := row["feature"]) in truth:
                        held[feature] += row["ci_low"] <= truth[feature] <= row["ci_high"]
            harness.report(
                f"importance: 95% intervals that hold, {metric}, {n_queries} queries",
                np.mean([*held.values()]) / N_SAMPLES,
                at_least=0.93,
                detail=f"worst feature {min(held.values()) / N_SAMPLES:.2f}",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        planted_faults(Path(name))
        coverage(Path(name))
