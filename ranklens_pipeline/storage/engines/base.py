"""What the join needs of an engine: column types, query results and temporary tables."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from ranklens_pipeline.storage.engines.dialects import Dialect


@dataclass(frozen=True)
class Step:
    """A named query that later ones may read. `keep` marks one that is worth computing once."""

    name: str
    select: str
    keep: bool = False


def statement(dialect: Dialect, steps: Sequence[Step], select: str) -> str:
    """Return `select` as one statement, with the steps that it needs in a WITH clause."""
    needed: list[Step] = []
    words = set(re.findall(r"\w+", select))
    for step in reversed(steps):
        if step.name in words:
            needed.insert(0, step)
            words.update(re.findall(r"\w+", step.select))
    clauses = ",\n\n".join(dialect.step(step.name, step.select) for step in needed)
    return f"WITH {clauses}\n\n{select}" if needed else select


def temporary_name() -> str:
    """Return a table name that hides none of the user's."""
    return f"ranklens_{os.urandom(6).hex()}"


class Engine(ABC):
    """A connection. Failures of the data or of the server are raised as `RanklensError`."""

    dialect: Dialect

    @abstractmethod
    def describe(self, select: str) -> dict[str, str]:
        """Return the engine's type name for each column of a query, without running it."""

    @abstractmethod
    def run(self, sql: str) -> pa.Table:
        """Return the rows of one statement."""

    @abstractmethod
    def close(self) -> None:
        """Release what this engine opened."""

    def table(self, name: str) -> str:
        """Return the SQL for the present rows of `catalog.schema.name`, or of less."""
        return ".".join(map(self.dialect.quote, name.split(".")))

    def fetch(self, steps: Sequence[Step], select: str) -> pa.Table:
        """Return the rows of a query over steps."""
        return self.run(statement(self.dialect, steps, select))

    @contextmanager
    def kept(self, select: str) -> Iterator[str]:
        """Yield a query for the same rows, cheap to repeat if the engine can store them."""
        yield select

    @contextmanager
    def prepared(self, steps: Sequence[Step]) -> Iterator[list[Step]]:
        """Yield equivalent steps, of which those marked `keep` have been computed."""
        with ExitStack() as stored:
            ready: list[Step] = []
            for step in steps:
                select = step.select
                if step.keep:
                    whole = statement(self.dialect, ready, select)
                    kept = stored.enter_context(self.kept(whole))
                    select = select if kept == whole else kept
                ready.append(Step(step.name, select))
            yield ready
