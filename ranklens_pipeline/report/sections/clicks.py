"""The evidence from logged clicks: what it predicts, and what that rests on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ranklens_pipeline.report import charts, figures, wording
from ranklens_pipeline.report.blocks import NUMBERS, Block, Bullets, Chart, Group, Row, Table, Text
from ranklens_pipeline.report.charts import Series
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.tables import formatted
from ranklens_pipeline.report.wording import count, number, percent, signed, span
from ranklens_pipeline.segments import segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy import Estimates, Propensity


def reward(findings: Findings) -> list[Block]:
    estimates = findings.estimates
    if estimates is None:
        return []
    title = "What logged clicks predict"
    if not estimates.table.num_rows:
        return [Group(title, [Text(note) for note in estimates.notes])] if estimates.notes else []
    columns = {
        "Estimator": lambda row: row["estimator"],
        "Segment": lambda row: segment_label(row["segment"]),
        "Searches": lambda row: count(row["n_impressions"]),
        "Before": lambda row: number(row.get("baseline")),
        "After": lambda row: number(row["value"]),
        "Change": lambda row: signed(row.get("delta")),
        "Interval": lambda row: span(row.get("delta_ci_low"), row.get("delta_ci_high")),
        "Effective sample": lambda row: count(row["ess"]),
        "Support": lambda row: percent(row["support"]),
    }
    numbers = Group(
        NUMBERS,
        [formatted(estimates.table, columns, limit=200), Bullets(estimates.notes)],
        "Support is the share of the ranking that the log has shown, and so can speak for.",
        folded=True,
    )
    caption = (
        "The reward per search that past clicks imply, corrected for the pull of high positions. "
        "Each interval stands alone, with no allowance for the number of segments."
    )
    return [Group(title, [Chart(figures.spec(estimates), "Predicted reward"), numbers], caption)]


def foundations(findings: Findings) -> list[Block]:
    parts: list[Block] = [_funnel(findings.funnel)] if findings.funnel else []
    estimates = findings.estimates
    propensity = findings.propensity or (estimates.propensity if estimates else None)
    groups = [_propensity(propensity)] if propensity else []
    if estimates and estimates.weights.num_rows:
        groups.append(_weights(estimates))
    return parts + [Row(groups)] * bool(groups)


def _funnel(days: Mapping[str, Mapping[str, Any]]) -> Group:
    dates = sorted(days)
    by_day = [figures.event_fates(days[day]) for day in dates]
    totals = {fate: sum(day[fate] for day in by_day) for fate in by_day[0]}
    events = sum(totals.values())
    rows = [[fate, count(n), percent(n / events if events else None)] for fate, n in totals.items()]
    used, *_, ignored = totals
    dropped = [sum(day.values()) - day[used] - day[ignored] for day in by_day]
    series = [
        Series("used", dates, [day[used] for day in by_day], colour=charts.COLOURS["good"]),
        Series("dropped", dates, dropped, colour=charts.COLOURS["warn"]),
    ]
    chart = charts.columns(series, "", "feedback events", type="date", tickformat="%-d %b")
    searches, repeats = (
        sum(day.get(name, 0) for day in days.values())
        for name in ("impressions", "duplicate_shows")
    )
    parts = [
        Group("By day", [Chart(chart, "Feedback events used and dropped, by day")]),
        Group("In all", [Table(["Feedback", "Events", "Share"], rows)]),
    ]
    caption = (
        f"{wording.counted(searches, 'search', 'searches')} from {dates[0]} to {dates[-1]}, "
        f"not counting {repeats:,} that were logged twice."
    )
    return Group("What became of the events", [Row(parts)], caption)


def _propensity(propensity: Propensity) -> Group:
    title = "How often each position is looked at"
    if propensity.refusal:
        return Group(title, [Text(propensity.refusal)])
    columns = {
        "Segment": lambda row: segment_label(row["segment"]),
        "Position": lambda row: count(row["position"]),
        "Propensity": lambda row: number(row["propensity"]),
        "From": lambda row: number(row["ci_low"]),
        "To": lambda row: number(row["ci_high"]),
    }
    numbers = Group(NUMBERS, [formatted(propensity.table, columns, limit=30)], folded=True)
    chart = Chart(figures.spec(propensity), "Propensity by position")
    return Group(title, [chart, numbers], f"Propensities: {propensity.source}.")


def _weights(estimates: Estimates) -> Group:
    parts: list[Block] = [Chart(figures.weights_chart(estimates), "Share of weight by its size")]
    if estimates.sensitivity.num_rows:
        columns = {
            "Varied": lambda row: row["varied"],
            "Setting": lambda row: row["setting"],
            "Estimator": lambda row: row["estimator"],
            "Value": lambda row: number(row["value"]),
            "Change": lambda row: signed(row.get("delta")),
        }
        table = formatted(estimates.sensitivity, columns)
        parts.append(Group("With other clipping and propensities", [table], folded=True))
    caption = "An estimate is fragile when a few very large weights carry it."
    return Group("How much each click weighs", parts, caption)
