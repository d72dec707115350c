"""What monitoring reports: incidents, and the findings that opened them."""

from dataclasses import dataclass

from ranklens_pipeline.gate.monitoring.daily import METRICS
from ranklens_pipeline.segments import OVERALL, segment_label


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One metric that got worse in one segment, over the last `n_days`."""

    metric: str
    segment: str
    value: float
    expected: float
    """For that weekday and mix of traffic, or the limit that was crossed."""
    n_days: int = 1
    p_value: float | None = None
    """None for a limit."""

    @property
    def subject(self) -> str:
        place = "overall" if self.segment == OVERALL else f"in {segment_label(self.segment)}"
        return f"{METRICS[self.metric].label} {place}"

    def __str__(self) -> str:
        metric = METRICS[self.metric]
        value, expected = (
            f"{figure:.2%}" if metric.is_shortfall else f"{figure:.4g}"
            for figure in (self.value, self.expected)
        )
        if self.p_value is None:
            side = "below its floor" if self.value < self.expected else "above its ceiling"
            return f"The {self.subject} is {value}, {side} of {expected}."
        moved = "rose" if metric.is_shortfall else f"fell {1 - self.value / self.expected:.1%}"
        period = f" over {self.n_days} days" if self.n_days > 1 else ""
        return f"The {self.subject} {moved}{period}, to {value} from an expected {expected}."


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Everything that was found on one day. Days are in ISO form."""

    opened: str
    findings: tuple[Finding, ...]
    """Crossed limits, then the clearest falls."""
    closed: str | None = None
    recovered: bool = False
    """False for a closed incident means that its level lasted, and is now the usual one."""
    apart_from: tuple[str, ...] = ()
    """Segments that were in other incidents, and whose traffic was judged separately."""
