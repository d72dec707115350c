"""The join as one statement for people to read or run, written without a connection."""

import re
from collections.abc import Mapping
from datetime import date

import pyarrow as pa

from ranklens_pipeline.config.events import JoinSettings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.events.fields import Relation
from ranklens_pipeline.events.formats import FORMATS
from ranklens_pipeline.events.plan import plan_join
from ranklens_pipeline.events.statistics import aggregate_steps
from ranklens_pipeline.storage.engines import Engine
from ranklens_pipeline.storage.engines.base import statement
from ranklens_pipeline.storage.engines.dialects import Dialect

RESULTS = ("impression_log", "event_counts", "dropped_rows", "click_statistics", "traffic")
_TIME = "timestamp with time zone"
_PLAIN_TYPES = {"time": _TIME, "feedback_time": _TIME, "items": "varchar[]", "position": "integer"}


def join_sql(
    dialect: Dialect,
    settings: JoinSettings,
    *,
    shows: str,
    feedback: str,
    result: str = "impression_log",
    as_rows: bool = False,
    day: date | None = None,
) -> str:
    """Return the query for one of `RESULTS` over two tables.

    Times are taken to be timestamps with a zone, `items` an array, and everything else text. In
    a named format every column is text, and nested values are JSON.
    """
    engine = _Offline(dialect, _assumed_types(settings, as_rows))
    tables = [[Relation(name=name, sql=engine.table(name))] for name in (shows, feedback)]
    plan = plan_join(engine, settings, *tables, segments=settings.segments, day=day)
    steps = plan.steps + aggregate_steps(dialect, ["ranker", *plan.segments])
    return statement(dialect, steps, f"SELECT * FROM {result}")


def _assumed_types(settings: JoinSettings, as_rows: bool) -> dict[str, str]:
    is_plain = settings.format == "plain"
    types = dict.fromkeys(settings.segments, "varchar")
    for role, (path, *_) in FORMATS[settings.format].renamed(settings.columns).items():
        if role in ("time", "feedback_time") and not is_plain:
            path = getattr(settings.columns, role) or "timestamp"
        is_absent = (role == "items" and as_rows) or (
            role == "ranker" and not settings.columns.ranker
        )
        if not is_absent:
            column = re.split(r"[.\[]", path)[0]
            types[column] = (
                _PLAIN_TYPES.get(role, "varchar") if is_plain and column == path else "varchar"
            )
    return types | ({"event": "varchar"} if settings.format == "metarank" else {})


class _Offline(Engine):
    """Answers questions about columns from assumptions."""

    def __init__(self, dialect: Dialect, types: Mapping[str, str]) -> None:
        self.dialect = dialect
        self._types = types

    def describe(self, select: str) -> dict[str, str]:
        return {**self._types, "item": "varchar"}

    def run(self, sql: str) -> pa.Table:
        raise UsageError("A nested segment or list depends on the data. Name a top-level column.")

    def close(self) -> None:
        """There is no connection."""
