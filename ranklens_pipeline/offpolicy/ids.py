"""Text ids as integer codes, so that joins and sums are array indexing."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

ABSENT = -1
PAIR = ("query_id", "doc_id")


def encode(values: pa.Array | pa.ChunkedArray, *, ordered: bool = True) -> tuple[Codes, pa.Array]:
    """Return each value's code and the distinct values, sorted so that row order cannot matter."""
    encoded = pc.dictionary_encode(values)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    if not ordered:
        return np.asarray(encoded.indices, np.int64), encoded.dictionary
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    code_of = np.empty(len(order), np.int64)
    code_of[order] = np.arange(len(order))
    return code_of[encoded.indices.to_numpy()], encoded.dictionary.take(order)


def encode_rows(table: pa.Table, *, ordered: bool = True) -> tuple[Codes, pa.Table]:
    """Return each row's code and the distinct rows, sorted."""
    code, distinct = encode(table.column(0), ordered=ordered)
    for column in table.columns[1:]:
        inner, values = encode(column, ordered=ordered)
        code, distinct = encode(pa.array(code * len(values) + inner), ordered=ordered)
    example = np.empty(len(distinct), np.int64)
    example[code] = np.arange(len(code))
    return code, table.take(example)


def locate(values: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Codes:
    """Return where each value stands in `known`, or `ABSENT`."""
    return np.asarray(pc.index_in(values, value_set=known).fill_null(ABSENT), np.int64)


def locate_sorted(keys: Codes, known: Codes) -> Codes:
    """Return where each key stands in the sorted `known`, or `ABSENT`."""
    if not len(known):
        return np.full(len(keys), ABSENT)
    place = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return np.where(known[place] == keys, place, ABSENT)


def sum_by(codes: Codes, values: Floats | Codes | Mask, size: int = 0) -> Floats:
    """Return the sum of the values that have each code."""
    return np.bincount(codes, weights=values, minlength=size).astype(float, copy=False)


def max_by(codes: Codes, values: Floats, size: int) -> Floats:
    """Return the largest of 0 and the values that have each code."""
    largest = np.zeros(size)
    np.maximum.at(largest, codes, values)
    return largest


def ratio(above: ArrayLike, below: ArrayLike, *, otherwise: float = np.nan) -> Floats:
    """Divide where the denominator is positive."""
    result = np.full(np.broadcast(above, below).shape, otherwise, float)
    np.divide(above, below, out=result, where=np.greater(below, 0))
    return result


def locate_rows(wanted: pa.Table, known: pa.Table, keys: Sequence[str] = ()) -> Codes:
    """Return the first row of `known` that matches each row in `keys` (or all), or `ABSENT`."""
    keys = keys or known.column_names
    both = pa.concat_tables([known.select(keys), wanted.select(keys)], promote_options="permissive")
    known_code, wanted_code = np.split(encode_rows(both, ordered=False)[0], [known.num_rows])
    return locate(pa.array(wanted_code), pa.array(known_code))
