"""Reading a spreadsheet."""

import io
import re
import zipfile
import zlib
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import DataError, import_optional
from ranklens_pipeline.inputs.arrays import strings
from ranklens_pipeline.inputs.columns import cell_text
from ranklens_pipeline.inputs.layout import (
    SAMPLE_LINES,
    Wanted,
    count_named,
    first_full_row,
    header_names,
)
from ranklens_pipeline.inputs.sources import MAX_WHOLE_BYTES

MAX_CELLS = 20_000_000
"""From A1 to the last row and column in use, empty or not: the reader holds them all."""

Rows = list[list[str]]


def read_sheet(data: bytes, name: str, wanted: Wanted) -> tuple[pa.Table, str, int]:
    """Return the cells, title and first row of the sheet with the wanted columns, or the first."""
    sheets = {title: rows for title, rows in _sheets(data, name).items() if rows}
    if not sheets:
        raise DataError(f"{name} is empty. Check the export that wrote it.")
    headers: dict[str, int] = {}
    for title, rows in sheets.items():
        for number, row in enumerate(rows[:SAMPLE_LINES]):
            if wanted and count_named(row, wanted) == len(wanted):
                headers.setdefault(title, number)
    if len(headers) > 1:
        raise DataError(
            f"{name} has such a table on several sheets: {', '.join(map(repr, headers))}. "
            "Save each as a file of its own."
        )
    title = next(iter(headers or sheets))
    rows = sheets[title]
    header = headers.get(title, first_full_row(dict(enumerate(rows[:SAMPLE_LINES]))))
    columns = [strings(cells[1:]) for cells in zip(*rows[header:], strict=True)]
    return pa.Table.from_arrays(columns, names=list(header_names(rows[header]))), title, header + 2


def _sheets(data: bytes, name: str) -> dict[str, Rows]:
    calamine = import_optional("python_calamine", install="ranklens-pipeline[xlsx]")
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    try:
        _require_modest(data, name)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=True))
            for title in book.sheet_names
        }
    except (calamine.CalamineError, *damage) as error:
        raise DataError(f"{name} cannot be read as a workbook: {error}. Save it as xlsx.") from None


def _rows(sheet: Any) -> Rows:
    """A cell that is merged downwards holds for each of its rows."""
    cells = sheet.to_python(skip_empty_area=False)
    rows = [[cell_text(cell) or "" for cell in row] for row in cells]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _require_modest(data: bytes, name: str) -> None:
    """A stray value in a far corner would have the reader abort the process for lack of memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WHOLE_BYTES:
            raise DataError(f"{name} unpacks to over {MAX_WHOLE_BYTES:,} bytes. Save it as CSV.")
        for part in archive.infolist():
            used = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(part))
            n_columns = max(map(_column_number, {letters for letters, _ in used}), default=0)
            n_rows = max((int(digits) for _, digits in used), default=0)
            if n_rows * n_columns > MAX_CELLS:
                raise DataError(
                    f"{name} has a sheet of {n_rows:,} rows and {n_columns:,} columns, over "
                    f"{MAX_CELLS:,} cells. Delete stray cells, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
