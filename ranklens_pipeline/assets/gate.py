"""One gate's names in a code location, which it may share with other gates and other assets."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import dagster as dg

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError, did_you_mean
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import EVENT_STREAMS, steps_for

Upstream = dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | dg.AssetDep | str


class Gate:
    """A configuration with its asset keys, partitions and resource keys."""

    def __init__(
        self,
        config: Config,
        *,
        key_prefix: str | Sequence[str] = (),
        upstream: Mapping[str, Upstream | Iterable[Upstream]] | None = None,
    ) -> None:
        self.config = config
        self.steps = steps_for(config)
        self.prefix = tuple(key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix)
        self.streams = EVENT_STREAMS if config.events else {}
        self._upstream = dict(upstream or {})
        known = [*self.streams, *self.steps]
        for name in self._upstream.keys() - known:
            raise ConfigError(
                f"upstream: this gate has no asset {name!r}.{did_you_mean(name, known)}"
            )

    def key(self, table: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, table])

    def name(self, suffix: str) -> str:
        """Return the name of one of this gate's jobs, sensors, schedules or resources."""
        return "_".join([*(self.prefix or ["ranklens"]), suffix])

    def group(self, group: str) -> str:
        return "_".join([*self.prefix, group])

    def deps(self, table: str, needs: Iterable[str]) -> list[dg.AssetDep]:
        """Return the gate's own assets that a table needs, and the team's that feed it."""
        given = self._upstream.get(table, ())
        theirs = [given] if isinstance(given, Upstream) else list(given)
        ours = [self.key(name) for name in needs if name in self.steps or name in self.streams]
        return [*map(dg.AssetDep, ours), *map(_dependency, theirs)]

    @cached_property
    def candidates(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.name("candidates"))

    @cached_property
    def days(self) -> dg.DailyPartitionsDefinition:
        events = self.config.events
        assert events is not None
        return dg.DailyPartitionsDefinition(
            start_date=events.start.isoformat(),
            end_date=(events.end + dt.timedelta(days=1)).isoformat() if events.end else None,
            timezone=events.zone,
        )

    def partitions(self, scope: Scope) -> dg.PartitionsDefinition[str] | None:
        if scope is Scope.SHARED:
            return None
        return self.days if scope is Scope.DAY else self.candidates


def _dependency(upstream: Upstream) -> dg.AssetDep:
    if isinstance(upstream, dg.AssetDep):
        return upstream
    is_text = isinstance(upstream, str)
    return dg.AssetDep(dg.AssetKey.from_user_string(upstream) if is_text else upstream)  # type: ignore[arg-type]
