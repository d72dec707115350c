"""Tables that describe ids: queries with their text, weight and segments, and document titles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Indices, from_numpy, strings
from ranklens_pipeline.inputs.columns import (
    Names,
    excerpt,
    find_column,
    names_for,
    require_column,
    sample_of,
)
from ranklens_pipeline.inputs.grouping import distinct_rows, key_codes, positions_in, value_codes
from ranklens_pipeline.inputs.layout import is_unnamed
from ranklens_pipeline.inputs.raw import RawTable
from ranklens_pipeline.inputs.rows import Cells, Reader, no_rows, place_of_repeat
from ranklens_pipeline.inputs.spellings import one_spelling
from ranklens_pipeline.inputs.tables import open_tables
from ranklens_pipeline.segments import MISSING

_QUERY_COLUMNS = ("query_id", "text", "weight")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Queries:
    """A row for each query: query_id, text and weight if given, then segment columns as text."""

    table: pa.Table

    @property
    def segment_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.table.column_names if name not in _QUERY_COLUMNS)

    def rows_of(self, query_ids: pa.Array | pa.ChunkedArray) -> Indices:
        """Return each query's row in the table, or -1. It must have some of them."""
        rows = positions_in(query_ids, self.table["query_id"])
        if len(rows) and rows.max() < 0:
            raise DataError(
                "The queries table describes none of the judged queries. It has ids such as "
                f"{sample_of(self.table['query_id'])}, and the labels {sample_of(query_ids)}. "
                "Use the same ids in both."
            )
        return rows

    def values_of(self, column: str, query_ids: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Return each query's value in a segment column; `(none)` if the table lacks the query."""
        found = require_column(self.segment_columns, column, where="The queries table")
        values = pa.concat_arrays([strings([MISSING]), *self.table[found].chunks])
        return values.take(from_numpy(self.rows_of(query_ids) + 1))

    def __repr__(self) -> str:
        return f"Queries({self.table.num_rows:,} queries: {', '.join(self.table.column_names)})"


def queries(
    source: Any, *, query: Names = None, text: Names = None, weight: Names = None
) -> Queries:
    """Read a table of queries. Every column but id, text and weight is a segment column."""
    if isinstance(source, Queries):
        return source
    tables = open_tables(source, [_id_names("query", query)], name="queries")
    table = _unique_rows([_query_reader(raw, query, text, weight) for raw in tables], "query_id")
    for index, name in enumerate(table.column_names):
        if name not in _QUERY_COLUMNS:
            table = table.set_column(index, name, one_spelling(table[name]))
    return Queries(table=table)


def documents(source: Any, *, doc: Names = None, title: Names = None) -> pa.Table:
    """Read a table of documents, and return its doc_id and title."""
    tables = open_tables(source, [_id_names("doc", doc)], name="documents")
    return _unique_rows([_document_reader(raw, doc, title) for raw in tables], "doc_id")


def _id_names(role: str, given: Names) -> tuple[str, ...]:
    """In a table of its own, an id may be called just that. BEIR calls it `_id`."""
    usual = names_for(role, given)
    return (*usual[:2], "id", *usual[2:]) if given is None else usual


def _id_column(raw: RawTable, role: str, given: Names) -> str:
    if raw.has_header:
        return raw.require(role, _id_names(role, given))
    if len(raw.columns) != 2:
        raise DataError(f"{raw.name} has no header with {role}_id. Add one.")
    return "1"


def _query_reader(raw: RawTable, query: Names, text: Names, weight: Names) -> Reader:
    id_column = _id_column(raw, "query", query)
    text_column = raw.find("text", text) if raw.has_header else "2"
    weight_column = raw.find("weight", weight)
    used = [column for column in (id_column, text_column, weight_column) if column]
    segments = [
        column
        for column in raw.columns
        if column not in used and not is_unnamed(column) and not find_column(_QUERY_COLUMNS, column)
    ]

    def convert(cells: Cells) -> dict[str, Any]:
        columns = {"query_id": cells.ids(id_column)}
        if text_column:
            columns["text"] = cells.text(text_column)
        if weight_column:
            columns["weight"] = weights = cells.numbers(weight_column)
            message = "the weight is empty, negative or infinite. Give a number of 0 or more."
            cells.reject(~(np.isfinite(weights) & (weights >= 0)), "weight", lambda _: message)
        # A list or a record, such as BEIR's metadata, names no segment.
        flat = (name for name in segments if not pa.types.is_nested(cells.table[name].type))
        return columns | {name: cells.segment_values(name) for name in flat}

    return Reader(raw, [*used, *segments], convert)


def _document_reader(raw: RawTable, doc: Names, title: Names) -> Reader:
    id_column = _id_column(raw, "doc", doc)
    title_column = raw.require("title", title) if raw.has_header else "2"
    return Reader(
        raw,
        [id_column, title_column],
        lambda cells: {"doc_id": cells.ids(id_column), "title": cells.text(title_column)},
    )


def _unique_rows(readers: Sequence[Reader], key: str) -> pa.Table:
    """Read all rows. An id may come twice only in rows that are the same."""
    tables = [table for r in readers for table in r.tables()]
    if not tables:
        raise no_rows(readers[0].raw.name, {})
    if len({frozenset(table.column_names) for table in tables}) > 1:
        raise DataError(f"{readers[0].raw.name} and the files beside it have different columns.")
    table = pa.concat_tables(table.select(tables[0].column_names) for table in tables)
    if value_codes(table[key]).max() + 1 == table.num_rows:
        return table
    table = distinct_rows(table, key_codes(table))
    repeats = np.flatnonzero(value_codes(table[key]) != np.arange(table.num_rows))
    if len(repeats):
        repeated = table[key][int(repeats[0])].as_py()
        raise DataError(
            f"{place_of_repeat(readers, {key: repeated})}: {key} {excerpt(repeated)} comes twice, "
            "with different values. Keep one row for each id."
        )
    return table
