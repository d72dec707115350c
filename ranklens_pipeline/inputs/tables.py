"""Opening any source as a table. A file's content decides its format, not its name."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs import sources
from ranklens_pipeline.inputs.arrays import from_numpy, strings, to_numpy
from ranklens_pipeline.inputs.columns import Names, as_ids, as_names
from ranklens_pipeline.inputs.layout import HEAD_BYTES, Wanted, layout_of
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.inputs.raw import MISSHAPEN, PIECE_ROWS, MemoryTable, Piece, RawTable
from ranklens_pipeline.inputs.sources import File, reading, shown, whole
from ranklens_pipeline.inputs.text_files import BlankSeparatedTable, DelimitedTable, TextTable

MISSHAPEN_ROW = (
    "the row has the wrong number of cells. Complete it, or quote a cell that holds the separator."
)


class ParquetTable(RawTable):
    def __init__(self, file: File) -> None:
        self.file, self.name = file, shown(file.path)
        with file.open_seekable() as stream:
            self._schema = self._reader(stream).schema_arrow
        self.columns = self._schema.names

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        with self.file.open_seekable() as stream:
            reader = self._reader(stream)
            if not reader.metadata.num_rows:
                yield partial(pa.Table.from_batches([], self._schema).select, list(columns))
            for batch in reader.iter_batches(PIECE_ROWS, columns=list(columns)):
                yield partial(_validated, batch)

    @staticmethod
    def _reader(stream: pa.NativeFile) -> Any:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(stream, page_checksum_verification=True)


def open_tables(
    source: Any, expected: Iterable[Names] = (), *, name: str = "the table"
) -> list[RawTable]:
    """Open each file of a source, or the frame that it is. `name` stands for a frame in errors."""
    wanted = list(map(as_names, expected))
    if sources.is_paths(source):
        return [_open_file(path, wanted) for path in sources.expand(source)]

    from ranklens_pipeline.inputs.objects import object_table

    with reading(name):
        return [object_table(source, name, wanted)]


def read_table(source: Any, *, expected: Iterable[Names] = ()) -> pa.Table:
    """Return any table files or frame as one table. Text formats give text columns.

    `expected` names columns that the header holds, which tells it from a title above it.
    """
    raws = open_tables(source, expected)
    tables = list(map(_read_whole, raws))
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files beside {raws[0].name} have other types: {error}.") from None


def _read_whole(raw: RawTable) -> pa.Table:
    raw.require_distinct(raw.columns)
    with reading(raw.name):
        pieces = list(parallel_map(lambda piece: piece(), raw.pieces(raw.columns)))
    n_before = 0
    for piece in pieces:
        if MISSHAPEN in piece.column_names and (misshapen := to_numpy(piece[MISSHAPEN])).any():
            raise DataError(f"{raw.place(n_before + int(misshapen.argmax()))}: {MISSHAPEN_ROW}")
        n_before += piece.num_rows
    if not pieces:
        return pa.Table.from_arrays([strings([])] * len(raw.columns), names=raw.columns)
    table = pa.concat_tables(piece.select(raw.columns) for piece in pieces)
    return _without_empty_rows(table) if isinstance(raw, TextTable | Sheet) else table


def _without_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = to_numpy(as_ids(table.column(0)).is_null())
    for column in table.columns[1:]:
        if is_empty.any():
            is_empty = is_empty & to_numpy(as_ids(column).is_null())
    return table.filter(from_numpy(~is_empty)) if is_empty.any() else table


def _open_file(path: str, wanted: Wanted) -> RawTable:
    name = shown(path)
    with reading(path):
        file = File(path)
        with file.open() as stream:
            head = stream.read(HEAD_BYTES)
            if head.startswith(b"PAR1"):
                return ParquetTable(file)
            if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
                opener = pa.ipc.open_file if head.startswith(b"ARROW1") else pa.ipc.open_stream
                table = opener(pa.BufferReader(head + stream.read())).read_all()
                table.validate(full=True)
                return MemoryTable(table, name)
            chunks = chain([head], iter(partial(stream.read, HEAD_BYTES), b""))
            if head.startswith(b"PK\x03\x04"):
                return Sheet(bytes(whole(chunks, name)), name, wanted)
            if _is_json(head):
                from ranklens_pipeline.inputs.objects import json_table

                return json_table(bytes(whole(chunks, name)), name, wanted)
        layout = layout_of(head, name, wanted)
        return (DelimitedTable if layout.separator else BlankSeparatedTable)(file, layout)


def _is_json(head: bytes) -> bool:
    """A title such as `[draft]` does not count."""
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()[:200]
    return start[:1] in (b"{", b"[") and start[1:].lstrip()[:1] in b'"{}[]'


def _validated(batch: pa.RecordBatch) -> pa.Table:
    batch.validate(full=True)
    return pa.Table.from_batches([batch])


class Sheet(MemoryTable):
    """One sheet of a workbook, whose cells all come as text."""

    def __init__(self, data: bytes, name: str, wanted: Wanted) -> None:
        from ranklens_pipeline.inputs.workbooks import read_sheet

        table, title, first_row = read_sheet(data, name, wanted)
        super().__init__(table, name, place=lambda row: f"sheet {title!r}, row {first_row + row}")
