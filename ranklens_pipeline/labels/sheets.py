"""Pairs to label, as a CSV file that reads back as a label batch once it is filled in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import files, inputs, text_tables
from ranklens_pipeline.errors import UsageError

COLUMNS = ("query_id", "doc_id", "relevance")
QUEPID_COLUMNS = ("query", "docid", "rating")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE_LIKE = rf"^(true|false|({_MONTH})?\PL*\d(\PL|[et]|[ap]m|{_MONTH})*)$"
"""What a spreadsheet may take for a number, a date, a time or a truth value."""
_SHORT_INTEGER = r"^(0|[1-9]\d{0,10})$"
"""What it writes back unchanged. Excel saves twelve digits as 1.23457E+11."""


def with_context(table: pa.Table, queries: Any = None, documents: Any = None) -> pa.Table:
    """Add the query's `text` and the document's `title` after their ids, where they are known."""
    lookups = [
        ("query_id", "text", None if queries is None else inputs.queries(queries).table),
        ("doc_id", "title", None if documents is None else inputs.documents(documents)),
    ]
    for key, name, source in lookups:
        if source is not None and name in source.column_names:
            found = source[name].take(pc.index_in(table[key], source[key]))
            table = table.add_column(table.schema.get_field_index(key) + 1, name, found)
    return table


def write_sheet(
    path: str | os.PathLike[str], pairs: pa.Table, columns: Sequence[str] = COLUMNS
) -> None:
    """Write pairs with an empty grade. `columns` names the query, the document and the grade."""
    if Path(path).exists():
        raise UsageError(f"{path} exists, and may hold labels. Choose a new name.")
    is_quepid = tuple(columns) == QUEPID_COLUMNS
    context = [] if is_quepid else [name for name in ("text", "title") if name not in columns]
    sheet = pairs.select([name for name in pairs.column_names if name in (*COLUMNS[:2], *context)])
    for key in () if is_quepid else COLUMNS[:2]:
        sheet = sheet.set_column(sheet.schema.get_field_index(key), key, _kept_as_text(sheet[key]))
    sheet = sheet.append_column("relevance", pa.nulls(sheet.num_rows))
    sheet = sheet.rename_columns(dict(zip(COLUMNS, columns, strict=True)))
    # Excel reads a file as UTF-8 only if it starts with this mark.
    mark = "" if is_quepid else "\N{BYTE ORDER MARK}"
    files.write_text(path, mark + text_tables.csv_table(sheet.to_pylist(), sheet.column_names))


def _kept_as_text(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Add a blank that stops a spreadsheet from turning `007` into 7. Every reader trims it."""
    is_fragile = pc.and_not(
        pc.match_substring_regex(ids, _VALUE_LIKE, ignore_case=True),
        pc.match_substring_regex(ids, _SHORT_INTEGER),
    )
    # Spreadsheets look past an ordinary or no-break space, and a tab may split the cell.
    return pc.if_else(is_fragile, pc.binary_join_element_wise(ids, "\N{EN SPACE}", ""), ids)
