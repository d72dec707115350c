"""Consecutive rows as groups, so that one array operation serves every segment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio


@dataclass(frozen=True)
class Groups:
    """The sizes of groups that follow one another down the rows of an array. None is empty."""

    sizes: Indices

    @classmethod
    def of(cls, *sizes: int) -> Self:
        return cls(np.array(sizes, dtype=np.int64))

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    def rows(self, group: int) -> slice:
        start = int(self.sizes[:group].sum())
        return slice(start, start + int(self.sizes[group]))

    def sum(self, values: NDArray[Any]) -> Floats:
        """(rows, ...) -> (groups, ...)"""
        return np.add.reduceat(values, self.starts, axis=0, dtype=np.float64)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """(groups, ...) -> (rows, ...)"""
        return np.repeat(values, self.sizes, axis=0)

    def shares(self, weights: Floats) -> Floats:
        """Scale weights to sum to 1 in each group. A group without weight keeps its zeros."""
        return ratio(weights, self.spread(self.sum(weights)), otherwise=0)

    def by_size(self, *, at_least: int = 1) -> Iterator[tuple[Indices, Indices]]:
        """Yield the groups of each size with their rows, shaped (groups,) and (groups, size)."""
        starts = self.starts
        for size in np.unique(self.sizes[self.sizes >= at_least]):
            alike = np.flatnonzero(self.sizes == size)
            yield alike, starts[alike, None] + np.arange(size)
