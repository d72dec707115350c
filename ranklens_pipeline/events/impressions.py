"""Joining a whole range of events at once, in a notebook or from the command line."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from ranklens_pipeline.checks import blocking_failures, enforce
from ranklens_pipeline.config.base import Section
from ranklens_pipeline.config.events import DuckDBSettings, EventColumns, JoinSettings
from ranklens_pipeline.errors import ConfigError, DataError, UsageError
from ranklens_pipeline.events.accounting import Account, take_account
from ranklens_pipeline.events.log_rows import read_log, write_log
from ranklens_pipeline.events.plan import plan_join
from ranklens_pipeline.events.sources import Sources
from ranklens_pipeline.results import Result
from ranklens_pipeline.storage.engines import DuckDB, Engine, Step

_Settings = TypeVar("_Settings", bound=Section)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ImpressionLog(Result):
    """One row per shown document. `dropped` holds samples of the rows that earned nothing."""

    dropped: pa.Table


def impressions_from_events(
    shows: Any,
    feedback: Any = None,
    rewards: Mapping[str, float] | None = None,
    *,
    window: str | timedelta | None = None,
    segments: str | Sequence[str] | None = None,
    strict: bool = True,
    **options: Any,
) -> ImpressionLog:
    """Give each shown document the reward of its strongest event, and account for every row.

    `shows` and `feedback` are frames, paths, globs or folders. Without `feedback`, `shows` is a
    stream of the named `format` or a ready-made log. `segments` are the columns to carry along;
    by default, all that describe a show. `options` are column names (`request=`, `doc=`, ...) and
    the other `JoinSettings`. A failed check raises `DataError`, unless `strict` is off.
    """
    columns = {role: options.pop(role) for role in EventColumns.model_fields if role in options}
    options["columns"] = {**options.get("columns", {}), **columns}
    settings = as_arguments(
        JoinSettings, rewards=rewards, window=window, segments=segments, **options
    )
    with closing(DuckDB()) as engine, joined(engine, settings, shows, feedback) as (steps, account):
        if strict:
            enforce(account.checks)
        table = read_log(engine, steps)
    return ImpressionLog(table=table, **account.result_fields())


def write_impressions(
    path: str | os.PathLike[str],
    settings: JoinSettings,
    shows: Any,
    feedback: Any = None,
    *,
    strict: bool = True,
    limits: DuckDBSettings | None = None,
) -> Account:
    """Stream the log into a Parquet file. If `strict`, a log that fails a check is not written."""
    with (
        closing(DuckDB(limits)) as engine,
        joined(engine, settings, shows, feedback) as (steps, account),
    ):
        if not (strict and blocking_failures(account.checks)):
            write_log(engine, steps, Path(path))
    return account


def as_arguments(section: type[_Settings], **given: Any) -> _Settings:
    """Validate settings that came as arguments. None stands for the default."""
    try:
        return section.parse({k: v for k, v in given.items() if v is not None}, source="")
    except ConfigError as error:
        raise UsageError(str(error)) from None


@contextmanager
def joined(
    engine: Engine, settings: JoinSettings, shows: Any, feedback: Any
) -> Iterator[tuple[list[Step], Account]]:
    """Yield the steps that end in impression_log, and the account of every row."""
    with Sources.for_join(engine, settings) as sources:
        show_relations = sources.open(shows, "shows")
        own_feedback = None if settings.format == "plain" else show_relations
        feedback_relations = (
            own_feedback if feedback is None else sources.open(feedback, "feedback")
        )
        segments = settings.segments if "segments" in settings.model_fields_set else None
        plan = plan_join(engine, settings, show_relations, feedback_relations, segments=segments)
        for name in segments or ():
            if name not in (*plan.segments, "ranker", "query_id"):
                raise DataError(f"The shows have no column {name!r} to carry as a segment.")
        with engine.prepared(plan.steps) as steps:
            yield steps, take_account(engine, steps, settings, "events")
