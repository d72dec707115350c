"""One day's join, of which only the counts and the aggregates leave the engine."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.events import EventSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.accounting import take_account
from ranklens_pipeline.events.days import DayInputs, StreamInputs, sources_of
from ranklens_pipeline.events.fields import Relation
from ranklens_pipeline.events.plan import Plan, plan_join
from ranklens_pipeline.events.formats import key_names
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.events.statistics import ClickStatistics, aggregate_day
from ranklens_pipeline.events.times import Period
from ranklens_pipeline.storage.engines import DuckDB, Engine, Step


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JoinedDay(ClickStatistics):
    """A day's aggregates, its counts by reason, and samples of the rows that earned nothing."""

    dropped: pa.Table


def plan_day(
    sources: Sources,
    settings: EventSettings,
    day: date,
    inputs: DayInputs,
    segments: Sequence[str],
) -> Plan:
    """Plan a day's join over the files or tables that it needs."""
    home = Period.of_day(day, settings.zone).start
    relations: dict[str, list[Relation]] = {}
    for role, source in sources_of(settings).items():
        stream = inputs.streams.get(role, StreamInputs())
        if stream.errors:
            raise DataError("\n".join(stream.errors))
        relations[role] = (
            sources.open(source, role)
            if stream.files is None
            else sources.files({path: home if own else None for path, own in stream.files.items()})
        )
    shows = relations["log" if settings.log else "shows"]
    segments = [*segments, *settings.segments]
    return plan_join(
        sources.engine, settings, shows, relations.get("feedback"), segments=segments, day=day
    )


def join_day(
    engine: Engine,
    settings: EventSettings,
    day: date,
    inputs: DayInputs,
    *,
    segments: Sequence[str] = (),
    log_path: Path | None = None,
) -> JoinedDay:
    """Join a day. DuckDB also writes the full log to `log_path`; other engines keep it."""
    with ExitStack() as stack:
        plan = plan_day(
            stack.enter_context(Sources(engine, key_names(settings))),
            settings,
            day,
            inputs,
            segments,
        )
        steps = stack.enter_context(engine.prepared(plan.steps))
        account = take_account(
            engine,
            steps,
            settings,
            scope=day.isoformat(),
            repeats_are_events=plan.repeats_are_events,
        )
        if log_path is not None and isinstance(engine, DuckDB):
            engine.write(steps, "SELECT * FROM impression_log", log_path)
            steps = [
                Step(
                    "impression_log",
                    f"SELECT * FROM {engine.scan('parquet', [str(log_path)], 'hive_partitioning = false')}",
                )
            ]
        table, traffic = aggregate_day(engine, steps, plan.segments, day)
    return JoinedDay(
        table=table,
        traffic=traffic,
        segments=plan.segments,
        counts=account.counts,
        dropped=account.dropped,
        checks=(*account.checks, _has_times(settings, day, inputs)),
        notes=account.notes,
    )


def _has_times(settings: EventSettings, day: date, inputs: DayInputs) -> Check:
    """Undated rows are counted on one day, or none, but may be missing from any that shares a source."""
    role, worst = max(
        inputs.streams.items(), key=lambda item: item[1].n_undated / max(item[1].n_rows, 1)
    )
    share, limits = worst.n_undated / max(worst.n_rows, 1), settings.limits
    return Check(
        name="has_times",
        observed=share,
        high=limits.dropped if worst.n_rows >= limits.min_events else 1.0,
        message=f"{day}: {worst.n_undated:,} of the {worst.n_rows:,} rows in the source of its {role} "
        f"have no readable time ({share:.1%}; the limit is {limits.dropped:.1%}).",
        remedy="Write times as ISO text, such as 2026-09-01T12:00:00Z, or as epoch numbers.",
    )
