"""Small catalogues with awkward features, and models trained on them."""

import numpy as np
import pandas as pd

IDS = ["query_id", "doc_id", "relevance"]
NUMERIC = ["match", "price", "stock", "noise"]
MIXED = ["match", "price", "brand", "stock", "size", "noise"]


def catalogue(n_queries=60, n_docs=12, seed=0):
    """`price` has gaps, `stock` has zeros, `brand` is text and `size` a category of numbers."""
    rng = np.random.default_rng(seed)
    n = n_queries * n_docs
    frame = pd.DataFrame(
        {
            "query_id": np.repeat([f"q{i:03}" for i in range(n_queries)], n_docs),
            "doc_id": np.tile([f"d{i}" for i in range(n_docs)], n_queries),
            "match": rng.normal(size=n),
            "price": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "brand": pd.Categorical(rng.choice(["zed", "acme", "mole", "bolt", "kite", None], n)),
            "stock": rng.integers(-2, 3, n).astype(float),
            "size": pd.Categorical(rng.choice([10, 20, 30], n)),
            "noise": rng.normal(size=n),
        }
    )
    utility = (
        2 * frame["match"]
        - frame["price"].fillna(-1.0)
        + frame["brand"].isin(["zed", "bolt"])
        + 0.5 * (frame["stock"] == 0)
        + 0.8 * (frame["size"] == 20)
        + rng.normal(scale=0.5, size=n)
    )
    frame.insert(2, "relevance", np.digitize(utility, np.quantile(utility, [0.5, 0.75, 0.9])))
    return frame


def wide(n_features, n_queries=30, n_docs=10, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(n_queries * n_docs, n_features))
    frame = pd.DataFrame(matrix, columns=[f"x{i}" for i in range(n_features)])
    utility = matrix @ rng.normal(size=n_features) + 2 * matrix[:, 0] * matrix[:, 1]
    return (
        catalogue(n_queries, n_docs)[IDS[:2]]
        .join(frame)
        .assign(relevance=np.digitize(utility, np.quantile(utility, [0.5, 0.75, 0.9])))
    )


def sizes(frame):
    return frame.groupby("query_id", sort=False).size().to_numpy()


def train_lightgbm(frame, columns=MIXED, *, trees=20, unnamed=False, categorical="auto", **more):
    import lightgbm

    parameters = {
        "objective": "lambdarank",
        "num_leaves": 12,
        "min_data_in_leaf": 5,
        "min_data_per_group": 5,
        "cat_smooth": 1,
        "max_cat_to_onehot": 2,
        "num_threads": 1,
        "verbose": -1,
    }
    matrix = frame[columns].to_numpy() if unnamed else frame[columns]
    data = lightgbm.Dataset(
        matrix, frame["relevance"], group=sizes(frame), categorical_feature=categorical
    )
    return lightgbm.train(parameters | more, data, trees)


def to_onnx(booster, path):
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("input", FloatTensorType([None, booster.num_feature()]))]
    path.write_bytes(convert_lightgbm(booster, initial_types=inputs).SerializeToString())
    return path
