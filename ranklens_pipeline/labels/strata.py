"""Sorting queries into groups by the columns that describe them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs import Queries, require_column
from ranklens_pipeline.inputs.arrays import (
    Indices,
    from_numpy,
    stable_order,
    strings,
)
from ranklens_pipeline.inputs.grouping import positions_in
from ranklens_pipeline.segments import MISSING


def query_rows(query_ids: pa.Array, queries: Queries) -> Indices:
    """Return each query's row in `queries`, or -1."""
    known = queries.table["query_id"]
    rows = positions_in(query_ids, known)
    if (rows < 0).all():
        raise DataError(
            "The queries table describes none of the judged queries. It has ids such as "
            f"{known[:3].to_pylist()}, and the labels {query_ids[:3].to_pylist()}."
        )
    return rows


def query_columns(
    query_ids: pa.Array, queries: Queries | None, names: Iterable[str]
) -> dict[str, pa.Array]:
    """Look up columns for each query. A query that the table lacks gets the value `(none)`."""
    names = list(names)
    if not names:
        return {}
    if queries is None:
        raise UsageError(
            f"No input has a segment column {names[0]!r}. Give a queries table that holds it."
        )
    rows, columns = from_numpy(query_rows(query_ids, queries) + 1), {}
    for name in names:
        found = require_column(queries.segment_columns, name, where="The queries table")
        columns[name] = pa.concat_arrays([strings([MISSING]), *queries.table[found].chunks]).take(
            rows
        )
    return columns


def group_codes(columns: Mapping[str, pa.Array], n_rows: int) -> Indices:
    """Number the distinct rows of some columns from 0, in the order of their values."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for index, values in enumerate(columns.values()):
        distinct = pc.unique(values).sort()
        codes = codes * len(distinct) + positions_in(values, distinct)
        if index:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def sorted_groups(columns: Mapping[str, pa.Array], n_rows: int) -> tuple[Indices, Indices]:
    """Return the rows in the order of their values, and the size of each run of equal ones."""
    codes = group_codes(columns, n_rows)
    return stable_order(codes), np.bincount(codes)
