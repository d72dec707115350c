"""Importance against the usual method: one `predict` for each feature and repeat."""

import argparse
import json
import sys
import time

import numpy as np

from benchmarks import harness

FOLDER = harness.DATA / "explain"
N_FEATURES, N_DOCS, N_TREES, REPEATS = 100, 40, 300, 5
NAMES = [f"x{number}" for number in range(N_FEATURES)]


def features(n_queries: int, seed: int = 1):
    """Return a Parquet file of features of fading worth, a few of them with gaps."""
    import pyarrow as pa
    import pyarrow.parquet

    path = FOLDER / f"features-{n_queries}-{seed}.parquet"
    if not path.exists():
        rng, n_rows = np.random.default_rng(seed), n_queries * N_DOCS
        columns = rng.normal(size=(N_FEATURES, n_rows))
        utility = np.arange(1, N_FEATURES + 1) ** -0.7 @ columns + columns[0] * columns[1] / 2
        utility += rng.normal(size=n_rows)
        columns[::10][rng.random((10, n_rows)) < 0.1] = np.nan
        table = {
            "query_id": np.repeat(np.arange(n_queries), N_DOCS),
            "doc_id": np.arange(n_rows),
            "relevance": np.digitize(utility, np.quantile(utility, [0.5, 0.75, 0.9, 0.97])),
            **dict(zip(NAMES, columns, strict=True)),
        }
        FOLDER.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.table(table), path)
    return path


def models():
    """Return a LightGBM ranker, trained on other queries, and its ONNX export."""
    native, export = FOLDER / "ranker.txt", FOLDER / "ranker.onnx"
    if not export.exists():
        import lightgbm
        import pandas as pd
        from onnxmltools import convert_lightgbm
        from onnxmltools.convert.common.data_types import FloatTensorType

        frame = pd.read_parquet(features(1000, seed=0))
        rows = lightgbm.Dataset(frame[NAMES], frame["relevance"], group=[N_DOCS] * 1000)
        booster = lightgbm.train({"objective": "lambdarank", "verbose": -1}, rows, N_TREES)
        booster.save_model(native)
        inputs = [("input", FloatTensorType([None, N_FEATURES]))]
        export.write_bytes(convert_lightgbm(booster, initial_types=inputs).SerializeToString())
    return native, export


def usual_method(n_features: int) -> None:
    """Print the first features' drops in nDCG@10, and the seconds that their shuffles took."""
    import lightgbm
    import pandas as pd

    booster, frame = lightgbm.Booster(model_file=models()[0]), pd.read_parquet(features(1000))
    matrix = np.ascontiguousarray(frame[NAMES])
    grades, rng = frame["relevance"].to_numpy().reshape(-1, N_DOCS), np.random.default_rng(0)
    discounts = 1 / np.log2(np.arange(2, 12))
    ideal = -np.sort(-grades)[:, :10] @ discounts

    def ndcg() -> float:
        top = np.argsort(-booster.predict(matrix).reshape(grades.shape))[:, :10]
        return np.mean(np.take_along_axis(grades, top, axis=1) @ discounts / ideal)

    unshuffled, drops, started = ndcg(), {}, time.perf_counter()
    for column, name in enumerate(NAMES[:n_features]):
        own, values = matrix[:, column].copy(), []
        for _ in range(REPEATS):
            matrix[:, column] = rng.permuted(own.reshape(grades.shape), axis=1).ravel()
            values.append(ndcg())
        matrix[:, column], drops[name] = own, unshuffled - np.mean(values)
    print(json.dumps({"drops": drops, "seconds": time.perf_counter() - started}))


def ours(model, n_queries: int, repeats: int = 1) -> harness.Measured:
    files = ("--model", model, "--features", features(n_queries))
    words = ("explain", *files, "--repeats", REPEATS, "--format", "json")
    return harness.process(*harness.RANKLENS, *words, repeats=repeats)


def against_the_usual_method(n_features: int) -> None:
    """Every feature costs the usual method the same, so a few of them tell its time for all."""
    measured = ours(models()[0], 1000, repeats=2)
    peer = harness.process(sys.executable, "-m", __spec__.name, "--peer", n_features)
    found = json.loads(peer.stdout)
    peer_seconds = peer.seconds + found["seconds"] * (N_FEATURES / n_features - 1)
    rows = {row["feature"]: row for row in json.loads(measured.stdout)["rows"]}
    for name, drop in found["drops"].items():
        # The shuffles differ, and the queries do not, so the two lie well within one interval.
        if abs(drop - rows[name]["drop"]) > rows[name]["ci_high"] - rows[name]["ci_low"]:
            sys.exit(f"The usual method finds a drop of {drop} for {rows[name]}.")
    harness.report(
        "explain: 300 trees, 100 features, 40,000 rows; usual method / ours",
        peer_seconds / measured.seconds,
        at_least=20,
        detail=f"{peer_seconds:.0f} s (from {n_features} features) / {measured.seconds:.1f} s",
    )


def share_inside_onnxruntime(n_queries: int) -> None:
    import ranklens_pipeline as rl
    from ranklens_pipeline.explain.models.onnx import open_session

    session, inside = open_session(models()[1].read_bytes()), []
    run = session.run

    def timed_run(*arguments):
        seconds, outputs = harness.call(lambda: run(*arguments))
        inside.append(seconds)
        return outputs

    session.run, path, explainer = timed_run, features(n_queries), rl.explainer
    seconds, _ = harness.call(lambda: explainer(session, path, progress=None).importance())
    harness.report(
        f"explain: ONNX, {n_queries * N_DOCS:,} rows; share of the time in onnxruntime",
        sum(inside) / seconds,
        at_least=0.8,
        detail=f"{sum(inside):.1f} s of {seconds:.1f} s",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true", help="full sizes, and ten times the rows")
    parser.add_argument("--peer", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        usual_method(arguments.peer)
        return
    against_the_usual_method(N_FEATURES if arguments.scale else 8)
    share_inside_onnxruntime(1000 if arguments.scale else 200)
    if arguments.scale:
        large = ours(models()[0], 10_000)
        detail = f"{large.seconds:.0f} s"
        harness.report("explain: 400,000 rows; peak GB", large.peak_gb, at_most=2, detail=detail)


if __name__ == "__main__":
    main()
