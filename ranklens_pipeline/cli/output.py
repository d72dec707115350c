"""Printing a result: rows to stdout, everything else to stderr."""

import argparse
import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ranklens_pipeline import text_tables
from ranklens_pipeline.results import Result


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--format", choices=("table", "json", "csv", *more), default="table", help="default: table"
    )


def say(message: str) -> None:
    """A message may quote users' text, which must not steer the terminal."""
    print(*map(text_tables.harmless, message.split("\n")), sep="\n", file=sys.stderr)


def print_result(result: Result, output_format: str, **more: Any) -> None:
    """Print a result's main table, then its notes and the checks that it failed.

    JSON also holds `more`, beside the rows and counts.
    """
    columns = result.shown_columns if output_format == "table" else result.table.column_names
    print_rows(result.rows, columns, result.counts, output_format, **more)
    for note in (*result.notes, *(str(check) for check in result.checks if not check.passed)):
        say(note)


def print_rows(
    rows: text_tables.Rows,
    columns: Sequence[str],
    counts: Mapping[str, Any],
    output_format: str,
    **more: Any,
) -> None:
    if output_format == "json":
        print(json.dumps(_defined({"rows": rows, "counts": counts, **more}), default=str))
    elif output_format == "csv":
        sys.stdout.write(text_tables.csv_table(rows, columns))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(text_tables.terminal_table(rows, columns, colour=colour))


def print_list(
    rows: text_tables.Rows,
    columns: Sequence[str],
    counts: Mapping[str, Any],
    output_format: str,
    *,
    if_empty: str,
) -> None:
    """Print rows of which there may be none. A person then gets a sentence, not a bare header."""
    if rows or output_format != "table":
        print_rows(rows, columns, counts, output_format)
    else:
        say(if_empty)


def _defined(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
