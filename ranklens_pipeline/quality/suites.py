"""Users' own Great Expectations suites, saved as YAML or JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.project import read_yaml
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.quality.expectations import Expectation, parse, validate

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
_SAMPLES = 5


def read_suite(path: Path) -> list[Expectation]:
    """Read a list of `{type, kwargs}`, bare or under `expectations` as a saved suite has it."""
    content = read_yaml(path)
    listed = content.get("expectations") if isinstance(content, Mapping) else content
    if not listed or not isinstance(listed, list):
        raise ConfigError(f"{path} holds no expectations. List them as {{type, kwargs}}.")
    suite: list[Expectation] = []
    for number, given in enumerate(listed, start=1):
        if not (isinstance(given, Mapping) and given.keys() >= {"type", "kwargs"}):
            raise ConfigError(f"{path}, expectation {number}: give its `type` and its `kwargs`.")
        expectation = {key: given[key] for key in ("type", "kwargs", "severity") if key in given}
        try:
            parse(expectation)
        except Exception as error:  # The library raises many unrelated types.
            raise ConfigError(f"{path}, expectation {number}: {error}") from None
        suite.append(expectation)
    return suite


def suite_checks(suite_path: Path, table_path: Path) -> list[Check]:
    """Hold every row of a Parquet file to a suite."""
    suite = read_suite(suite_path)
    with pq.ParquetFile(table_path) as parquet:
        frame = parquet.read(_columns_needed(suite, parquet.schema_arrow.names)).to_pandas()
    return list(map(_check, suite, validate(frame, suite)))


def _columns_needed(suite: list[Expectation], present: list[str]) -> list[str] | None:
    """An impression log may not fit in memory whole. None stands for every column."""
    needed = set()
    for expectation in suite:
        arguments = expectation["kwargs"]
        named = [arguments[key] for key in _COLUMN_ARGUMENTS if key in arguments]
        if not named or "row_condition" in arguments or "column_index" in arguments:
            return None
        needed.update(named)
    return [name for name in present if name in needed] or None


def _check(expectation: Expectation, validation: Any) -> Check:
    found = validation.result
    arguments = ", ".join(f"{key}={value}" for key, value in expectation["kwargs"].items())
    errors = [
        str(info["exception_message"])
        for info in validation.exception_info.values()
        if hasattr(info, "keys") and info["raised_exception"]
    ]
    # The library passes a column of nulls, or of no rows, whatever was expected of its values.
    is_vacuous = "missing_count" in found and found["missing_count"] == found["element_count"]
    if errors:
        finding = errors[0]
    elif is_vacuous:
        finding = "the column has no values"
    elif "unexpected_count" in found:
        finding = f"{found['unexpected_count']:,} of {found['element_count']:,} values differ"
    else:
        finding = f"observed {found.get('observed_value', validation.success)}"
    return Check(
        name=expectation["type"],
        observed=float(bool(validation.success) and not is_vacuous),
        low=1,
        message=f"{expectation['type']}({arguments}): {finding.rstrip('.')}.",
        remedy="Correct the data, or the expectation in your suite.",
        blocking=expectation.get("severity", "critical") == "critical",
        samples=tuple(
            {"value": str(value)} for value in found.get("partial_unexpected_list", [])[:_SAMPLES]
        ),
    )
