"""Means of per-query values, overall and by segment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ranklens_pipeline.inputs import Queries, find_column
from ranklens_pipeline.inputs.arrays import (
    Floats,
    from_numpy,
    nullable,
    strings,
    table_of,
    to_numpy,
)
from ranklens_pipeline.inputs.grouping import distinct_rows, key_codes, positions_in
from ranklens_pipeline.segments import OVERALL, Cut, segment_key

if TYPE_CHECKING:
    from ranklens_pipeline.metrics.evaluation import Evaluation


def summarise(
    evaluation: Evaluation, cuts: Sequence[Cut], queries: Queries | None, *, answered_only: bool
) -> pa.Table:
    """Return a row for each metric and segment: metric, [segment], value, n_queries."""
    parts = []
    for cut in dict.fromkeys(tuple(sorted(set(cut))) for cut in ((), *cuts)):
        rows = segmented(evaluation, cut, queries)
        rows = rows.filter(rows["answered"]) if answered_only else rows
        parts.append(_cut_means(rows, cut, evaluation.metrics, _weights(rows, queries)))
    table = pa.concat_tables(parts)
    by_metric = np.argsort(positions_in(table["metric"], strings(evaluation.metrics)), stable=True)
    return table.take(from_numpy(by_metric)).drop_columns([] if cuts else ["segment"])


def segmented(evaluation: Evaluation, cut: Cut, queries: Queries | None) -> pa.Table:
    """Return per-query values with the columns of a cut, from the queries table or the run."""
    described = queries.segment_columns if queries else ()
    rows = evaluation.by_cut([name for name in cut if not find_column(described, name)])
    for name in cut:
        if queries and name not in rows.column_names:
            rows = rows.append_column(name, queries.values_of(name, rows["query_id"]))
    return rows


def _weights(rows: pa.Table, queries: Queries | None) -> Floats | None:
    """A query that the table lacks has no traffic."""
    if queries is None or "weight" not in queries.table.column_names:
        return None
    places = queries.rows_of(rows["query_id"])
    return np.where(places < 0, 0, to_numpy(queries.table["weight"])[places])


def _cut_means(
    rows: pa.Table, cut: Cut, metrics: Sequence[str], weights: Floats | None
) -> pa.Table:
    codes, segments = np.zeros(len(rows), np.int64), [OVERALL]
    if cut:
        keys = rows.select(cut)
        codes = key_codes(keys)
        segments = list(map(segment_key, distinct_rows(keys, codes).to_pylist()))
    order = sorted(range(len(segments)), key=segments.__getitem__)

    def means(weights: Floats) -> pa.Array:
        sums = [np.bincount(codes, to_numpy(rows[m]) * weights, len(segments)) for m in metrics]
        with np.errstate(invalid="ignore"):
            return nullable((sums / np.bincount(codes, weights, len(segments)))[:, order].ravel())

    return table_of(
        {
            "metric": strings([metric for metric in metrics for _ in segments]),
            "segment": strings(sorted(segments) * len(metrics)),
            "value": means(np.ones(len(rows))),
            **({} if weights is None else {"weighted_value": means(weights)}),
            "n_queries": np.tile(np.bincount(codes, minlength=len(segments))[order], len(metrics)),
        }
    )
