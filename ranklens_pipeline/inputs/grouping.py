"""Gathering rows into lists, and lists into blocks that stay in the processor's cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ranklens_pipeline.inputs.arrays import (
    Indices,
    contiguous,
    from_numpy,
    offsets_of,
    ranges,
    stable_order,
    text_buffers,
    to_numpy,
)

ABSENT = -1
PAIR = ("query_id", "doc_id")
BLOCK_ROWS = 1 << 16
_MIX = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)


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
    # In a shuffled table nearly every row starts a stretch, and stretches only add work.
    if 2 * len(starts) > table.num_rows:
        codes = key_codes(keys)
        order = None if (codes[1:] >= codes[:-1]).all() else stable_order(codes)
        return Groups(distinct_rows(keys, codes), offsets_of(np.bincount(codes)), order)
    lengths = np.diff(starts, append=table.num_rows)
    heads = keys.take(from_numpy(starts))
    codes = key_codes(heads)
    if codes.max(initial=-1) + 1 == len(codes):
        return Groups(heads, offsets_of(lengths), None)
    stretches = stable_order(codes)
    return Groups(
        distinct_rows(heads, codes),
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
        inner = value_codes(column)
        codes, firsts = sorted_codes(codes * (inner.max(initial=0) + 1) + inner)
        is_first = np.zeros(len(codes), np.bool_)
        is_first[firsts] = True
        codes = (np.cumsum(is_first) - 1)[firsts][codes]
    return codes


def sorted_codes(keys: Indices) -> tuple[Indices, Indices]:
    """Number distinct whole numbers by size, and return the first row of each too.

    On many distinct keys, this is several times faster than hashing or `np.unique`.
    """
    order = stable_order(keys)
    keys = keys[order]
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = keys[1:] != keys[:-1]
    codes = np.empty(len(keys), np.int64)
    codes[order] = np.cumsum(is_first) - 1
    return codes, order[is_first]


def value_codes(values: pa.Array | pa.ChunkedArray) -> Indices:
    """Number the distinct values from 0, in order of first appearance."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    indices = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
    return to_numpy(indices).astype(np.int64)


def first_rows(codes: Indices) -> Indices:
    """Return the row in which each code first appears."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest.max(initial=-1) + 1))


def distinct_rows(keys: pa.Table, codes: Indices) -> pa.Table:
    """Return the first row with each code."""
    rows = first_rows(codes)
    return keys[: rows.max(initial=0) + 1].take(from_numpy(rows))


def positions_in(values: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Indices:
    """Return where each value is among the known ones, or `ABSENT`."""
    found = pc.index_in(values, value_set=contiguous(known)).cast(pa.int64())
    return to_numpy(pc.coalesce(found, from_numpy(np.array([ABSENT]))[0]))


def matching_rows(wanted: pa.Table, known: pa.Table, keys: Sequence[str] = PAIR) -> Indices:
    """Return the first row of `known` that has each wanted row's keys, or `ABSENT`."""
    both = pa.concat_tables([known.select(keys), wanted.select(keys)], promote_options="permissive")
    known_codes, wanted_codes = np.split(key_codes(both), [known.num_rows])
    rows = np.append(first_rows(known_codes), ABSENT)
    return rows[np.minimum(wanted_codes, len(rows) - 1)]


def spans(sizes: Indices) -> Iterator[slice]:
    """Split consecutive groups into spans of about `BLOCK_ROWS` rows."""
    block_of_group = offsets_of(sizes)[:-1] // BLOCK_ROWS
    starts = np.flatnonzero(np.diff(block_of_group, prepend=-1)).tolist()
    return (slice(start, stop) for start, stop in pairwise([*starts, len(sizes)]))


def equal_pairs(owner: Indices, doc_ids: pa.Array | pa.ChunkedArray) -> tuple[Indices, Indices]:
    """Return (earlier, later): each row whose list and document came before, with the last such."""
    doc_ids = contiguous(doc_ids)
    # Most rows are alone in their list even by a crude hash, and need no exact comparison.
    hashes = _last_bytes(doc_ids) * _MIX[0] + owner.view(np.uint64) * _MIX[1]
    hashes >>= np.uint64(len(owner).bit_length() + 1)
    is_suspect = np.zeros(len(owner), np.bool_)
    is_suspect[np.concatenate(_equal_keys(hashes.view(np.int64)))] = True
    rows = np.flatnonzero(is_suspect)
    codes = value_codes(doc_ids.take(from_numpy(rows)))
    earlier, later = _equal_keys(owner[rows] * len(rows) + codes)
    return rows[earlier], rows[later]


def first_equal_rows(earlier: Indices, later: Indices, n_rows: int) -> Indices:
    """Return, for each row, the first row that equals it, given what `equal_pairs` found."""
    first = np.arange(n_rows)
    first[later] = earlier
    while (first[first] != first).any():
        first = first[first]
    return first


def _equal_keys(keys: Indices) -> tuple[Indices, Indices]:
    order = stable_order(keys)
    keys = keys[order]
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    return order[repeats], order[repeats + 1]


def _last_bytes(ids: pa.Array) -> NDArray[np.uint64]:
    """Return the last eight bytes of each id as a number. Ids mostly differ at their ends."""
    bounds, text = text_buffers(ids)
    padded = np.concatenate([np.zeros(8, np.uint8), text])
    ending_at = np.ndarray(len(text) + 1, "<u8", padded, strides=(1,))
    foreign_bits = 8 * np.maximum(8 - np.diff(bounds), 0)
    words: NDArray[np.uint64] = ending_at[bounds[1:]] >> foreign_bits.astype(np.uint64)
    return words
