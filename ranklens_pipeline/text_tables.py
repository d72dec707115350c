"""Rows as text for people: terminal, HTML and CSV tables."""

import csv
import html
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from ranklens_pipeline.segments import segment_label

Rows = Sequence[Mapping[str, Any]]

WIDTH = 100
UNDEFINED = "-"
_NARROWEST_TEXT = 14
_BOLD, _PLAIN = "\x1b[1m", "\x1b[0m"
_COLOURS = {
    **dict.fromkeys(("ship", "passed"), "\x1b[32m"),
    **dict.fromkeys(("block", "invalid", "failed"), "\x1b[31m"),
    "inconclusive": "\x1b[33m",
}
# Controls move the cursor, direction overrides reorder what follows, surrogates cannot be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Jupyter would otherwise typeset whatever lies between two dollar signs.
_NO_TEX = 'class="tex2jax_ignore mathjax_ignore"'


def harmless(text: str) -> str:
    """Return one line in which each control character is spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def cell(column: str, value: Any) -> str:
    """Return a value as a person reads it."""
    if isinstance(value, str):
        return harmless(value)
    if isinstance(value, float):
        return _decimal(column, value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, dict):
        return harmless(segment_label(value))
    if isinstance(value, list | tuple):
        items = [cell(column, item) for item in value]
        return (" " if all(item.endswith(".") for item in items) else ", ").join(items)
    return UNDEFINED if value is None else harmless(str(value))


def _decimal(column: str, value: float) -> str:
    """Four decimals, as trec_eval prints; fewer for large values and more for very small ones."""
    if math.isnan(value):
        return UNDEFINED
    size = abs(value)
    if column.endswith(("p_value", "q_value", "p_harm")):
        return "<0.0001" if size < 0.0001 else f"{value:.4f}"
    if size >= 1e12:
        return f"{value:.3g}"
    if size >= 10:
        places = 0 if size >= 1000 else 1 if size >= 100 else 2
    else:
        places = -math.floor(math.log10(size)) if 1e-7 <= size < 0.00005 else 4
    return f"{value:{'+' if column == 'delta' and size >= 1e-7 else ''}z,.{places}f}"


def terminal_table(
    rows: Rows, columns: Sequence[str], *, colour: bool = False, width: int = WIDTH
) -> str:
    """Return aligned columns that fit `width`, with nothing cut off.

    Long text wraps. Columns that still do not fit continue in a table below.
    """
    if not columns:
        return ""
    laid_out = [_Column(name, [row[name] for row in rows]) for name in columns]
    least = [column.least for column in laid_out]
    gap = 1 if _total(least, 1) <= width < _total(least, 2) else 2
    return "\n\n".join(_draw(part, width, gap, colour) for part in _split(laid_out, width, gap))


class _Column:
    def __init__(self, name: str, values: list[Any]) -> None:
        self.cells = [harmless(name), *(cell(name, value) for value in values)]
        self.numeric = all(value is None or is_number(value) for value in values)
        self.coloured = name in ("verdict", "status")
        self.width = max(map(_display_width, self.cells))
        self.least = self.width if self.numeric else min(self.width, _NARROWEST_TEXT)


def _split(columns: list[_Column], width: int, gap: int) -> list[list[_Column]]:
    # Each part repeats the leading text columns, which say what a row is about.
    keys = [column for column in columns[:2] if not column.numeric] or columns[:1]
    parts: list[list[_Column]] = [[]]
    for column in columns:
        if parts[-1] and _total([each.least for each in (*parts[-1], column)], gap) > width:
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def _total(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _draw(columns: list[_Column], width: int, gap: int, colour: bool) -> str:
    for cap in range(width, 0, -1):
        widths = [max(column.least, min(column.width, cap)) for column in columns]
        if _total(widths, gap) <= width:
            break
    lines = []
    for number, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        wrapped = list(map(_wrap, cells, widths))
        for level in range(max(map(len, wrapped))):
            pieces = []
            for column, texts, room in zip(columns, wrapped, widths, strict=True):
                text = texts[level] if level < len(texts) else ""
                padding = " " * (room - _display_width(text))
                style = _BOLD if number == 0 else column.coloured and _COLOURS.get(text)
                if colour and style:
                    text = f"{style}{text}{_PLAIN}"
                pieces.append(padding + text if column.numeric else text + padding)
            lines.append((" " * gap).join(pieces).rstrip())
    return "\n".join(lines)


def paragraph(text: str, *, width: int = WIDTH) -> str:
    """Return a note in lines that fit `width`. A longer word, such as a path, stays whole."""
    lines = (harmless(line) for line in text.split("\n"))
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, lines))


def _wrap(text: str, room: int) -> list[str]:
    needed = _display_width(text)
    if needed <= room:
        return [text]
    # textwrap counts characters, and an East Asian one takes two columns.
    return textwrap.wrap(text, room if needed <= len(text) else room // 2, break_on_hyphens=False)


def _display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)


def html_table(rows: Rows, columns: Sequence[str]) -> str:
    """Return a table in which every value is escaped, and numbers stand to the right."""
    sides = ["right" if any(is_number(row[name]) for row in rows) else "left" for name in columns]

    def line(tag: str, texts: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = line("th", [harmless(name) for name in columns])
    body = "".join(line("td", [cell(name, row[name]) for name in columns]) for row in rows)
    return f"<table {_NO_TEX}><thead>{head}</thead><tbody>{body}</tbody></table>"


def html_paragraph(text: str) -> str:
    return f"<p {_NO_TEX}>{html.escape(text)}</p>"


def csv_table(rows: Rows, columns: Sequence[str]) -> str:
    """Return CSV at full precision, in which no text is a spreadsheet formula."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    # With "\n" as its terminator the writer leaves a lone "\r" unquoted, which would end the row.
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(map(_inert, columns))
    for row in rows:
        values = [_inert(row[name]) for name in columns]
        has_return = any(isinstance(value, str) and "\r" in value for value in values)
        (quoted if has_return else plain).writerow(values)
    return text.getvalue()


def _inert(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, dict):
        value = segment_label(value)
    elif isinstance(value, list | tuple):
        value = cell("", value)
    # A leading space is what Quepid adds too, and every reader here trims it.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f" {value}" if is_formula else value
