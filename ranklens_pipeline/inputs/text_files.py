"""Reading delimited and blank-separated text, a chunk of lines at a time.

Arrow's CSV parser reads each regular chunk. A chunk with comments, ragged rows or uneven blanks
takes a slower road to the same table.
"""

import csv
import io
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import from_numpy, strings, table_of, to_numpy
from ranklens_pipeline.inputs.columns import matches
from ranklens_pipeline.inputs.layout import Layout
from ranklens_pipeline.inputs.raw import MISSHAPEN, Piece, RawTable
from ranklens_pipeline.inputs.sources import File, shown, whole

CHUNK_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 24
TREC_RUN_WIDTH = 6


class TextTable(RawTable):
    """A text file, whose cells all come as text."""

    def __init__(self, file: File, layout: Layout) -> None:
        self.file, self.layout, self.name = file, layout, shown(file.path)
        self.columns = list(layout.columns)
        self.has_header = self.has_own_names = layout.has_header

    def place(self, row: int) -> str:
        """Count lines by reading the file again, so that sound files never pay for it."""
        first = self.layout.skip_lines + self.has_header
        with io.TextIOWrapper(self.file.open(), "utf-8-sig", "replace", newline="") as text:
            numbers = self._first_lines(islice(text, first, None))
            line = max(islice(numbers, row + 1), default=1)
        return f"{self.name}, line {first + line}"

    @abstractmethod
    def _first_lines(self, lines: Iterable[str]) -> Iterator[int]:
        """Yield the line on which each row starts."""

    def _chunks(self) -> Iterator[bytearray]:
        """Yield whole lines."""
        with self.file.open() as stream:
            stream.read(self.layout.data_start)
            rest = bytearray()
            while True:
                chunk = bytearray(len(rest) + CHUNK_BYTES)
                chunk[: len(rest)] = rest
                size = len(rest) + stream.readinto(memoryview(chunk)[len(rest) :])
                if size == len(rest):
                    break
                end = (chunk.rfind(b"\n", 0, size) + 1) or (chunk.rfind(b"\r", 0, size) + 1)
                rest = chunk[end:size]
                if len(rest) > MAX_LINE_BYTES:
                    raise DataError(
                        f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes. "
                        "Write one row on each line."
                    )
                del chunk[end:]
                if chunk:
                    yield chunk
            if rest:
                yield rest

    def _parse_regular(
        self, chunk: bytearray, columns: Sequence[str], separator: str, *, quoted: bool = False
    ) -> pa.Table | None:
        """Return the rows if each has as many cells as there are columns."""
        names = [str(index) for index in range(len(self.columns))]
        wanted = [names[self.columns.index(column)] for column in columns]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(chunk),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=quoted, block_size=2 * CHUNK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, quote_char=quoted and '"', newlines_in_values=quoted
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    check_utf8=not chunk.isascii(),
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table.rename_columns(list(columns))


class BlankSeparatedTable(TextTable):
    """TREC's way: any mix of spaces and tabs between cells, and `#` before a comment."""

    def __init__(self, file: File, layout: Layout) -> None:
        super().__init__(file, layout)
        self._is_trec_run = not self.has_header and len(self.columns) >= TREC_RUN_WIDTH
        if self._is_trec_run:
            del self.columns[TREC_RUN_WIDTH:]

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        return (partial(self._parse, chunk, columns) for chunk in self._chunks())

    def _first_lines(self, lines: Iterable[str]) -> Iterator[int]:
        return (n for n, line in enumerate(lines, 1) if line.lstrip()[:1] not in ("", "#"))

    def _parse(self, chunk: bytearray, columns: Sequence[str]) -> pa.Table:
        if b"\t" in chunk and b" " in chunk:
            chunk = chunk.replace(b"\t", b" ")
        has_comment = b"#" in chunk and (chunk[:1] == b"#" or b"\n#" in chunk or b"\r#" in chunk)
        separator = "\t" if b"\t" in chunk else " "
        table = None if has_comment else self._parse_regular(chunk, columns, separator)
        # Two blanks in a row make an empty cell, which shifts the cells after it.
        if table is not None and _count_words(chunk) == len(table) * len(self.columns):
            return table
        return self._parse_uneven(chunk, columns)

    def _parse_uneven(self, chunk: bytearray, columns: Sequence[str]) -> pa.Table:
        text = strings([chunk.decode().replace("\r", "\n")])
        lines = pc.ascii_trim_whitespace(pc.split_pattern(text, "\n").flatten())
        is_row = pc.and_not(pc.binary_length(lines).cast(pa.bool_()), pc.starts_with(lines, "#"))
        rows = pc.ascii_split_whitespace(lines.filter(is_row))
        offsets = to_numpy(rows.offsets)

        def cells(index: int) -> pa.Array:
            return rows.values.take(from_numpy(np.minimum(offsets[:-1] + index, offsets[1:] - 1)))

        widths = np.diff(offsets)
        misshapen = widths != len(self.columns)
        if self._is_trec_run and misshapen.any():
            # Words may follow the tag. A blank inside an id shows as a rank that is no number.
            misshapen &= (widths < TREC_RUN_WIDTH) | ~matches(cells(3), r"^\d+$")
            misshapen |= (widths > TREC_RUN_WIDTH) & matches(cells(5), r"^[+-]?[\d.]+([eE].\d+)?$")
        table = {column: cells(self.columns.index(column)) for column in columns}
        return table_of({**table, MISSHAPEN: misshapen})


