"""Sorting queries into groups by the columns that describe them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs import Queries
from ranklens_pipeline.inputs.arrays import Indices, stable_order
from ranklens_pipeline.inputs.grouping import positions_in


def query_columns(
    query_ids: pa.Array, queries: Queries | None, names: Iterable[str]
) -> dict[str, pa.Array]:
    """Look up columns for each query. A query that the table lacks gets the value `(none)`."""
    if queries is not None:
        return {name: queries.values_of(name, query_ids) for name in names}
    for name in names:
        raise UsageError(f"No input has a segment column {name!r}. Give a queries table with it.")
    return {}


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
