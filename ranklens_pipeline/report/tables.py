"""From Arrow tables to a report's tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import text_tables
from ranklens_pipeline.report.blocks import Cell, Number, Table
from ranklens_pipeline.results import table_rows

Columns = Mapping[str, Callable[[dict[str, Any]], Cell]]
"""For each heading, how a row gives its cell."""


def formatted(table: pa.Table, columns: Columns, *, limit: int = 100) -> Table:
    """Return the first rows of a table, and how many follow."""
    rows = table_rows(table.slice(0, limit))
    cells = [[read(row) for read in columns.values()] for row in rows]
    return Table(list(columns), cells, left_out=table.num_rows - len(rows))


def rows_table(table: pa.Table, names: Sequence[str], *, limit: int) -> Table:
    """Return columns under their own names, as a terminal would show them."""

    def reader(name: str) -> Callable[[dict[str, Any]], Cell]:
        return lambda row: any_cell(name, row[name])

    return formatted(table.select(names), {name: reader(name) for name in names}, limit=limit)


def any_cell(name: str, value: Any) -> str:
    text = text_tables.cell(name, value)
    return Number(text) if text_tables.is_number(value) else text


def look_up(table: pa.Table | None, key: str, column: str, ids: Sequence[str]) -> dict[str, str]:
    """Return the texts or titles of a few ids. An id without one stands for itself."""
    found = {identifier: identifier for identifier in ids}
    if table is not None and column in table.column_names:
        rows = table.filter(pc.is_in(table[key], pa.array(ids, table[key].type)))
        found |= {row[key]: row[column] for row in rows.to_pylist() if row[column]}
    return found
