"""The daily tables, and those that put days together."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

from ranklens_pipeline import events
from ranklens_pipeline.checks import Check
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.gate import monitoring
from ranklens_pipeline.pipeline.builders.stored import queries_of, query_columns
from ranklens_pipeline.pipeline.sources import monitored_days
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import Cut
from ranklens_pipeline.storage.store import LOG_FILE

MAX_FAILED_SHARE = 0.2


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClickHistory(events.ClickStatistics):
    days: dict[str, dict[str, Any]]
    """The counts of each day that is in it."""


def impression_log(task: Task) -> events.JoinedDay:
    pipeline, settings = task.pipeline, task.config.events
    assert settings is not None
    return events.join_day(
        pipeline.engine,
        settings,
        dt.date.fromisoformat(task.partition),
        pipeline.day_inputs(task.partition),
        segments=task.config.event_columns,
        log_path=task.folder / LOG_FILE,
    )


def click_statistics(task: Task) -> events.ClickStatistics:
    return events.ClickStatistics.combine([task.read("impression_log")])


def online_metrics(task: Task) -> Result:
    day = task.read("impression_log")
    cuts = click_cuts(task, day)
    return monitoring.online_metrics(day.traffic, by=cuts, queries=queries_of(task))


def regressions(task: Task) -> Result:
    days = [entry.value for entry in monitored_days(task.pipeline)]
    return monitoring.find_regressions(days, task.config.monitoring)


def click_history(task: Task) -> ClickHistory:
    pipeline = task.pipeline
    if not pipeline.days:
        raise DataError("No day of events has closed yet. Check `events.start`, or wait a day.")
    good, failed = {}, {}
    for day in pipeline.days:
        entries = (pipeline.find(table, day) for table in ("impression_log", "click_statistics"))
        if failures := [failure for entry in entries if entry for failure in entry.failures]:
            failed[day] = " ".join(failures)
        else:
            good[day] = pipeline.read("click_statistics", day)
    if not good:
        raise DataError(f"None of the {len(failed)} days is usable. {failed[pipeline.days[-1]]}")
    whole = events.ClickStatistics.combine(good.values())
    return ClickHistory(
        table=whole.table,
        traffic=whole.traffic,
        segments=whole.segments,
        counts={**whole.counts, "days": len(good), "failed_days": len(failed)},
        days={day: statistics.counts for day, statistics in good.items()},
        notes=tuple(f"{day} is left out. {why}" for day, why in failed.items()),
        checks=_day_checks(pipeline.days, failed, MAX_FAILED_SHARE),
    )


def click_cuts(task: Task, statistics: events.ClickStatistics) -> list[Cut]:
    """Return the cuts of traffic. A column that only the runs have cuts the labels alone."""
    known = {*statistics.segments, *query_columns(task)}
    config = task.config
    cuts = [cut for cut in config.cuts if known.issuperset(cut)]
    if not config.qrels and (missing := set(config.segment_columns) - known):
        raise DataError(
            f"Neither the shows nor `queries` have the segment column {min(missing)!r}. "
            "Add it to one of them, or correct `segments`."
        )
    return cuts


def _day_checks(days: list[str], failed: dict[str, str], limit: float) -> tuple[Check, ...]:
    newest, share = days[-1], len(failed) / len(days)
    outcome = "failed" if newest in failed else "passed"
    named = f" ({', '.join(failed)})" if failed else ""
    return (
        Check(
            name="newest_day",
            observed=newest not in failed,
            low=1,
            message=f"The newest day, {newest}, {outcome} its checks.",
            remedy=failed.get(newest, ""),
        ),
        Check(
            name="failed_days",
            observed=share,
            high=limit,
            message=f"{len(failed)} of {len(days)} days failed{named}; the limit is {limit:.0%}.",
            remedy=next(iter(failed.values()), ""),
        ),
    )
