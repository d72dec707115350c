"""A run as blocks of whole lists, each checked for repeats and joined with its labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ranklens_pipeline.inputs.arrays import (
    Floats,
    Indices,
    contiguous,
    from_numpy,
    offsets_of,
    owners,
    ranges,
    to_numpy,
)
from ranklens_pipeline.inputs.grouping import (
    Groups,
    equal_pairs,
    first_equal_rows,
    group_rows,
    key_codes,
    positions_in,
    spans,
    stretch_starts,
)
from ranklens_pipeline.inputs.judgments import LabelIndex


class ScatteredError(Exception):
    """The rows of a list lie apart, so the run cannot be read a window at a time."""


class MixedSegmentsError(Exception):
    """A list has several values in a segment column. The arguments are the column and the query."""


@dataclass(frozen=True, kw_only=True)
class Block:
    """Whole lists, with their rows in the order that they came."""

    lists: pa.Table
    """query_id, then list_id and segment columns if there are any: a row for each list."""
    offsets: Indices
    doc_ids: pa.Array
    scores: Floats
    grades: Floats
    """NaN where a document is unjudged."""
    query_numbers: Indices
    """Each list's place among the labelled queries, or -1."""
    judged: Floats
    judged_offsets: Indices
    repeats: tuple[Indices, Indices]
    """(earlier, later): rows that hold the same document in the same list."""

    def without_repeats(self) -> "Block":
        """Keep the best-scored row of each document."""
        earlier, later = self.repeats
        first = first_equal_rows(earlier, later, len(self.scores))
        scores, grades = self.scores.copy(), self.grades.copy()
        np.maximum.at(scores, first, self.scores)
        np.fmax.at(grades, first, self.grades)
        kept = np.flatnonzero(first == np.arange(len(first)))
        return replace(
            self,
            offsets=np.searchsorted(kept, self.offsets),
            doc_ids=self.doc_ids.take(from_numpy(kept)),
            scores=scores[kept],
            grades=grades[kept],
            repeats=(earlier[:0], later[:0]),
        )


def windows(
    tables: Iterable[pa.Table], keys: Sequence[str], n_rows: int
) -> Iterator[tuple[pa.Table, Groups]]:
    """Regroup pieces into tables of about `n_rows` rows, without cutting a list in two."""
    held: list[pa.Table] = []
    seen: list[pa.Table] = []
    n_held = 0
    for table in tables:
        held.append(table)
        n_held += table.num_rows
        if n_held < n_rows:
            continue
        window = pa.concat_tables(held)
        groups = group_rows(window, keys)
        if groups.order is not None:
            raise ScatteredError
        # The last list may go on in the next piece.
        end = int(groups.offsets[-2])
        if end:
            seen.append(groups.keys[:-1])
            yield window[:end], Groups(groups.keys[:-1], groups.offsets[:-1], None)
        held, n_held = [window[end:]], 0
    if held:
        window = pa.concat_tables(held)
        groups = group_rows(window, keys)
        if seen:
            codes = key_codes(pa.concat_tables([*seen, groups.keys]))
            if codes.max() + 1 < len(codes):
                raise ScatteredError
        yield window, groups


def block_makers(
    table: pa.Table, groups: Groups, labels: LabelIndex | None
) -> Iterator[Callable[[], Block]]:
    """Yield a function for each block of a table, so that blocks can be made side by side."""
    n_lists = groups.keys.num_rows
    numbers, n_judged = np.full(n_lists, -1), np.zeros(n_lists, np.int64)
    if labels is not None:
        numbers = positions_in(groups.keys["query_id"], labels.queries.keys["query_id"])
        n_judged = np.where(numbers < 0, 0, labels.queries.lengths[numbers])
    rows = table.select([name for name in ("doc_id", "score") if name in table.column_names])
    if groups.order is not None:
        # Taking from a column in chunks would join the chunks anew for every block.
        rows = rows.set_column(0, "doc_id", rows["doc_id"].cast(pa.large_string())).combine_chunks()
    lists = _with_segments(table, groups)

    def make(span: slice) -> Block:
        start, stop = groups.offsets[[span.start, span.stop]].tolist()
        order = groups.order
        own = rows[start:stop] if order is None else rows.take(from_numpy(order[start:stop]))
        return _block(lists[span], groups.lengths[span], own, labels, numbers[span], n_judged[span])

    return (partial(make, span) for span in spans(groups.lengths + n_judged))


def _with_segments(table: pa.Table, groups: Groups) -> pa.Table:
    lists = groups.keys
    for name in table.column_names:
        if name in ("doc_id", "score", *groups.keys.column_names):
            continue
        column = table.select([name])
        column = column if groups.order is None else column.take(from_numpy(groups.order))
        inside = np.setdiff1d(stretch_starts(column), groups.offsets, assume_unique=True)
        if len(inside):
            mixed = int(np.searchsorted(groups.offsets, inside[0])) - 1
            raise MixedSegmentsError(name, lists["query_id"][mixed].as_py())
        lists = lists.append_column(name, column[name].take(from_numpy(groups.offsets[:-1])))
    return lists


def _block(
    lists: pa.Table,
    lengths: Indices,
    rows: pa.Table,
    labels: LabelIndex | None,
    numbers: Indices,
    n_judged: Indices,
) -> Block:
    offsets, judged_offsets = offsets_of(lengths), offsets_of(n_judged)
    doc_ids = contiguous(rows["doc_id"]).cast(pa.string())
    judged_ids, judged = doc_ids[:0], np.empty(0)
    if labels is not None:
        label_rows = ranges(labels.queries.offsets[numbers], n_judged)
        judged_ids, judged = labels.doc_ids.take(from_numpy(label_rows)), labels.grades[label_rows]

    # One pass of hashing serves twice: a row that equals a label takes its grade, and a row that
    # equals another row is a repeat.
    earlier, later = equal_pairs(
        np.concatenate([owners(offsets), owners(judged_offsets)]),
        pa.chunked_array([doc_ids, judged_ids]),
    )
    n_rows = len(doc_ids)
    is_label = later >= n_rows
    grades = np.full(n_rows, np.nan)
    grades[earlier[is_label]] = judged[later[is_label] - n_rows]
    has_scores = "score" in rows.column_names
    return Block(
        lists=lists,
        offsets=offsets,
        doc_ids=doc_ids,
        scores=to_numpy(rows["score"]) if has_scores else -ranges(1, lengths).astype(np.float64),
        grades=grades,
        query_numbers=numbers,
        judged=judged,
        judged_offsets=judged_offsets,
        repeats=(earlier[~is_label], later[~is_label]),
    )
