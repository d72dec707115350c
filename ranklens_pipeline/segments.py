"""How a segment is named: a mapping of column to value, held in tables as canonical JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence

Segment = Mapping[str, str]
Cut = tuple[str, ...]
"""Columns that are crossed to make segments."""
Cuts = str | Iterable[str | Sequence[str]] | None

OVERALL = "{}"
MISSING = "(none)"
"""The segment value of a query whose cell is empty, so that no query escapes its cut."""


def as_cuts(by: Cuts) -> tuple[Cut, ...]:
    """Read `"device"` or `["device", ["device", "locale"]]` as distinct cuts."""
    entries = [by] if isinstance(by, str) else by or ()
    return tuple(dict.fromkeys((cut,) if isinstance(cut, str) else tuple(cut) for cut in entries))


def segment_key(segment: Segment) -> str:
    """Return the text that stands for a segment in a `segment` column."""
    return json.dumps(dict(segment), sort_keys=True, ensure_ascii=False)


def segment_label(segment: Segment | str) -> str:
    """Return `device=mobile, locale=de` for a segment or its key."""
    values = json.loads(segment) if isinstance(segment, str) else segment
    return ", ".join(f"{column}={value}" for column, value in values.items()) or "all queries"
