"""Executing one gate's jobs against a Dagster instance."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg
import sqlalchemy.exc
import yaml

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.automation.jobs import DAILY, GATE, MONITOR, gate_definitions
from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.files import write_text
from ranklens_pipeline.resources.pipeline import BATCH_TAG

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Runner:
    """Each method runs one job, and returns why it failed, or None."""

    def __init__(self, gate: Gate, instance: dg.DagsterInstance) -> None:
        self._gate = gate
        self._instance = instance
        self._definitions = gate_definitions(gate)

    def day(self, day: str) -> str | None:
        return self._execute(DAILY, day)

    def monitor(self) -> str | None:
        return self._execute(MONITOR, None)

    def candidate(self, name: str) -> str | None:
        self._instance.add_dynamic_partitions(self._gate.name("candidates"), [name])
        return self._execute(GATE, name)

    def _execute(self, job: str, partition: str | None) -> str | None:
        result = self._definitions.resolve_job_def(self._gate.name(job)).execute_in_process(
            partition_key=partition,
            instance=self._instance,
            run_config=_QUIET,
            tags={BATCH_TAG: "true"},
            raise_on_error=False,
        )
        # Dagster turns Ctrl+C and SIGTERM into a failed step. They mean stop, not `invalid`.
        if any(_was_interrupted(event) for event in result.all_events):
            raise KeyboardInterrupt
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


def _was_interrupted(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    names = {each.cls_name for each in (error, error.cause) if each} if error else set()
    return not names.isdisjoint({"DagsterExecutionInterruptedError", "KeyboardInterrupt"})


def dagster_home(config: Config) -> Path:
    """Return the folder of the store's own Dagster instance, which sends no telemetry."""
    home = Path(config.store, "dagster").absolute()
    if not (home / "dagster.yaml").exists():
        settings = {
            "telemetry": {"enabled": False},
            "nux": {"enabled": False},
            "compute_logs": {
                "module": "dagster._core.storage.noop_compute_log_manager",
                "class": "NoOpComputeLogManager",
            },
        }
        write_text(home / "dagster.yaml", yaml.safe_dump(settings))
    return home


@contextmanager
def open_runner(
    config: Config, instance: dg.DagsterInstance | None, key_prefix: str | Sequence[str]
) -> Iterator[Runner]:
    home = None if instance else dagster_home(config)
    try:
        own = nullcontext(instance) if instance else dg.DagsterInstance.from_config(os.fspath(home))
        with own as opened:
            yield Runner(Gate(config, key_prefix=key_prefix), opened)
    except sqlalchemy.exc.DatabaseError as error:
        raise ConfigError(
            f"Dagster cannot record its runs: {error.orig}. Free some disk space, or delete "
            f"{home or 'its storage'} if it is damaged; decisions are kept elsewhere."
        ) from None
