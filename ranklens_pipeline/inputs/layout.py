"""Working out how a text table is written: its separator, its header and what stands above it."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.columns import find_column

HEAD_BYTES = 1 << 20
"""The header and the first row must end within this many bytes."""
SAMPLE_LINES = 100
SEPARATORS = ("\t", ",", ";", "|")
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]|[.,])?\d+([eE][+-]?\d+)?\s*")

Wanted = Sequence[Sequence[str]]
"""The possible names of each column that a header should hold."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to split a text file. A `separator` of None stands for any run of spaces and tabs."""

    separator: str | None
    columns: tuple[str, ...]
    has_header: bool
    skip_lines: int
    """Lines above the header, or above the first row if there is no header."""
    data_start: int
    """The byte at which rows begin."""


def layout_of(head: bytes, name: str, wanted: Wanted) -> Layout:
    """Return the layout of a file that begins so. Columns without a header count from "1"."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    raw_lines = head[start:].splitlines(keepends=True)
    if len(head) >= HEAD_BYTES:
        raw_lines.pop()
    lines = _sample(raw_lines)
    if not lines:
        problem = "is empty" if len(head) < HEAD_BYTES else f"has no row in {HEAD_BYTES:,} bytes"
        raise DataError(f"{name} {problem}. Check the export that wrote it.")
    if any("\0" in line for line in lines.values()):
        raise DataError(f"{name} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")

    separator, first, has_header = _named_header(lines, wanted) or _likely_start(lines)
    if has_header:
        columns = header_names(split(lines[first], separator))
    else:
        width = _usual_width(_without_comments(lines).values(), separator)
        columns = tuple(str(number + 1) for number in range(width))
    return Layout(
        separator=separator,
        columns=columns,
        has_header=has_header,
        skip_lines=first,
        data_start=start + sum(map(len, raw_lines[: first + has_header])),
    )


def split(line: str, separator: str | None) -> list[str]:
    """Return the cells of one line."""
    if separator is None:
        return line.split()
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def header_names(cells: Iterable[str]) -> tuple[str, ...]:
    """Return a header's cells as names, with a made-up name for an empty one."""
    return tuple(cell.strip() or f"unnamed {number}" for number, cell in enumerate(cells, 1))


def is_unnamed(column: str) -> bool:
    """Tell the columns that a spreadsheet or a saved index leaves behind."""
    return bool(re.fullmatch(r"(?i)unnamed:? \d+|__index_level_\d+__", column))


def count_named(cells: Sequence[str], wanted: Wanted) -> int:
    """Return how many of the wanted columns a row names."""
    return sum(find_column(cells, *names) is not None for names in wanted)


def first_full_row(rows: dict[int, list[str]]) -> int:
    """Return the first row that is too full to be a title."""
    filled = {number: sum(bool(cell.strip()) for cell in row) for number, row in rows.items()}
    fullest = max(filled.values())
    return next(number for number, count in filled.items() if 2 * count > fullest or not fullest)


def _sample(raw_lines: list[bytes]) -> dict[int, str]:
    lines: dict[int, str] = {}
    for number, line in enumerate(raw_lines):
        if len(lines) == SAMPLE_LINES:
            break
        if (text := line.decode().rstrip("\r\n")).strip():
            lines[number] = text
    return lines


def _without_comments(lines: dict[int, str]) -> dict[int, str]:
    return {n: line for n, line in lines.items() if not line.lstrip().startswith("#")} or lines


def _named_header(lines: dict[int, str], wanted: Wanted) -> tuple[str | None, int, bool] | None:
    """Find the first line that names every wanted column."""
    if not wanted:
        return None
    # A cheap test spares splitting each line five ways.
    first_wanted = re.compile("|".join(map(_letters, wanted[0])))
    for number, line in lines.items():
        if not first_wanted.search(_letters(line)):
            continue
        below = [text for n, text in _without_comments(lines).items() if n > number] or [line]
        for separator in (*SEPARATORS, None):
            cells = split(line, separator)
            if count_named(cells, wanted) < len(wanted):
                continue
            if len(cells) == 1 and _separator(below) is None:
                return ",", number, True
            is_topic = len(cells) == 2 and _is_data(cells)
            if len(cells) > 1 and not is_topic and _heads(line, below, separator):
                return separator, number, True
    return None


def _heads(line: str, below: Sequence[str], separator: str | None) -> bool:
    """Tell a header from a title or a comment that happens to hold the wanted words."""
    is_even = _usual_width(below, separator) == len(split(line, separator))
    if separator is None:
        return is_even and _separator(below) in (None, "\t")
    return is_even or not line.lstrip().startswith("#")


def _likely_start(lines: dict[int, str]) -> tuple[str | None, int, bool]:
    lines = _without_comments(lines)
    separator = _separator(list(lines.values()))
    rows = {number: split(line, separator) for number, line in lines.items()}
    first = first_full_row(rows)
    if separator and not _is_data(rows[first]):
        return separator, first, True
    if separator is None and all(len(row) == 1 for row in rows.values()):
        return ",", first, True
    # Without a header a short first line may be a damaged row, so nothing is passed over.
    return separator, min(lines), False


def _separator(lines: Sequence[str]) -> str | None:
    """Return the separator that splits the most lines alike; None if blanks do."""
    fields = [line.split() for line in lines]
    is_trec = sum(len(row) >= 4 and row[1] in ("0", "Q0") for row in fields) > len(lines) / 2
    even = {separator: _evenness(lines, separator) for separator in SEPARATORS}
    best = max(even, key=even.__getitem__)
    if is_trec and not (best == "\t" and _usual_width(lines, best) in (4, 6)):
        return None
    if best == "\t" and (is_trec or even[best] < 1) and _evenness(lines, None) >= even[best]:
        return None
    return best if even[best] >= 0.5 else None


def _usual_width(lines: Iterable[str], separator: str | None) -> int:
    return Counter(len(split(line, separator)) for line in lines).most_common(1)[0][0]


def _evenness(lines: Sequence[str], separator: str | None) -> float:
    """Return the share of lines that have the commonest number of cells, of two or more."""
    if separator and not any(separator in line for line in lines):
        return 0
    widths = Counter(len(split(line, separator)) for line in lines)
    return max((count for width, count in widths.items() if width > 1), default=0) / len(lines)


def _is_data(cells: Sequence[str]) -> bool:
    """A row of data holds a number, or is an id with digits and a text, as topics are."""
    is_topic = len(cells) == 2 and re.search(r"\d", cells[0]) and " " in cells[1].strip()
    return bool(is_topic) or any(map(_NUMBER.fullmatch, cells))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
