"""Comparing two rankers, from their runs or from their evaluations."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import Check, enforce
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.inputs.grouping import positions_in
from ranklens_pipeline.inputs.rows import describe_dropped, total_skipped
from ranklens_pipeline.metrics import (
    Evaluation,
    Metric,
    evaluate,
    parse_metric,
    parse_metrics,
    run_segments,
)
from ranklens_pipeline.segments import Cuts, as_cuts
from ranklens_pipeline.stats.comparison import Columns, Comparison, Method, comparison_table
from ranklens_pipeline.stats.gold_design import gold_design
from ranklens_pipeline.stats.paired import Paired, Scores
from ranklens_pipeline.stats.pairing import Layout, compared_queries, lay_out, traffic_weights
from ranklens_pipeline.stats.sources import Sources

TOP = 10
"""The depth that stands in for a cutoff where a metric has none."""

_NOTES = {
    "candidate_only": "Judged queries that only the candidate answers, left out",
    "candidate_unanswered": "Queries that the candidate lacks, which score 0",
    "unanswered_by_both": "Judged queries that neither ranker answers, left out",
    "unlabelled_queries": "The baseline's queries without labels, left out",
    "not_in_queries": "Queries that the queries table lacks, in segment (none) with no weight",
    "gold_left_out": "Gold queries that are not among the compared ones, left out",
}


def compare(
    baseline: Any,
    candidate: Any,
    qrels: Any,
    metrics: Any,
    *,
    by: Cuts = None,
    queries: Any = None,
    gold: Any = None,
    strata: str | Sequence[str] = (),
    baseline_complete: bool = False,
    **method: Any,
) -> Comparison:
    """Compare two rankers, each one run or several seeds, overall and in the segments of `by`.

    With `gold`, labels for a random sample of the queries, `qrels` are the cheap labels of PPI++.
    The other keywords are those of `Method`: test, interval, correction, confidence, effect,
    resamples and seed.
    """
    seed = Method(**method).seed
    by = as_cuts(by)
    strata = (strata,) if isinstance(strata, str) else tuple(strata)
    asked = parse_metrics(metrics)
    labels = inputs.qrels(qrels)
    described = None if queries is None else inputs.queries(queries)
    rankers = read_rankers(
        baseline, candidate, run_segments(by, described), partial(inputs.ranker, lazy=gold is None)
    )
    old, new = (evaluate(seeds, labels, with_coverage(asked)) for seeds in rankers)
    on_gold = None
    if gold is not None:
        gold = inputs.qrels(gold)
        on_gold = evaluate(rankers[0], gold, asked), evaluate(rankers[1], gold, asked)
    comparison = compare_evaluations(
        old,
        new,
        metrics=asked,
        by=by,
        queries=described,
        gold=on_gold,
        strata=strata,
        baseline_complete=baseline_complete,
        **method,
    )
    enforce(comparison.checks)
    sources = Sources(
        rankers=tuple(rankers),
        qrels=labels,
        metrics=asked,
        by=by,
        queries=described,
        gold=gold,
        strata=strata,
        baseline_complete=baseline_complete,
        seed=seed,
        per_query=(old.per_query, new.per_query),
    )
    runs = [*rankers[0], *rankers[1]]
    read: list[inputs.Run | inputs.Qrels] = [*runs, labels, *filter(None, [gold])]
    skipped = total_skipped(*(each.counts for each in read))
    notes = [*comparison.notes, *dict.fromkeys(note for run in runs for note in run.notes)]
    if skipped:
        notes.append(f"Rows skipped or merged: {describe_dropped(skipped)}.")
    counts = comparison.counts | {"skipped": dict(skipped)}
    return replace(comparison, sources=sources, counts=counts, notes=tuple(notes))


def read_rankers(
    baseline: Any,
    candidate: Any,
    segments: Sequence[str],
    read: Callable[..., tuple[inputs.Run, ...]] = inputs.ranker,
) -> list[tuple[inputs.Run, ...]]:
    """Read both rankers' seeds with some segment columns, which the candidate may lack."""
    old = read(baseline, segments=segments)
    if segments:
        with suppress(DataError):
            return [old, read(candidate, segments=segments)]
    return [old, read(candidate)]


def with_coverage(metrics: Any) -> tuple[Metric, ...]:
    """Return the metrics to evaluate for a comparison: these, and judged@k at their cutoff."""
    asked = parse_metrics(metrics)
    if any(map(_is_coverage, asked)):
        return asked
    depth = next((metric.cutoff for metric in asked if metric.cutoff), TOP)
    return (*asked, parse_metric(f"judged@{depth}"))


