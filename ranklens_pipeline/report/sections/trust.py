"""Whether the verdict can be trusted: its rules, its labels, its checks, and how to repeat it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING
from urllib.parse import quote

from ranklens_pipeline.report import wording
from ranklens_pipeline.report.blocks import Block, Bullets, Group, Link, Row, Table
from ranklens_pipeline.report.changes import GUARD_TAGS, where
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.sections import checks, clicks
from ranklens_pipeline.report.sections.opening import sentences
from ranklens_pipeline.report.tables import formatted
from ranklens_pipeline.report.wording import count, number, percent, signed
from ranklens_pipeline.segments import OVERALL, segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.gate import Decision, JudgingQueue
    from ranklens_pipeline.labels import BatchReview
    from ranklens_pipeline.stats import Comparison

_SENTENCES = 30


def blocks(findings: Findings) -> list[Block]:
    labels = [_sensitivity(findings.comparison)] if findings.comparison else []
    if findings.label_review:
        labels.append(_batches(findings.label_review))
    parts = checks.failures(findings, blocking=False)
    if reasons := further_reasons(findings.decision):
        parts.append(Group("What else the gate found", reasons))
    parts += [Row(labels)] * bool(labels)
    parts += clicks.foundations(findings)
    if findings.judging_queue and findings.judging_queue.table.num_rows:
        parts.append(_queue(findings.judging_queue, findings.judging_queue_file))
    if findings.decision and findings.decision.table.num_rows:
        parts.append(_guards(findings.decision))
    return parts + checks.every_check(findings) + _provenance(findings)


def _sensitivity(comparison: Comparison) -> Group:
    overall = where(comparison.table, segment=OVERALL)
    columns = {
        "Metric": lambda row: row["metric"],
        "Queries": lambda row: count(row["n_queries"]),
        "Smallest detectable change (MDE)": lambda row: number(
            row["mde"], wording.places_for(row["mde"])
        ),
    }
    if "n_gold" in overall.column_names:
        columns["With gold labels"] = lambda row: count(row["n_gold"])
    first = overall.slice(0, 1).to_pylist()[0]
    before, after = first.get("judged_baseline"), first.get("judged_candidate")
    caption = ""
    if wording.defined(before) and wording.defined(after):
        caption = (
            f"Labels cover {percent(after)} of the candidate's top results and {percent(before)} "
            "of the baseline's. A result without a label counts as bad."
        )
    notes = Bullets(comparison.notes[:_SENTENCES])
    return Group("What the labels can detect", [formatted(overall, columns), notes], caption)


def _batches(review: BatchReview) -> Group:
    batches = {
        "Batch": lambda row: row["batch"],
        "Labels": lambda row: count(row["n_labels"]),
        "Queries": lambda row: count(row["n_queries"]),
        "Mean grade": lambda row: number(row["mean_grade"], 2),
    }
    pairs = {
        "Batches": lambda row: f"{row['batch_a']}, {row['batch_b']}",
        "In both": lambda row: count(row["n_common"]),
        "Same grade": lambda row: percent(row["exact"]),
        "Shift": lambda row: signed(row["shift"], 2),
        "Kappa": lambda row: number(row["kappa"], 2),
        "Alpha": lambda row: number(row["alpha"], 2),
    }
    tables = [formatted(review.batches, batches)]
    caption = "No result was graded in two batches, so agreement is unknown."
    if review.table.num_rows:
        tables.insert(0, formatted(review.table, pairs))
        caption = "Kappa and alpha are 1 for full agreement, and 0 for chance."
    return Group("How far the labels agree", tables, caption)


def _queue(queue: JudgingQueue, file: str) -> Group:
    columns = {
        "Query": lambda row: row.get("text") or row["query_id"],
        "Result": lambda row: row.get("title") or row["doc_id"],
    }
    return Group(
        "Results to judge next",
        [formatted(queue.table, columns, limit=15)],
        "Those without a label that could move the decision most.",
        folded=True,
        aside=[Link(file, quote(file)) if file else f"{queue.table.num_rows:,} queued"],
    )


def further_reasons(decision: Decision | None) -> list[Block]:
    """The reasons that the first screen has no room for."""
    said = (*decision.reasons[1:], *decision.notes) if decision else ()
    return [Bullets(sentences(said[:_SENTENCES]))] if said else []


def _guards(decision: Decision) -> Group:
    places = wording.places_for(*decision.table["margin"][:100].to_pylist())
    columns = {
        "Metric": lambda row: row["metric"],
        "Segment": lambda row: segment_label(row["segment"]),
        "Finding": lambda row: GUARD_TAGS[row["status"]],
        "From": lambda row: row["basis"],
        "Queries": lambda row: count(row["n_queries"]),
        "Change": lambda row: signed(row["delta"], places),
        "At worst": lambda row: signed(row["lower_bound"], places),
        "Allowed loss": lambda row: number(row["margin"], places),
        "p-value of harm": lambda row: wording.chance(row["p_harm"]),
    }
    return Group(
        wording.counted(decision.table.num_rows, "guard"),
        [formatted(decision.table, columns)],
        f"A guard limits the loss in one metric and segment. This is look {decision.look} at "
        f"this candidate, tested at level {decision.level:.2g}.",
        folded=True,
    )


def _provenance(findings: Findings) -> list[Block]:
    facts = dict(findings.provenance)
    if findings.comparison:
        facts.setdefault("method", findings.comparison.method)
    rows = [
        [
            name,
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False),
        ]
        for name, value in facts.items()
    ]
    digests = [list(pair) for pair in findings.fingerprints.items()]
    tables = [
        Table(header, lines[:200], len(lines[200:]))
        for header, lines in ((["Setting", "Value"], rows), (["Input", "Fingerprint"], digests))
        if lines
    ]
    return [Group("How to repeat it", tables, folded=True)] if tables else []
