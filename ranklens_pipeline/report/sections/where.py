"""Where the candidate differs: by segment, by query, and down the list."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from ranklens_pipeline.report import charts, figures, wording
from ranklens_pipeline.report.blocks import (
    NUMBERS,
    Block,
    Cell,
    Chart,
    Group,
    Row,
    Table,
    Tabs,
)
from ranklens_pipeline.report.changes import Change, key_changes, leading_metrics, where
from ranklens_pipeline.report.charts import Mark
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.tables import formatted, look_up
from ranklens_pipeline.report.wording import count, number, signed, span

if TYPE_CHECKING:
    from ranklens_pipeline.stats import Comparison
    from ranklens_pipeline.stats.top_of_list import TopOfList

_METRICS = 8
_LISTED = 150
_IN_BRIEF = 8


def blocks(findings: Findings) -> list[Block]:
    parts: list[Block] = []
    if comparison := findings.comparison:
        metrics, per_query = _metrics(comparison, findings)[:_METRICS], comparison.per_query
        parts.append(Tabs([_metric(comparison, per_query, name, findings) for name in metrics]))
        if others := [name for name in comparison.metrics if name not in metrics]:
            overall = [key_changes(comparison, name, limit=1)[0] for name in others]
            parts.append(Group("Other metrics", [_table(overall, 0, by="Metric")], folded=True))
    if findings.top_of_list:
        parts += _top_of_list(findings.top_of_list, findings)
    return parts


def in_brief(findings: Findings) -> list[Block]:
    comparison, decision = findings.comparison, findings.decision
    if comparison is None or (decision and decision.verdict == "invalid"):
        return []
    groups: list[Block] = []
    for metric in _metrics(comparison, findings)[:3]:
        changes = key_changes(comparison, metric, decision, limit=_IN_BRIEF)
        left_out = where(comparison.table, metric=metric).num_rows - len(changes)
        groups.append(Group(metric, [_table(changes, left_out)]))
    return groups


def _metrics(comparison: Comparison, findings: Findings) -> list[str]:
    """The metric that blocked comes first."""
    decision = findings.decision
    blocked = (
        decision.worst.metric if decision and decision.worst and decision.verdict == "block" else ""
    )
    return sorted(leading_metrics(comparison), key=lambda metric: metric != blocked)


def _metric(comparison: Comparison, per_query: pa.Table, metric: str, findings: Findings) -> Group:
    total = where(comparison.table, metric=metric).num_rows
    charted = key_changes(comparison, metric, findings.decision, limit=figures.MAX_ROWS)
    listed = key_changes(comparison, metric, findings.decision, limit=_LISTED)
    guide = (
        f"Right of zero is better than {findings.baseline or 'the baseline'}. Lines are "
        f"{comparison.method['confidence']:.0%} intervals. A filled mark is a change too large to "
        "be chance, allowing for the number of segments."
    )
    if total > len(charted):
        guide += f" These are the {len(charted) - 1} of {total - 1:,} segments that matter most."
    by_segment = Group(
        f"Change in {metric}" + " by segment" * (total > 1),
        [
            Chart(figures.changes_chart(charted, metric), f"Change in {metric} by segment", guide),
            Group(NUMBERS, [_table(listed, total - len(listed))], folded=True),
        ],
    )
    overall = charted[0].row
    spread = Group(
        "How single queries moved",
        [Chart(figures.spread_chart(per_query, metric), f"Queries by their change in {metric}")],
        f"{overall['wins']:,} got better, {overall['losses']:,} got worse and "
        f"{overall['ties']:,} stayed the same.{_cheap_note(findings)}",
    )
    shares = [_shares(charted[1:], metric)] if total > 1 else []
    return Group(metric, [by_segment, Row([*shares, spread])])


def _cheap_note(findings: Findings) -> str:
    has_gold = findings.comparison and "n_gold" in findings.comparison.table.column_names
    return " By the cheap labels, without the correction from gold ones." if has_gold else ""


def _shares(changes: list[Change], metric: str) -> Group:
    marks = [Mark(each.label, each.row["contribution"], tone=each.tag.tone) for each in changes]
    return Group(
        "What each segment adds to the total",
        [Chart(charts.bars(marks, f"part of the change in {metric}"), "Each segment's part")],
        "Its change, weighted by its size. One column's segments sum to the total.",
    )


def _table(changes: list[Change], left_out: int, *, by: str = "Segment") -> Table:
    places = changes[0].places

    def cells(change: Change) -> dict[str, Cell]:
        row = change.row
        shown: dict[str, Cell] = {
            by: change.label if by == "Segment" else row["metric"],
            "Finding": change.tag,
            "Queries": count(row["n_queries"]),
            "Before": number(row["baseline"], places),
            "After": number(row["candidate"], places),
            "Change": signed(row["delta"], places),
            "Interval": span(row["ci_low"], row["ci_high"], places),
            "q-value": wording.chance(row["q_value"]),
            "Part of total": signed(row["contribution"], places),
        }
        if "weighted_delta" in row:
            shown["Change by traffic"] = signed(row["weighted_delta"], places)
        return shown

    rows = [cells(change) for change in changes]
    return Table(list(rows[0]), [list(row.values()) for row in rows], left_out)


def _top_of_list(top: TopOfList, findings: Findings) -> list[Block]:
    depth, counts = top.depth, top.counts

    def movers(title: str, documents: pa.Table) -> Group:
        ids = documents["doc_id"].to_pylist()
        titles = look_up(findings.documents, "doc_id", "title", ids)
        columns = {
            "Result": lambda row: titles[row["doc_id"]],
            "Queries": lambda row: count(row["n_queries"]),
            "Mean grade": lambda row: number(row["mean_grade"], 1),
        }
        return Group(title, [formatted(documents, columns)])

    by_grade = formatted(
        top.grades,
        {
            "Grade": lambda row: "not judged" if row["grade"] is None else f"{row['grade']:g}",
            "Entered": lambda row: count(row["n_entered"]),
            "Left": lambda row: count(row["n_left"]),
            "Net": lambda row: signed(row["n_entered"] - row["n_left"], 0),
        },
    )
    moved = Group(
        f"What entered and left the top {depth}",
        [by_grade] if top.grades.num_rows else [],
        f"The top {depth} holds other results for {counts['changed']:,} of "
        f"{wording.queries(counts['queries'])}."
        + " A higher grade is better."
        * bool(by_grade.rows),
    )
    groups = [moved]
    if top.table.num_rows:
        chart = Chart(figures.spec(top), f"{top.metric} at each cutoff")
        caption = "Counting only the first few results." + _cheap_note(findings)
        groups.insert(0, Group(f"{top.metric} by cutoff", [chart], caption))
    parts: list[Block] = [Row(groups)]
    sides = {"Entered most often": top.entered, "Left most often": top.left}
    if lists := [movers(title, table) for title, table in sides.items() if table.num_rows]:
        parts.append(Group("The results that moved most often", [Row(lists)], folded=True))
    return parts
