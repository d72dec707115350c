"""CatBoost models."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import import_optional
from ranklens_pipeline.explain.forest import LEAF, Forest, Tree
from ranklens_pipeline.explain.models.base import Batch, Levels, Model, distinct, floats
from ranklens_pipeline.explain.models.isolation import try_apart
from ranklens_pipeline.inputs.arrays import Floats

_REHEARSAL = """
import catboost, contextlib, os
model = catboost.CatBoost().load_model(sys.argv[1])
labels = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
columns = range(len(model.feature_names_))
model.predict([["" if i in labels else x for i in columns] for x in [-1e30, 0, 1e30] * 100])
if not labels:
    model.save_model(os.devnull, format="json")
with contextlib.suppress(catboost.CatBoostError):
    model.get_feature_importance(type="PredictionValuesChange")
"""


def read_catboost(file: Path) -> Model:
    catboost = import_optional("catboost", install="catboost")
    try_apart(_REHEARSAL, file)
    return CatBoostModel(catboost.CatBoost().load_model(str(file)))


class CatBoostModel(Model):
    """Scores are raw: a classifier gives log-odds, which rank as its probabilities do."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.names = tuple(model.feature_names_)
        self.width = len(self.names)
        self._labels = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]

    def predict(self, batch: Batch) -> Any:
        import catboost

        data = batch.matrix
        if self._labels:
            data = batch.frame().set_axis(self.names, axis="columns")
        return catboost.CatBoost.predict(self._model, data, prediction_type="RawFormulaVal")

    def levels(self, columns: pa.Table) -> Levels:
        return {index: distinct(columns[index]) for index in self._labels}

    def forest(self) -> Forest | None:
        """Splits on categories use statistics of the training data, which a forest cannot hold."""
        if self._labels:
            return None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            self._model.save_model(str(path), format="json")
            saved = json.loads(path.read_bytes())
        features = saved["features_info"]["float_features"]
        missing_left = np.array([f["nan_value_treatment"] != "AsTrue" for f in features])
        trees = [
            _symmetric_tree(tree, missing_left)
            if "leaf_values" in tree
            else _tree(tree, missing_left)
            for tree in saved.get("oblivious_trees") or saved["trees"]
        ]
        return Forest(trees, len(features), scale=saved["scale_and_bias"][0], float32=True)

    def own_importance(self) -> Floats | None:
        import catboost

        try:
            return floats(self._model.get_feature_importance(type="PredictionValuesChange"))
        except catboost.CatBoostError:  # The model was saved without the weights of its leaves.
            return None


def _symmetric_tree(tree: dict[str, Any], missing_left: Any) -> Tree:
    """Lay the levels out as a heap. The first split is the lowest bit of a leaf's number."""
    splits, leaves = (tree["splits"] or [])[::-1], floats(tree["leaf_values"])
    level_sizes = 2 ** np.arange(len(splits) + 1)
    feature = np.repeat([*(split["float_feature_index"] for split in splits), LEAF], level_sizes)
    nodes = np.arange(len(feature))
    return Tree(
        feature=feature,
        threshold=np.repeat(_borders([*splits, {}]), level_sizes),
        left=2 * nodes + 1,
        right=2 * nodes + 2,
        value=np.concatenate([np.zeros(len(leaves) - 1), leaves]),
        missing_left=missing_left[feature],
    )


def _tree(root: dict[str, Any], missing_left: Any) -> Tree:
    """Number nested nodes breadth first, so that siblings are neighbours."""
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes))
        nodes.extend(node[side] for side in ("left", "right") if "split" in node)
    splits = [node.get("split", {}) for node in nodes]
    feature = np.array([split.get("float_feature_index", LEAF) for split in splits])
    return Tree(
        feature=feature,
        threshold=_borders(splits),
        left=np.array(left),
        right=np.array(left) + 1,
        value=floats([node.get("value", 0.0) for node in nodes]),
        missing_left=missing_left[feature],
    )


def _borders(splits: list[dict[str, Any]]) -> Floats:
    return floats(np.array([split.get("border", 0.0) for split in splits], dtype=np.float32))
