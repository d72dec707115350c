"""Attractiveness predicted for each pair without that pair's own rewards."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio
from ranklens_pipeline.inputs.grouping import ABSENT, PAIR, matching_rows
from ranklens_pipeline.offpolicy.clicks import Clicks
from ranklens_pipeline.offpolicy.exposure import Exposure

if TYPE_CHECKING:
    from ranklens_pipeline.inputs.features import Features

N_FOLDS = 3
MIN_REWARDED_PAIRS = 100
MAX_TRAINING_PAIRS = 100_000
TREES: dict[str, Any] = {
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
"""What makes LightGBM quiet and repeatable."""
# Clicks are noisy labels, so the trees are small and their thresholds random.
REGRESSION = {
    **TREES,
    "objective": "l2",
    "num_leaves": 6,
    "extra_trees": True,
    "learning_rate": 0.2,
}


@dataclass(frozen=True)
class RewardModel:
    prediction: Floats
    error: Floats
    """An upper estimate of each prediction's squared error."""
    examinations: float
    """How many examinations of a document say as much as its prediction."""

    @classmethod
    def of(cls, exposure: Exposure, features: "Features | None", seed: int) -> "RewardModel":
        if features is None or np.count_nonzero(exposure.reward) < MIN_REWARDED_PAIRS:
            prediction = _pooled_means(exposure)
            # Rankers know more than a mean does, so leaning on it would flatter the worse one.
            error, examinations = _relative_error(exposure, prediction), 0.0
        else:
            prediction = _boosted_trees(exposure, features, seed)
            error = _relative_error(exposure, prediction)
            click_noise = exposure.reward_square.sum() / np.abs(exposure.reward).sum()
            examinations = float(ratio(click_noise, error, otherwise=0.0))
        return cls(prediction, error * np.abs(prediction), examinations)


def feature_matrix(features: "Features", clicks: Clicks, pairs: Indices) -> Floats:
    """Return a row for each pair, of NaN where `features` has none."""
    wanted = clicks.pair_ids(pairs)
    row = matching_rows(wanted, features.table)
    if (row == ABSENT).all():
        logged, described = (
            t.select(PAIR).slice(0, 1).to_pylist() for t in (wanted, features.table)
        )
        raise DataError(
            f"The features describe no logged document: the log has {logged[0]}, the features "
            f"{described[0]}. Use the same ids in both."
        )
    columns = [_numbers(features.table[name])[row] for name in features.names]
    return np.where((row == ABSENT)[:, None], np.nan, np.column_stack(columns))


def _numbers(column: pa.ChunkedArray) -> Floats:
    """A category becomes its code, which trees can split well enough for this purpose."""
    if pa.types.is_dictionary(column.type) or pa.types.is_string(column.type):
        column = column.dictionary_encode().combine_chunks().indices
    return np.asarray(column.cast(pa.float64(), safe=False), float)


def _pooled_means(exposure: Exposure) -> Floats:
    """Return the mean of the query's other documents, with a prior at the mean of the log."""
    clicks, prior = exposure.clicks, exposure.examinations_per_reward
    overall = ratio(exposure.reward.sum(), exposure.examined.sum(), otherwise=0.0)
    reward = clicks.by_context(exposure.reward)[clicks.pair_context] - exposure.reward
    examined = clicks.by_context(exposure.examined)[clicks.pair_context] - exposure.examined
    return (reward + prior * overall) / (examined + prior)


def _boosted_trees(exposure: Exposure, features: "Features", seed: int) -> Floats:
    import lightgbm

    clicks, pairs = exposure.clicks, np.flatnonzero(exposure.shown)
    inputs = feature_matrix(features, clicks, pairs)
    label, weight = exposure.attractiveness[pairs], _reliability(exposure)[pairs]
    turn = np.random.default_rng(seed).permutation(len(pairs))
    predicted = np.empty(len(pairs))
    for fold in range(N_FOLDS):
        held_out = turn % N_FOLDS == fold
        train = ~held_out & (turn < MAX_TRAINING_PAIRS)
        data = lightgbm.Dataset(inputs[train], label[train], weight=weight[train])
        trees = lightgbm.train({**REGRESSION, "seed": seed}, data, num_boost_round=40)
        predicted[held_out] = trees.predict(inputs[held_out])
    prediction = np.zeros(clicks.n_pairs)
    prediction[pairs] = predicted
    return prediction


def _reliability(exposure: Exposure) -> Floats:
    """Weigh pairs by their examinations, but let no popular query speak for all."""
    return exposure.examined / (exposure.examined + 10 * exposure.examinations_per_reward)


def _relative_error(exposure: Exposure, prediction: Floats) -> float:
    """Return the squared error per unit of prediction, plus the standard error of that figure.

    It is the scatter of the residuals beyond their click noise, which grows with the mean too.
    """
    residual = exposure.reward - exposure.examined * prediction
    noise = exposure.reward_square - exposure.examined_square * prediction**2
    weight = (exposure.examined + exposure.examinations_per_reward) ** -2.0
    excess = weight * (residual**2 - noise)
    bound = max(excess.sum(), 0) + np.sqrt(np.sum(excess**2))
    scale = np.sum(weight * exposure.examined**2 * np.abs(prediction))
    return float(ratio(bound, scale, otherwise=0.0))
