"""The order of a list: score descending, and ties by document id descending, as in trec_eval."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import (
    Floats,
    Indices,
    Mask,
    from_numpy,
    nullable,
    offsets_of,
    owners,
    ranges,
    stable_order,
    table_of,
    to_numpy,
)
from ranklens_pipeline.inputs.blocks import Block


def rank_order(
    scores: Floats, offsets: Indices, doc_ids: pa.Array, *, matters: Mask | None = None
) -> Indices:
    """Return the rows of each list in rank order, list after list.

    With `matters`, ties among other rows alone are left as they fall, which spares comparing ids.
    """
    is_inside = np.ones(len(scores) + 1, np.bool_)
    is_inside[offsets] = False
    is_inside = is_inside[1:-1]
    order = np.arange(len(scores))
    if ((scores[1:] > scores[:-1]) & is_inside).any():
        by_score = np.argsort(-scores)
        order = by_score[stable_order(owners(offsets)[by_score])]
        scores = scores[order]

    ties_next = np.flatnonzero((scores[1:] == scores[:-1]) & is_inside)
    if not len(ties_next):
        return order
    firsts = np.flatnonzero(np.diff(ties_next, prepend=-2) > 1)
    starts, sizes = ties_next[firsts], np.diff(firsts, append=len(ties_next)) + 1
    if matters is not None:
        n_before = offsets_of(matters[order])
        wanted = n_before[starts + sizes] > n_before[starts]
        starts, sizes = starts[wanted], sizes[wanted]
    places = ranges(starts, sizes)
    tied = order[places]
    ties = table_of({"tie": np.repeat(starts, sizes), "doc_id": doc_ids.take(from_numpy(tied))})
    within = pc.sort_indices(ties, [("tie", "ascending"), ("doc_id", "descending")])
    order[places] = tied[to_numpy(within)]
    return order


def ranked(run: Any, *, depth: int | None = None, qrels: Any = None) -> pa.Table:
    """Return a run's top `depth` rows of each list, sorted by query id, list id and rank.

    Columns: query_id, list_id if any, doc_id, rank (from 1), score, and with `qrels`, relevance
    (null where unjudged).
    """
    if depth is not None and depth < 1:
        raise UsageError(f"The depth must be 1 or more, not {depth}.")
    run = inputs.run(run, lazy=True)
    labels = None if qrels is None else inputs.qrels(qrels)
    keys = ["query_id", "list_id"] if run.has_lists else ["query_id"]

    def top(block: Block) -> tuple[pa.Table, Indices, pa.Table]:
        lengths = np.minimum(np.diff(block.offsets), depth or len(block.scores))
        order = rank_order(block.scores, block.offsets, block.doc_ids)
        rows = order[ranges(block.offsets[:-1], lengths)]
        columns = {
            "doc_id": block.doc_ids.take(from_numpy(rows)),
            "rank": ranges(1, lengths),
            "score": block.scores[rows],
        }
        if labels is not None:
            columns["relevance"] = nullable(block.grades[rows])
        return block.lists.select(keys), lengths, table_of(columns)

    list_parts, length_parts, row_parts = zip(*run.scan(top, labels), strict=True)
    lists, lengths = pa.concat_tables(list_parts), np.concatenate(length_parts)
    by_id = to_numpy(pc.sort_indices(lists, [(key, "ascending") for key in keys]))
    rows = pa.concat_tables(row_parts)
    rows = rows.take(from_numpy(ranges(offsets_of(lengths)[by_id], lengths[by_id])))
    ids = lists.take(from_numpy(np.repeat(by_id, lengths[by_id])))
    return pa.Table.from_arrays([*ids.columns, *rows.columns], [*keys, *rows.column_names])
