"""One day's join, of which only the counts and the aggregates leave the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.events import EventSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.accounting import take_account
from ranklens_pipeline.events.days import DayFiles, DayInputs, sources_of
from ranklens_pipeline.events.fields import Relation
from ranklens_pipeline.events.log_rows import write_log
from ranklens_pipeline.events.plan import plan_join
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.statistics import ClickStatistics, aggregate_day
from ranklens_pipeline.events.times import Period
from ranklens_pipeline.storage.engines import DuckDB, Engine, Step

_SMALL_DAY = 100_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JoinedDay(ClickStatistics):
    """A day's aggregates, its counts by reason, and samples of the rows that earned nothing."""

    dropped: pa.Table


def join_day(
    engine: Engine,
    settings: EventSettings,
    day: date,
    inputs: DayInputs,
    *,
    segments: Sequence[str] = (),
    log_path: Path | None = None,
) -> JoinedDay:
    """Join a day, carrying those of `segments` that its shows have.

    DuckDB also writes the full log to `log_path`. From other engines it never comes back.
    """
    start = Period.of_day(day, settings.zone).start
    with Sources.for_join(engine, settings) as sources:
        relations = {}
        for role, source in sources_of(settings).items():
            files = inputs.streams[role].files
            relations[role] = _open(sources, files, start) if files else sources.open(source, role)
        plan = plan_join(
            engine,
            settings,
            relations["log" if settings.log else "shows"],
            relations.get("feedback"),
            segments=[*segments, *settings.segments],
            day=day,
        )
        with engine.prepared(_storing_small_inputs(plan.steps, inputs)) as steps:
            account = take_account(engine, steps, settings, day.isoformat())
            if log_path is not None and isinstance(engine, DuckDB):
                write_log(engine, steps, log_path)
                written = engine.scan("parquet", [str(log_path)], "hive_partitioning = false")
                steps = [Step("impression_log", f"SELECT * FROM {written}")]
            table, traffic = aggregate_day(engine, steps, plan.segments, day)
    account = replace(account, checks=(*account.checks, _has_times(settings, day, inputs)))
    return JoinedDay(
        table=table, traffic=traffic, segments=plan.segments, **account.result_fields()
    )


def _open(sources: Sources, files: DayFiles, day_start: int) -> list[Relation]:
    if files.broken:
        raise DataError("\n".join(files.broken.values()))
    return [
        *sources.files(files.own),
        *(replace(relation, home=day_start) for relation in sources.files(files.homed)),
        *(replace(relation, is_other_day=True) for relation in sources.files(files.others)),
    ]


def _storing_small_inputs(steps: Sequence[Step], inputs: DayInputs) -> list[Step]:
    """On a small day, planning the same scans again costs more than storing their rows."""
    is_small = all(s.files and s.n_rows < _SMALL_DAY for s in inputs.streams.values())
    stored = ("show_rows", "feedback_rows") if is_small else ()
    return [replace(step, keep=True) if step.name in stored else step for step in steps]


def _has_times(settings: EventSettings, day: date, inputs: DayInputs) -> Check:
    """Undated rows count on one day at most, but may be missing from any that shares a source."""
    shares = {role: s.n_undated / max(s.n_rows, 1) for role, s in inputs.streams.items()}
    role = max(shares, key=shares.__getitem__)
    stream, limits = inputs.streams[role], settings.limits
    return Check(
        name="has_times",
        observed=shares[role],
        high=limits.dropped if stream.n_rows >= limits.min_events else 1.0,
        message=f"{day}: {stream.n_undated:,} of the {stream.n_rows:,} rows in the source of its "
        f"{role} have no readable time ({shares[role]:.1%}; the limit is {limits.dropped:.1%}).",
        remedy="Write times as ISO text, such as 2026-09-01T12:00:00Z, or as epoch numbers.",
    )
