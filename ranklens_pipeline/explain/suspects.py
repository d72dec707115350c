"""The features behind the swaps, summed over the queries that lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.explain.lists import sample_pairs
from ranklens_pipeline.explain.progress import Listener
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.explain.shapley import shapley_values
from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio
from ranklens_pipeline.inputs.features import features as read_features
from ranklens_pipeline.inputs.grouping import ABSENT, PAIR, matching_rows, value_codes

ORDERS = 16
"""Few orders will do for a pair, since the errors of many pairs average out."""


class Ranker(NamedTuple):
    sign: int
    models: Sequence[Any]
    """One for each seed, or none."""
    seeds: Indices
    """The seed behind each swap."""


@dataclass(frozen=True)
class Pushes:
    """How hard each feature lifts each rival over its good document: (swaps, features)."""

    names: tuple[str, ...]
    amounts: Floats

    def strongest(self) -> pa.Array:
        """Return each swap's feature, or null if none pushed that way."""
        return pa.array([None, *self.names], pa.string()).take(self._winners())

    def suspects(self, losses: Floats) -> pa.Table:
        """Give each query a say in proportion to its loss, and divide it among the features."""
        says = ratio(self.amounts, np.abs(self.amounts).sum(axis=1, keepdims=True), otherwise=0)
        totals = losses @ says
        columns = {
            "feature": pa.array(self.names, pa.string()),
            "share": ratio(totals, totals[totals > 0].sum(), otherwise=0),
            "n_queries": np.bincount(self._winners(), minlength=1 + len(self.names))[1:],
        }
        return pa.table(columns).filter(totals != 0).sort_by([("share", "descending")])

    def _winners(self) -> Indices:
        """Number the features from 1, leaving 0 for none."""
        winners: Indices = np.pad(self.amounts, [(0, 0), (1, 0)]).argmax(axis=1)
        return winners


def find_pushes(
    swaps: pa.Table, source: Any, rankers: Sequence[Ranker], *, seed: int, listener: Listener | None
) -> Pushes:
    """Return the candidate's Shapley values for each swap, less the baseline's.

    A feature on which both rankers lean alike cancels out. `source` holds the features.
    """
    if not any(ranker.models for ranker in rankers):
        return Pushes((), np.zeros((len(swaps), 0)))
    features = read_features(source)
    table = features.table.filter(pc.is_in(features.table["query_id"], swaps["query_id"].unique()))
    good = matching_rows(swaps, table)
    rival = matching_rows(swaps.select(["query_id", "displaced_by"]).rename_columns(PAIR), table)
    # A good document that the candidate did not return lost to no score.
    outscored = pc.and_(swaps["candidate_rank"].is_valid(), swaps["displaced_by"].is_valid())
    swapped = (good != ABSENT) & (rival != ABSENT) & outscored.to_numpy()
    if pc.any(outscored).as_py() and not swapped.any():
        raise DataError(
            f"No two documents that swapped ({sample_pairs(swaps.filter(outscored))}) are in "
            f"{features.name} ({sample_pairs(features.table)}). Use the same ids in both."
        )
    amounts: dict[str, Floats] = {}
    for sign, models, seeds in rankers:
        for number, model in enumerate(models):
            if not (chosen := swapped & (seeds[: len(swaps)] == number)).any():
                continue
            scorer = Scorer(model, replace(features, table=table))
            a, b = scorer.matrix[good[chosen]], scorer.matrix[rival[chosen]]
            values, _ = shapley_values(scorer, a, b, orders=ORDERS, seed=seed, listener=listener)
            values = sign * ratio(values, _spread(scorer), otherwise=0)
            for name, column in zip(scorer.names, values.T, strict=True):
                amounts.setdefault(name, np.zeros(len(swaps)))[chosen] += column
    return Pushes(tuple(amounts), np.reshape([*amounts.values()], (len(amounts), len(swaps))).T)


def _spread(scorer: Scorer) -> float:
    """Return the deviation of scores within queries, the unit in which two models compare."""
    queries = value_codes(scorer.features.table["query_id"])
    means = np.bincount(queries, scorer.scores) / np.bincount(queries)
    return float(np.std(scorer.scores - means[queries]))
