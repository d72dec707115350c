"""What the rule needs to know about a guard in a segment, whether from labels or clicks."""

import math
from dataclasses import dataclass
from enum import StrEnum

ABSENT = "no query is in that segment"


class Basis(StrEnum):
    """What a reading was measured on."""

    LABELS = "labels"
    TRAFFIC = "traffic-weighted labels"
    CHEAP = "cheap labels alone"
    CLICKS = "clicks"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """What more evidence would do to a bound."""

    unit: str
    size: int
    """The units in this segment."""
    total: int
    """The units in all."""
    least: float
    """The fewest units in this segment that could pass."""
    deviation: float
    worst: float = 0
    """The loss that the bound allows one unseen unit."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """One guard in one segment. What could not be measured is NaN, and never passes."""

    metric: str
    segment: str
    basis: Basis
    n_queries: int = 0
    delta: float = math.nan
    margin: float = math.nan
    p_fall: float = math.nan
    p_rise: float = math.nan
    can_block: bool = True
    """False for evidence that is only good enough to withhold a `ship`."""
    must_clear: bool = False
    lower_bound: float = math.nan
    sampling: Sampling | None = None
    obstacle: str = ""
    """Why the bound cannot pass, however high, as the end of a sentence."""

    @property
    def place(self) -> tuple[str, str]:
        return self.metric, self.segment


def absent(metric: str, segment: str, basis: Basis, why: str = ABSENT) -> Reading:
    """Return the reading of a guard that must clear its margin, and has no evidence."""
    return Reading(metric=metric, segment=segment, basis=basis, must_clear=True, obstacle=why)


def too_few(size: int, least: int, unit: str) -> str:
    return f"it takes at least {least} {unit}, not {size}" if size < least else ""
