"""What every result can do: print, and give rows, a DataFrame and a figure."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from ranklens_pipeline import text_tables
from ranklens_pipeline.checks import Check

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go
    import pyarrow as pa

PREVIEW_ROWS = 30


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """A main table with the counts, notes and checks that qualify it.

    The store saves any subclass whose fields are Arrow tables and arrays, NumPy arrays, JSON
    values, tuples, lists, dicts with text keys, and dataclasses made of these.
    """

    table: pa.Table
    counts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()

    shown: ClassVar[tuple[str, ...]] = ()
    """The columns that a person reads first; all of them if empty."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The main table as dicts. A segment is a dict too."""
        return table_rows(self.table)

    @property
    def shown_columns(self) -> list[str]:
        names: list[str] = self.table.column_names
        return [name for name in self.shown if name in names] or names

    def to_pandas(self) -> pd.DataFrame:
        """Return the main table as a DataFrame."""
        return self.table.to_pandas()

    def figure(self) -> go.Figure:
        """Return the chart that suits this result."""
        from ranklens_pipeline.report.figures import figure

        return figure(self)

    def __repr__(self) -> str:
        table = text_tables.terminal_table(self._preview(), self.shown_columns)
        return "\n".join([table, *map(text_tables.paragraph, self._footnotes())])

    def _repr_html_(self) -> str:
        table = text_tables.html_table(self._preview(), self.shown_columns)
        return table + "".join(map(text_tables.html_paragraph, self._footnotes()))

    def _preview(self) -> list[dict[str, Any]]:
        return table_rows(self.table.slice(0, PREVIEW_ROWS))

    def _footnotes(self) -> list[str]:
        hidden = self.table.num_rows - PREVIEW_ROWS
        more = [f"... and {hidden:,} more rows"] if hidden > 0 else []
        return [*more, *self.notes, *(str(check) for check in self.checks if not check.passed)]


def table_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return a table's rows, with each key in a `segment` column as a dict."""
    rows: list[dict[str, Any]] = table.to_pylist()
    if "segment" in table.column_names:
        for row in rows:
            row["segment"] = _as_segment(row["segment"])
    return rows


def _as_segment(cell: Any) -> Any:
    """A user's own table may have a column of that name too, and its cells stay as they are."""
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(segment := json.loads(cell), dict):
            return segment
    return cell
