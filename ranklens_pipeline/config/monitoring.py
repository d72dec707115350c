"""The `monitoring` section: what counts as a regression in production."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ranklens_pipeline.config.base import Section, as_list

OnlineMetric = Literal[
    "click_rate", "reward_per_impression", "reciprocal_rank", "no_click_share", "no_result_share"
]


def _share(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip().removesuffix("%")) / 100
    return value


def _segment_value(value: Any) -> Any:
    """Return what YAML read as a number or a boolean the way a table spells it."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


Share = Annotated[float, BeforeValidator(_share)]


class Limit(Section):
    """A fixed level that a daily metric must not cross, overall or in one segment."""

    metric: OnlineMetric
    floor: Share | None = None
    ceiling: Share | None = None
    segment: dict[str, Annotated[str, BeforeValidator(_segment_value)]] = Field(
        default_factory=dict
    )

    @property
    def level(self) -> float:
        return self.floor or self.ceiling or 0.0

    @model_validator(mode="after")
    def _has_one_level(self) -> Self:
        if (self.floor is None) == (self.ceiling is None):
            raise ValueError("give either a floor or a ceiling")
        return self


class MonitoringSettings(Section):
    """How readily a fall becomes an incident."""

    false_alarms_per_year: float = Field(default=2, gt=0, le=52)
    """The budget that all days, segments and metrics share."""
    min_drop: Share = Field(default=0.01, ge=0, lt=1)
    """A smaller relative fall is never an incident, however certain it is."""
    min_impressions: int = Field(default=100, ge=1)
    """A segment's day with fewer is not tested."""
    history_weeks: int = Field(default=8, ge=4, le=52)
    """How far back the usual level of each weekday is learnt."""
    skip_days: Annotated[tuple[date, ...], BeforeValidator(as_list)] = ()
    """Holidays and sales, which are neither tested nor learnt from."""
    limits: Annotated[tuple[Limit, ...], BeforeValidator(as_list)] = ()

    @property
    def days_read(self) -> int:
        """How many recent days a search for regressions should be given."""
        return 7 * (2 * self.history_weeks + 4)
