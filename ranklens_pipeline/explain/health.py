"""Checks that the features which a model relies on are alive."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import Check
from ranklens_pipeline.explain.scoring import Scorer, listed
from ranklens_pipeline.inputs.arrays import Floats, Mask, contiguous
from ranklens_pipeline.inputs.features import features as read_features
from ranklens_pipeline.inputs.grouping import group_rows
from ranklens_pipeline.segments import segment_label
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.pairing import lay_out

TOLERATED_SHARE = 0.01
"""Features that hold no more of the model's own importance than this matter little."""
NEARLY_ALL = 0.95
MIN_QUERIES = 20
"""In a smaller segment, a rare feature may well have one value."""
N_SAMPLES = 5


def feature_checks(
    model: Any, features: Any, *, may_be_constant: Collection[str] = (), queries: Any = None
) -> tuple[Check, ...]:
    """Check that no feature which the model relies on is null, or constant, in every row.

    One that is so in nearly every row, or in a whole segment of `queries`, may be meant to be, and
    gets a warning. So does a model that can match its features only by position.
    """
    scorer = Scorer(model, read_features(features))
    unnamed = (
        Check(
            name="named_features",
            observed=0,
            low=1,
            blocking=False,
            message=note,
            remedy="If training had another order, the scores are wrong. Give the model names.",
        )
        for note in scorer.notes
    )
    described = None if queries is None else inputs.queries(queries)
    return (*scorer_checks(scorer, described, may_be_constant), *unnamed)


def scorer_checks(
    scorer: Scorer, queries: inputs.Queries | None, may_be_constant: Collection[str] = ()
) -> tuple[Check, ...]:
    matrix, shares = scorer.matrix, scorer.own_importance
    watched = np.array([name not in may_be_constant for name in scorer.names])
    if shares is not None:
        watched &= shares > 0

    def check(name: str, state: str, found: list[dict[str, str]], *, blocking: bool) -> Check:
        named = listed([" in ".join(row.values()) for row in found])
        n_features = len({row["feature"] for row in found})
        return Check(
            name=f"{name}_features",
            observed=n_features,
            high=0,
            blocking=blocking or not found,
            message=f"{n_features} of the features that {scorer.model.name} reads are {state} "
            f"{scorer.features.name}{': ' * bool(found)}{named}.",
            remedy="Look for a job that stopped, a join that failed or categories that were "
            "renamed. If this is expected, list them under explain.may_be_constant.",
            samples=tuple(found[:N_SAMPLES]),
        )

    def among(faulty: Mask, **where: str) -> list[dict[str, str]]:
        return [{"feature": scorer.names[i], **where} for i in np.flatnonzero(faulty & watched)]

    null, constant = np.all(np.isnan(matrix), axis=0), np.all(matrix == matrix[0], axis=0)
    # Only a model that weighs its features shows that one of them varied in training.
    matters = shares is not None and bool(shares @ (constant & watched) > TOLERATED_SHARE)
    # Sparse features are common, and a model leans little on most of them.
    suspect = ~null & ~constant & (shares is None or shares > TOLERATED_SHARE)
    partly = among(suspect & _nearly_one_value(matrix), where="nearly all rows")
    for segment, dead in (_dead_by_segment(scorer, queries) if queries else {}).items():
        partly += among(suspect & dead, where=segment_label(segment))
    return (
        check("null", "null throughout", among(null), blocking=True),
        check("constant", "constant throughout", among(constant), blocking=matters),
        check("partly_dead", "null or constant in a large part of", partly, blocking=False),
    )


def _nearly_one_value(matrix: Floats) -> Mask:
    """Such a value, or null, is the median of almost any sample of the rows."""
    sample = matrix[np.random.default_rng(0).integers(len(matrix), size=101)]
    median = np.sort(sample, axis=0)[len(sample) // 2]
    same = (matrix == median) | (np.isnan(matrix) & np.isnan(median))
    return np.asarray(same.mean(axis=0) >= NEARLY_ALL)


def _dead_by_segment(scorer: Scorer, queries: inputs.Queries) -> dict[str, Mask]:
    """Return the features that are null, or constant, throughout each value of each column."""
    rows = group_rows(scorer.features.table, ["query_id"])
    cuts = [(column,) for column in queries.segment_columns]
    layout = lay_out(contiguous(rows.keys["query_id"]), cuts, queries, [])
    order, starts = slice(None) if rows.order is None else rows.order, Groups(layout.sizes).starts
    dead = np.empty((len(layout.segments), len(scorer.names)), np.bool_)
    for index, column in enumerate(scorer.matrix.T):
        values = np.where(np.isnan(column), np.inf, column)[order]
        low, high = (end.reduceat(values, rows.offsets[:-1]) for end in (np.minimum, np.maximum))
        lowest = np.minimum.reduceat(low[layout.members], starts)
        highest = np.maximum.reduceat(high[layout.members], starts)
        # A feature of the query itself, such as its device, is rightly constant in a segment.
        dead[:, index] = (lowest == np.inf) | ((lowest == highest) & (low < high).any())
    is_large = layout.sizes >= MIN_QUERIES
    return {layout.segments[index]: dead[index] for index in np.flatnonzero(is_large)}
