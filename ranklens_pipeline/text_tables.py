"""Rows as text for people: terminal, HTML and CSV tables."""

import csv
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

from ranklens_pipeline.segments import segment_label

Rows = Sequence[Mapping[str, Any]]


def cell(column: str, value: Any) -> str:
    """Return a value as a person reads it."""
    if value is None:
        return "-"
    if column == "segment" and isinstance(value, dict):
        return segment_label(value)
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def terminal_table(rows: Rows, columns: Sequence[str], *, colour: bool = False) -> str:
    """Return aligned columns."""
    lines = [list(columns), *([cell(name, row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def html_table(rows: Rows, columns: Sequence[str]) -> str:
    """Return a table in which every value is escaped."""
    head = "".join(f"<th>{html.escape(name)}</th>" for name in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{html.escape(cell(n, row[n]))}</td>" for n in columns) + "</tr>"
        for row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def csv_table(rows: Rows, columns: Sequence[str]) -> str:
    """Return CSV at full precision, in which no text is a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row[name]) for name in columns] for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    if isinstance(value, dict):
        value = segment_label(value)
    # A leading space is what Quepid adds too, and every reader here trims it.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f" {value}" if is_formula else value
