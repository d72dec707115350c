"""Pairs to label, as a CSV file that reads back as a label batch once it is filled in."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import files, inputs, text_tables

COLUMNS = ("query_id", "doc_id", "relevance")
QUEPID_COLUMNS = ("query", "docid", "rating")
_REWRITTEN = r"^(0\d+|\d{16,}|\d+[eE]\d+|\d+\.\d*0|\d{1,2}[-/]\d{1,2})$"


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
    is_quepid = tuple(columns) == QUEPID_COLUMNS
    context = [] if is_quepid else [name for name in ("text", "title") if name not in columns]
    sheet = pairs.select([name for name in pairs.column_names if name in (*COLUMNS[:2], *context)])
    sheet = sheet.append_column("relevance", pa.nulls(sheet.num_rows))
    sheet = sheet.rename_columns(dict(zip(COLUMNS, columns, strict=True)))
    # Excel reads a file as UTF-8 only if it starts with this mark.
    mark = "" if is_quepid else "\N{BYTE ORDER MARK}"
    files.write_text(path, mark + text_tables.csv_table(sheet.to_pylist(), sheet.column_names))


def spreadsheet_notes(pairs: pa.Table) -> tuple[str, ...]:
    """Warn of ids that a spreadsheet would turn into other numbers or dates."""
    for key in COLUMNS[:2]:
        fragile = pairs[key].filter(pc.match_substring_regex(pairs[key], _REWRITTEN))
        if len(fragile):
            return (
                f"A spreadsheet rewrites ids such as {fragile[0]}: import their columns as text.",
            )
    return ()