def compare_evaluations(
    baseline: Evaluation,
    candidate: Evaluation,
    *,
    metrics: Sequence[Any] | None = None,
    by: Cuts = None,
    queries: Any = None,
    gold: tuple[Evaluation, Evaluation] | None = None,
    strata: Sequence[str] = (),
    baseline_complete: bool = False,
    **method: Any,
) -> Comparison:
    """Compare evaluations on the same labels as `compare` does, without enforcing checks."""
    how = Method(**method)
    if gold and how.interval == "bootstrap":
        raise UsageError("With gold labels the interval is padded_t or t, not bootstrap.")
    if gold and how.test == "permutation":
        how = replace(how, test="padded_t")
    if strata and not gold:
        raise UsageError("Strata describe a gold sample. Give its labels too.")
    names = _names(metrics, [baseline, candidate, *(gold or ())])
    described = None if queries is None else inputs.queries(queries)
    query_ids, counts = compared_queries(baseline, candidate, baseline_complete=baseline_complete)
    if described:
        counts["not_in_queries"] = int(np.count_nonzero(described.rows_of(query_ids) < 0))

    layout = lay_out(query_ids, as_cuts(by), described, [baseline, candidate])
    scores = Scores(layout.scores(baseline, names), layout.scores(candidate, names))
    paired = Paired(
        metrics=names,
        spans=_spans([baseline.bounds[name] for name in names], scores),
        query_ids=query_ids,
        query_of=layout.query_of,
        scores=scores,
        segments=layout.segments,
        sizes=layout.sizes,
        members=layout.members,
        traffic=traffic_weights(query_ids, described),
    )
    checks: tuple[Check, ...] = ()
    notes = []
    if gold:
        paired, used, checks = _with_gold(paired, layout, gold, described, strata)
        counts["gold_queries"] = int(paired.n_tested()[0])
        counts["gold_left_out"] = gold[0].per_query.num_rows - counts["gold_queries"]
        notes += [f"The gold sample is weighted as stratified by {', '.join(used)}."] * bool(used)
    silent = {"candidate_only"} if baseline_complete else set()
    notes += [
        f"{text}: {counts[key]:,}."
        for key, text in _NOTES.items()
        if counts.get(key) and key not in silent
    ]
    judged = next(filter(_is_coverage, baseline.metrics), None)
    table = comparison_table(paired, how, _coverage(paired, layout, judged, baseline, candidate))
    return Comparison(
        table=table,
        paired=paired,
        quality_metrics=tuple(name for name in names if name in baseline.quality_metrics),
        baseline_name=baseline.name,
        candidate_name=candidate.name,
        method=asdict(how) | {"coverage": judged},
        counts=counts,
        notes=(*_savings(table, len(paired.segments)), *notes),
        checks=checks,
    )


def _is_coverage(metric: Metric | str) -> bool:
    return str(metric).startswith("judged@")


def _names(metrics: Sequence[Any] | None, evaluations: Sequence[Evaluation]) -> tuple[str, ...]:
    known = evaluations[-1].metrics
    names = tuple(
        dict.fromkeys(str(m) if str(m) in known else str(parse_metric(m)) for m in metrics or known)
    )
    for evaluation in evaluations:
        if absent := [name for name in names if name not in evaluation.metrics]:
            raise UsageError(f"{evaluation.name} was not evaluated on {', '.join(absent)}.")
    return names


def _spans(bounds: Sequence[Sequence[float]], scores: Scores) -> Floats:
    """An unbounded metric is taken to range from 0, or its lowest score, to its highest."""
    both = np.concatenate([scores.baseline, scores.candidate, np.zeros_like(scores.baseline[:1])])
    declared, seen = np.ptp(np.array(bounds, dtype=float), axis=1), np.ptp(both, axis=0)
    return np.where(np.isfinite(declared), declared, np.where(seen > 0, seen, 1))


def _with_gold(
    paired: Paired,
    layout: Layout,
    gold: tuple[Evaluation, Evaluation],
    queries: inputs.Queries | None,
    strata: Sequence[str],
) -> tuple[Paired, tuple[str, ...], tuple[Check, ...]]:
    gold_ids = gold[0].per_query["query_id"]
    is_gold = positions_in(paired.query_ids, gold_ids) >= 0
    if not is_gold.any():
        raise DataError(
            "No gold query is among the compared ones: gold has ids such as "
            f"{gold_ids[:3].to_pylist()}, and the cheap labels {paired.query_ids[:3].to_pylist()}. "
            "Gold queries need cheap labels too."
        )
    outcome = np.sign(paired.only(0).differences(paired.scores)[:, 0]).astype(np.int64) + 1
    traits = {"wins and losses": outcome}
    if paired.traffic is not None:
        traits["traffic"] = (paired.traffic > np.median(paired.traffic)).astype(np.int64)
    design = gold_design(is_gold, paired.query_ids, queries, strata, traits)
    scores = Scores(*(layout.scores(evaluation, paired.metrics) for evaluation in gold))
    return replace(paired, gold=scores, stands_for=design.stands_for), design.strata, design.checks


def _coverage(
    paired: Paired, layout: Layout, judged: str | None, baseline: Evaluation, candidate: Evaluation
) -> Columns:
    if judged is None or judged not in candidate.metrics:
        return {}
    return {
        f"judged_{side}": paired.groups.sum(
            paired.shares() * layout.scores(evaluation, [judged])[paired.members]
        )
        for side, evaluation in {"baseline": baseline, "candidate": candidate}.items()
    }


def _savings(table: pa.Table, n_segments: int) -> list[str]:
    if "gold_saved" not in table.column_names:
        return []
    overall = [table.slice(row, 1).to_pylist()[0] for row in range(0, table.num_rows, n_segments)]
    return [
        f"{row['metric']}: the cheap labels saved about {max(row['gold_saved'], 0):,.0f} "
        f"gold queries, beside the {row['n_gold']:,} labelled."
        for row in overall
        if row["gold_saved"] is not None
    ]
