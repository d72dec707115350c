"""What a model has to offer, and how a table of features becomes its input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.explain.forest import Forest
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.inputs.columns import parse_numbers

if TYPE_CHECKING:
    import pandas as pd

Levels = Mapping[int, pa.Array]
"""For each column that the matrix holds as codes, the values that the codes stand for."""


@dataclass(frozen=True)
class Batch:
    """Rows to score: a matrix in which NaN is a missing value or an unknown category."""

    matrix: Floats
    names: tuple[str, ...]
    levels: Levels

    def column(self, index: int) -> pa.Array:
        """Return a feature's own values again."""
        values = pa.array(self.matrix[:, index], from_pandas=True)
        return self.levels[index].take(values.cast(pa.int64())) if index in self.levels else values

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.matrix, columns=list(self.names), copy=True)
        for index in self.levels:
            frame[self.names[index]] = self.column(index).to_pandas()
        return frame


class Model(ABC):
    """A scorer of documents. Only `predict` is required."""

    name: str = "the model"
    """What messages call it."""
    names: tuple[str, ...] | None = None
    """The features that it takes, in order, if it knows them."""
    width: int | None = None
    """How many features it takes, if it knows only that."""
    takes_words = False
    """Whether, knowing neither, it is handed columns of text too."""

    @abstractmethod
    def predict(self, batch: Batch) -> Any:
        """Return one score per row, or the probabilities of two classes."""

    def levels(self, columns: pa.Table) -> Levels:
        """Say which of its input columns are categories. The others must be numbers."""
        return {}

    def forest(self) -> Forest | None:
        """Return its trees, if its score is their sum."""
        return None

    def own_importance(self) -> Floats | None:
        """Return the library's measure of each feature, on any scale."""
        return None


def distinct(column: pa.ChunkedArray) -> pa.Array:
    """Return the levels of a column that the model takes as it is."""
    return column.unique().drop_null()


def codes(column: pa.ChunkedArray, levels: pa.Array) -> Floats:
    """Return each value's place among the levels. A file may hold 10, 10.0 or "10" for one."""
    sides = [
        side.cast(side.type.value_type) if pa.types.is_dictionary(side.type) else side
        for side in (column, levels)
    ]
    if sides[0].type != sides[1].type:
        try:
            sides = [side.cast(pa.float64()) for side in sides]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            sides = [side.cast(pa.string()) for side in sides]
    return floats(pc.index_in(sides[0], value_set=sides[1]).to_numpy())


def is_label(column: pa.ChunkedArray) -> bool:
    """Whether a column holds text or categories rather than numbers."""
    return bool(pa.types.is_dictionary(column.type) or pa.types.is_string(column.type))


def is_words(column: pa.ChunkedArray | pa.Array) -> bool:
    """Whether a column is text through and through, unlike numbers with a slip among them."""
    if not is_label(column):
        return False
    numbers, unreadable = parse_numbers(distinct(column), where="a feature")
    return bool(unreadable.any() and np.isnan(numbers).all())


def floats(values: Any) -> Floats:
    return np.asarray(values, dtype=np.float64)
