"""The results that only the pipeline makes, and reading stored tables back as library inputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.results import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Stacked(Result):
    """Several tables of one shape, one after another: label batches, or the seeds of a ranker."""

    parts: tuple[tuple[str, int], ...]
    """The name and the number of rows of each."""

    @staticmethod
    def fields(label: str, named: list[tuple[str, pa.Table]]) -> dict[str, Any]:
        """Return `table`, with each part's name in the column `label`, and `parts`."""
        labelled = (
            table.append_column(label, _repeated(name, table.num_rows)) for name, table in named
        )
        return {
            "table": pa.concat_tables(labelled, promote_options="default"),
            "parts": tuple((name, table.num_rows) for name, table in named),
        }

    def split(self) -> list[tuple[str, pa.Table]]:
        table, start, parts = self.table.remove_column(self.table.num_columns - 1), 0, []
        for name, n_rows in self.parts:
            parts.append((name, table.slice(start, n_rows)))
            start += n_rows
        return parts


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StoredRanker(Stacked):
    segment_columns: tuple[str, ...]

    @cached_property
    def seeds(self) -> tuple[inputs.Run, ...]:
        return tuple(
            inputs.run(table, segments=self.segment_columns, name=name, lazy=True)
            for name, table in self.split()
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StoredLabels(Result):
    @cached_property
    def qrels(self) -> inputs.Qrels:
        return inputs.Qrels(name="labels", table=self.table, counts=self.counts)


def table_of(task: Task, name: str) -> pa.Table | None:
    stored = task.read(name)
    return None if stored is None else stored.table


def queries_of(task: Task) -> inputs.Queries | None:
    table = table_of(task, "queries")
    return None if table is None else inputs.Queries(table=table)


def query_columns(task: Task) -> tuple[str, ...]:
    queries = queries_of(task)
    return queries.segment_columns if queries else ()


def _repeated(text: str, n_rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), n_rows), [text])
