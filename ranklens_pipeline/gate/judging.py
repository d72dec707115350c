"""The unjudged pairs whose labels could move a decision most."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.gate.pool import Pool, reach_of
from ranklens_pipeline.inputs.arrays import Floats, Indices, from_numpy, ranges, to_numpy
from ranklens_pipeline.inputs.grouping import value_codes
from ranklens_pipeline.labels.sheets import COLUMNS, with_context, write_sheet
from ranklens_pipeline.labels.strata import query_columns
from ranklens_pipeline.metrics import Metric, parse_metrics
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import Segment

PER_QUERY = 40
"""The most pairs of one query that a queue weighs up: its best-ranked ones."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JudgingQueue(Result):
    """Pairs by `impact`: how far the top grade would move their query's difference."""

    def to_csv(self, path: str | os.PathLike[str], *, columns: Sequence[str] = COLUMNS) -> None:
        """Write the pairs for a judge. `columns` names the query, the document and the grade.

        The queries that matter most come first, but within one the order is by document id, and
        nothing tells which ranker returned a document, or where.
        """
        blind = self.table.append_column("turn", from_numpy(value_codes(self.table["query_id"])))
        write_sheet(path, blind.sort_by([("turn", "ascending"), ("doc_id", "ascending")]), columns)


def judging_queue(
    baseline: Any,
    candidate: Any,
    qrels: Any,
    metrics: Any,
    *,
    budget: int = 200,
    queries: Any = None,
    documents: Any = None,
    segment: Segment | str | None = None,
    baseline_complete: bool = False,
) -> JudgingQueue:
    """List at most `budget` unjudged pairs from the top of either ranker's lists.

    With `segment`, one that the decision hangs on, its queries count for their share of it too.
    """
    if budget < 1:
        raise UsageError(f"The budget is a number of pairs, 1 or more, not {budget}.")
    quality = [metric for metric in parse_metrics(metrics) if metric.is_quality]
    if not quality:
        raise UsageError("A judging queue needs a quality metric, such as ndcg@10.")
    labels = inputs.qrels(qrels)
    described = None if queries is None else inputs.queries(queries)
    rankers = [inputs.ranker(source) for source in (baseline, candidate)]
    pool = Pool.of(rankers, labels, quality)
    if not all(len(lists) for seeds in pool.seeds for lists in seeds):
        raise DataError(
            f"A run shares no query with the labels {labels.name}. Check the ids in both."
        )

    pairs = pool.unjudged(max(map(reach_of, quality)))
    impact = (
        _impacts(pool, pairs, quality, _list_signs(pool, baseline_complete))
        * _emphasis(labels, described, segment)[pool.pair_query[pairs]]
    )
    # Rounding lets equal impacts fall in the order of their ids on every machine.
    best = np.argsort(-impact.round(9), kind="stable")[:budget]
    best = best[impact[best] > 1e-9]
    table = pool.ids(pairs[best]).append_column("impact", from_numpy(impact[best]))
    return JudgingQueue(
        table=with_context(table, described, documents),
        counts={"unjudged": len(pairs), "queued": len(best)},
    )


def _impacts(pool: Pool, pairs: Indices, metrics: Sequence[Metric], signs: Floats) -> Floats:
    """Give each pair in turn the top grade, one pair of every query at a time."""
    order = np.lexsort([pool.pair_rank[pairs], pool.pair_query[pairs]])
    turns = np.empty(len(pairs), np.int64)
    turns[order] = ranges(0, np.bincount(pool.pair_query[pairs]))
    present = pool.scores(metrics)
    spans = np.array([high - low for low, high in (metric.bounds for metric in metrics)])
    spans = np.where(np.isfinite(spans), spans, np.abs(present).max(axis=0).clip(min=1))
    top_grade = max(pool.qrels.index.grades.max(), 1)

    impacts = np.zeros(len(pairs))
    for turn in range(min(turns.max(initial=-1) + 1, PER_QUERY)):
        chosen = np.flatnonzero(turns == turn)
        supposition = pool.supposing(pairs[chosen])
        lists = supposition.lists
        moves = supposition.scores(np.full(len(chosen), top_grade), metrics) - present[lists]
        for move in (signs[lists, None] * moves / spans).T:
            by_query = np.bincount(pool.list_query[lists], move, pool.n_queries)
            impacts[chosen] += np.abs(by_query[pool.pair_query[pairs[chosen]]])
    return impacts


def _list_signs(pool: Pool, baseline_complete: bool) -> Floats:
    """Return what each list's metric is multiplied by in its query's difference."""
    signs, start = [], 0
    is_compared = np.ones(pool.n_queries, np.bool_)
    for sign, seeds in zip((-1, 1), pool.seeds, strict=True):
        for lists in seeds:
            queries = pool.list_query[start : start + len(lists)]
            n_lists = np.bincount(queries, minlength=pool.n_queries)
            signs.append(sign / len(seeds) / n_lists[queries])
            is_compared &= (n_lists > 0) | (sign > 0) | baseline_complete
            start += len(lists)
    return np.concatenate(signs) * is_compared[pool.list_query]


def _emphasis(
    qrels: inputs.Qrels, queries: inputs.Queries | None, segment: Segment | str | None
) -> Floats:
    query_ids = qrels.index.queries.keys["query_id"]
    wanted = json.loads(segment) if isinstance(segment, str) else segment or {}
    known = {
        name: value for name, value in wanted.items() if queries and name in queries.segment_columns
    }
    if not known:
        return np.ones(len(query_ids))
    columns = query_columns(query_ids, queries, known)
    inside = np.all(
        [to_numpy(pc.equal(columns[name], value)) for name, value in known.items()], axis=0
    )
    return 1 + inside * len(inside) / max(inside.sum(), 1)  # type: ignore[no-any-return]
