"""Reading what Python holds: frames, dicts and records, and the JSON that spells them."""

import codecs
import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import from_numpy, offsets_of, owners, table_of
from ranklens_pipeline.inputs.columns import cell_text, excerpt
from ranklens_pipeline.inputs.layout import Wanted, count_named
from ranklens_pipeline.inputs.raw import MemoryTable, Piece, RawTable, slices

MAX_ABSENT_KEYS = 50
"""For each key that records have, this many may be absent before they are no table."""
_JSON_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class PandasTable(RawTable):
    """A DataFrame, of which only the columns in use are converted."""

    def __init__(self, frame: Any, name: str) -> None:
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        self.frame = frame.reset_index(levels) if levels else frame
        self.name, self.columns = name, list(map(str, self.frame.columns))

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        series = {column: self.frame.iloc[:, self.columns.index(column)] for column in columns}
        return slices(table_of({column: _array(cells) for column, cells in series.items()}))


def object_table(source: Any, name: str, wanted: Wanted) -> RawTable:
    """Return a frame, a dict of columns, a list of records or `{query: documents}` as a table."""
    if type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        return PandasTable(source, name)
    if isinstance(source, pa.Table):
        return MemoryTable(source, name)
    if hasattr(source, "__arrow_c_stream__"):
        return MemoryTable(pa.RecordBatchReader.from_stream(source).read_all(), name)
    if isinstance(source, Mapping):
        source = _without_index(source, wanted)
        if wanted and not _holds_columns(source, wanted):
            return _nested_table(source, name)
        return MemoryTable(_from_columns(source, name), name)
    if isinstance(source, list | tuple):
        return MemoryTable(_from_records(source, name), name)
    raise UsageError(
        f"{name} is of type {type(source).__name__}. Give a path, a pandas, polars or Arrow "
        "table, a dict or a list of records."
    )


def json_table(data: bytes, name: str, wanted: Wanted) -> RawTable:
    """Return a JSON document or JSON Lines as a table."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if not _is_json_lines(data):
        return object_table(_load(data, name), name, wanted)

    def numbered_lines() -> Iterator[tuple[int, bytes]]:
        return ((n, line) for n, line in enumerate(io.BytesIO(data), 1) if line.strip())

    table = _regular_json_lines(
        data, [_load(line, name, n) for n, line in islice(numbered_lines(), 100)]
    )
    if table is None:
        table = _from_records([_load(line, name, n) for n, line in numbered_lines()], name)
    return MemoryTable(
        table, name, place=lambda row: f"line {max(islice(numbered_lines(), row + 1))[0]}"
    )


def _array(cells: Any, *, nested: str | None = None) -> pa.Array:
    """Convert one column. Cells of mixed types become text, and a list or object `nested`."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        if hasattr(cells, "notna"):
            cells = cells.astype(object).where(cells.notna(), None)
        texts = [nested if isinstance(cell, list | dict) else cell_text(cell) for cell in cells]
        return pa.array(texts, pa.string())


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | set)


def _without_index(source: Mapping[Any, Any], wanted: Wanted) -> Mapping[Any, Any]:
    """pandas writes `{column: {row: cell}}`, which must not pass for `{query: {doc: value}}`."""
    if count_named(list(map(str, islice(source, 1000))), wanted) < len(wanted):
        return source
    rows: Any = next(iter(source.values()), {})
    if not all(isinstance(c, Mapping) and c.keys() == rows.keys() for c in source.values()):
        return source
    return {column: [cells[row] for row in rows] for column, cells in source.items()}


def _holds_columns(source: Mapping[Any, Any], wanted: Wanted) -> bool:
    if not all(map(_is_column, source.values())):
        return False
    return count_named(list(map(str, islice(source, 1000))), wanted) > 0


def _from_columns(source: Mapping[Any, Any], name: str) -> pa.Table:
    if not all(map(_is_column, source.values())) or len(set(map(len, source.values()))) > 1:
        raise DataError(f"{name} is not a table. Give each column as a list, all equally long.")
    return table_of({str(column): _array(cells) for column, cells in source.items()})


def _from_records(records: Sequence[Any], name: str) -> pa.Table:
    records = [record._asdict() if hasattr(record, "_asdict") else record for record in records]
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DataError(
                f"{name}, row {number}: {excerpt(record)} has no column names. "
                'Give each row as {"query_id": ..., "doc_id": ...}.'
            )
    columns = dict.fromkeys(chain.from_iterable(records))
    if len(columns) * len(records) > (MAX_ABSENT_KEYS + 1) * sum(map(len, records)):
        raise DataError(f"The rows of {name} share few keys. Use the same in each.")
    return _from_columns({key: [record.get(key) for record in records] for key in columns}, name)


def _nested_table(source: Mapping[Any, Any], name: str) -> RawTable:
    """Read `{query: {doc: value}}`, or `{query: [doc, ...]}` in rank order."""
    lists = list(source.values())
    has_values = any(isinstance(documents, Mapping) and documents for documents in lists)
    for query, documents in source.items():
        is_known = isinstance(documents, Mapping) or _is_column(documents)
        if not is_known or (len(documents) and isinstance(documents, Mapping) != has_values):
            raise DataError(
                f"{name}, query {excerpt(query)}: {excerpt(documents)} does not fit. "
                "Write {query: {document: value}} or {query: [document, ...]} throughout."
            )
    query_of_row = owners(offsets_of(np.fromiter(map(len, lists), np.int64, len(lists))))
    columns = {
        "query_id": _array(list(source)).take(from_numpy(query_of_row)),
        "doc_id": _array(list(chain.from_iterable(lists))),
    }
    if has_values:
        values = list(chain.from_iterable(d.values() for d in lists if len(d)))
        # Read as blank, a list of grades would leave its pair unjudged.
        columns["score"] = _array(values, nested="[...]")

    def place(row: int) -> str:
        query, doc = (excerpt(columns[key][row].as_py()) for key in ("query_id", "doc_id"))
        return f"query {query}, document {doc}"

    table = MemoryTable(table_of(columns), name, place=place)
    table.has_own_names = False
    return table


def _is_json_lines(data: bytes) -> bool:
    """The first line is a whole object, and either more follow or it is a record."""
    first, _, rest = data.lstrip().partition(b"\n")
    if not (first.startswith(b"{") and first.rstrip().endswith(b"}")):
        return False
    if rest.strip():
        return first.count(b"{") == first.count(b"}") or rest.lstrip().startswith(b"{")
    return b"{" not in first[1:] and b"[" not in first and first.strip() != b"{}"


def _regular_json_lines(data: bytes, sample: list[Any]) -> pa.Table | None:
    """Return the rows if all are flat, with the keys and types of the first few."""
    import pyarrow.json

    types: dict[str, Any] = {}
    for record in sample:
        for key, value in record.items() if isinstance(record, dict) else ():
            if value is not None and types.get(key) != pa.float64():
                types[key] = _JSON_TYPES.get(type(value), pa.null())
    # Left to infer types, Arrow takes some ids for times, and follows nesting without a limit.
    options = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


def _load(data: bytes, name: str, first_line: int = 1) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise DataError(f"{name} has the key {excerpt(key)} twice in one object. Keep one.")
        return mapping

    try:
        return json.loads(data.decode(), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DataError(
            f"{name}, line {line}: this is not valid JSON ({error.msg}). Check that it is complete."
        ) from None
    except RecursionError:
        raise DataError(f"{name} is nested too deeply. Write flat records.") from None
    except UnicodeError:
        raise
    except ValueError:
        raise DataError(f"{name} holds a number with thousands of digits. Quote it.") from None
