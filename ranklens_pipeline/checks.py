"""A measured quantity with the range that it must lie in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ranklens_pipeline.errors import DataError


@dataclass(frozen=True, kw_only=True)
class Check:
    """One measurement of a table.

    `message` states the figure and its limit, and reads true whether it passed or not.
    `remedy` names the likely cause of a failure and what to do. `samples` are offending rows.
    """

    name: str
    observed: float
    low: float = float("-inf")
    high: float = float("inf")
    message: str
    remedy: str = ""
    blocking: bool = True
    samples: tuple[dict[str, Any], ...] = ()
    outcome: bool | None = None
    """What Great Expectations found. Only the pipeline asks it, since it is slow to import."""

    @property
    def passed(self) -> bool:
        """Both ends are allowed. An undefined measurement fails."""
        if self.outcome is not None:
            return self.outcome
        return bool(self.low <= self.observed <= self.high)

    def __str__(self) -> str:
        return self.message if self.passed else f"{self.message} {self.remedy}".strip()


def blocking_failures(checks: Iterable[Check]) -> list[Check]:
    """Return the checks that make their table unusable."""
    return [check for check in checks if check.blocking and not check.passed]


def enforce(checks: Iterable[Check]) -> None:
    """Raise a `DataError` that lists every blocking failure."""
    if failures := blocking_failures(checks):
        raise DataError("\n".join(map(str, failures)))
