"""Features: what a model knows about each document of each query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs import sources
from ranklens_pipeline.inputs.arrays import Floats, contiguous, nullable, text_buffers
from ranklens_pipeline.inputs.columns import (
    Names,
    as_ids,
    as_numbers,
    excerpt,
    find_column,
    matches,
    names_for,
    parse_numbers,
)
from ranklens_pipeline.inputs.grouping import equal_pairs, value_codes
from ranklens_pipeline.inputs.layout import is_unnamed
from ranklens_pipeline.inputs.letor import is_letor, letor_tables
from ranklens_pipeline.inputs.raw import RawTable
from ranklens_pipeline.inputs.rows import Cells, Reader, no_rows, place_of_repeat
from ranklens_pipeline.inputs.tables import Sheet, open_tables
from ranklens_pipeline.inputs.text_files import TextTable

_OWN_COLUMNS = ("query_id", "doc_id", "relevance")
# Fewer than in a file of labels: here a `rating` or a `score` is most likely a feature.
_RELEVANCE_NAMES = ("relevance", "grade", "label", "rel")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Features:
    """`table` has query_id and doc_id, each pair once, relevance if given, then the features."""

    name: str
    table: pa.Table

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in self.table.column_names if name not in _OWN_COLUMNS)

    @property
    def is_numbered(self) -> bool:
        """Whether the features are called 1, 2, 3 and so on, as in a LETOR file."""
        return all(name == str(number) for number, name in enumerate(self.names, 1))

    def numbers(self, name: str) -> Floats:
        """Return a feature that must be numeric, with NaN where it is missing."""
        return as_numbers(self.table[name], where=f"{self.name}, column {name!r}")

    def __repr__(self) -> str:
        return f"Features({self.name!r}: {self.table.num_rows:,} rows, {len(self.names)} features)"


def features(
    source: Any, *, query: Names = None, doc: Names = None, relevance: Names = None
) -> Features:
    """Read features from table files, LETOR files or a frame. A blank grade is unjudged."""
    if isinstance(source, Features):
        return source
    tables = _open(source, [names_for("query", query), names_for("doc", doc)])
    readers = [_reader(raw, query, doc, relevance) for raw in tables]
    name = tables[0].name if len(tables) == 1 else f"{tables[0].name} and the files beside it"
    table = _read(readers, name)
    _refuse_repeats(table, readers)
    return Features(name=name, table=table)


def _open(source: Any, expected: list[tuple[str, ...]]) -> Sequence[RawTable]:
    if sources.is_paths(source) and all(map(is_letor, paths := sources.expand(source))):
        return letor_tables(paths)
    return open_tables(source, expected, name="the features")


def _reader(raw: RawTable, query: Names, doc: Names, relevance: Names) -> Reader:
    query_column, doc_column = raw.require("query", query), raw.require("doc", doc)
    grade_column = find_column(raw.columns, *_RELEVANCE_NAMES)
    if relevance is not None:
        grade_column = raw.require("relevance", relevance)
    used = [column for column in (query_column, doc_column, grade_column) if column]
    names = [c for c in raw.columns if c not in (*used, *_OWN_COLUMNS) and not is_unnamed(c)]
    if not names:
        raise DataError(f"{raw.name} has no features. Add a column for each.")

    def convert(cells: Cells) -> dict[str, Any]:
        columns = {"query_id": cells.ids(query_column), "doc_id": cells.ids(doc_column)}
        if grade_column:
            grades = cells.numbers(grade_column)
            cells.reject(np.isinf(grades), "grade", lambda _: "the grade is infinite. Mend it.")
            columns["relevance"] = nullable(grades)
        # A list or a record, such as an embedding, is no feature of a model that is read here.
        flat = (name for name in names if not pa.types.is_nested(cells.table[name].type))
        return columns | {name: _plain(cells.table[name]) for name in flat}

    return Reader(raw, [*used, *names], convert)


def _read(readers: Sequence[Reader], name: str) -> pa.Table:
    tables = [table for reader in readers for table in reader.tables()]
    if not tables:
        raise no_rows(name, {})
    if len({frozenset(table.column_names) for table in tables}) > 1:
        raise DataError(f"{name} have different columns. Give each the same.")
    with sources.reading(name):
        table = pa.concat_tables(tables, promote_options="permissive")
    if not all(isinstance(reader.raw, TextTable | Sheet) for reader in readers):
        return table
    columns = zip(table.column_names, table.columns, strict=True)
    typed = pa.table({n: cells if n in _OWN_COLUMNS else _typed(cells) for n, cells in columns})
    fractions = [f.name for f in typed.schema if f.type == "double" and f.name != "relevance"]
    _refuse_doubtful_points(table.select(fractions), name)
    return typed


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give all text one type, whichever library it came from."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        coded = contiguous(column)
        levels = _plain(coded.dictionary)
        return pa.DictionaryArray.from_arrays(coded.indices, levels, ordered=kind.ordered)
    is_text = pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    return column.cast(pa.string()) if is_text else column


def _typed(cells: pa.ChunkedArray) -> pa.Array:
    """Give a column of a text file the type that all its cells have.

    `007` and `none` may be categories, so they stay text, which a model can still read as numbers.
    """
    text = as_ids(cells)
    if matches(text, r"(?i)^0\d|^none$").any():
        return text
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    numbers, unreadable = parse_numbers(text, where="a feature")
    return text if unreadable.any() else nullable(numbers)


def _refuse_doubtful_points(texts: pa.Table, name: str) -> None:
    """A column alone reads 1.200 as 1.2, but beside decimal commas it may mean 1200."""
    with_commas = (c for c in map(contiguous, texts.columns) if ord(",") in text_buffers(c)[1])
    if not any(matches(cells, r",(\d{1,2}|\d{4,})\s*$").any() for cells in with_commas):
        return
    for column, cells in zip(texts.column_names, map(as_ids, texts.columns), strict=True):
        grouped = matches(cells, r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
        if grouped.any() and (grouped == matches(cells, r"[.,]")).all():
            raise DataError(
                f"{name}, column {column!r}: {excerpt(cells[grouped.argmax()].as_py())} is "
                "ambiguous, since another column has decimal commas. Write numbers as 1234.5."
            )


def _refuse_repeats(table: pa.Table, readers: Sequence[Reader]) -> None:
    _, repeats = equal_pairs(value_codes(table["query_id"]), table["doc_id"])
    if len(repeats):
        (key,) = table.select(["query_id", "doc_id"]).slice(repeats.min(), 1).to_pylist()
        raise DataError(
            f"{place_of_repeat(readers, key)}: query {excerpt(key['query_id'])} has features for "
            f"document {excerpt(key['doc_id'])} twice. Keep one row for each pair."
        )
