"""How a table of the pipeline is declared."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.storage.store import WHOLE

if TYPE_CHECKING:
    from ranklens_pipeline.pipeline.core import Pipeline

SCHEMA_CHECK = "schema"
OWN_SUITE_CHECK = "own_suite"


class Scope(enum.Enum):
    """What a table is partitioned by."""

    SHARED = enum.auto()
    DAY = enum.auto()
    CANDIDATE = enum.auto()


@dataclass(frozen=True)
class Sources:
    """What a table is made from, besides the tables of its own partition that it needs."""

    files: Sequence[str] = ()
    """Data files. They count by name and content."""
    data: Any = None
    """Whatever else identifies data, such as the token of a warehouse table."""
    settings: Any = None
    error: str | None = None
    """Why the files could not be found."""


class Suite(NamedTuple):
    name: str
    description: str


@dataclass(frozen=True)
class Task:
    """One table being built."""

    pipeline: Pipeline
    table: str
    partition: str
    folder: Path

    @property
    def config(self) -> Config:
        return self.pipeline.config

    @property
    def files(self) -> list[str]:
        """The files that the table's fingerprint covers, and so the only ones to read."""
        return list(self.pipeline.sources(self.table, self.partition).files)

    @property
    def is_candidate(self) -> bool:
        return self.partition != WHOLE

    def read(self, table: str) -> Any:
        """Return an upstream result, or None if the configuration has no such table."""
        return self.pipeline.read(table, self.partition)


@dataclass(frozen=True, kw_only=True)
class Step:
    """One table. Its asset, checks, fingerprint and reference entry all follow from this."""

    name: str
    group: str
    description: str
    build: str
    """A `module:function` of `builders`, by name, so that a run with nothing to do loads none."""
    scope: Scope = Scope.SHARED
    kind: Callable[[Config], str] = lambda config: "python"
    needs: tuple[str, ...] = ()
    """Upstream tables. Those that the configuration has no inputs for are left out."""
    reads_days: bool = False
    """Whether a shared table is made from every day that the gate reads."""
    applies: Callable[[Config], object] = lambda config: True
    sources: Callable[[Pipeline, str], Sources] = lambda pipeline, partition: Sources()
    required: tuple[str, ...] = ()
    """Columns that must be filled. A table that has some gets a `schema` check."""
    check: Suite | None = None
    """The asset check that holds the result's own measurements."""
