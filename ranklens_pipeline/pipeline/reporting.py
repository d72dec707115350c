"""Gathering what the store knows about a candidate, for its report."""

from __future__ import annotations

import datetime as dt
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ranklens_pipeline import report
from ranklens_pipeline.files import write_text
from ranklens_pipeline.gate import Decision
from ranklens_pipeline.inputs.sources import shown
from ranklens_pipeline.pipeline.core import Pipeline
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import RELEASE_DECISION
from ranklens_pipeline.storage.decisions import DecisionRecord
from ranklens_pipeline.storage.store import WHOLE

QUEUE_FILE = "judging_queue.csv"


def write_reports(pipeline: Pipeline, record: DecisionRecord, decision: Decision) -> None:
    """Write a decision's report, its summary and any pairs to judge into its folder."""
    findings = _findings(pipeline, record, decision)
    if findings.judging_queue and findings.judging_queue.table.num_rows:
        names = pipeline.config.columns.qrels
        columns = (names.query or "query_id", names.doc or "doc_id", names.relevance or "relevance")
        findings.judging_queue.to_csv(record.folder / QUEUE_FILE, columns=columns)
    report.write_report(record.report, findings)
    report.write_report(record.report.with_suffix(".md"), findings)
    write_text(record.summary, report.markdown_summary(findings))


def write_overview(path: Path, records: Sequence[DecisionRecord]) -> None:
    entries = [
        report.OverviewEntry(
            candidate=record.candidate,
            baseline=record.baseline,
            verdict=record.verdict,
            reasons=record.reasons,
            changes=record.changes,
            report=record.report,
        )
        for record in records
    ]
    report.write_overview(path, entries)


def _findings(pipeline: Pipeline, record: DecisionRecord, decision: Decision) -> report.Findings:
    lineage = pipeline.lineage(RELEASE_DECISION.name, record.candidate)
    entries = {node: entry for node in lineage if (entry := pipeline.find(*node))}

    def result(table: str) -> Any:
        """Numbers beside an invalid verdict would invite someone to trust them."""
        return None if record.verdict == "invalid" else pipeline.read(table, record.candidate)

    explanations, queries, documents = map(result, ("explanations", "queries", "documents"))
    funnel = {
        day: entry.counts
        for (table, day), entry in entries.items()
        if table == "impression_log" and entry.description
    }
    return report.Findings(
        candidate=record.candidate,
        baseline=record.baseline,
        decision=decision,
        decided_at=dt.datetime.fromisoformat(record.decided_at),
        comparison=result("segment_comparison"),
        diagnosis=explanations,
        top_of_list=explanations and explanations.top_of_list,
        importance=explanations and explanations.importance,
        estimates=result("offpolicy_estimates"),
        propensity=result("propensities"),
        label_review=result("label_agreement"),
        judging_queue=result("judging_queue"),
        judging_queue_file=QUEUE_FILE,
        funnel=funnel,
        checks={
            f"{table} {partition}".removesuffix(f" {WHOLE}"): entry.checks
            for (table, partition), entry in entries.items()
        },
        fingerprints=_file_digests(pipeline, lineage) | record.fingerprints,
        provenance={
            "decision": record.id,
            "decided at": record.decided_at,
            "version": record.version,
            "seed": pipeline.config.seed,
            **record.settings["conventions"],
            "to repeat": f"ranklens gate --candidate {shlex.quote(record.candidate)}",
        },
        queries=queries and queries.table,
        documents=documents and documents.table,
    )


def _file_digests(pipeline: Pipeline, lineage: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Event files are too many to list; `click_history` stands for them."""
    nodes = (node for node in lineage if pipeline.steps[node[0]].scope is not Scope.DAY)
    paths = [path for node in nodes for path in pipeline.sources(*node).files]
    names = (shown(path).removeprefix(pipeline.config.folder + os.sep) for path in paths)
    return dict(zip(names, pipeline.files.digests(paths), strict=True))
