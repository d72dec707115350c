"""When days are built, and when production is searched for regressions."""

import datetime as dt
import math
from collections.abc import Mapping
from typing import Any

import dagster as dg

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.assets.tables import is_backfill
from ranklens_pipeline.automation import ticks
from ranklens_pipeline.automation.jobs import DAILY, MONITOR
from ranklens_pipeline.pipeline import Pipeline

OVERDUE_AFTER = dt.timedelta(hours=1)
_RUNS_READ = 100


def daily_schedule(gate: Gate) -> dg.ScheduleDefinition:
    assert gate.config.events is not None
    after_midnight = gate.config.events.wait + gate.config.triggers.events_delay
    hour, minute = divmod(math.ceil(after_midnight.total_seconds() / 60) % (24 * 60), 60)

    @dg.schedule(**ticks.schedule_arguments(gate, DAILY, f"{minute} {hour} * * *"))
    def daily(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest]:
        """Builds the day that has closed, and earlier days whose events have changed."""
        with ticks.tick(gate, f"{DAILY}_schedule", context.scheduled_execution_time) as pipeline:
            # A fault in an earlier day was announced then, or is history.
            earlier = [
                dg.RunRequest(run_key=day, partition_key=day, tags={ticks.CATCH_UP_TAG: "true"})
                for day in pipeline.stale_days(pipeline.days[:-1])
            ]
            # Even if a gate has built it: only a run announces a day, and leads to monitoring.
            newest = [dg.RunRequest(run_key=day, partition_key=day) for day in pipeline.days[-1:]]
        return earlier + newest

    return daily


def day_sensor(gate: Gate, jobs: Mapping[str, Any]) -> dg.SensorDefinition:
    daily, monitor = gate.name(DAILY), gate.name(MONITOR)

    @dg.sensor(**ticks.sensor_arguments(gate, "days"), jobs=[jobs[daily], jobs[monitor]])
    def days(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Looks for regressions after the daily runs, and makes up for a run that was missed."""
        if ticks.unfinished_runs(context.instance, daily):
            return dg.SkipReason("Days are being built.")
        due = dt.datetime.now(dt.UTC) - gate.config.triggers.events_delay - OVERDUE_AFTER
        with ticks.tick(gate, "days", due) as pipeline:
            missed = _missed_day(pipeline)
        if missed and missed != context.cursor:
            context.update_cursor(missed)
            return dg.RunRequest(run_key=missed, job_name=daily, partition_key=missed)
        succeeded = dg.RunsFilter(job_name=daily, statuses=[dg.DagsterRunStatus.SUCCESS])
        for run in context.instance.get_runs(succeeded, limit=_RUNS_READ):
            if not is_backfill(run):
                return dg.RunRequest(run_key=f"after {run.run_id}", job_name=monitor)
        return dg.SkipReason("No day has been built yet.")

    return days


def _missed_day(pipeline: Pipeline) -> str | None:
    """Return the newest day if nothing ever tried to build it. This reads no events."""
    tried = {address.partition for address in pipeline.store.current(pipeline.daily_tables[0])}
    return next((day for day in pipeline.days[-1:] if day not in tried), None)
