"""Executing one gate's jobs against a Dagster instance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg
import sqlalchemy.exc
import yaml

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.automation.instance import open_instance
from ranklens_pipeline.automation.interrupts import heeding_stops
from ranklens_pipeline.automation.jobs import DAILY, GATE, MONITOR, gate_definitions
from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.resources.pipeline import BATCH_TAG

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# A daemon cannot launch these runs again: they belong to no code location.
_TAGS = {BATCH_TAG: "true", "dagster/max_retries": "0"}


class Runner:
    """Each method runs one job, and returns why it failed, or None."""

    def __init__(self, gate: Gate, instance: dg.DagsterInstance) -> None:
        self._gate = gate
        self._instance = instance
        self._definitions = gate_definitions(gate)
        self._shared = {gate.key(n) for n, step in gate.steps.items() if step.scope is Scope.SHARED}
        self._done: set[dg.AssetKey] = set()

    def day(self, day: str) -> str | None:
        return self._execute(DAILY, day)

    def monitor(self) -> str | None:
        return self._execute(MONITOR, None)

    def candidate(self, name: str) -> str | None:
        self._instance.add_dynamic_partitions(self._gate.name("candidates"), [name])
        return self._execute(GATE, name)

    def _execute(self, job: str, partition: str | None) -> str | None:
        definition = self._definitions.resolve_job_def(self._gate.name(job))
        # A shared table that an earlier run of this series made need not be a step again.
        keys = set(definition.asset_layer.executable_asset_keys)
        with heeding_stops():
            result = definition.execute_in_process(
                asset_selection=list(keys - self._done) if keys & self._done else None,
                partition_key=partition,
                instance=self._instance,
                run_config=_QUIET,
                tags=_TAGS,
                raise_on_error=False,
            )
        made = (event.asset_key for event in result.get_asset_materialization_events())
        self._done |= self._shared.intersection(made)
        return None if result.success else failure_message(result.all_events)


def failure_message(events: Sequence[dg.DagsterEvent]) -> str:
    """Return why a run failed, from its events: the first step's error, else the run's."""
    for event in events:
        data = event.event_specific_data
        if described := getattr(getattr(data, "user_failure_data", None), "description", None):
            return str(described)
        if event.is_failure and (error := getattr(data, "error", None)):
            cause = (error.cause or error).message.strip()
            return f"{event.step_key or 'The run'} failed: {cause}"
    return "The run stopped before it finished."


@contextmanager
def open_runner(
    config: Config, instance: dg.DagsterInstance | None, key_prefix: str | Sequence[str]
) -> Iterator[Runner]:
    try:
        with nullcontext(instance) if instance else open_instance(config) as opened:
            yield Runner(Gate(config, key_prefix=key_prefix), opened)
    except (sqlalchemy.exc.DatabaseError, yaml.YAMLError) as error:
        cause = getattr(error, "orig", "its settings cannot be read")
        raise ConfigError(
            f"Dagster cannot record its runs: {cause}. Free some disk space, or delete "
            f"{Path(config.store, 'dagster')} if it is damaged; decisions are kept elsewhere."
        ) from None
