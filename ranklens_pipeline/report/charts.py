"""The few kinds of chart that every figure is made of, as plain Plotly data."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ranklens_pipeline.report.blocks import Spec, Tone
from ranklens_pipeline.report.wording import defined, places_for, shortened, signed, span
from ranklens_pipeline.text_tables import harmless

# Okabe and Ito's palette. Shape or position always repeats what a colour says.
COLOURS: dict[Tone, str] = {
    "good": "#0072b2",
    "bad": "#d55e00",
    "warn": "#e69f00",
    "plain": "#8a94a1",
}
INK, GRID = "#1b2430", "#e9ecf0"
_SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
_SYMBOLS = {"good": "circle", "bad": "diamond", "warn": "square", "plain": "circle-open"}
_SIGNS = {
    "circle": "●",
    "diamond": "◆",
    "square": "■",
    "circle-open": "○",
    "line-ns": "|",
    "solid": "━━",
}
_ROW_HEIGHT = 28
MAX_SERIES = len(_SERIES)

Values = Sequence[float | None]


@dataclass(frozen=True)
class Mark:
    """One labelled row of a chart."""

    label: str
    value: float | None
    low: float | None = None
    high: float | None = None
    tone: Tone = "plain"
    limit: float | None = None
    """The lowest value that the gate allows."""

    @property
    def reading(self) -> str:
        if defined(self.low) and defined(self.high):
            places = places_for((self.high - self.low) / 2)
            return f"{signed(self.value, places)} ({span(self.low, self.high, places)})"
        return signed(self.value, places_for(self.value))


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[Any]
    y: Values
    low: Values = ()
    high: Values = ()
    colour: str = ""


def intervals(
    marks: Sequence[Mark], title: str, meanings: Mapping[Tone, str] | None = None
) -> Spec:
    """A point and its interval on each row. `meanings` name the tones in the legend."""
    traces = []
    for tone, colour in COLOURS.items():
        if rows := [row for row, mark in enumerate(marks) if mark.tone == tone]:
            chosen = [marks[row] for row in rows]
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": (meanings or {}).get(tone, ""),
                    "showlegend": tone in (meanings or {}),
                    "y": rows,
                    "marker": {"color": colour, "size": 10, "symbol": _SYMBOLS[tone]},
                    **_values(chosen, colour),
                }
            )
    if limits := {row: mark.limit for row, mark in enumerate(marks) if defined(mark.limit)}:
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": "allowed loss",
                "showlegend": True,
                "x": list(limits.values()),
                "y": list(limits),
                "marker": {
                    "symbol": "line-ns",
                    "size": 12,
                    "color": INK,
                    "line": {"color": INK, "width": 1.5},
                },
                "hovertemplate": "allowed loss: %{x:.3~g}<extra></extra>",
            }
        )
    return _by_row(traces, marks, title)


def bars(marks: Sequence[Mark], title: str, *, shares: bool = False) -> Spec:
    """A horizontal bar on each row."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "showlegend": False,
        "width": 0.62,
        "y": list(range(len(marks))),
        "marker": {"color": [COLOURS[mark.tone] for mark in marks]},
        **_values(marks, INK),
    }
    spec = _by_row([trace], marks, title)
    if shares:
        spec["layout"]["xaxis"]["tickformat"] = "~%"
    return spec


def columns(series: Sequence[Series], x_title: str, y_title: str, **x_axis: Any) -> Spec:
    """Upright bars, stacked where series share an x."""
    traces = [
        {"type": "bar", "marker": {"color": each.colour or _SERIES[index]}, **_points(each)}
        for index, each in enumerate(series)
    ]
    return _by_x(traces, x_title, y_title, x_axis, barmode="stack", bargap=0.12)


def lines(series: Sequence[Series], x_title: str, y_title: str, **x_axis: Any) -> Spec:
    """Lines, with a bar through each point that has an interval."""
    traces = []
    for index, each in enumerate(series):
        colour = each.colour or _SERIES[index]
        trace = {
            "type": "scatter",
            "mode": "lines+markers" if len(each.x) <= 40 else "lines",
            "line": {"color": colour, "dash": _DASHES[index], "width": 2},
            "marker": {"size": 5, "color": colour},
            **_points(each),
        }
        if each.low:
            trace["error_y"] = _errors(each.y, each.low, each.high, colour)
        traces.append(trace)
    return _by_x(traces, x_title, y_title, x_axis)


