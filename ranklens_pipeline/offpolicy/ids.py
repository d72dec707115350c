"""Text ids as integer codes, so that joins and sums are array indexing."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

ABSENT = -1


def encode(values: pa.Array | pa.ChunkedArray) -> tuple[Codes, pa.Array]:
    """Return each value's code and the distinct values, sorted so that row order cannot matter."""
    encoded = pc.dictionary_encode(values)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    code_of = np.empty(len(order), np.int64)
    code_of[order] = np.arange(len(order))
    return code_of[encoded.indices.to_numpy()], encoded.dictionary.take(order)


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


def ratio(above: Floats | float, below: Floats | float, *, otherwise: float = np.nan) -> Floats:
    """Divide where the denominator is positive."""
    result = np.full(np.broadcast(above, below).shape, otherwise)
    np.divide(above, below, out=result, where=np.greater(below, 0))
    return result


@dataclass(frozen=True)
class PairValues:
    """A number for some (query, document) pairs. Repeated pairs add up."""

    queries: pa.Array
    docs: pa.Array
    keys: Codes
    values: Floats

    @classmethod
    def of(cls, table: pa.Table, column: str) -> "PairValues":
        query, queries = encode(table["query_id"])
        doc, docs = encode(table["doc_id"])
        keys, pair = np.unique(query * len(docs) + doc, return_inverse=True)
        return cls(queries, docs, keys, sum_by(pair, table[column].to_numpy()))

    def at(self, table: pa.Table) -> Floats:
        """Return the number for each row of a table, and 0 for a pair that has none."""
        query, doc = locate(table["query_id"], self.queries), locate(table["doc_id"], self.docs)
        keys = np.where((query == ABSENT) | (doc == ABSENT), ABSENT, query * len(self.docs) + doc)
        return np.append(self.values, 0.0)[locate_sorted(keys, self.keys)]
