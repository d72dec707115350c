"""Checking the rows of a raw table, cell by cell, and saying where a bad one is."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Mask, from_numpy, strings, table_of, to_numpy
from ranklens_pipeline.inputs.columns import as_ids, not_a_number, parse_numbers
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.inputs.raw import MISSHAPEN, Piece, RawTable
from ranklens_pipeline.inputs.sources import reading
from ranklens_pipeline.inputs.tables import MISSHAPEN_ROW
from ranklens_pipeline.segments import MISSING


class Cells:
    """One piece of a table while it is checked. A row is dropped for the first fault found."""

    def __init__(self, table: pa.Table, name: str) -> None:
        self.table, self._name = table, name
        self.kept = np.ones(table.num_rows, np.bool_)
        self.dropped: Counter[str] = Counter()
        self.first_fault: tuple[int, str] | None = None
        if MISSHAPEN in table.column_names:
            self.reject(to_numpy(table[MISSHAPEN]), "misshapen_row", lambda _: MISSHAPEN_ROW)

    def text(self, column: str) -> pa.Array:
        """Return a column in which a cell may be blank."""
        return as_ids(self.table[column], where=f"{self._name}, column {column!r},")

    def ids(self, column: str) -> pa.Array:
        """Return a column of ids, rejecting rows that lack one."""
        ids = self.text(column)
        if ids.null_count:
            message = f"column {column!r} is empty. Fill in the id."
            self.reject(to_numpy(ids.is_null()), "missing_id", lambda _: message)
        return ids

    def segment_values(self, column: str) -> pa.Array:
        """Return a column in which a blank cell is a value of its own."""
        return pc.coalesce(self.text(column), strings([MISSING])[0])

    def numbers(self, column: str) -> Floats:
        """Return a column of numbers, NaN where blank, rejecting rows that hold anything else."""
        cells = self.table[column]
        values, unreadable = parse_numbers(cells, where=f"{self._name}, column {column!r},")
        self.reject(
            unreadable,
            "not_a_number",
            lambda row: f"in column {column!r}, {not_a_number(cells[row].as_py())}",
        )
        return values

    def reject(self, faulty: Mask, reason: str, explain: Callable[[int], str]) -> None:
        """Drop bad rows. An empty row is dropped too, but is no fault."""
        if not faulty.any():
            return
        self.kept &= ~self._empty_rows()
        faulty = self.drop(faulty, reason)
        row = int(faulty.argmax())
        if faulty[row] and (self.first_fault is None or row < self.first_fault[0]):
            self.first_fault = row, explain(row)

    def drop(self, unwanted: Mask, reason: str) -> Mask:
        """Drop rows and count them; return those that were still there."""
        unwanted = unwanted & self.kept
        if unwanted.any():
            self.dropped[reason] += int(unwanted.sum())
            self.kept &= ~unwanted
        return unwanted

    def _empty_rows(self) -> Mask:
        flat = (field.name for field in self.table.schema if not pa.types.is_nested(field.type))
        columns = [name for name in flat if name != MISSHAPEN]
        blanks = [_is_blank(self.table[name]) for name in columns]
        return np.asarray(np.all(blanks, axis=0))


def _is_blank(cells: pa.ChunkedArray) -> Mask:
    cells = cells if pa.types.is_floating(cells.type) else as_ids(cells)
    return to_numpy(cells.is_null(nan_is_null=True))


@dataclass(frozen=True)
class Reader:
    """A raw table with the way to turn its `columns` into checked ones."""

    raw: RawTable
    columns: Sequence[str]
    convert: Callable[[Cells], dict[str, pa.Array | Floats]]
    gives: tuple[str, ...] = ()
    """The columns that `convert` returns, where they vary."""
    notes: tuple[str, ...] = ()

    def tables(
        self, *, strict: bool = True, dropped: Counter[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the good rows. A bad row is an error, or without `strict` adds to `dropped`."""
        n_before = 0
        for cells, table in self._pieces():
            if strict and cells.first_fault:
                row, message = cells.first_fault
                hint = "" if dropped is None else " --no-strict (strict=False) skips such rows."
                raise DataError(f"{self.raw.place(n_before + row)}: {message}{hint}")
            n_before += table.num_rows
            if dropped is not None:
                dropped.update(cells.dropped)
            if cells.kept.any():
                yield table if cells.kept.all() else table.filter(from_numpy(cells.kept))

    def places(self, key: Mapping[str, str]) -> Iterator[str]:
        """Yield where the rows with these values are."""
        n_before = 0
        for cells, table in self._pieces():
            found = cells.kept
            for column, value in key.items():
                found &= to_numpy(pc.equal(table[column], value).fill_null(False))
            yield from (self.raw.place(n_before + row) for row in np.flatnonzero(found).tolist())
            n_before += table.num_rows

    def _pieces(self) -> Iterator[tuple[Cells, pa.Table]]:
        def check(piece: Piece) -> tuple[Cells, pa.Table]:
            cells = Cells(piece(), self.raw.name)
            return cells, table_of(self.convert(cells))

        self.raw.require_distinct(self.columns)
        with reading(self.raw.name):
            yield from parallel_map(check, self.raw.pieces(list(dict.fromkeys(self.columns))))


def place_of_repeat(readers: Sequence[Reader], key: Mapping[str, str]) -> str:
    """Say where a key that should be unique appears for the second time."""
    places = (place for reader in readers for place in reader.places(key))
    return next(islice(places, 1, None), readers[0].raw.name)


def no_rows(name: str, dropped: Mapping[str, int]) -> DataError:
    """Return the error for an input with nothing to use."""
    reasons = f" ({describe_dropped(dropped)})" if dropped else ""
    return DataError(f"{name} has no usable rows{reasons}. Check the export that wrote it.")


def describe_dropped(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{reason.replace('_', ' ')}: {n:,}" for reason, n in sorted(dropped.items()))


def total_skipped(*counts: Mapping[str, Any]) -> Counter[str]:
    """Add up the rows that several inputs skipped, by reason."""
    return sum((Counter(each.get("skipped")) for each in counts), Counter[str]())
