"""XGBoost boosters and their scikit-learn wrappers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import import_optional
from ranklens_pipeline.explain.forest import LEAF, Forest, Tree
from ranklens_pipeline.explain.models.base import Batch, Levels, Model, floats
from ranklens_pipeline.explain.models.isolation import try_apart
from ranklens_pipeline.inputs.arrays import Floats

_REWRITE = """
import xgboost
sys.stdout.buffer.write(xgboost.Booster(model_file=sys.argv[1]).save_raw("json"))
"""


def read_xgboost(file: Path) -> Model:
    xgboost = import_optional("xgboost", install="xgboost")
    return XGBoostModel(xgboost.Booster(model_file=bytearray(try_apart(_REWRITE, file))))


class XGBoostModel(Model):
    """Scores are margins: a classifier gives log-odds, which rank as its probabilities do."""

    def __init__(self, model: Any) -> None:
        is_wrapper = hasattr(model, "get_booster")
        self._booster = model.get_booster() if is_wrapper else model
        self._missing = model.missing if is_wrapper and model.missing is not None else np.nan
        # A wrapper, and so a file that one saved, predicts with the best round of early stopping.
        stops_early = is_wrapper or self._booster.attr("scikit_learn")
        best = self._booster.attr("best_iteration") if stops_early else None
        self.width = self._booster.num_features()
        self.names = tuple(self._booster.feature_names or (f"f{i}" for i in range(self.width)))
        self._categorical = [i for i, t in enumerate(self._booster.feature_types or ()) if t == "c"]
        # Building the forest checks the trees, which XGBoost would follow out of bounds.
        learner = json.loads(self._booster.save_raw("json"))["learner"]
        self._forest = _forest(learner, self.width, int(best) + 1 if best else None)
        self._rounds = (0, int(best) + 1 if best and self._forest else 0)

    def predict(self, batch: Batch) -> Any:
        import xgboost

        data = xgboost.DMatrix(batch.matrix, missing=self._missing)
        return self._booster.predict(
            data, output_margin=True, iteration_range=self._rounds, validate_features=False
        )

    def levels(self, columns: pa.Table) -> Levels:
        """Before 3.1 a model did not keep its categories, and relied on those of the frame."""
        kept: list[tuple[str, pa.Array]] = []
        if self._categorical and hasattr(self._booster, "get_categories"):
            categories = self._booster.get_categories(export_to_arrow=True)
            kept = [] if categories.empty() else categories.to_arrow()
        if kept:
            return {index: kept[index][1] for index in self._categorical}
        return {
            index: columns[index].combine_chunks().dictionary
            for index in self._categorical
            if pa.types.is_dictionary(columns[index].type)
        }

    def forest(self) -> Forest | None:
        return self._forest if np.isnan(self._missing) else None

    def own_importance(self) -> Floats | None:
        if self._forest is None:
            return None
        gains = self._booster.get_score(importance_type="total_gain")
        return floats([gains.get(name, 0.0) for name in self.names or ()])


def _forest(learner: dict[str, Any], width: int, n_rounds: int | None) -> Forest | None:
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    if int(parameters["num_class"]) > 1 or int(parameters.get("num_target", 1)) > 1:
        raise ValueError("it gives several scores per document; pass a function that joins them")
    if booster["name"] == "gblinear":
        return None
    model = booster.get("gbtree", booster)["model"]
    if any(model["tree_info"]):
        raise ValueError("a tree belongs to an output that the model does not have")
    weights = booster.get("weight_drop") or [1.0] * len(model["trees"])
    trees = [_tree(*pair) for pair in zip(model["trees"], weights, strict=True)]
    n_trees = model["iteration_indptr"][n_rounds] if n_rounds else None
    return Forest(trees[:n_trees], width, float32=True)


def _tree(tree: dict[str, Any], weight: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], dtype=np.float32)
    sets = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    categories = {node: tuple(tree["categories"][at : at + size]) for node, at, size in sets}
    # XGBoost sends the listed categories right, so those splits are mirrored.
    mirrored = np.isin(np.arange(len(left)), list(categories))
    return Tree(
        feature=np.where(left == -1, LEAF, tree["split_indices"]),
        threshold=np.where(mirrored, 0.0, np.nextafter(conditions, np.float32(-np.inf))),
        left=np.where(mirrored, right, left),
        right=np.where(mirrored, left, right),
        value=weight * floats(conditions),
        missing_left=np.array(tree["default_left"], dtype=bool) != mirrored,
        categories=categories,
    )
