"""Settings of the event join, and of the engine that runs it."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    Tag,
    field_validator,
    model_validator,
)

from ranklens_pipeline.config.base import Locations, Names, Section

DEFAULT_HORIZON = timedelta(hours=48)
LONGEST_DURATION = timedelta(days=366)
_LAST_PORT = 65_535
_UNITS = {
    "milliseconds": "ms",
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
}


def _duration(given: Any) -> Any:
    if isinstance(given, timedelta) or str(given).startswith("P"):
        return given
    for unit, spellings in _UNITS.items():
        if found := re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?) *(?:{spellings})", str(given).lower()):
            return timedelta(**{unit: float(found[1])})
    raise ValueError(f"{given!r} is not a duration. Give its unit, as in 30s, 5min, 2h or 7d")


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from None


Duration = Annotated[
    timedelta, Field(ge=timedelta(0), le=LONGEST_DURATION), BeforeValidator(_duration)
]
Zone = Annotated[str, AfterValidator(_zone)]
Share = Annotated[float, Field(ge=0, le=1)]


class Table(Section):
    """A table or view that the engine knows, as `catalog.schema.name` or less."""

    table: str = Field(min_length=1)


Source = Annotated[
    Annotated[Table, Tag("table")] | Annotated[Locations, Tag("files")],
    Discriminator(lambda given: "table" if isinstance(given, dict | Table) else "files"),
]


class EventColumns(Section):
    """Names that differ from the format's own. `a.b` is nested; `a[b]` is in a name-value list."""

    request: str | None = None
    query: str | None = None
    items: str | None = None
    doc: str | None = None
    position: str | None = None
    time: str | None = None
    ranker: str | None = None
    event: str | None = None
    reward: str | None = None
    feedback_request: str | None = None
    feedback_doc: str | None = None
    feedback_time: str | None = None


class EventLimits(Section):
    """The shares above which a log is refused, and the count from which they are checked."""

    dropped: Share = 0.05
    outside_window: Share = 0.20
    duplicate_shows: Share = 0.10
    malformed_shows: Share = 0.05
    min_events: int = Field(default=200, ge=1)


class JoinSettings(Section):
    """How shows and feedback are read and matched, wherever they come from."""

    format: Literal["plain", "ubi", "metarank"] = "plain"
    columns: EventColumns = EventColumns()
    segments: Names = ()
    item_separator: str | None = Field(default=None, min_length=1)
    first_position: Literal[0, 1] | None = None
    rewards: dict[str, NonNegativeFloat] = Field(default={"click": 1.0}, min_length=1)
    window: Duration | None = None
    horizon: Duration = DEFAULT_HORIZON
    zone: Zone = "UTC"
    clock_zone: Zone = "UTC"
    limits: EventLimits = EventLimits()

    @field_validator("rewards")
    @classmethod
    def _fold_case(cls, rewards: dict[str, float]) -> dict[str, float]:
        folded = {event.strip().lower(): reward for event, reward in rewards.items()}
        if len(folded) < len(rewards) or "" in folded:
            raise ValueError("each event type needs a name of its own; letter case does not count")
        if not any(folded.values()):
            raise ValueError("at least one event type needs a reward above 0")
        return folded

    @property
    def reach(self) -> timedelta:
        """How far apart two events of one request may be: the horizon, and at least the window."""
        return max(self.horizon, self.window or timedelta(0))

    @property
    def wait(self) -> timedelta:
        """How long after a show its rewards can still change."""
        return self.reach if self.window is None else self.window


class EventSettings(JoinSettings):
    """The `events` section: where the events are, and which days the gate reads."""

    shows: Source | None = None
    feedback: Source | None = None
    log: Source | None = None
    start: date
    end: date | None = None
    lookback: int = Field(default=14, ge=1, le=3660)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.log and (self.shows or self.feedback or self.format != "plain"):
            raise ValueError("a ready-made `log` takes the place of shows, feedback and format")
        if not self.log and not (self.shows and (self.feedback or self.format != "plain")):
            raise ValueError("set `shows` and `feedback`, or `log`")
        if self.end is not None and self.end < self.start:
            raise ValueError("`end` is before `start`")
        return self


class DuckDBSettings(Section):
    """Work past `memory_limit` spills to the temporary folder, or fails if it cannot spill."""

    memory_limit: str | None = Field(default=None, pattern=r"^\d+(\.\d+)? ?[KMGT]i?B$")
    threads: int | None = Field(default=None, ge=1)


class SparkSettings(Section):
    """A Spark Connect or master URL. Without one, the active or default session is used."""

    url: str | None = None
    config: dict[str, str | int | bool] = Field(default_factory=dict)

    @field_validator("url")
    @classmethod
    def _hold_no_secret(cls, url: str | None) -> str | None:
        if "token=" in (url or ""):
            raise ValueError("a URL with a token belongs in the variable SPARK_REMOTE")
        return url


class TrinoSettings(Section):
    """`url` is `http[s]://user@host:port/catalog/schema`; all but the host may be left out."""

    url: str = Field(pattern=r"^https?://[^/]")
    password_env: str | None = None
    token_env: str | None = None

    @model_validator(mode="after")
    def _keep_secrets(self) -> Self:
        url = urlsplit(self.url)
        if url.password:
            raise ValueError("name the variable that holds the password in `password_env`")
        address = re.fullmatch(r"(\[.+\]|[^:]+)(:(\d+))?", url.netloc.rpartition("@")[2])
        if not address or int(address[3] or 0) > _LAST_PORT:
            raise ValueError("write the URL as https://user@host:port/catalog/schema")
        if (self.password_env or self.token_env) and url.scheme != "https":
            raise ValueError("a password or token is sent over https only")
        return self


class EngineSettings(Section):
    """`duckdb`, `spark`, or one of them or `trino` with its settings or URL."""

    duckdb: DuckDBSettings | None = None
    spark: SparkSettings | None = None
    trino: TrinoSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: Any) -> Any:
        named = {given: {}} if isinstance(given, str) else given
        if not isinstance(named, dict):
            return given
        return {name: {"url": v} if isinstance(v, str) else v for name, v in named.items()}

    @model_validator(mode="after")
    def _name_one(self) -> Self:
        if sum(engine is not None for engine in (self.duckdb, self.spark, self.trino)) != 1:
            raise ValueError("name exactly one of duckdb, spark and trino")
        return self

    @property
    def name(self) -> str:
        return "spark" if self.spark else "trino" if self.trino else "duckdb"
