"""What every format gives: named columns, read in pieces, and where each row came from."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.columns import Names, as_names, find_column, names_for, require_column

Piece = Callable[[], pa.Table]
"""Parses some rows when called, so that pieces can be parsed side by side."""

MISSHAPEN = "\0misshapen"
"""A boolean column that a piece may add, for the rows with the wrong number of cells."""

PIECE_ROWS = 1 << 17


class RawTable(ABC):
    """One file or frame, before validation."""

    name: str
    columns: list[str]
    has_header = True
    """False if the columns are only numbered, from "1"."""
    has_own_names = True
    """False if the format decides what each column is, so that renaming does not apply."""

    @abstractmethod
    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        """Yield all rows of these columns, in order."""

    def place(self, row: int) -> str:
        """Say where a row is, given its index."""
        return f"{self.name}, row {row + 1}"

    def find(self, role: str, given: Names) -> str | None:
        """Return the column for a role, if any; one that the user named must be there."""
        if given is not None and self.has_own_names:
            return self.require(role, given)
        return find_column(self.columns, *names_for(role, None))

    def require(self, role: str, given: Names) -> str:
        """Return the column for a role."""
        flag = role.removesuffix("_id")
        remedy = f"Name the right one with --{flag}-column, or with `{role}` in YAML or Python."
        names = names_for(role, given if self.has_own_names else None)
        return require_column(self.columns, *names, where=self.name, remedy=remedy)

    def numbered(self, given: Names, default: str = "") -> str:
        """Return a column of a file without a header: the number that was given, or the usual."""
        numbers = [name for name in as_names(given) if name.isdigit()]
        return require_column(self.columns, *numbers, where=self.name) if numbers else default

    def require_distinct(self, columns: Iterable[str]) -> None:
        """Refuse to choose between columns of one name."""
        counts = Counter(self.columns)
        for column in columns:
            if counts[column] > 1:
                raise DataError(f"{self.name} has several columns named {column!r}. Keep one.")


class MemoryTable(RawTable):
    """A table that is already loaded."""

    def __init__(
        self, table: pa.Table, name: str, *, place: Callable[[int], str] | None = None
    ) -> None:
        self.table, self.name, self.columns = table, name, table.column_names
        self._place = place

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        return slices(self.table.select([self.columns.index(column) for column in columns]))

    def place(self, row: int) -> str:
        return f"{self.name}, {self._place(row)}" if self._place else super().place(row)


def slices(table: pa.Table) -> Iterator[Piece]:
    """Yield a loaded table in pieces; an empty one gives one piece, which carries its types."""
    for start in range(0, max(table.num_rows, 1), PIECE_ROWS):
        yield partial(table.slice, start, PIECE_ROWS)
