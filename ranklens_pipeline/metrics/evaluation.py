"""Scoring a ranker against labels: for each list, then each query, then overall."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, UsageError, did_you_mean
from ranklens_pipeline.inputs.arrays import Indices, from_numpy, strings, table_of, to_numpy
from ranklens_pipeline.inputs.blocks import Block
from ranklens_pipeline.inputs.columns import excerpt, sample_of
from ranklens_pipeline.inputs.grouping import distinct_rows, key_codes, positions_in
from ranklens_pipeline.inputs.rows import describe_dropped, total_skipped
from ranklens_pipeline.metrics.lists import RankedLists
from ranklens_pipeline.metrics.metric import Metric
from ranklens_pipeline.metrics.names import MetricLike, parse_metrics
from ranklens_pipeline.metrics.ordering import rank_order
from ranklens_pipeline.metrics.summary import summarise
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import MISSING, Cuts, as_cuts

Bounds = dict[str, tuple[float, float]]

_QUERY_NUMBER = "query number"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation(Result):
    """A ranker's metrics. `table` has the mean of each, overall and in each segment asked for."""

    name: str
    metrics: tuple[str, ...]
    bounds: Bounds
    cutoffs: dict[str, int | None]
    quality_metrics: tuple[str, ...]
    per_query: pa.Table
    """Every judged query, by id: query_id, answered (by every seed), then each metric."""
    segment_columns: tuple[str, ...] = ()
    """Those that came with the run."""
    per_list: pa.Table | None = None
    """With segment columns, every judged list: seed, query_id, those columns, then each metric."""

    shown: ClassVar[tuple[str, ...]] = ("metric", "segment", "value", "weighted_value", "n_queries")

    def by_cut(self, columns: Sequence[str]) -> pa.Table:
        """Return `per_query` with a row for each query and values of the run's segment columns.

        A query that the run lacks has no such values, and falls in the segment `(none)`.
        """
        for column in columns:
            if column not in self.segment_columns:
                raise UsageError(
                    f"{self.name} has no segment column {column!r}."
                    f"{did_you_mean(column, self.segment_columns)} "
                    "Read the run with it among `segments`, or give a queries table that has it."
                )
        if self.per_list is None or not columns:
            return self.per_query
        names = ["query_id", *columns]
        judged = self.per_query["query_id"]
        lacking = judged.filter(from_numpy(positions_in(judged, self.per_list["query_id"]) < 0))
        nowhere = pa.repeat(strings([MISSING])[0], len(lacking))
        unlisted = table_of({"query_id": lacking, **dict.fromkeys(columns, nowhere)})
        keys = pa.concat_tables([self.per_list.select(names), unlisted])
        codes = key_codes(keys)
        groups, group_of_list = (
            distinct_rows(keys, codes),
            codes[: len(self.per_list)],
        )
        return _means(groups, group_of_list, self.per_list, self.bounds, self.counts["seeds"])

    def rescored(self, per_list: pa.Table) -> "Evaluation":
        """Return this evaluation with other values for its lists. `table` is left as it is."""
        judged = self.per_query.select(["query_id"])
        rows = positions_in(per_list["query_id"], judged["query_id"])
        per_query = _means(judged, rows, per_list, self.bounds, self.counts["seeds"])
        return replace(self, per_query=per_query, per_list=per_list)


def evaluate(
    run: Any,
    qrels: Any,
    metrics: MetricLike | Iterable[MetricLike],
    *,
    missing: Literal["zero", "skip"] = "zero",
    queries: Any = None,
    by: Cuts = None,
) -> Evaluation:
    """Score a run, or the runs of several seeds, against labels.

    Every judged query counts. One that the run lacks scores 0, or with `missing="skip"` is left
    out. Lists, then seeds, are averaged within each query. `by` names segment columns of the run
    or of `queries`, whose traffic weights add a weighted mean.
    """
    if missing not in ("zero", "skip"):
        raise UsageError(f"missing must be 'zero' or 'skip', not {excerpt(missing)}.")
    chosen, cuts = parse_metrics(metrics), as_cuts(by)
    queries = None if queries is None else inputs.queries(queries)
    labels = inputs.qrels(qrels)
    seeds = inputs.ranker(run, segments=run_segments(cuts, queries), lazy=True)
    columns = [c for c in seeds[0].segment_columns if all(c in s.segment_columns for s in seeds)]
    for column in (*columns, *(column for cut in cuts for column in cut)):
        if column in ("answered", *map(str, chosen)):
            raise UsageError(f"{column!r} names both a segment and a result. Rename the column.")
    scored = [_score(seed, number, labels, chosen, columns) for number, seed in enumerate(seeds)]
    every_list = pa.concat_tables(scored)
    is_judged = to_numpy(every_list[_QUERY_NUMBER]) >= 0
    per_list = every_list if is_judged.all() else every_list.filter(from_numpy(is_judged))
    unlabelled = pc.unique(every_list["query_id"].filter(from_numpy(~is_judged)))

    bounds = {str(metric): metric.bounds for metric in chosen}
    numbers = to_numpy(per_list[_QUERY_NUMBER])
    per_query = _means(labels.index.queries.keys, numbers, per_list, bounds, len(seeds))
    counts: dict[str, Any] = {
        "judged_queries": len(per_query),
        "unanswered_queries": int(np.sum(~to_numpy(per_query["answered"]))),
        "unlabelled_queries": len(unlabelled),
        "seeds": len(seeds),
        "lists": len(every_list),
        "rows": sum(seed.counts["rows"] for seed in seeds),
        "labels": len(labels.table),
        "skipped": dict(total_skipped(labels.counts, *(seed.counts for seed in seeds))),
    }
    if queries:
        counts["undescribed_queries"] = int(np.sum(queries.rows_of(per_query["query_id"]) < 0))
    evaluation = Evaluation(
        table=pa.Table.from_arrays([]),
        counts=counts,
        notes=(*(note for seed in seeds for note in seed.notes), *_notes(counts, missing)),
        name=" + ".join(dict.fromkeys(seed.name for seed in seeds)),
        metrics=tuple(bounds),
        bounds=bounds,
        cutoffs={str(metric): metric.cutoff for metric in chosen},
        quality_metrics=tuple(str(metric) for metric in chosen if metric.is_quality),
        per_query=per_query,
        segment_columns=tuple(columns),
        per_list=per_list.drop_columns(_QUERY_NUMBER) if columns else None,
    )
    table = summarise(evaluation, cuts, queries, answered_only=missing == "skip")
    return replace(evaluation, table=table)