def grid(cells: Mapping[tuple[float, float], int], x_title: str, y_title: str) -> Spec:
    """Counts by (x, y), as shaded cells."""
    xs, ys = (sorted({key[axis] for key in cells}) for axis in (0, 1))
    trace = {
        "type": "heatmap",
        "x": [f"{x:g}" for x in xs],
        "y": [f"{y:g}" for y in ys],
        "z": [[cells.get((x, y), 0) for x in xs] for y in ys],
        "colorscale": [[0, "#ffffff"], [1, COLOURS["good"]]],
        "showscale": False,
        "texttemplate": "%{z:,}",
    }
    spec = _by_x([trace], x_title, y_title, {"type": "category"})
    spec["layout"]["yaxis"]["type"] = "category"
    return spec


def legend(spec: Spec) -> list[tuple[str, str, str]]:
    """Return each key's sign, colour and name. On a phone, Plotly's own legend crushes the plot."""
    keys = []
    for trace in spec["data"] if spec["layout"]["showlegend"] else ():
        if trace.get("showlegend", True):
            look = trace["marker"].get("symbol") or trace.get("line", {}).get("dash", "square")
            keys.append(
                (_SIGNS.get(look, "╍╍"), trace["marker"]["color"], html.unescape(trace["name"]))
            )
    return keys


def plain(text: str, limit: int = 120) -> str:
    """Plotly reads tags in its labels, and a notebook reads TeX between dollar signs."""
    return html.escape(shortened(harmless(text), limit), quote=False).replace("$", "&#36;")


def _numbers(values: Iterable[float | None]) -> list[float | None]:
    return [float(f"{value:.6g}") if defined(value) else None for value in values]


def _points(series: Series) -> Spec:
    return {
        "name": plain(series.name, 40),
        "x": list(series.x),
        "y": _numbers(series.y),
        "yhoverformat": ",.3~r",
    }


def _values(marks: Sequence[Mark], colour: str) -> Spec:
    values = [mark.value for mark in marks]
    return {
        "x": _numbers(values),
        "error_x": _errors(values, [m.low for m in marks], [m.high for m in marks], colour),
        "hovertext": [f"{plain(mark.label)}<br>{mark.reading}" for mark in marks],
        "hoverinfo": "text",
    }


def _errors(values: Values, lows: Values, highs: Values, colour: str) -> Spec:
    def distances(ends: Values) -> list[float | None]:
        pairs = zip(values, ends, strict=True)
        return _numbers(abs(b - a) if defined(a) and defined(b) else 0 for a, b in pairs)

    return {
        "array": distances(highs),
        "arrayminus": distances(lows),
        "color": colour,
        "thickness": 1.6,
        "width": 0,
    }


def _axis(title: str, **more: Any) -> Spec:
    return {
        "title": {"text": plain(title, 60), "font": {"size": 12}, "standoff": 8},
        "automargin": True,
        "gridcolor": GRID,
        "zeroline": False,
        "exponentformat": "none",
        **more,
    }


def _by_row(traces: list[Spec], marks: Sequence[Mark], title: str) -> Spec:
    labels = [plain(mark.label, 48) for mark in marks]
    return _spec(
        traces,
        height=_ROW_HEIGHT * len(marks) + 64,
        showlegend=any(trace["showlegend"] for trace in traces),
        xaxis=_axis(title, zeroline=True, zerolinecolor=COLOURS["plain"], rangemode="tozero"),
        # Rows are numbered, not named, so that equal labels stay apart.
        yaxis=_axis(
            "",
            tickvals=list(range(len(marks))),
            ticktext=labels,
            range=[len(marks) - 0.5, -0.5],
            showgrid=False,
            ticklabelstandoff=8,
        ),
        meta={"labels": labels, "short_labels": [plain(mark.label, 20) for mark in marks]},
    )


def _by_x(traces: list[Spec], x_title: str, y_title: str, x_axis: Spec, **layout: Any) -> Spec:
    return _spec(
        traces,
        height=230,
        showlegend=len(traces) > 1,
        xaxis=_axis(x_title, showgrid=False, **x_axis),
        yaxis=_axis(y_title, ticklabelstandoff=6),
        **layout,
    )


def _spec(traces: list[Spec], **layout: Any) -> Spec:
    shared = {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "#fff",
        "plot_bgcolor": "#fff",
        "margin": {"l": 8, "r": 12, "t": 8, "b": 44},
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
    }
    return {"data": traces, "layout": shared | layout}
