"""The chart that suits each kind of result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.report import charts
from ranklens_pipeline.report.blocks import Spec, Tone
from ranklens_pipeline.report.changes import (
    LEGEND,
    Change,
    by_cut,
    guard_marks,
    key_changes,
    where,
    worst_first,
)
from ranklens_pipeline.report.charts import COLOURS, Mark, Series
from ranklens_pipeline.report.wording import defined
from ranklens_pipeline.results import Result, table_rows
from ranklens_pipeline.segments import OVERALL, segment_label
from ranklens_pipeline.text_tables import cell

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from ranklens_pipeline.offpolicy import Estimates

MAX_ROWS = 16
_FATES = {
    "matched": "Matched to a shown result",
    "no_show": "Dropped: its search is unknown",
    "not_shown": "Dropped: the result was not shown",
    "outside_window": "Dropped: too early or too late",
    "malformed": "Dropped: malformed",
}


def figure(result: Result) -> go.Figure:
    """Return the Plotly figure of any result."""
    import plotly.graph_objects as go

    chart = spec(result)
    height = chart["layout"]["height"] + 60
    return go.Figure(chart["data"], chart["layout"] | {"template": "none", "height": height})


def spec(result: Result) -> Spec:
    """Return the same figure as plain data."""
    # By name, since importing every kind of result would load every library behind them.
    kinds = (kind.__name__ for kind in type(result).__mro__)
    return next((DRAWERS[kind] for kind in kinds if kind in DRAWERS), _any_table)(result)


def changes_chart(changes: Sequence[Change], metric: str) -> Spec:
    return charts.intervals([change.mark for change in changes], f"change in {metric}", LEGEND)


def spread_chart(per_query: pa.Table, metric: str) -> Spec:
    """Queries by their change. Those that did not change would dwarf the rest, and are left out."""
    deltas = where(per_query, metric=metric)["delta"].to_numpy()
    deltas = deltas[np.isfinite(deltas)]
    edges = np.linspace(0, np.abs(deltas).max(initial=0) or 1, 16)
    middles = (edges[1:] + edges[:-1]) / 2
    sides: tuple[tuple[Tone, int], ...] = (("bad", -1), ("good", 1))
    series = [
        Series(
            LEGEND[tone],
            (sign * middles).tolist(),
            np.histogram(sign * deltas[sign * deltas > 1e-12], edges)[0].tolist(),
            colour=COLOURS[tone],
        )
        for tone, sign in sides
    ]
    return charts.columns(series, f"change in {metric}", "queries", hoverformat=".2~r")


def weights_chart(estimates: Estimates) -> Spec:
    estimator = _main_estimator(estimates.weights)
    rows = where(estimates.weights, estimator=estimator).to_pylist()
    sizes = [f"{row['low']:.2g}–{row['high']:.2g}" for row in rows]
    series = Series(estimator, sizes, [row["weight_share"] for row in rows])
    chart = charts.columns(
        [series], f"weight ({estimator})", "share of all weight", type="category"
    )
    chart["layout"]["yaxis"]["tickformat"] = "~%"
    return chart


def event_fates(counts: Mapping[str, Any]) -> dict[str, int]:
    """Return the feedback events by what became of them: first matched, last ignored."""
    fates = {label: counts.get(name, 0) for name, label in _FATES.items()}
    return fates | {"Ignored: its type has no reward": sum(counts.get("ignored", {}).values())}


def _first(table: pa.Table, limit: int = MAX_ROWS) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = table.slice(0, limit).to_pylist()
    return rows


def _direction(value: float | None) -> Tone:
    return "plain" if not defined(value) or value == 0 else "good" if value > 0 else "bad"


def _any_table(result: Result) -> Spec:
    """The first column of fractions, by the columns of text."""
    schema = result.table.schema
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    value = next((field.name for field in schema if pa.types.is_floating(field.type)), None)
    if value is None:
        raise UsageError("This result has no measure to draw. Plot its to_pandas().")
    rows = table_rows(result.table.slice(0, MAX_ROWS))
    marks = [
        Mark(", ".join(cell(name, row[name]) for name in texts), row[value], tone="good")
        for row in rows
    ]
    return charts.bars(marks, value)


def _overlap(result: Any) -> Spec:
    name = result.per_query.column_names[-1]
    counts, edges = np.histogram(result.per_query[name].to_numpy().clip(0, 1), 20, (0, 1))
    series = Series(name, ((edges[1:] + edges[:-1]) / 2).tolist(), counts.tolist())
    return charts.columns([series], name, "queries")


def _gold_sample(result: Any) -> Spec:
    per_query = result.pairs.group_by("query_id").aggregate([([], "count_all")])["count_all"]
    sizes, counts = np.unique(per_query.to_numpy(), return_counts=True)
    series = Series("queries", sizes.tolist(), counts.tolist())
    return charts.columns([series], "documents to label", "queries")


def _comparison(result: Any) -> Spec:
    each = max(MAX_ROWS * 2 // (len(result.metrics) + 1), 1)
    if len(result.metrics) == 1:
        return changes_chart(key_changes(result, result.metrics[0], limit=each), result.metrics[0])
    marks = [
        replace(change.mark, label=f"{metric}, {change.label}")
        for metric in result.metrics
        for change in key_changes(result, metric, limit=each)
    ]
    return charts.intervals(marks, "change", LEGEND)


def _decision(result: Any) -> Spec:
    legend: dict[Tone, str] = {"good": "shown safe", "bad": "blocks", "warn": "in doubt"}
    return charts.intervals(guard_marks(result, limit=MAX_ROWS), "change, and at worst", legend)


def _top_of_list(result: Any) -> Spec:
    table = result.table.to_pydict()
    series = [
        Series("after", table["cutoff"], table["candidate"]),
        Series("before", table["cutoff"], table["baseline"], colour=COLOURS["plain"]),
    ]
    return charts.lines(series, "results counted", result.metric, type="category")


def _agreement(result: Any) -> Spec:
    rows = result.confusion.to_pylist()
    cells = {(row["grade_b"], row["grade_a"]): row["n_pairs"] for row in rows}
    return charts.grid(cells, f"grade in {result.names[1]}", f"grade in {result.names[0]}")


def _batch_review(result: Any) -> Spec:
    marks = [Mark(row["batch"], row["mean_grade"], tone="good") for row in _first(result.batches)]
    return charts.bars(marks, "mean grade")


def _judging_queue(result: Any) -> Spec:
    marks = [
        Mark(
            f"{row.get('text') or row['query_id']}: {row.get('title') or row['doc_id']}",
            row["impact"],
            tone="good",
        )
        for row in _first(result.table)
    ]
    return charts.bars(marks, "how far a label could move the decision")


def _main_estimator(table: pa.Table) -> str:
    names = pc.unique(table["estimator"]).to_pylist()
    return "policy_aware" if "policy_aware" in names else next(iter(names), "")


def _estimates(result: Any) -> Spec:
    table = result.table
    if "delta" not in table.column_names:
        rows = _first(where(table, segment=OVERALL))
        marks = [Mark(r["estimator"], r["value"], r["ci_low"], r["ci_high"], "good") for r in rows]
        return charts.intervals(marks, "estimated value")
    estimator = _main_estimator(table)
    table = where(table, estimator=estimator)
    segments = table.filter(pc.not_equal(table["segment"], OVERALL)).sort_by("delta_ci_high")
    rows = _first(pa.concat_tables([where(table, segment=OVERALL), segments]))
    marks = []
    for row in sorted(rows, key=by_cut if table.num_rows <= MAX_ROWS else worst_first):
        low, high = row["delta_ci_low"], row["delta_ci_high"]
        tone = _direction(low) if _direction(low) == _direction(high) else "plain"
        marks.append(Mark(segment_label(row["segment"]), row["delta"], low, high, tone))
    return charts.intervals(marks, f"change in reward ({estimator})", LEGEND)


def _propensity(result: Any) -> Spec:
    series = []
    for segment in pc.unique(result.table["segment"])[: charts.MAX_SERIES].to_pylist():
        curve = where(result.table, segment=segment).slice(0, 30).to_pydict()
        columns = (curve[name] for name in ("position", "propensity", "ci_low", "ci_high"))
        series.append(Series(segment_label(segment), *columns))
    chart = charts.lines(series, "position", "propensity")
    chart["layout"]["yaxis"]["rangemode"] = "tozero"
    return chart


def _importance(result: Any) -> Spec:
    marks = [
        Mark(row["feature"], row["drop"], row["ci_low"], row["ci_high"], "good")
        for row in _first(where(result.table, segment=OVERALL))
        if row["feature"] not in result.constant
    ]
    return charts.bars(marks, f"fall in {result.metric}")


def _pair(result: Any) -> Spec:
    largest = np.argsort(-np.abs(result.table["contribution"].to_numpy()), kind="stable")
    marks = [
        Mark(row["feature"], row["contribution"], tone=_direction(row["contribution"]))
        for row in _first(result.table.take(largest))
    ]
    return charts.bars(marks, f"score of {result.doc_b} less that of {result.doc_a}")


def _worst_queries(result: Any) -> Spec:
    rows = _first(result.table)
    marks = [Mark(row["text"] or row["query_id"], row["value"], tone="bad") for row in rows]
    return charts.bars(marks, result.metric)


def _diagnosis(result: Any) -> Spec:
    if not result.suspects.num_rows:
        marks = [Mark(row["cause"], row["share"], tone="bad") for row in _first(result.causes)]
        return charts.bars(marks, f"share of the loss in {result.metric}", shares=True)
    marks = [
        Mark(row["feature"], row["share"], tone="plain" if place else "bad")
        for place, row in enumerate(_first(result.suspects, 6))
    ]
    return charts.bars(marks, "share of the push", shares=True)


def _by_position(table: pa.Table, total: str, shown: tuple[str, str]) -> Spec:
    sums = table.group_by("position").aggregate([(total, "sum"), shown]).drop_null()
    sums = sums.sort_by("position").slice(0, 100)
    rates = sums[f"{total}_sum"].to_numpy() / sums["_".join(shown)].to_numpy()
    series = Series("reward", sums["position"].to_pylist(), rates.tolist())
    return charts.columns([series], "position", "reward per showing")


def _log(result: Any) -> Spec:
    return _by_position(result.table, "reward", ("reward", "count"))


def _click_statistics(result: Any) -> Spec:
    return _by_position(result.table, "reward_sum", ("n_shown", "sum"))


def _joined_events(result: Any) -> Spec:
    marks = [
        Mark(fate, events, tone="warn" if place else "good")
        for place, (fate, events) in enumerate(event_fates(result.counts).items())
    ]
    return charts.bars(marks, "feedback events")


def _online_metrics(result: Any) -> Spec:
    series = []
    for segment in pc.unique(result.table["segment"])[: charts.MAX_SERIES].to_pylist():
        days = where(result.table, segment=segment).to_pydict()
        series.append(Series(segment_label(segment), [*map(str, days["day"])], days["click_rate"]))
    return charts.lines(series, "", "click rate")


def _regressions(result: Any) -> Spec:
    rows = [
        row for row in result.table.to_pylist() if defined(row["within_effect"]) and row["usual"]
    ]
    marks = [
        Mark(
            f"{row['metric']}, {segment_label(row['segment'])}",
            row["within_effect"] / row["usual"],
            tone="bad" if row["status"] == "regression" else "plain",
        )
        for row in rows
    ]
    marks.sort(key=lambda mark: (mark.tone != "bad", -abs(mark.value or 0)))
    return charts.bars(marks[:MAX_ROWS], f"change on {result.day}, traffic mix aside", shares=True)


DRAWERS: dict[str, Callable[[Any], Spec]] = {
    "Agreement": _agreement,
    "BatchReview": _batch_review,
    "ClickStatistics": _click_statistics,
    "Comparison": _comparison,
    "Decision": _decision,
    "Diagnosis": _diagnosis,
    "Estimates": _estimates,
    "GoldSample": _gold_sample,
    "Importance": _importance,
    "ImpressionLog": _joined_events,
    "JoinedDay": _joined_events,
    "JudgingQueue": _judging_queue,
    "OnlineMetrics": _online_metrics,
    "Overlap": _overlap,
    "PairExplanation": _pair,
    "Propensity": _propensity,
    "Regressions": _regressions,
    "Simulation": _log,
    "TopOfList": _top_of_list,
    "WorstQueries": _worst_queries,
}
