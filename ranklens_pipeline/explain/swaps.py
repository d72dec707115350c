"""For each query that lost, the good document that fell and the one that took its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.explain.lists import grades_of, judged_grades
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, offsets_of, owners, ranges
from ranklens_pipeline.inputs.grouping import ABSENT, matching_rows, positions_in
from ranklens_pipeline.metrics import Metric, RankedLists, ranked
from ranklens_pipeline.segments import Segment

MAX_FALLEN = 20
"""How many of a query's fallen documents are weighed, from the top of the baseline's list."""
_LIST_COLUMNS = pa.schema(
    {"query_id": pa.string(), "doc_id": pa.string(), "rank": pa.int64(), "score": pa.float64()}
)


class Cause(StrEnum):
    NO_RESULTS = "no results"
    NOT_RETRIEVED = "not retrieved"
    TIE = "tie"
    UNJUDGED = "displaced by unjudged"
    DEMOTED = "demoted"


@dataclass(frozen=True)
class Side:
    """One ranker's list for each query that lost, which may be empty."""

    table: pa.Table
    """query_id, doc_id, rank and score, list after list."""
    lists: RankedLists
    seeds: Indices
    """The seed that each list came from."""

    @classmethod
    def of(
        cls,
        runs: Sequence[inputs.Run],
        query_ids: pa.Array,
        qrels: inputs.Qrels,
        metric: Metric,
        segment: Segment,
        *,
        best: bool,
    ) -> Self:
        """Take each query's best or worst list in a segment. It is empty if a seed has none."""
        tables = [_ranked_lists(run, query_ids, segment) for run in runs]
        table = pa.concat_tables(tables)
        seeds = np.repeat(np.arange(len(runs)), [len(lists) for lists in tables])
        grades = grades_of(table, qrels)
        offsets = np.append(np.flatnonzero(table["rank"].to_numpy() == 1), table.num_rows)
        list_queries = table["query_id"].take(offsets[:-1])
        values = metric(RankedLists(grades, offsets, *judged_grades(list_queries, qrels)))

        order = np.argsort(-values if best else values, kind="stable")
        chosen = np.append(order, ABSENT)[positions_in(query_ids, list_queries.take(order))]
        answered = [
            positions_in(query_ids, lists["query_id"].unique()) != ABSENT for lists in tables
        ]
        lengths = np.append(np.diff(offsets), 0)[chosen] * np.all(answered, axis=0)
        kept = ranges(offsets[chosen], lengths)
        lists = RankedLists(grades[kept], offsets_of(lengths), *judged_grades(query_ids, qrels))
        return cls(table.take(kept), lists, np.append(seeds, 0)[offsets[chosen]])

    @cached_property
    def query_of(self) -> Indices:
        return owners(self.lists.offsets)

    def at(self, column: str, rows: Indices, *, absent: float = np.inf) -> Floats:
        """Return a column's values, and `absent` for a document that is not in the list."""
        return np.append(self.table[column], absent)[rows]

    def worth(self, metric: Metric, rows: Indices) -> Floats:
        """Return what each list would lose if its document at `rows` were irrelevant."""
        grades = self.lists.grades.copy()
        grades[rows[rows != ABSENT]] = 0
        return metric(self.lists) - metric(self.lists.with_grades(grades))

    def first(self, chosen: Mask) -> Indices:
        """Return each list's first chosen row, or `ABSENT`."""
        rows = np.flatnonzero(chosen)
        queries, places = np.unique(self.query_of[rows], return_index=True)
        firsts = np.full(len(self.lists), ABSENT)
        firsts[queries] = rows[places]
        return firsts


def _ranked_lists(run: inputs.Run, query_ids: pa.Array, segment: Segment) -> pa.Table:
    rows = run.table.filter(pc.is_in(run.table["query_id"], query_ids))
    for column in segment.keys() & run.segment_columns if run.has_lists else ():
        rows = rows.filter(pc.equal(rows[column], segment[column]))
    if not rows.num_rows:
        return _LIST_COLUMNS.empty_table()
    return ranked(inputs.run(rows)).select(_LIST_COLUMNS.names).cast(_LIST_COLUMNS)


@dataclass(frozen=True)
class Swaps:
    """Per query: the cause, and rows of the two sides. `ABSENT` where there is no such row."""

    causes: list[Cause]
    good_before: Indices
    good_after: Indices
    rival_after: Indices


def find_swaps(before: Side, after: Side, metric: Metric) -> Swaps:
    """Pick the fallen document whose worth to the metric shrank most.

    Its rival is the highest document with a lower grade that overtook it. One that only made way
    for better documents has no rival, and is not to blame.
    """
    moved_to = matching_rows(before.table, after.table)
    came_from = matching_rows(after.table, before.table)
    old_ranks, new_ranks = before.table["rank"].to_numpy(), after.table["rank"].to_numpy()
    ranks_later, ranks_earlier = after.at("rank", moved_to), before.at("rank", came_from)
    fallen = (before.lists.grades > 0) & (ranks_later > old_ranks)
    fallen &= old_ranks <= (metric.depth or np.inf)

    good, rival = np.full((2, len(before.lists)), ABSENT)
    largest_harm = np.full(len(before.lists), -np.inf)
    for _ in range(MAX_FALLEN):
        rows = before.first(fallen)
        found = rows != ABSENT
        if not found.any():
            break
        fallen[rows[found]] = False
        same_query = rows[after.query_of]
        rivals = after.first(
            (np.nan_to_num(after.lists.grades) < before.lists.grades[same_query])
            & (new_ranks < ranks_later[same_query])
            & (ranks_earlier > old_ranks[same_query])
        )
        harm = before.worth(metric, rows) - after.worth(
            metric, np.where(found, moved_to[rows], ABSENT)
        )
        is_worse = found & ((rivals != ABSENT) | (moved_to[rows] == ABSENT)) & (harm > largest_harm)
        good[is_worse], rival[is_worse] = rows[is_worse], rivals[is_worse]
        largest_harm[is_worse] = harm[is_worse]

    good_after = np.append(moved_to, ABSENT)[good]
    rival_before = np.append(came_from, ABSENT)[rival]

    def tie(side: Side, one: Indices, other: Indices) -> Mask:
        tied: Mask = side.at("score", one, absent=np.nan) == side.at("score", other, absent=np.nan)
        return tied

    # The first that holds is the cause.
    conditions = {
        Cause.NO_RESULTS: after.lists.lengths == 0,
        Cause.NOT_RETRIEVED: (good != ABSENT) & (good_after == ABSENT),
        Cause.TIE: tie(after, good_after, rival) | tie(before, good, rival_before),
        Cause.UNJUDGED: np.isnan(np.append(after.lists.grades, 0.0)[rival]),
        Cause.DEMOTED: np.ones(len(good), dtype=bool),
    }
    causes = list(conditions)
    return Swaps(
        [causes[i] for i in np.argmax([*conditions.values()], axis=0)], good, good_after, rival
    )
