"""What every schedule and sensor needs."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.pipeline import Pipeline, notify

PARTITION_TAG = "dagster/partition"
CATCH_UP_TAG = "ranklens/catch_up"
"""On the run of an earlier day, whose failure is no news."""
ABANDONED_AFTER = dt.timedelta(hours=6)
"""A run whose process was killed stays unfinished for ever, and must not hold others up."""
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def sensor_arguments(gate: Gate, name: str) -> dict[str, Any]:
    return {
        "name": gate.name(name),
        "minimum_interval_seconds": max(round(gate.config.triggers.interval.total_seconds()), 1),
        "default_status": dg.DefaultSensorStatus.RUNNING,
    }


def schedule_arguments(gate: Gate, job: str, cron: str) -> dict[str, Any]:
    return {
        "name": gate.name(f"{job}_schedule"),
        "job_name": gate.name(job),
        "cron_schedule": cron,
        "execution_timezone": gate.config.events.zone if gate.config.events else "UTC",
        "default_status": dg.DefaultScheduleStatus.RUNNING,
    }


@contextmanager
def tick(gate: Gate, name: str, now: dt.datetime | None = None) -> Iterator[Pipeline]:
    """Yield the inputs as they are. A tick that fails starts no run, so it is announced here."""
    try:
        with Pipeline(gate.config, now=now) as pipeline:
            yield pipeline
    except Exception as error:
        notify.is_broken(gate.config, gate.name(name), f"{type(error).__name__}: {error}")
        raise
    notify.works(gate.config, gate.name(name))


def unfinished_runs(
    instance: dg.DagsterInstance, job_name: str | None = None
) -> list[dg.DagsterRun]:
    recent = dt.datetime.now(dt.UTC) - ABANDONED_AFTER
    return list(
        instance.get_runs(
            dg.RunsFilter(job_name=job_name, statuses=_UNFINISHED, updated_after=recent)
        )
    )
