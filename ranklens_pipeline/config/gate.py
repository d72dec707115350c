"""The `gate` section: what a candidate must show to ship."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from ranklens_pipeline.config.base import Names, Section, as_list
from ranklens_pipeline.segments import Cut, as_cuts

REWARD = "reward"
"""The name by which `improve` and `guard` refer to the off-policy value."""


def _margin(given: Any) -> float | str:
    text = str(given).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise ValueError("a margin is a loss of 0 or more, such as 0.02, or 1% of the baseline")
    return f"{size:g}%" if text.endswith("%") else size


Margin = Annotated[float | str, PlainValidator(_margin)]
"""The largest loss that is tolerated: a number, or a share of the baseline such as `1%`."""


def margin_size(margin: float | str, baseline: float) -> float:
    """Return a margin in the metric's own units."""
    return float(margin[:-1]) / 100 * abs(baseline) if isinstance(margin, str) else margin


def _segment_value(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("YAML reads yes, no, on, off, true and false as booleans; quote the value")
    return str(given) if isinstance(given, int | float) else given


class Protection(Section):
    """A segment that must itself be shown to be no worse. Without a margin, each guard's own."""

    segment: dict[str, Annotated[str, BeforeValidator(_segment_value)]] = Field(min_length=1)
    margin: Margin | None = None


class GateSettings(Section):
    """The rule that turns evidence into a verdict."""

    improve: Names = ()
    """Metrics of which at least one must rise."""
    guard: dict[str, Margin] = Field(default_factory=dict)
    """Margins by metric. Every quality metric is guarded, named here or not."""
    protect: Annotated[tuple[Protection, ...], BeforeValidator(as_list)] = ()
    bound: Literal["gaffke", "padded_t"] = "gaffke"
    """`padded_t` needs fewer queries, and can miss a loss that falls on a few of them."""
    alpha: float = Field(default=0.05, gt=0, le=0.2)
    """The chance of a wrong `ship`, and that of a wrong `block`, over all looks together."""
    min_queries: int = Field(default=20, ge=2)
    min_ess: float = Field(default=100, ge=0)
    """The effective sample size below which clicks decide nothing."""
    labels_complete: bool = False
    """Whether a document without a label is known to be irrelevant."""
    baseline_complete: bool = False
    """Whether a query that the baseline lacks is one for which it finds nothing."""
    gold_strata: Names = ()
    """The columns of `queries` by which the gold sample was stratified."""
    judging_budget: int = Field(default=200, ge=1)
    """The number of pairs in a judging queue."""

    @property
    def cuts(self) -> tuple[Cut, ...]:
        """The cuts that a comparison needs in order to hold every protected segment."""
        return as_cuts([sorted(protection.segment) for protection in self.protect])


def as_settings(given: GateSettings | Mapping[str, Any] | None) -> GateSettings:
    """Let a notebook pass the `gate` section as a dict, or nothing."""
    return given if isinstance(given, GateSettings) else GateSettings.parse(given or {})
