"""Numbers and names as a reader meets them."""

import math
import re
from typing import Any, TypeGuard

from ranklens_pipeline.report.blocks import Number
from ranklens_pipeline.text_tables import UNDEFINED

_MEANINGS = {
    "ndcg": "Ranking quality",
    "dcg": "Ranking quality",
    "map": "Good results near the top",
    "mrr": "First good result",
    "precision": "Share of good results",
    "recall": "Good results found",
    "success": "Any good result",
    "reward": "Predicted reward",
}


def defined(value: Any) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def places_for(*values: float | None) -> int:
    """Return the decimals that show the first digit of the smallest value; at least three.

    Given the width of an interval, this stops at the digit where the noise begins.
    """
    smallest = min((abs(value) for value in values if defined(value) and value), default=0.1)
    return 1 if smallest >= 1 else min(max(3, -math.floor(math.log10(smallest))), 6)


def number(value: float | None, places: int = 3) -> Number:
    return Number(f"{value:z,.{places}f}".replace("-", "−") if defined(value) else UNDEFINED)


def count(value: float | None) -> Number:
    return number(value, 0)


def signed(value: float | None, places: int = 3) -> Number:
    rises = defined(value) and round(value, places) > 0
    return Number("+" * rises + number(value, places))


def span(low: float | None, high: float | None, places: int = 3) -> Number:
    if not (defined(low) and defined(high)):
        return Number(UNDEFINED)
    return Number(f"{signed(low, places)} to {signed(high, places)}")


def percent(share: float | None) -> Number:
    """Never rounds to none or to all, since the exceptions are what a reader looks for."""
    if not defined(share):
        return Number(UNDEFINED)
    if 0 < share < 0.001 or 0.999 < share < 1:
        return Number("<0.1%" if share < 0.5 else ">99.9%")
    near_an_end = 0 < abs(share) < 0.1 or 0.9 < share < 1
    return Number(number(100 * share, int(near_an_end)) + "%")


def chance(value: float | None) -> Number:
    if defined(value) and value < 0.001:
        return Number("<0.001")
    return number(value, 3 if defined(value) and value < 0.1 else 2)


def counted(amount: int, singular: str, plural: str = "") -> str:
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def queries(amount: int) -> str:
    return counted(amount, "query", "queries")


def meaning(metric: str) -> str:
    """Return what a metric measures in a few words, or else its name."""
    return _MEANINGS.get(re.split(r"[(@]", metric)[0], metric)


def metric_title(metric: str) -> str:
    return metric if meaning(metric) == metric else f"{meaning(metric)} ({metric})"


def shortened(text: str, limit: int) -> str:
    """Keep both ends, since long names often differ only in their last letters."""
    tail = limit // 3
    return text if len(text) <= limit else f"{text[: limit - tail - 1]}…{text[-tail:]}"
