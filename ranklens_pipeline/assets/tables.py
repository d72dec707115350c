"""An asset for each table of the pipeline, with a blocking check for each of its suites."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import dagster as dg

from ranklens_pipeline.assets import metadata
from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.checks import Check, blocking_failures
from ranklens_pipeline.errors import RanklensError
from ranklens_pipeline.pipeline import Pipeline, notify
from ranklens_pipeline.pipeline.step import OWN_SUITE_CHECK, SCHEMA_CHECK, Scope, Step
from ranklens_pipeline.storage.store import WHOLE, Entry

Event = dg.MaterializeResult[Any] | dg.AssetCheckResult


def stream_specs(gate: Gate) -> list[dg.AssetSpec]:
    """The raw events, which something else writes."""
    return [
        dg.AssetSpec(
            gate.key(name),
            description=description,
            group_name=gate.group("events"),
            kinds={"file"},
            deps=gate.deps(name, ()),
        )
        for name, description in gate.streams.items()
    ]


def table_asset(gate: Gate, step: Step) -> dg.AssetsDefinition:
    suites = _suites(gate, step)

    def table(context: dg.AssetExecutionContext) -> Iterator[Event]:
        pipeline: Pipeline = getattr(context.resources, gate.name("pipeline"))
        partition = WHOLE if step.scope is Scope.SHARED else context.partition_key
        with step_errors():
            if step.reads_days:
                _refresh_days(context, gate, pipeline)
            is_reused = pipeline.is_built(step.name, partition)
            entry = pipeline.materialize(step.name, partition)
        if not entry.failures:
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(entry.address.fingerprint),
                metadata=metadata.of_entry(entry, is_reused=is_reused),
            )
        for name in suites:
            # A table that could not be made faced no suite: each check shows why.
            checks = entry.checks if entry.description is None else entry.suites.get(name, ())
            yield _check_result(name, list(checks), entry)
        if entry.failures:
            raise dg.Failure("\n".join(entry.failures), allow_retries=False)
        if not is_backfill(context.run):
            notify.table_built(pipeline, entry, context.run.run_id)

    return as_asset(table, gate, step, suites)


@contextmanager
def step_errors() -> Iterator[None]:
    """Tell Dagster which errors no retry can mend, and which are a request to stop."""
    try:
        yield
    except RanklensError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except KeyboardInterrupt:
        raise dg.DagsterExecutionInterruptedError from None


def is_backfill(run: dg.DagsterRun) -> bool:
    return "dagster/backfill" in run.tags


def as_asset(
    compute: Callable[..., Iterator[Event]], gate: Gate, step: Step, checks: dict[str, str]
) -> dg.AssetsDefinition:
    """Declare a step to Dagster. `checks` maps names to descriptions."""
    key, partitions = gate.key(step.name), gate.partitions(step.scope)
    with warnings.catch_warnings():
        # Without partitions of their own, the last result of a check stands for all of them.
        warnings.simplefilter("ignore", dg.PreviewWarning)
        specs = [
            dg.AssetCheckSpec(
                name, asset=key, description=text, blocking=True, partitions_def=partitions
            )
            for name, text in checks.items()
        ]
    return dg.asset(
        key=key,
        description=step.description,
        group_name=gate.group(step.group),
        kinds={step.kind(gate.config), "parquet"},
        deps=gate.deps(step.name, step.needs),
        partitions_def=partitions,
        check_specs=specs,
        required_resource_keys={gate.name("pipeline")},
        output_required=False,
        dagster_type=cast(dg.DagsterType, dg.Nothing),
    )(compute)


def _suites(gate: Gate, step: Step) -> dict[str, str]:
    suites = {}
    if step.required:
        suites[SCHEMA_CHECK] = (
            f"The input is readable, has rows, and fills {', '.join(step.required)}."
        )
    if step.check:
        suites[step.check.name] = step.check.description
    if step.name in gate.config.suites:
        suites[OWN_SUITE_CHECK] = "The team's own Great Expectations suite."
    return suites


def _check_result(name: str, checks: list[Check], entry: Entry) -> dg.AssetCheckResult:
    failed = [check for check in checks if not check.passed]
    severity = (
        dg.AssetCheckSeverity.ERROR if blocking_failures(failed) else dg.AssetCheckSeverity.WARN
    )
    return dg.AssetCheckResult(
        check_name=name,
        passed=not failed,
        severity=severity,
        description=metadata.description(failed),
        metadata=metadata.of_checks(checks, entry),
    )


def _refresh_days(context: dg.AssetExecutionContext, gate: Gate, pipeline: Pipeline) -> None:
    """Build the days that no daily run has built, as when a gate is launched from the UI."""
    for day in pipeline.stale_days():
        for entry in pipeline.refresh_day(day):
            if not entry.failures:
                event = dg.AssetMaterialization(
                    gate.key(entry.address.table),
                    partition=day if entry.address.partition == day else None,
                    metadata=metadata.of_entry(entry, is_reused=False),
                )
                context.log_event(event)
