"""Which parts make the full report, and which the summary."""

from dataclasses import replace

from ranklens_pipeline.report.blocks import Document, Section
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.sections import checks, clicks, trust, where, why
from ranklens_pipeline.report.sections.opening import opening


def report_document(findings: Findings) -> Document:
    sections = [
        Section("failed", "What failed?", checks.failures(findings, blocking=True)),
        Section("where", "Where did it change?", where.blocks(findings) + clicks.reward(findings)),
        Section("why", "Why?" if findings.baseline else "What it rests on", why.blocks(findings)),
        Section("trust", "Can I trust it?", trust.blocks(findings)),
    ]
    return replace(opening(findings), sections=[each for each in sections if each.blocks])


def summary_document(findings: Findings) -> Document:
    sections = [
        Section("reasons", "What else the gate found", trust.further_reasons(findings.decision)),
        Section("failed", "Failed checks", checks.failures_in_brief(findings)),
        Section("where", "By segment", where.in_brief(findings)),
    ]
    return replace(opening(findings), sections=[each for each in sections if each.blocks])
