"""A document as plain parts, which HTML and Markdown each lay out. No text here is markup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

CELL_LIMIT, TEXT_LIMIT = 400, 2000
"""The most characters shown of a cell and of a paragraph, so that no input can swell a report."""

NUMBERS = "The numbers"
"""The title of a folded table behind a chart. Markdown shows the table in the chart's place."""

Tone = Literal["good", "bad", "warn", "plain"]
Spec = dict[str, Any]
"""A Plotly figure as plain data. Building the validated objects takes far longer than a report."""


class Number(str):
    """A formatted number, which stands to the right of its cell."""


@dataclass(frozen=True)
class Tag:
    """A word that stands out. Its colour only repeats what it says."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link:
    text: str
    address: str


Cell = str | Tag | Link


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left_out: int = 0
    """How many less important rows are not shown."""

    @property
    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [any(isinstance(row[column], Number) for row in self.rows) for column in columns]


@dataclass(frozen=True)
class Chart:
    """Markdown leaves charts out, so one that matters comes with a table."""

    spec: Spec
    description: str
    guide: str = ""
    """How to read it."""


@dataclass(frozen=True)
class Group:
    """Blocks under a title. A folded group opens on a click."""

    title: str
    blocks: Sequence[Block]
    caption: str = ""
    folded: bool = False
    aside: Sequence[Cell] = ()
    open: bool = False
    """A folded group that starts unfolded."""


@dataclass(frozen=True)
class Row:
    """Groups that stand side by side where there is room."""

    groups: Sequence[Group]


@dataclass(frozen=True)
class Tabs:
    """Groups of which one shows at a time."""

    groups: Sequence[Group]


Block = Text | Bullets | Table | Chart | Group | Row | Tabs


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Tile:
    """One headline figure."""

    label: str
    value: str
    detail: str
    tag: Tag | None = None


@dataclass(frozen=True, kw_only=True)
class Document:
    title: str
    subject: str
    """What was examined, and when."""
    headline: str
    verdict: str = ""
    reasons: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
