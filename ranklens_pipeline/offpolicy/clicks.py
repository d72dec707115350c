"""A log's aggregates as arrays: contexts hold pairs, and pairs hold cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError, did_you_mean
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.inputs.grouping import ABSENT, positions_in
from ranklens_pipeline.offpolicy.ids import (
    encode,
    encode_keys,
    encode_rows,
    locate_sorted,
    max_by,
    sum_by,
)
from ranklens_pipeline.segments import MISSING, OVERALL, Cut, segment_key

if TYPE_CHECKING:
    from ranklens_pipeline.events import ClickStatistics
    from ranklens_pipeline.inputs import Queries

ALL_CLICKS = ("n_shown", "n_rewarded", "reward_sum", "reward_square_sum")
FIRST_CLICKS = ("n_reached", "n_first", "first_reward_sum", "first_reward_square_sum")


@dataclass(frozen=True)
class Cells:
    """What happened to a pair at a position. A pair and position may have several rows."""

    pair: Indices
    position: Indices
    n_shown: Floats
    n_rewarded: Floats
    reward: Floats
    reward_square: Floats

    def take(self, rows: Indices) -> "Cells":
        return Cells(**{name: values[rows] for name, values in vars(self).items()})

    def where(self, keep: Mask) -> "Cells":
        return self.take(np.flatnonzero(keep))


@dataclass(frozen=True)
class Segments:
    """A division of the contexts. One that belongs nowhere has the code `len(keys)`."""

    keys: list[str]
    of_context: Indices

    def sum(self, values: Floats | Mask) -> Floats:
        return sum_by(self.of_context, values, len(self.keys) + 1)[:-1]

    def largest(self, values: Floats) -> Floats:
        """Return each segment's largest value, or 0 if that is more."""
        return max_by(self.of_context, values, len(self.keys) + 1)[:-1]

    def spread(self, values: Floats) -> Floats:
        """Return each context's value from its segment's."""
        return np.append(values, 0.0)[self.of_context]

    def among(self, included: Mask) -> "Segments":
        """Return the division of these contexts alone."""
        used = np.unique(self.of_context[included])
        code = np.where(included, np.searchsorted(used, self.of_context), len(used))
        return Segments([self.keys[index] for index in used], code)