def run_segments(by: Cuts, queries: inputs.Queries | None) -> tuple[str, ...]:
    """Return the segment columns that the run must bring, as the queries table lacks them."""
    described = queries.segment_columns if queries else ()
    columns = dict.fromkeys(column for cut in as_cuts(by) for column in cut)
    return tuple(column for column in columns if not inputs.find_column(described, column))


def _score(
    run: inputs.Run, seed: int, labels: inputs.Qrels, metrics: Sequence[Metric], columns: list[str]
) -> pa.Table:
    """Return a row for each list of one seed. A list without labels has NaN for each metric."""

    def score(block: Block) -> tuple[pa.Table, bool, pa.Array]:
        has_grade = ~np.isnan(block.grades)
        order = rank_order(block.scores, block.offsets, block.doc_ids, matters=has_grade)
        is_judged = block.query_numbers >= 0
        lists = RankedLists(block.grades[order], block.offsets, block.judged, block.judged_offsets)
        lists = lists.select(is_judged)
        values = np.full((len(metrics), len(is_judged)), np.nan)
        if len(lists):
            values[:, is_judged] = [metric(lists) for metric in metrics]
        table = {
            "seed": np.full(len(is_judged), seed),
            **{name: block.lists[name] for name in ("query_id", *columns)},
            **dict(zip(map(str, metrics), values, strict=True)),
            _QUERY_NUMBER: block.query_numbers,
        }
        return table_of(table), bool(has_grade.any()), block.doc_ids.take(from_numpy(order[:3]))

    tables, any_grade, samples = zip(*run.scan(score, labels), strict=True)
    table = pa.concat_tables(tables)
    if not any(any_grade):
        if to_numpy(table[_QUERY_NUMBER]).max() < 0:
            kind, ours, theirs = "query", table["query_id"], labels.index.queries.keys["query_id"]
        else:
            kind, ours, theirs = "document of a query", samples[0], labels.index.doc_ids
        raise DataError(
            f"The run {run.name} and the labels {labels.name} share no {kind}. The run has "
            f"{sample_of(ours)}; the labels have {sample_of(theirs)}. Ids are compared as text: "
            "check that both use the same ones, and that the right columns were read."
        )
    return table


def _means(
    groups: pa.Table, group_of_list: Indices, per_list: pa.Table, bounds: Bounds, n_seeds: int
) -> pa.Table:
    """Average a group's lists within each seed, then the seeds; return the groups sorted."""
    shape = (n_seeds, len(groups))
    cells = to_numpy(per_list["seed"]) * len(groups) + group_of_list
    n_lists = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    order = pc.sort_indices(groups, [(name, "ascending") for name in groups.column_names])
    columns = {name: groups[name].take(order) for name in groups.column_names}
    columns["answered"] = (n_lists.min(axis=0) > 0)[to_numpy(order)]
    for name, (low, _) in bounds.items():
        sums = np.bincount(cells, to_numpy(per_list[name]), n_lists.size).reshape(shape)
        # Where a metric can be negative, 0 would reward a ranker for not answering.
        unanswered = np.full(shape, low if math.isfinite(low) else 0.0)
        means = np.divide(sums, n_lists, out=unanswered, where=n_lists > 0)
        columns[name] = means.mean(axis=0)[to_numpy(order)]
    return table_of(columns)


def _notes(counts: dict[str, Any], missing: str) -> Iterable[str]:
    if n_unanswered := counts["unanswered_queries"]:
        lacks = "the run" if counts["seeds"] == 1 else "a seed"
        outcome = "scored 0 there" if missing == "zero" else "left out"
        yield (
            f"Judged queries that {lacks} lacks, {outcome}: "
            f"{n_unanswered:,} of {counts['judged_queries']:,}."
        )
    if counts["unlabelled_queries"]:
        yield f"Queries without labels, left out: {counts['unlabelled_queries']:,}."
    if n_undescribed := counts.get("undescribed_queries"):
        yield (
            f"Judged queries that the queries table lacks, in the segment {MISSING} and without "
            f"weight: {n_undescribed:,}."
        )
    if counts["skipped"]:
        yield f"Rows skipped or merged: {describe_dropped(counts['skipped'])}."
