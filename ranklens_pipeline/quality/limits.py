"""The built-in suites. Large tables are reduced to measurements, and those are held to limits."""

import dataclasses
import math
import sys
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.quality.expectations import validate


def schema_checks(table: pa.Table, required: Sequence[str]) -> list[Check]:
    """Measure that a table has rows, and a value in every cell of its required columns."""
    gaps = {
        name: table[name].null_count if name in table.column_names else table.num_rows
        for name in required
    }
    return [
        Check(
            name="rows",
            observed=table.num_rows,
            low=1,
            message=f"The table has {table.num_rows:,} rows, and needs at least 1.",
            remedy="Check that the export that writes it finished.",
        ),
        Check(
            name="required_values",
            observed=sum(gaps.values()),
            high=0,
            message=f"{sum(gaps.values()):,} cells are empty in {', '.join(required)}.",
            remedy=f"Fill in {', '.join(name for name, n in gaps.items() if n)}.",
        ),
    ]


def held_to_limits(checks: Sequence[Check]) -> list[Check]:
    """Return the checks with their outcomes, from a suite over one row of measurements."""
    if not checks:
        return []
    row = {str(n): [_finite(check.observed)] for n, check in enumerate(checks)}
    suite = [
        {
            # Unlike the per-value expectations, this one fails on a null.
            "type": "expect_column_max_to_be_between",
            "kwargs": {"column": name, "min_value": _finite(c.low), "max_value": _finite(c.high)},
        }
        for name, c in zip(row, checks, strict=True)
    ]
    results = validate(pd.DataFrame(row), suite)
    return [
        dataclasses.replace(check, observed=float(check.observed), outcome=bool(result.success))
        for check, result in zip(checks, results, strict=True)
    ]


def _finite(value: float) -> float:
    return math.copysign(sys.float_info.max, value) if math.isinf(value) else float(value)