@dataclass(frozen=True)
class Clicks:
    """A context is a query within one combination of the segment columns that were kept.

    A pair is a document in a context: the unit that has one attractiveness.
    """

    contexts: pa.Table
    n_impressions: Floats
    total_square: Floats
    """Each context's sum of squared rewards per impression."""
    docs: pa.Array
    pair_context: Indices
    pair_doc: Indices
    cells: Cells
    first_cells: Cells | None
    """The same rows, counting only what happened down to each impression's first reward."""

    @classmethod
    def of(cls, statistics: "ClickStatistics", columns: Sequence[str] = ()) -> "Clicks":
        """Keep those of `columns` that the log has, and pool over its other segment columns."""
        table, traffic = statistics.table, statistics.traffic
        keys = ["query_id", *(name for name in columns if name in statistics.segments)]
        both = pa.concat_tables(
            [traffic.select(keys), table.select(keys)], promote_options="default"
        )
        context, contexts = encode_rows(both)
        traffic_context, cell_context = np.split(context, [traffic.num_rows])
        doc, docs = encode(table["doc_id"])
        pair, pair_keys = encode_keys(cell_context * len(docs) + doc)
        pair_context, pair_doc = np.divmod(pair_keys, max(len(docs), 1))
        position = np.asarray(table["position"], np.int64)

        def cells(names: Sequence[str]) -> Cells:
            return Cells(pair, position, *(np.asarray(table[name], float) for name in names))

        def per_context(name: str) -> Floats:
            return sum_by(traffic_context, np.asarray(traffic[name], float), contexts.num_rows)

        return cls(
            contexts=contexts,
            n_impressions=per_context("n_impressions"),
            total_square=per_context("reward_square_sum"),
            docs=docs,
            pair_context=pair_context,
            pair_doc=pair_doc,
            cells=cells(ALL_CLICKS),
            first_cells=cells(FIRST_CLICKS) if has_first_clicks(statistics) else None,
        )

    @property
    def n_pairs(self) -> int:
        return len(self.pair_context)

    @cached_property
    def query(self) -> Indices:
        """Each context's query."""
        return encode(self.contexts["query_id"])[0]

    def pair_ids(self, pairs: Indices) -> pa.Table:
        queries = self.contexts["query_id"].take(self.pair_context[pairs])
        return pa.table({"query_id": queries, "doc_id": self.docs.take(self.pair_doc[pairs])})

    def by_context(self, per_pair: Floats) -> Floats:
        return sum_by(self.pair_context, per_pair, self.contexts.num_rows)

    def including(self, context: Indices, doc_ids: pa.ChunkedArray) -> tuple["Clicks", Indices]:
        """Return these pairs' codes, and a log that has added those that it never showed."""
        doc = positions_in(doc_ids, self.docs).copy()
        new_doc, new_docs = encode(doc_ids.filter(doc == ABSENT))
        doc[doc == ABSENT] = len(self.docs) + new_doc
        docs = pa.concat_arrays([self.docs, new_docs.cast(self.docs.type)])
        keys = context * len(docs) + doc
        pair = locate_sorted(keys, self.pair_context * len(docs) + self.pair_doc)
        new_pair, new_keys = encode_keys(keys[pair == ABSENT])
        pair[pair == ABSENT] = self.n_pairs + new_pair
        pair_context = np.append(self.pair_context, new_keys // len(docs))
        pair_doc = np.append(self.pair_doc, new_keys % len(docs))
        return replace(self, docs=docs, pair_context=pair_context, pair_doc=pair_doc), pair

    def segments(self, cut: Cut, queries: "Queries | None") -> Segments:
        """Divide the contexts by columns of the log or, where it lacks them, of `queries`."""
        if not cut:
            return Segments([OVERALL], np.zeros(self.contexts.num_rows, np.int64))
        code, values = encode_rows(pa.table({name: self._column(name, queries) for name in cut}))
        return Segments([segment_key(row) for row in values.to_pylist()], code)

    def _column(self, name: str, queries: "Queries | None") -> pa.ChunkedArray:
        if name in self.contexts.column_names:
            return self.contexts[name]
        if queries is None or name not in queries.segment_columns:
            hint = did_you_mean(name, queries.segment_columns if queries else ())
            raise DataError(f"Neither the log nor the queries table has a column {name!r}.{hint}")
        row = positions_in(self.contexts["query_id"], queries.table["query_id"])
        return queries.table[name].take(pa.array(row, mask=row == ABSENT)).fill_null(MISSING)

    @cached_property
    def coupling(self) -> float:
        """How much more often two positions are rewarded together than if they were independent.

        It is 0 under the position-based model, -1 when nobody clicks twice, and positive when
        some users click a lot. Independent products come from different impressions of a context.
        """
        cells = self.cells.where(self.cells.reward_square > 0)
        context, size = self.pair_context[cells.pair], self.contexts.num_rows
        stride = cells.position.max(initial=0) + 1
        slot, slots = encode_keys(context * stride + cells.position)
        same_position = sum_by(slots // stride, sum_by(slot, cells.reward) ** 2, size)
        together = self.total_square - sum_by(context, cells.reward_square, size)
        apart = sum_by(context, cells.reward, size) ** 2 - same_position - together
        expected = ratio(apart, self.n_impressions - 1, otherwise=0.0).sum()
        return float(ratio(together[self.n_impressions > 1].sum(), expected, otherwise=1.0)) - 1


def has_first_clicks(statistics: "ClickStatistics") -> bool:
    names = statistics.table.column_names
    return all(name in names and not statistics.table[name].null_count for name in FIRST_CLICKS)
