"""Gathering rows into lists, and lists into blocks small enough to stay in the processor's cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.inputs.arrays import (
    Indices,
    contiguous,
    from_numpy,
    offsets_of,
    ranges,
    stable_order,
    to_numpy,
)

BLOCK_ROWS = 1 << 15


@dataclass(frozen=True)
class Groups:
    """The rows of a table that share a key, in order of first appearance."""

    keys: pa.Table
    """One row for each group."""
    offsets: Indices
    order: Indices | None
    """The table's rows, group after group; None if they lie that way already."""

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)


def group_rows(table: pa.Table, columns: Sequence[str]) -> Groups:
    """Group by some columns, comparing neighbours first, so that few keys need hashing."""
    keys = table.select(columns)
    starts = stretch_starts(keys)
    lengths = np.diff(starts, append=table.num_rows)
    heads = keys.take(from_numpy(starts))
    codes = key_codes(heads)
    if codes.max(initial=-1) + 1 == len(codes):
        return Groups(heads, offsets_of(lengths), None)
    stretches = stable_order(codes)
    return Groups(
        heads.take(from_numpy(first_rows(codes))),
        offsets_of(np.bincount(codes, lengths).astype(np.int64)),
        ranges(starts[stretches], lengths[stretches]),
    )


def stretch_starts(keys: pa.Table) -> Indices:
    """Return the rows that differ from the row before."""
    is_start = np.zeros(keys.num_rows, np.bool_)
    is_start[:1] = True
    if keys.num_rows > 1:
        for column in keys.columns:
            is_start[1:] |= to_numpy(pc.not_equal(column[1:], column[:-1]))
    return np.flatnonzero(is_start)


def key_codes(keys: pa.Table) -> Indices:
    """Number the distinct rows from 0, in order of first appearance."""
    codes = value_codes(keys.column(0))
    for column in keys.columns[1:]:
        codes = value_codes(from_numpy(codes * keys.num_rows + value_codes(column)))
    return codes


def value_codes(values: pa.Array | pa.ChunkedArray) -> Indices:
    """Number the distinct values from 0, in order of first appearance."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    indices = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
    return to_numpy(indices).astype(np.int64)


def first_rows(codes: Indices) -> Indices:
    """Return the row in which each code first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def positions_in(values: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Indices:
    """Return where each value is among the known ones, or -1."""
    found = pc.index_in(values, value_set=contiguous(known)).cast(pa.int64())
    return to_numpy(pc.coalesce(found, from_numpy(np.array([-1]))[0]))


def spans(sizes: Indices) -> Iterator[slice]:
    """Split consecutive groups into spans of about `BLOCK_ROWS` rows."""
    block_of_group = offsets_of(sizes)[:-1] // BLOCK_ROWS
    starts = np.flatnonzero(np.diff(block_of_group, prepend=-1)).tolist()
    return (slice(start, stop) for start, stop in pairwise([*starts, len(sizes)]))


def equal_pairs(owner: Indices, doc_ids: pa.Array | pa.ChunkedArray) -> tuple[Indices, Indices]:
    """Return (earlier, later): each row whose list and document came before, with the last such."""
    keys = owner * len(owner) + value_codes(doc_ids)
    order = stable_order(keys)
    keys = keys[order]
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    return order[repeats], order[repeats + 1]


def first_equal_rows(earlier: Indices, later: Indices, n_rows: int) -> Indices:
    """Return, for each row, the first row that equals it, given what `equal_pairs` found."""
    first = np.arange(n_rows)
    first[later] = earlier
    while (first[first] != first).any():
        first = first[first]
    return first
