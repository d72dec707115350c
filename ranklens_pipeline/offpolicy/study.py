"""Rankers laid over a log: the discount that each gives every pair, and the segments to report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ranges, ratio
from ranklens_pipeline.inputs.grouping import ABSENT, positions_in
from ranklens_pipeline.offpolicy.clicks import Clicks, Segments
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.segments import Cut

if TYPE_CHECKING:
    from ranklens_pipeline.events import ClickStatistics
    from ranklens_pipeline.inputs import Queries

CANDIDATE, BASELINE = "candidate", "baseline"


@dataclass(frozen=True)
class Study:
    """The contexts that count are those that the baseline answered, or else the only ranker.

    So a candidate scores 0 where it has no answer, and an old export hands out no free wins.
    """

    clicks: Clicks
    discounts: dict[str, Floats]
    included: Mask
    cuts: list[Segments]

    @classmethod
    def of(
        cls,
        clicks: Clicks,
        rankings: Mapping[str, pa.Table],
        cuts: Sequence[Cut],
        queries: "Queries | None",
    ) -> "Study":
        placed = {role: _in_contexts(ranking, clicks, role) for role, ranking in rankings.items()}
        contexts = [context for context, _ in placed.values()]
        ranked = pa.concat_tables(rows.select(["doc_id"]) for _, rows in placed.values())
        clicks, pair = clicks.including(np.concatenate(contexts), ranked["doc_id"])
        pairs = np.split(pair, np.cumsum([len(context) for context in contexts]))
        reference = placed.get(BASELINE, placed[CANDIDATE])[0]
        included = np.bincount(reference, minlength=clicks.contexts.num_rows) > 0
        discounts = {
            role: sum_by(own, rows["discount"].to_numpy() * included[context], clicks.n_pairs)
            for (role, (context, rows)), own in zip(placed.items(), pairs, strict=False)
        }
        segments = [clicks.segments(cut, queries).among(included) for cut in cuts]
        return cls(clicks, discounts, included, segments)

    def sizes(self, segments: Segments) -> dict[str, Indices]:
        """Return each segment's queries and impressions."""
        stride, size = len(self.included), len(segments.keys)
        distinct = np.unique(segments.of_context * stride + self.clicks.query)
        return {
            "n_queries": np.bincount(distinct // stride, minlength=size)[:size],
            "n_impressions": segments.sum(self.clicks.n_impressions).astype(np.int64),
        }

    def support(self, role: str, exposure: Exposure, segments: Segments) -> Floats:
        """Return the share of a ranker's discount that falls on documents that the log showed."""
        clicks, discount = self.clicks, self.discounts[role]
        on_shown, on_all = (
            segments.sum(clicks.by_context(part) * clicks.n_impressions)
            for part in (discount * exposure.shown, discount)
        )
        return ratio(on_shown, on_all, otherwise=1.0)

    def presence(self, exposure: Exposure) -> float:
        """Return how often, at least, a ranker's shown documents were in their query's list."""
        n_shown = sum_by(exposure.cells.pair, exposure.cells.n_shown, self.clicks.n_pairs)
        n_possible = self.clicks.n_impressions[self.clicks.pair_context] * exposure.shown
        return min(
            float(ratio(np.sum(own * n_shown), np.sum(own * n_possible), otherwise=1.0))
            for own in self.discounts.values()
        )


def studies(
    statistics: "ClickStatistics",
    rankings: Mapping[str, pa.Table],
    cuts: Sequence[Cut],
    always: Cut,
    queries: "Queries | None",
) -> Iterator[Study]:
    """Yield the study of all traffic, then one for each set of the log's columns that cuts it.

    A query is split only by the columns of the cut, of the rankings and of `always`, so that
    asking for a segment changes no other row.
    """
    logged = set(statistics.segments)
    needed = {*always, *(name for ranking in rankings.values() for name in ranking.column_names)}
    cuts_by_columns: dict[frozenset[str], list[Cut]] = {}
    for cut in dict.fromkeys(tuple(sorted(cut)) for cut in [(), *cuts]):
        cuts_by_columns.setdefault(frozenset({*cut, *needed} & logged), []).append(cut)
    for columns, own_cuts in cuts_by_columns.items():
        yield Study.of(Clicks.of(statistics, sorted(columns)), rankings, own_cuts, queries)


def _in_contexts(ranking: pa.Table, clicks: Clicks, role: str) -> tuple[Indices, pa.Table]:
    """Repeat a ranking's rows for each context of their query, and return those contexts too."""
    contexts = clicks.contexts
    first = positions_in(ranking["query_id"], contexts["query_id"])
    # Contexts are sorted, so those of one query stand together.
    n_contexts = np.where(first == ABSENT, 0, np.bincount(clicks.query)[clicks.query[first]])
    row = np.repeat(np.arange(len(first)), n_contexts)
    context = ranges(first, n_contexts)
    for name in set(contexts.column_names[1:]) & set(ranking.column_names):
        same = np.asarray(pc.equal(ranking[name].take(row), contexts[name].take(context)))
        row, context = row[same], context[same]
    if not len(row):
        ours, theirs = (
            table.select(sorted(set(contexts.column_names) & set(ranking.column_names)))
            for table in (ranking, contexts)
        )
        raise DataError(
            f"The {role} and the log share no query: the run has {ours.slice(0, 1).to_pylist()}, "
            f"the log {theirs.slice(0, 1).to_pylist()}. Use the same ids in both."
        )
    return context, ranking.take(row)
