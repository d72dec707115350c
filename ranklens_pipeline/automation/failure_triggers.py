"""Turning failed runs into verdicts and alerts, and sending the alerts that wait."""

from contextlib import suppress

import dagster as dg

from ranklens_pipeline.assets.decision import SHIP_CHECK
from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.assets.tables import is_backfill
from ranklens_pipeline.automation import ticks
from ranklens_pipeline.automation.interrupts import was_interrupted
from ranklens_pipeline.automation.runner import failure_message
from ranklens_pipeline.errors import RanklensError
from ranklens_pipeline.pipeline import Pipeline, notify
from ranklens_pipeline.pipeline.decision import find_decision, record_invalid
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import REGRESSIONS, RELEASE_DECISION
from ranklens_pipeline.resources.pipeline import BATCH_TAG

_INTERRUPTED = "It was interrupted. Launch it again."
_EVENTS_READ = {
    dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED,
    dg.DagsterEventType.ASSET_CHECK_EVALUATION,
    dg.DagsterEventType.STEP_FAILURE,
    dg.DagsterEventType.RUN_FAILURE,
}


def failure_sensor(gate: Gate) -> dg.SensorDefinition:
    # A run that was launched from a command line belongs to no code location.
    @dg.run_failure_sensor(
        **ticks.sensor_arguments(gate, "failures"),
        description="Records `invalid` for a gate that gave no verdict, and announces failures.",
        monitor_all_code_locations=True,
    )
    def failures(context: dg.RunFailureSensorContext) -> None:
        handle_failure(gate, context.instance, context.dagster_run)

    sensor: dg.SensorDefinition = failures
    return sensor


def outbox_sensor(gate: Gate) -> dg.SensorDefinition:
    @dg.sensor(**ticks.sensor_arguments(gate, "outbox"))
    def outbox() -> dg.SkipReason:
        """Sends the alerts that could not be sent at once."""
        waiting = notify.outbox_of(gate.config).deliver()
        causes = sorted({f"{each.channel}: {each.error}." for each in waiting if each.error})
        return dg.SkipReason(" ".join([f"Alerts waiting: {len(waiting)}.", *causes]))

    return outbox


def handle_failure(gate: Gate, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Deal with a failed run of any job, if it was to build assets of this gate."""
    # The process that launches a batch announces its failures itself.
    if BATCH_TAG in run.tags or ticks.CATCH_UP_TAG in run.tags or is_backfill(run):
        return
    if run.tags.get("dagster/will_retry") == "true":
        return
    records = instance.get_records_for_run(run.run_id, of_type=_EVENTS_READ).records
    events = [record.event_log_entry.get_dagster_event() for record in records]
    keys = {event.asset_key for event in events if event.is_asset_materialization_planned}
    planned = [step for name, step in gate.steps.items() if gate.key(name) in keys]
    may_ship = _may_ship(gate, events)
    if not planned or may_ship is False:
        return  # A verdict other than `ship` fails its run, and has been announced.

    if was_interrupted(events):
        notify.run_failed(gate.config, run.job_name, _INTERRUPTED, run.run_id)
        return
    cause, partition = failure_message(events), run.tags.get(ticks.PARTITION_TAG)
    if planned == [REGRESSIONS]:
        notify.is_broken(gate.config, notify.MONITORING, cause, run.run_id)
        return
    # Whatever stops the pipeline from opening has stopped the run too, and is in `cause`.
    with suppress(RanklensError), Pipeline(gate.config) as pipeline:
        if partition and RELEASE_DECISION in planned:
            if may_ship is None:
                # The run may have died between recording its verdict and announcing it.
                verdict = find_decision(pipeline, partition)
                record = verdict or record_invalid(pipeline, partition, cause)
                notify.decided(pipeline, record, run.run_id)
                if verdict is None:
                    return
        elif partition and any(step.scope is Scope.DAY for step in planned):
            notify.day_failed(pipeline, partition, cause, run.run_id)
            return
    notify.run_failed(gate.config, run.job_name, cause, run.run_id)


def _may_ship(gate: Gate, events: list[dg.DagsterEvent]) -> bool | None:
    """Return how the run's verdict was checked, or None if the run did not get that far."""
    key = dg.AssetCheckKey(gate.key(RELEASE_DECISION.name), SHIP_CHECK)
    checks = (event.event_specific_data for event in events)
    return next(
        (
            c.passed
            for c in checks
            if isinstance(c, dg.AssetCheckEvaluation) and c.asset_check_key == key
        ),
        None,
    )
