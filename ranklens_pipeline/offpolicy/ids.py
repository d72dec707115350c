"""Text ids as integer codes, so that joins and sums are array indexing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask
from ranklens_pipeline.inputs.grouping import ABSENT, sorted_codes


def encode(values: pa.Array | pa.ChunkedArray) -> tuple[Indices, pa.Array]:
    """Return each value's code and the distinct values, sorted so that row order cannot matter."""
    encoded = pc.dictionary_encode(values)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    code_of = np.empty(len(order), np.int64)
    code_of[order] = np.arange(len(order))
    return code_of[encoded.indices.to_numpy()], encoded.dictionary.take(order)


def encode_keys(keys: Indices) -> tuple[Indices, Indices]:
    """The same for whole numbers from 0."""
    codes, firsts = sorted_codes(keys)
    return codes, keys[firsts]


def encode_rows(table: pa.Table) -> tuple[Indices, pa.Table]:
    """Return each row's code and the distinct rows, sorted."""
    code, distinct = encode(table.column(0))
    for column in table.columns[1:]:
        inner, values = encode(column)
        code, distinct = encode_keys(code * len(values) + inner)
    example = np.empty(len(distinct), np.int64)
    example[code] = np.arange(len(code))
    return code, table.take(example)


def locate_sorted(keys: Indices, known: Indices) -> Indices:
    """Return where each key stands in the sorted `known`, or `ABSENT`."""
    if not len(known):
        return np.full(len(keys), ABSENT)
    place = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return np.where(known[place] == keys, place, ABSENT)


def sum_by(codes: Indices, values: Floats | Indices | Mask, size: int = 0) -> Floats:
    """Return the sum of the values that have each code."""
    return np.bincount(codes, weights=values, minlength=size).astype(float, copy=False)


def max_by(codes: Indices, values: Floats, size: int) -> Floats:
    """Return the largest of 0 and the values that have each code."""
    largest = np.zeros(size)
    np.maximum.at(largest, codes, values)
    return largest
