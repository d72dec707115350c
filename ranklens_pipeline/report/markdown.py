"""A document as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable, Iterator

from ranklens_pipeline.report.blocks import (
    CELL_LIMIT,
    NUMBERS,
    TEXT_LIMIT,
    Block,
    Bullets,
    Cell,
    Document,
    Group,
    Link,
    Row,
    Table,
    Tabs,
    Tag,
    Text,
    Tile,
)
from ranklens_pipeline.report.wording import shortened
from ranklens_pipeline.text_tables import harmless

_MARKUP = re.compile(
    r"""[\\`*\[\]|~$#]
    | (?<![^\W_])_ | _(?![^\W_])     # inside a word an underscore is only text
    | :(?=//) | (?<=www)\.           # bare addresses would become links
    | ^[-+](?![\w.])                 # a list or a rule, unlike a signed number
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
_MENTION = re.compile(r"(?<!\w)@(?=\w)")


def escape_markdown(text: str, *, limit: int = TEXT_LIMIT) -> str:
    """Return text that Markdown shows as it is, on one line, in a table cell too."""
    line = harmless(shortened(text, limit)).strip()
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(line, quote=False))
    # No escape stops GitHub from notifying `@name`, but an invisible joiner does.
    return _MENTION.sub("@\u2060", _NUMBERED.sub(r"\1\\\2", escaped))


def document_markdown(document: Document, *, level: int = 1) -> str:
    """Return the whole document, with its title as a heading of the given level."""
    parts = [f"{'#' * level} {escape_markdown(document.title)}", escape_markdown(document.subject)]
    if document.reasons:
        parts.append(escape_markdown(" ".join(document.reasons)))
    if document.next_steps:
        parts += ["**What to do next**", _bullets(document.next_steps)]
    if document.tiles:
        parts += ["**In figures**", "\n".join(map(_tile, document.tiles))]
    for section in document.sections:
        parts += _parts([Group(section.title, section.blocks)], level + 1)
    return "\n\n".join(filter(None, parts)) + "\n"


def blocks_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_parts(blocks, 4))


def _parts(blocks: Iterable[Block], level: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Text(text) if text:
                yield escape_markdown(text)
            case Bullets(items) if items:
                yield _bullets(items)
            case Table():
                yield _table(block)
            case Row(groups) | Tabs(groups):
                yield from _parts(groups, level)
            case Group(title) if title == NUMBERS:
                yield from _parts([*block.blocks, Text(block.caption)], level)
            # A group of nothing but charts would be a heading over nothing.
            case Group() if (body := list(_parts(block.blocks, level + 1))) or block.aside:
                title = " · ".join(map(_cell, (block.title, *block.aside)))
                yield f"{'#' * min(level, 6)} {title}"
                yield from [escape_markdown(block.caption), *body] if block.caption else body


def _tile(tile: Tile) -> str:
    label, value, detail = map(escape_markdown, (tile.label, tile.value, tile.detail))
    tag = f", {escape_markdown(tile.tag.text)}" if tile.tag else ""
    return f"- {label}: **{value}**{tag} ({detail})"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def _table(table: Table) -> str:
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    rows = [map(_cell, table.header), rule, *(map(_cell, row) for row in table.rows)]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return text + (f"\n\n{table.left_out:,} more not shown." if table.left_out else "")


def _cell(cell: Cell) -> str:
    if isinstance(cell, Link):
        return f"[{_cell(cell.text)}]({cell.address})"
    if isinstance(cell, Tag):
        text = _cell(cell.text)
        return text if cell.tone == "plain" else f"**{text}**"
    return escape_markdown(cell, limit=CELL_LIMIT)
