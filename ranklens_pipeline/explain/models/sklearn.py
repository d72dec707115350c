"""scikit-learn estimators and pipelines."""

from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.explain.forest import LEAF, Forest, Tree
from ranklens_pipeline.explain.models.base import Batch, Levels, Model, distinct, floats, is_label
from ranklens_pipeline.inputs.arrays import Floats


class SklearnModel(Model):
    """A classifier scores by its decision function, or else the probability of its second class."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self.width = getattr(estimator, "n_features_in_", None)
        if hasattr(estimator, "feature_names_in_"):
            self.names = tuple(estimator.feature_names_in_)
        methods = ("decision_function", "predict_proba", "predict")
        self._predict = getattr(estimator, next(m for m in methods if hasattr(estimator, m)))

    def predict(self, batch: Batch) -> Any:
        if self.names:
            return self._predict(batch.frame().set_axis(self.names, axis="columns"))
        return self._predict(batch.frame().to_numpy() if batch.levels else batch.matrix)

    def levels(self, columns: pa.Table) -> Levels:
        return {i: distinct(column) for i, column in enumerate(columns.columns) if is_label(column)}

    def forest(self) -> Forest | None:
        from sklearn import ensemble, tree

        model, width = self._estimator, self.width or 0
        boosted = ensemble.GradientBoostingRegressor | ensemble.GradientBoostingClassifier
        binned = ensemble.HistGradientBoostingRegressor | ensemble.HistGradientBoostingClassifier
        averaged = (
            ensemble.RandomForestRegressor
            | ensemble.RandomForestClassifier
            | ensemble.ExtraTreesRegressor
            | ensemble.ExtraTreesClassifier
        )
        if isinstance(model, binned) and model.is_categorical_ is None:
            return Forest([_binned_tree(step[0].nodes) for step in model._predictors], width)
        if isinstance(model, boosted):
            members, scale = model.estimators_[:, 0], model.learning_rate
        elif isinstance(model, averaged):
            members, scale = model.estimators_, 1 / len(model.estimators_)
        elif isinstance(model, tree.BaseDecisionTree):
            members, scale = [model], 1.0
        else:
            return None
        return Forest([_tree(member.tree_) for member in members], width, scale=scale, float32=True)

    def own_importance(self) -> Floats | None:
        importances = getattr(self._estimator, "feature_importances_", None)
        return None if importances is None else floats(importances)


def _tree(tree: Any) -> Tree:
    return Tree(
        feature=np.where(tree.children_left < 0, LEAF, tree.feature),
        threshold=tree.threshold,
        left=tree.children_left,
        right=tree.children_right,
        value=tree.value[:, 0, -1],
        missing_left=tree.missing_go_to_left.astype(bool),
    )


def _binned_tree(nodes: Any) -> Tree:
    return Tree(
        feature=np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"]),
        threshold=nodes["num_threshold"],
        left=nodes["left"].astype(np.int64),
        right=nodes["right"].astype(np.int64),
        value=nodes["value"],
        missing_left=nodes["missing_go_to_left"].astype(bool),
    )
