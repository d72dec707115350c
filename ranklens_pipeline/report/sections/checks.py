"""The data checks: each failure with its evidence, and a list of them all."""

from collections import defaultdict

from ranklens_pipeline.checks import Check
from ranklens_pipeline.report import wording
from ranklens_pipeline.report.blocks import Block, Bullets, Cell, Group, Table, Tag, Text
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.tables import any_cell

_FAILURES = 10
_SAMPLES = 5
_LISTED = 300


def failures(findings: Findings, *, blocking: bool) -> list[Block]:
    """Return the failures that stopped a table, or those that only warn."""
    failed = [each for each in findings.failed_checks if each[1].blocking == blocking]
    groups: list[Block] = [
        Group(f"{table}: {check.name}", _evidence(check), aside=[_tag(check)])
        for table, check in failed[:_FAILURES]
    ]
    if len(failed) > _FAILURES:
        groups.append(Text(f"{len(failed) - _FAILURES:,} more are among the checks below."))
    return groups


def failures_in_brief(findings: Findings) -> list[Block]:
    lines = [f"{table}: {check}" for table, check in findings.failed_checks]
    more = [f"And {len(lines) - _FAILURES:,} more."] * (len(lines) > _FAILURES)
    return [Bullets(lines[:_FAILURES] + more)] if lines else []


def every_check(findings: Findings) -> list[Block]:
    """A check that passed on many partitions of a table is one row, showing the last."""
    rows: list[list[Cell]] = [
        [_tag(check), table, check.name, check.message] for table, check in findings.failed_checks
    ]
    n_failed = len(rows)
    passed: dict[tuple[str, str], list[tuple[str, Check]]] = defaultdict(list)
    for table, checks in findings.checks_by_table.items():
        for check in checks:
            if check.passed:
                passed[table.partition(" ")[0], check.name].append((table, check))
    for (family, name), found in passed.items():
        table, check = found[-1]
        others = f" and {len(found) - 1:,} more" * (len(found) > 1)
        rows.append([_tag(check), (table or family) + others, name, check.message])
    if not rows:
        return []
    total = n_failed + sum(map(len, passed.values()))
    outcome = Tag(f"{n_failed:,} failed", "warn") if n_failed else Tag("all passed", "good")
    listed = Table(["Result", "Table", "Check", "Found"], rows[:_LISTED], len(rows[_LISTED:]))
    return [Group(wording.counted(total, "data check"), [listed], folded=True, aside=[outcome])]


def _tag(check: Check) -> Tag:
    if check.passed:
        return Tag("passed")
    return Tag("failed", "bad") if check.blocking else Tag("warning", "warn")


def _evidence(check: Check) -> list[Block]:
    parts: list[Block] = [Text(text) for text in (check.message, check.remedy) if text]
    if samples := check.samples[:_SAMPLES]:
        names = list(dict.fromkeys(name for sample in samples for name in sample))[:12]
        rows = [[any_cell(name, sample.get(name)) for name in names] for sample in samples]
        parts.append(Table(names, rows))
    return parts
