"""Checks that a model is being fed, and was exported, as it was trained."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.checks import Check
from ranklens_pipeline.explain.models import as_model
from ranklens_pipeline.explain.models.onnx import OnnxModel
from ranklens_pipeline.explain.scoring import Scorer, listed
from ranklens_pipeline.inputs.arrays import Mask
from ranklens_pipeline.inputs.features import features as read_features

TOLERATED_SHARE = 0.01
"""A constant feature or a lossy export blocks above this share of the importance or queries."""
ROUNDING = 1e-5
"""Scores this close, relative to the largest, may be swapped by adding up in float32."""
N_SAMPLES = 5


def feature_checks(
    model: Any, features: Any, *, may_be_constant: Collection[str] = ()
) -> tuple[Check, ...]:
    """Check that no feature which the model relies on is null, or constant, in every row.

    A model that can match its features only by position gets a warning too.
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
    return (*scorer_checks(scorer, may_be_constant), *unnamed)


def scorer_checks(scorer: Scorer, may_be_constant: Collection[str] = ()) -> tuple[Check, ...]:
    matrix, shares = scorer.matrix, scorer.own_importance
    watched = np.array([name not in may_be_constant for name in scorer.names])
    if shares is not None:
        watched &= shares > 0

    def check(state: str, faulty: Mask, *, blocking: bool) -> Check:
        names = [scorer.names[index] for index in np.flatnonzero(faulty & watched)]
        found = f": {listed(names)}" if names else ""
        return Check(
            name=f"{state}_features",
            observed=len(names),
            high=0,
            blocking=blocking or not names,
            message=f"{len(names)} of the features that {scorer.model.name} reads are {state} "
            f"throughout {scorer.features.name}{found}.",
            remedy="Look for a job that stopped, a join that failed or categories that were "
            "renamed. If this is expected, list them under explain.may_be_constant.",
            samples=tuple({"feature": name} for name in names[:N_SAMPLES]),
        )

    constant = np.all(matrix == matrix[0], axis=0)
    # Only a model that weighs its features shows that one of them varied in training.
    matters = shares is not None and bool(shares @ (constant & watched) > TOLERATED_SHARE)
    return (
        check("null", np.all(np.isnan(matrix), axis=0), blocking=True),
        check("constant", constant, blocking=matters),
    )


def export_check(source: Any, export: Any, features: Any) -> Check:
    """Check that an export orders each query's documents as its source model does."""
    features, source, export = read_features(features), as_model(source), as_model(export)
    if isinstance(export, OnnxModel):
        export = export.exported_from(source)
    expected, actual = (Scorer(model, features).scores for model in (source, export))
    ids = features.table.select(["query_id", "doc_id"])
    order = pc.sort_indices(
        ids.append_column("score", pa.array(expected)),
        [("query_id", "ascending"), ("score", "descending")],
    ).to_numpy()
    queries, docs = ids.take(order).columns

    # Two orders are the same if they agree on every pair of neighbours in one of them.
    lead, exported_lead = -np.diff(expected[order]), -np.diff(actual[order])
    noise, exported_noise = (ROUNDING * np.abs(scores).max() for scores in (expected, actual))
    differs = pc.equal(queries[:-1], queries[1:]).to_numpy() & (
        (exported_lead < -exported_noise)
        | ((lead > noise) & (exported_lead <= 0))
        | ((lead == 0) & (exported_lead > exported_noise))
    )
    rows = np.flatnonzero(differs)
    n_changed, n_queries = len(queries.take(rows).unique()), len(queries.unique())
    pairs = pa.table(
        {
            "query_id": queries.take(rows),
            "doc_id": docs.take(rows),
            "next_doc_id": docs.take(rows + 1),
        }
    )
    return Check(
        name="export_order",
        observed=n_changed / n_queries,
        high=0,
        blocking=not 0 < n_changed / n_queries <= TOLERATED_SHARE,
        message=f"{export.name} ranks {n_changed:,} of {n_queries:,} queries differently from "
        f"{source.name}.",
        remedy="Export it again. If they still differ, look for features that float32 cannot tell "
        "apart, such as timestamps and large ids, and rescale them before training.",
        samples=tuple(pairs.slice(0, N_SAMPLES).to_pylist()),
    )
