"""Running the jobs in this process. Dagster is loaded only if there is work for it."""

from __future__ import annotations

import glob
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING, Self

from ranklens_pipeline.config.project import ConfigSource
from ranklens_pipeline.errors import DataError, UsageError, did_you_mean
from ranklens_pipeline.inputs.sources import expand, shown
from ranklens_pipeline.pipeline import Pipeline, notify
from ranklens_pipeline.pipeline.decision import find_decision, record_invalid
from ranklens_pipeline.pipeline.outcome import GateOutcome
from ranklens_pipeline.pipeline.steps import REGRESSIONS
from ranklens_pipeline.pipeline.views import refresh_views
from ranklens_pipeline.storage.decisions import DecisionRecord

if TYPE_CHECKING:
    from dagster import DagsterInstance

    from ranklens_pipeline.automation.runner import Runner

log = logging.getLogger(__name__)


def run_gate(
    config: ConfigSource = None,
    candidate: str | None = None,
    *,
    instance: DagsterInstance | None = None,
    key_prefix: str | Sequence[str] = (),
) -> GateOutcome:
    """Refresh the days that the gate reads, then decide on every candidate, or on one.

    Bad data gives the verdict `invalid`; it is not raised. The runs are recorded in `instance`,
    by default the one in the store, which `ranklens ui` shows.
    """
    with _Launch(config, instance, key_prefix) as launch:
        pipeline = launch.pipeline
        names = _candidates(pipeline, candidate)
        records = {name: find_decision(pipeline, name) for name in names}
        if None in records.values():
            launch.days(pipeline.stale_days())
        decided = [record or launch.candidate(name) for name, record in records.items()]
        for record in decided:
            notify.decided(pipeline, record)
        return GateOutcome(decided, refresh_views(pipeline))


def run_days(
    config: ConfigSource = None,
    *,
    instance: DagsterInstance | None = None,
    key_prefix: str | Sequence[str] = (),
) -> list[str]:
    """Build the closed days that are missing or stale, then look for regressions.

    Returns the days that were built, and raises `DataError` if the newest day is not usable.
    """
    with _Launch(config, instance, key_prefix) as launch:
        pipeline = launch.pipeline
        if pipeline.config.events is None:
            raise UsageError("There are no days to build: the configuration has no `events`.")
        stale = pipeline.stale_days()
        launch.days(stale)
        try:
            for day in pipeline.days[-1:]:
                launch.require_day(day)
                launch.monitor()
        finally:
            refresh_views(pipeline)
        return stale


class _Launch:
    """One caller's turn at a store. A second caller waits, then finds the work done."""

    def __init__(
        self,
        config: ConfigSource,
        instance: DagsterInstance | None,
        key_prefix: str | Sequence[str],
    ) -> None:
        self._opened = ExitStack()
        self._instance = instance
        self._key_prefix = key_prefix
        self.pipeline = Pipeline(config)

    def __enter__(self) -> Self:
        self._opened.enter_context(self.pipeline.store.lock("launch"))
        self._opened.enter_context(self.pipeline)
        return self

    def __exit__(self, *raised: object) -> None:
        self._opened.close()

    @cached_property
    def runner(self) -> Runner:
        from ranklens_pipeline.automation.runner import open_runner

        return self._opened.enter_context(
            open_runner(self.pipeline.config, self._instance, self._key_prefix)
        )

    def days(self, days: Sequence[str]) -> None:
        for day in days:
            log.info("Joining the events of %s", day)
            if failure := self.runner.day(day):
                log.warning("%s", failure)
                if day == self.pipeline.days[-1]:
                    notify.day_failed(self.pipeline, day, failure)

    def require_day(self, day: str) -> None:
        try:
            for table in self.pipeline.daily_tables:
                self.pipeline.require(table, day)
        except DataError as error:
            notify.day_failed(self.pipeline, day, str(error))
            raise

    def monitor(self) -> None:
        if self.pipeline.is_built(REGRESSIONS.name):
            notify.table_built(self.pipeline, self.pipeline.materialize(REGRESSIONS.name))
        elif failure := self.runner.monitor():
            notify.is_broken(self.pipeline.config, notify.MONITORING, failure)
            raise DataError(failure)

    def candidate(self, name: str) -> DecisionRecord:
        log.info("Gating %s", name)
        failure = self.runner.candidate(name)
        with self.pipeline.afresh() as pipeline:
            return find_decision(pipeline, name) or record_invalid(pipeline, name, failure)


def _candidates(pipeline: Pipeline, chosen: str | None) -> list[str]:
    names = list(pipeline.files.candidates)
    patterns = pipeline.config.candidates.run + pipeline.config.candidates.model
    if not names:
        raise DataError(
            f"No candidate found at {', '.join(map(shown, patterns))}. "
            "Put a ranker's file there, or correct `candidates`."
        )
    if chosen is None:
        # Exit code 0 says that every candidate ships, so none that is named may be missing.
        for path in filterfalse(glob.has_magic, patterns):
            expand(path)
        return names
    if chosen not in names:
        hint = did_you_mean(chosen, names) or f" There are: {', '.join(names)}."
        raise UsageError(f"There is no candidate {chosen!r}.{hint}")
    return [chosen]
