"""Why: the queries that lost, their lists before and after, and the features behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from ranklens_pipeline.report import figures, wording
from ranklens_pipeline.report.blocks import (
    NUMBERS,
    Block,
    Cell,
    Chart,
    Group,
    Number,
    Row,
    Tag,
    Tone,
)
from ranklens_pipeline.report.changes import leading_metrics, where
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.tables import formatted, look_up
from ranklens_pipeline.report.wording import count, number, percent, signed
from ranklens_pipeline.segments import OVERALL, segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.explain import Diagnosis, Importance, WorstQueries
    from ranklens_pipeline.stats import Comparison

_QUERIES = 20
_LARGEST_LOSSES = 10
_CAUSES = {
    "no results": "The candidate returned nothing",
    "not retrieved": "A good result is missing",
    "demoted": "A good result moved down",
    "displaced by unjudged": "A result that nobody has judged took its place",
    "tie": "Only the order of tied scores differs",
}


def blocks(findings: Findings) -> list[Block]:
    losses: list[Block] = []
    if findings.diagnosis and findings.diagnosis.table.num_rows:
        losses = _diagnosis(findings.diagnosis, findings)
    elif findings.comparison:
        losses = _largest_losses(findings.comparison, findings)
    support: list[Block] = [_importance(findings.importance)] if findings.importance else []
    parts = support + losses if findings.ships else losses + support
    if findings.worst_queries and findings.worst_queries.table.num_rows:
        parts.append(_worst_queries(findings.worst_queries))
    return parts


def _diagnosis(diagnosis: Diagnosis, findings: Findings) -> list[Block]:
    counts = diagnosis.counts
    scope = "" if diagnosis.segment == OVERALL else f" in {segment_label(diagnosis.segment)}"
    causes = {
        "Cause": lambda row: _CAUSES.get(row["cause"], row["cause"]),
        "Queries": lambda row: count(row["n_queries"]),
        "Share of loss": lambda row: percent(row["share"]),
    }
    summary = [
        Group(
            "How queries lost",
            [formatted(diagnosis.causes, causes)],
            f"{counts['n_lost']:,} of {wording.queries(counts['n_queries'])}{scope} got worse on "
            f"{diagnosis.metric}, and {counts['n_won']:,} got better."
            + " Some queries lose under any change."
            * (not findings.seeks_blame),
        )
    ]
    # Behind the few losses of a better ranker stands the very feature that makes it better.
    if diagnosis.suspects.num_rows and not findings.ships:
        suspects = {
            "Feature": lambda row: row["feature"],
            "Share of push": lambda row: percent(row["share"]),
            "Main cause in queries": lambda row: count(row["n_queries"]),
        }
        table = Group(NUMBERS, [formatted(diagnosis.suspects, suspects, limit=15)], folded=True)
        summary.insert(
            0,
            Group(
                "Suspect features" if findings.seeks_blame else "Features behind the losses",
                [Chart(figures.spec(diagnosis), "Suspect features"), table],
                f"What pushed worse results above better ones{scope}.",
            ),
        )
    lost = [
        _lost_query(diagnosis, row, findings, unfolded=index == 0 and not findings.ships)
        for index, row in enumerate(diagnosis.table.slice(0, _QUERIES).to_pylist())
    ]
    caption = "A higher grade is a better result. The two that swapped are marked."
    return [Row(summary), Group(f"The queries that lost most{scope}", lost, caption)]


def _lost_query(
    diagnosis: Diagnosis, query: dict[str, Any], findings: Findings, *, unfolded: bool
) -> Group:
    lists = where(diagnosis.lists, query_id=query["query_id"])

    def result(row: dict[str, Any]) -> Cell:
        title: str = row["title"] or row["doc_id"]
        roles: dict[str, Tone] = {query["doc_id"]: "good", query["displaced_by"]: "bad"}
        return Tag(title, roles[row["doc_id"]]) if row["doc_id"] in roles else title

    def side(ranker: str, title: str, other: str) -> Group:
        columns = {
            "#": lambda row: str(row["rank"]),
            "Result": result,
            "Grade": lambda row: Number(
                "not judged" if row["relevance"] is None else f"{row['relevance']:.3g}"
            ),
            other: lambda row: count(row["other_rank"]),
        }
        rows = where(lists, ranker=ranker)
        return Group(title, [formatted(rows, columns)], "" if rows.num_rows else "No results.")

    before = side("baseline", f"Before: {findings.baseline or 'baseline'}", "Now")
    after = side("candidate", f"After: {findings.candidate}", "Was")
    aside: list[Cell] = [
        Tag(query["cause"]),
        f"{number(query['baseline'], 2)} → {number(query['candidate'], 2)}",
    ]
    title = query["text"] or query["query_id"]
    return Group(
        title, [Row([before, after])], query["explanation"], folded=True, aside=aside, open=unfolded
    )


def _largest_losses(comparison: Comparison, findings: Findings) -> list[Block]:
    metric = leading_metrics(comparison)[0]
    queries = where(comparison.per_query, metric=metric)
    queries = queries.filter(pc.less(queries["delta"], 0))
    if not queries.num_rows:
        return []
    order = [("delta", "ascending"), ("query_id", "ascending")]
    worst = queries.take(pc.select_k_unstable(queries, _LARGEST_LOSSES, order))
    texts = look_up(findings.queries, "query_id", "text", worst["query_id"].to_pylist())
    columns = {
        "Query": lambda row: texts[row["query_id"]],
        "Before": lambda row: number(row["baseline"]),
        "After": lambda row: number(row["candidate"]),
        "Change": lambda row: signed(row["delta"]),
    }
    return [Group(f"The queries that lost most {metric}", [formatted(worst, columns)])]


def _importance(importance: Importance) -> Group:
    places = wording.places_for(*(drop / 10 for drop in importance.table["drop"][:1].to_pylist()))
    columns = {
        "Feature": lambda row: row["feature"],
        "Segment": lambda row: segment_label(row["segment"]),
        "Fall": lambda row: signed(row["drop"], places),
        "Interval": lambda row: wording.span(row["ci_low"], row["ci_high"], places),
        "Model's own importance": lambda row: percent(row["model_importance"]),
    }
    return Group(
        "What the candidate's ranking rests on",
        [
            Chart(figures.spec(importance), "Feature importance"),
            Group(NUMBERS, [formatted(importance.table, columns, limit=200)], folded=True),
        ],
        " ".join(
            [
                f"How far {importance.metric} falls when a feature is shuffled among a query's "
                "results.",
                *importance.notes,
            ]
        ),
    )


def _worst_queries(worst: WorstQueries) -> Group:
    table = formatted(
        worst.table,
        {
            "Query": lambda row: row["text"] or row["query_id"],
            worst.metric: lambda row: number(row["value"]),
            "Hurt by": lambda row: row["hurt_by"] or "-",
            "Helped by": lambda row: row["helped_by"] or "-",
        },
    )
    return Group("The queries that it ranks worst", [table])
