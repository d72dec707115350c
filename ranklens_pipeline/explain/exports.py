"""The check that an exported model ranks as its source does."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.checks import Check
from ranklens_pipeline.explain.models import as_model
from ranklens_pipeline.explain.models.onnx import OnnxModel
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs.features import features as read_features

TOLERATED_SHARE = 0.01
"""A lossy export blocks above this share of the queries."""
ROUNDING = 1e-5
"""Scores this close, relative to the largest, may be swapped by adding up in float32."""
N_SAMPLES = 5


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
