"""Fingerprinting, building and reading the tables of one configuration."""

from __future__ import annotations

import datetime as dt
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from ranklens_pipeline.alerts.redaction import redact
from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.project import ConfigSource, load_config
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.pipeline.files import InputFiles, check_name, telling_parts
from ranklens_pipeline.pipeline.metrics import checked_metrics
from ranklens_pipeline.pipeline.step import SCHEMA_CHECK, Scope, Sources, Step, Task
from ranklens_pipeline.pipeline.steps import daily_tables, steps_for
from ranklens_pipeline.storage.fingerprints import code_version, fingerprint
from ranklens_pipeline.storage.store import WHOLE, Address, Entry, Store

if TYPE_CHECKING:
    from ranklens_pipeline.events.days import DayInputs
    from ranklens_pipeline.storage.engines import Engine

Connect = Callable[[], AbstractContextManager[Any]]
Node = tuple[str, str]
"""A table's name and one of its partitions."""


class Pipeline:
    """The tables that a configuration defines, for the inputs as this object first saw them.

    Make a new one to see inputs that have changed since. It is a context manager, because it may
    open an SQL engine.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        connect: Connect | None = None,
        now: dt.datetime | None = None,
    ) -> None:
        self.config = load_config(config)
        self.steps = steps_for(self.config)
        self.metrics = checked_metrics(self.config)
        self.store = Store(self.config.store)
        self.files = InputFiles(self.config, self.store.digests)
        self.now = now or dt.datetime.now(dt.UTC)
        self._connect = connect
        self._opened = ExitStack()
        self._sources: dict[Node, Sources] = {}
        self._addresses: dict[Node, Address] = {}
        self._entries: dict[Address, Entry] = {}
        self._day_inputs: dict[dt.date, DayInputs] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.store.digests.save()
        self._opened.close()
        # Dagster holds on to a finished run's resources, and these tables can be gigabytes.
        self._entries.clear()

    def afresh(self) -> Pipeline:
        """Return a pipeline that sees the inputs as they are now."""
        self.store.digests.save()
        return Pipeline(self.config, connect=self._connect, now=self.now)

    @cached_property
    def engine(self) -> Engine:
        from ranklens_pipeline.storage.engines import open_engine

        connection = self._opened.enter_context(self._connect()) if self._connect else None
        return self._opened.enter_context(open_engine(self.config.engine, connection))

    @cached_property
    def days(self) -> list[str]:
        """The closed days that the gate reads, oldest first."""
        if self.config.events is None:
            return []
        from ranklens_pipeline.events.days import closed_days

        return [day.isoformat() for day in closed_days(self.config.events, self.now)]

    def day_inputs(self, day: str) -> DayInputs:
        from ranklens_pipeline.events.days import day_inputs
        from ranklens_pipeline.events.survey import SurveyCache

        date = dt.date.fromisoformat(day)
        if date not in self._day_inputs:
            assert self.config.events is not None
            # One scan serves all of `days`, if they were asked for. A daily run needs its own.
            wanted = map(dt.date.fromisoformat, vars(self).get("days", ()))
            dates = {date, *wanted} - self._day_inputs.keys()
            self._day_inputs |= day_inputs(
                self.engine,
                self.config.events,
                sorted(dates),
                segments=self.config.event_columns,
                cache=SurveyCache(self.store.folder / "surveys", self.store.digests.digest),
            )
        return self._day_inputs[date]

    @property
    def daily_tables(self) -> list[str]:
        return daily_tables(self.steps)

    def upstream(self, table: str, partition: str = WHOLE) -> list[Node]:
        """Return the tables that one table is made from."""
        step = self.steps[table]
        nodes = []
        for needed in (self.steps[name] for name in step.needs if name in self.steps):
            if needed.scope in (step.scope, Scope.SHARED):
                nodes.append(self._node(needed.name, partition))
            elif step.reads_days:
                nodes += [(needed.name, day) for day in self.days]
        return nodes

    def lineage(self, table: str, partition: str = WHOLE) -> list[Node]:
        """Return everything that a table rests on, each after what it needs, and itself last."""
        behind = (self.lineage(*node) for node in self.upstream(table, partition))
        return list(dict.fromkeys([*chain.from_iterable(behind), self._node(table, partition)]))

    def sources(self, table: str, partition: str = WHOLE) -> Sources:
        node = self._node(table, partition)
        if node not in self._sources:
            try:
                found = self.steps[table].sources(self, node[1])
                self.files.digests(found.files)
            except DataError as error:
                found = Sources(error=str(error))
            self._sources[node] = found
        return self._sources[node]

    def address(self, table: str, partition: str = WHOLE) -> Address:
        """Return where the table for the present inputs, settings and code is, or would be."""
        node = self._node(table, partition)
        if node not in self._addresses:
            sources = self.sources(*node)
            suite = [self.config.suites[table]] if table in self.config.suites else []
            parts = [
                node,
                [self.address(*needed).fingerprint for needed in self.upstream(*node)],
                list(map(telling_parts, sources.files)),
                self.files.digests([*sources.files, *suite]),
                sources.data,
                sources.settings,
                sources.error,
                code_version(),
            ]
            self._addresses[node] = Address(*node, fingerprint(parts))
        return self._addresses[node]

    def find(self, table: str, partition: str = WHOLE) -> Entry | None:
        """Return the up-to-date entry, passed or failed, if there is one."""
        address = self.address(table, partition)
        known = self._entries.get(address)
        # Another run may since have made what could not be made.
        if (known is None or known.description is None) and (entry := self.store.find(address)):
            self._entries[address] = entry
        return self._entries.get(address)

    def require(self, table: str, partition: str = WHOLE) -> Entry:
        """Return an entry that is up to date and passed its checks, or raise `DataError`."""
        entry = self.find(table, partition)
        if entry is None:
            raise DataError(
                f"{self.address(table, partition)} is missing or stale. "
                "Run the whole gate, so that it is built again."
            )
        if entry.failures:
            raise DataError("\n".join(entry.failures))
        return entry

    def read(self, table: str, partition: str = WHOLE) -> Any:
        """Return the result of `require`, or None if the configuration has no such table."""
        return self.require(table, partition).value if table in self.steps else None

    def is_built(self, table: str, partition: str = WHOLE) -> bool:
        """A table that could not be made at all is tried again: the cause may have passed."""
        entry = self.find(table, partition)
        return entry is not None and entry.description is not None

    def stale_days(self, days: Sequence[str] | None = None) -> list[str]:
        """Return those of `days` (by default, the gate's) with a table to build."""
        return [day for day in (self.days if days is None else days) if self._is_stale(day)]

    def refresh_day(self, day: str) -> Iterator[Entry]:
        """Build a day's tables, up to the first that fails."""
        for table in self.daily_tables:
            entry = self.materialize(table, day)
            yield entry
            if entry.failures:
                return

    def materialize(self, table: str, partition: str = WHOLE) -> Entry:
        """Return the up-to-date entry, after building, checking and publishing it if need be."""
        address = self.address(table, partition)
        if not self.is_built(table, partition):
            step = self.steps[table]
            for needed in self.upstream(table, partition):
                if not step.reads_days:  # That step leaves out a few failed days by itself.
                    self.require(*needed)
            self._entries[address] = self._build(step, address)
        self.store.mark_current(address)
        return self._entries[address]

    def _build(self, step: Step, address: Address) -> Entry:
        from ranklens_pipeline.pipeline.checking import run_suites
        from ranklens_pipeline.storage.codec import encode

        sources = self.sources(address.table, address.partition)
        build = pkgutil.resolve_name(f"{__package__}.builders.{step.build}")
        with self.store.draft() as folder:
            try:
                if sources.error:
                    raise DataError(sources.error)
                result = build(Task(self, step.name, address.partition, folder))
                description = encode(result, folder)
                suites = run_suites(step, result, folder, self.config.suites.get(step.name))
            except DataError as error:
                # The error may quote any library, and the report shows every check.
                unusable = Check(name="usable", observed=0, low=1, message=redact(str(error)))
                description, suites = None, {SCHEMA_CHECK: [unusable]}
            self.files.confirm_unchanged(sources.files)
            return self.store.publish(address, folder, description, suites)

    def _is_stale(self, day: str) -> bool:
        for table in self.daily_tables:
            if not self.is_built(table, day):
                return True
            if self._entries[self.address(table, day)].failures:
                break
        return False

    def _node(self, table: str, partition: str) -> Node:
        return table, WHOLE if self.steps[table].scope is Scope.SHARED else check_name(partition)