def _count_words(chunk: bytearray) -> int:
    text = np.frombuffer(chunk, np.uint8)
    n_words, step = int(text[0] > ord(" ")), 1 << 18
    # Masks as large as the chunk would cost more in page faults than in counting.
    for start in range(0, len(text), step):
        is_letter = text[start : start + step + 1] > ord(" ")
        n_words += int(np.count_nonzero(is_letter[1:] > is_letter[:-1]))
    return n_words


class DelimitedTable(TextTable):
    """CSV and its kin. A row may leave out empty cells at its end."""

    def __init__(self, file: File, layout: Layout) -> None:
        super().__init__(file, layout)
        self._separator = layout.separator or ","
        self._quoting: int = csv.QUOTE_MINIMAL

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        chunks = self._chunks()
        for chunk in chunks:
            is_well_quoted = b'"' not in chunk or self._is_well_quoted(chunk)
            if not is_well_quoted:
                # The chunk may end inside a quoted cell that holds line ends.
                chunk = whole(chain([chunk], chunks), self.name)
                is_well_quoted = self._is_well_quoted(chunk)
            if not is_well_quoted and self._separator == "\t":
                # Most programs that write tabs never quote, so their quotes are part of the text.
                self._quoting = csv.QUOTE_NONE
            yield partial(self._parse, chunk, columns, is_well_quoted)

    def _is_well_quoted(self, chunk: bytearray) -> bool:
        separator = f"\\x{ord(self._separator):02x}"
        cell = rf'("([^"]|"")*"| *([^ "\r\n{separator}][^\r\n{separator}]*)?)'
        bounds = pa.py_buffer(np.array([0, len(chunk)], np.int64))
        text = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(chunk)])
        return bool(matches(text, rf"\A{cell}([\r\n{separator}]{cell})*\z")[0])

    def _parse(self, chunk: bytearray, columns: Sequence[str], is_well_quoted: bool) -> pa.Table:
        if is_well_quoted:
            table = self._parse_regular(chunk, columns, self._separator, quoted=b'"' in chunk)
            if table is not None:
                return table
        lines = io.StringIO(chunk.decode(), newline="")
        quoting = csv.QUOTE_MINIMAL if is_well_quoted else self._quoting
        try:
            rows = list(filter(None, self._reader(lines, quoting)))
        except csv.Error as error:
            raise DataError(
                f"{self.place(sys.maxsize - 1)}: the row cannot be split ({error}). "
                "Close each quoted cell, and double the quotes inside it."
            ) from None
        width = len(self.columns)
        too_short = 0 if self.has_header else width
        misshapen = [len(row) < too_short or any(map(str.strip, row[width:])) for row in rows]
        table = {
            column: strings([row[index] if index < len(row) else "" for row in rows])
            for column, index in zip(columns, map(self.columns.index, columns), strict=True)
        }
        return table_of({**table, MISSHAPEN: np.array(misshapen, np.bool_)})

    def _reader(self, lines: Iterable[str], quoting: Any) -> Any:
        return csv.reader(
            lines,
            delimiter=self._separator,
            quoting=quoting,
            skipinitialspace=True,
            strict=True,
        )

    def _first_lines(self, lines: Iterable[str]) -> Iterator[int]:
        """A row that cannot be split is the last."""
        reader, line = self._reader(lines, self._quoting), 1
        try:
            for row in reader:
                if row:
                    yield line
                line = reader.line_num + 1
        except csv.Error:
            yield line
