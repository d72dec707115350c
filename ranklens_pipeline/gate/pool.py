"""Both rankers' lists, ready to be scored again under grades that are supposed, not known."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.inputs import Qrels, Run
from ranklens_pipeline.inputs.arrays import (
    Floats,
    Indices,
    Mask,
    contiguous,
    from_numpy,
    offsets_of,
    owners,
    ranges,
    table_of,
    to_numpy,
)
from ranklens_pipeline.inputs.blocks import Block
from ranklens_pipeline.inputs.grouping import first_rows, value_codes
from ranklens_pipeline.metrics import Metric, RankedLists, rank_order
from ranklens_pipeline.stats.comparing import TOP


def reach_of(metric: Metric) -> int:
    """Return the rank down to which a metric's unjudged documents are reckoned with."""
    return metric.cutoff or TOP


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The lists of judged queries, and the (query, document) pairs in them, each pair once."""

    qrels: Qrels
    seeds: tuple[tuple[pa.Table, ...], ...]
    """For each ranker and seed, its lists' query_id and segment columns, in the pool's order."""
    list_query: Indices
    """Each list's query, as a place in `qrels.index`."""
    offsets: Indices
    row_pair: Indices
    pair_query: Indices
    pair_doc: pa.Array
    pair_grade: Floats
    """NaN where unjudged."""
    pair_rank: Indices
    """The best rank that any list gives the pair."""

    @classmethod
    def of(cls, rankers: Sequence[Sequence[Run]], qrels: Qrels, metrics: Sequence[Metric]) -> Self:
        depth = max(metric.depth or sys.maxsize for metric in metrics)

        def top(block: Block) -> tuple[pa.Table, pa.Table]:
            is_judged = block.query_numbers >= 0
            lengths = np.diff(block.offsets).clip(max=depth)[is_judged]
            order = rank_order(block.scores, block.offsets, block.doc_ids)
            rows = order[ranges(block.offsets[:-1][is_judged], lengths)]
            columns = {
                "query": np.repeat(block.query_numbers[is_judged], lengths),
                "rank": ranges(1, lengths),
                "doc": block.doc_ids.take(from_numpy(rows)),
                "grade": block.grades[rows],
            }
            return block.lists.filter(from_numpy(is_judged)), table_of(columns)

        scans = [[run.scan(top, qrels) for run in seeds] for seeds in rankers]
        rows = pa.concat_tables(part for seeds in scans for scan in seeds for _, part in scan)
        query, rank = to_numpy(rows["query"]), to_numpy(rows["rank"])
        starts = np.flatnonzero(rank == 1)
        row_pair = value_codes(from_numpy(query * len(rows) + value_codes(rows["doc"])))
        firsts = first_rows(row_pair)
        pair_rank = rank[firsts]
        np.minimum.at(pair_rank, row_pair, rank)
        return cls(
            qrels=qrels,
            seeds=tuple(
                tuple(pa.concat_tables(keys for keys, _ in scan) for scan in seeds)
                for seeds in scans
            ),
            list_query=query[starts],
            offsets=np.append(starts, len(rows)),
            row_pair=row_pair,
            pair_query=query[firsts],
            pair_doc=contiguous(rows["doc"].take(from_numpy(firsts))),
            pair_grade=to_numpy(rows["grade"])[firsts],
            pair_rank=pair_rank,
        )

    @property
    def n_queries(self) -> int:
        return len(self.qrels.index.queries.lengths)

    def ids(self, pairs: Indices) -> pa.Table:
        query_ids = self.qrels.index.queries.keys["query_id"]
        return table_of(
            {
                "query_id": query_ids.take(from_numpy(self.pair_query[pairs])),
                "doc_id": self.pair_doc.take(from_numpy(pairs)),
            }
        )

    def unjudged(self, reach: int) -> Indices:
        """Return the unjudged pairs in either top `reach`, sorted by their ids."""
        pairs = np.flatnonzero(np.isnan(self.pair_grade) & (self.pair_rank <= reach))
        order = pc.sort_indices(
            self.ids(pairs), [("query_id", "ascending"), ("doc_id", "ascending")]
        )
        return pairs[to_numpy(order)]  # type: ignore[no-any-return]

    def supposing(self, pairs: Indices, chosen: Mask | None = None) -> "Supposition":
        """Prepare to grade `pairs`, in the chosen lists: by default those of their queries."""
        index = self.qrels.index
        n_new = np.bincount(self.pair_query[pairs], minlength=self.n_queries)
        lists = np.flatnonzero(n_new[self.list_query] > 0 if chosen is None else chosen)
        queries, lengths = self.list_query[lists], np.diff(self.offsets)[lists]
        # A supposed grade counts in its query's ideal ranking too, as a real label would.
        sources = np.argsort(
            np.append(owners(index.queries.offsets), self.pair_query[pairs]), kind="stable"
        )
        n_known = index.queries.lengths + n_new
        return Supposition(
            pool=self,
            pairs=pairs,
            lists=lists,
            rows=self.row_pair[ranges(self.offsets[lists], lengths)],
            offsets=offsets_of(lengths),
            judged=sources[ranges(offsets_of(n_known)[queries], n_known[queries])],
            judged_offsets=offsets_of(n_known[queries]),
        )

    def scores(self, metrics: Sequence[Metric]) -> Floats:
        """Return each list's metrics on the labels as they are: (lists, metrics)."""
        everything = self.supposing(np.arange(0), np.ones(len(self.list_query), np.bool_))
        return everything.scores(np.empty(0), metrics)


@dataclass(frozen=True, kw_only=True)
class Supposition:
    """Some lists of a pool, laid out once so that they can be scored under many grades."""

    pool: Pool
    pairs: Indices
    lists: Indices
    rows: Indices
    offsets: Indices
    judged: Indices
    judged_offsets: Indices

    def scores(self, grades: Floats, metrics: Sequence[Metric]) -> Floats:
        """Return the lists' metrics if the pairs had these grades: (lists, metrics)."""
        pair_grade = self.pool.pair_grade.copy()
        pair_grade[self.pairs] = grades
        judged = np.append(self.pool.qrels.index.grades, grades)[self.judged]
        lists = RankedLists(pair_grade[self.rows], self.offsets, judged, self.judged_offsets)
        return np.column_stack([metric(lists) for metric in metrics])
