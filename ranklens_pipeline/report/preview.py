"""A result in brief, as the Markdown that the Dagster UI shows beside an asset."""

from __future__ import annotations

import base64
import html
from collections.abc import Sequence
from typing import Any

from ranklens_pipeline.report import blocks, charts
from ranklens_pipeline.report.changes import guard_marks, key_changes
from ranklens_pipeline.report.charts import Mark
from ranklens_pipeline.report.markdown import blocks_markdown, escape_markdown
from ranklens_pipeline.report.tables import rows_table
from ranklens_pipeline.report.wording import defined, places_for, shortened, signed
from ranklens_pipeline.results import Result
from ranklens_pipeline.text_tables import harmless

_ROWS = 10
_WIDTH, _LABELS, _PLOT, _ROW = 560, 205, 280, 22


def preview_markdown(result: Result) -> str:
    """Return a result's first rows and notes. A comparison or a decision has a chart too."""
    table = rows_table(result.table, result.shown_columns, limit=_ROWS)
    text = blocks_markdown([table, blocks.Bullets(result.notes[:_ROWS])])
    title, marks = _marks(result)
    if not any(defined(mark.value) for mark in marks):
        return text
    picture = base64.b64encode(_svg(title, marks).encode()).decode()
    return f"![{escape_markdown(title)}](data:image/svg+xml;base64,{picture})\n\n{text}"


def _marks(result: Any) -> tuple[str, list[Mark]]:
    kinds = {kind.__name__ for kind in type(result).__mro__}
    if "Comparison" in kinds:
        changes = key_changes(result, result.metrics[0], limit=_ROWS)
        return f"Change in {result.metrics[0]}", [change.mark for change in changes]
    if "Decision" in kinds:
        return "Change, and the allowed loss (black)", guard_marks(result, limit=_ROWS)
    return "", []


def _svg(title: str, marks: Sequence[Mark]) -> str:
    ends = [0.0, *(v for m in marks for v in (m.value, m.low, m.high, m.limit) if defined(v))]
    least, extent = min(ends), max(ends) - min(ends) or 1.0
    places = places_for(extent / 10)
    height = _ROW * (len(marks) + 2)

    def x(value: float) -> float:
        return round(_LABELS + _PLOT * (value - least) / extent, 1)

    def text(at: float, y: float, words: str, anchor: str = "end") -> str:
        words = html.escape(harmless(words))
        return f'<text x="{at}" y="{y + 4}" text-anchor="{anchor}">{words}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="2"/>'

    parts = [
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        text(_WIDTH / 2, 14, shortened(title, 70), "middle"),
        line(x(0), _ROW + 4, x(0), height - 10, "#d5dae0"),
    ]
    for row, mark in enumerate(marks):
        y, colour = _ROW * (row + 1.75), charts.COLOURS[mark.tone]
        parts.append(text(_LABELS - 14, y, shortened(mark.label, 28)))
        parts.append(text(_WIDTH - 10, y, signed(mark.value, places)))
        if defined(mark.limit):
            parts.append(line(x(mark.limit), y - 6, x(mark.limit), y + 6, charts.INK))
        if defined(mark.value):
            low, high = (end if defined(end) else mark.value for end in (mark.low, mark.high))
            fill = "#fff" if mark.tone == "plain" else colour
            parts.append(line(x(low), y, x(high), y, colour))
            parts.append(
                f'<circle cx="{x(mark.value)}" cy="{y}" r="4" fill="{fill}" stroke="{colour}"/>'
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'font-family="sans-serif" font-size="12" fill="{charts.INK}">{"".join(parts)}</svg>'
    )
