"""The suites that a new table faces before it is published."""

from pathlib import Path

from ranklens_pipeline.checks import Check
from ranklens_pipeline.pipeline.step import OWN_SUITE_CHECK, SCHEMA_CHECK, Step
from ranklens_pipeline.quality.limits import held_to_limits, schema_checks
from ranklens_pipeline.quality.suites import suite_checks
from ranklens_pipeline.results import Result
from ranklens_pipeline.storage.store import main_file


def run_suites(
    step: Step, result: Result, folder: Path, own_suite: str | None
) -> dict[str, list[Check]]:
    """Return the outcomes, by the name of the asset check that shows them."""
    suites = {}
    if step.required:
        suites[SCHEMA_CHECK] = held_to_limits(schema_checks(result.table, step.required))
    if step.check or result.checks:
        suites[step.check.name if step.check else "limits"] = held_to_limits(result.checks)
    if own_suite:
        suites[OWN_SUITE_CHECK] = suite_checks(Path(own_suite), main_file(folder))
    return suites
