"""One representation for the tree ensembles of every library.

Libraries differ in how a split treats missing values, zeros, categories and rounding. All of that
is settled once per row, in *readings*: a reading is a feature as some splits see it, so that every
split becomes `reading <= threshold`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask

LEAF = -1
ZERO = float(np.float32(1e-35))
"""LightGBM takes anything this small for zero."""


@dataclass(frozen=True, kw_only=True)
class Tree:
    """One entry per node, root first. A value at or below the threshold goes left."""

    feature: Indices
    """`LEAF` at a leaf, where only `value` counts."""
    threshold: Floats
    left: Indices
    right: Indices
    value: Floats
    missing_left: Mask
    zero_is_missing: Mask | None = None
    categories: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For each categorical split, the codes that go left."""

    def check(self, width: int) -> None:
        """Raise `ValueError` unless every walk from the root ends in a leaf with a value."""
        n_nodes = len(self.feature)
        others = (self.threshold, self.left, self.right, self.value, self.missing_left)
        if n_nodes == 0 or any(len(array) != n_nodes for array in others):
            raise ValueError("a tree's lists differ in length")
        splits = self.feature != LEAF
        children = np.concatenate([self.left[splits], self.right[splits]])
        if np.any((children < 1) | (children >= n_nodes)) or np.any(np.bincount(children) > 1):
            raise ValueError("a tree's nodes do not form a tree")
        if np.any((self.feature < LEAF) | (self.feature >= width)):
            raise ValueError("a tree splits on a feature that the model does not have")
        if not np.isfinite(self.value[~splits]).all():
            raise ValueError("a leaf has no value")


class Reading(NamedTuple):
    feature: int
    missing_left: bool
    zero_is_missing: bool
    categories: tuple[int, ...] | None

    def of(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        if self.zero_is_missing:
            missing |= np.abs(values) <= ZERO
        if self.categories is not None:
            values = np.where(np.isin(np.trunc(values), self.categories), -np.inf, np.nan)
        # NaN is below no threshold, not even an infinite one.
        return np.where(missing, -np.inf if self.missing_left else np.nan, values)


class Forest:
    """Trees whose leaves add up to a model's score, apart from a constant."""

    def __init__(
        self, trees: Sequence[Tree], width: int, *, scale: float = 1.0, float32: bool = False
    ) -> None:
        if not trees:
            raise ValueError("it has no trees")
        for tree in trees:
            tree.check(width)
        sizes = [len(tree.feature) for tree in trees]
        self.width = width
        self.float32 = float32
        self.roots: Indices = np.cumsum([0, *sizes[:-1]])
        self.feature: Indices = np.concatenate([tree.feature for tree in trees], dtype=np.int64)
        self.threshold: Floats = np.concatenate([tree.threshold for tree in trees], dtype=float)
        self.children: Indices = np.repeat(self.roots, sizes)[:, None] + np.concatenate(
            [np.column_stack([tree.left, tree.right]) for tree in trees]
        )
        leaves = np.where(self.feature == LEAF, np.concatenate([t.value for t in trees]), 0.0)
        self.value = _on_exact_grid(scale * leaves.astype(np.float64), self.roots)
        numbers: dict[Reading, int] = {}
        self.reading: Indices = np.concatenate([_number_readings(t, numbers) for t in trees])
        self.readings = tuple(numbers)

    @property
    def used(self) -> Mask:
        """Whether any tree splits on each feature."""
        return np.isin(np.arange(self.width), self.feature)

    def read(self, matrix: Floats) -> Floats:
        """Shapes: (rows, features) -> (rows, readings)."""
        with np.errstate(over="ignore"):
            rounded = matrix.T.astype(np.float32) if self.float32 else matrix.T
        columns = np.ascontiguousarray(rounded, dtype=np.float64)
        readings = np.empty((len(self.readings), len(matrix)))
        for row, reading in zip(readings, self.readings, strict=True):
            row[:] = reading.of(columns[reading.feature])
        return np.ascontiguousarray(readings.T)

    def descend(self, nodes: Indices, readings: Floats, rows: Indices) -> Indices:
        """Return the child that each row takes at its split."""
        goes_left = readings[rows, self.reading[nodes]] <= self.threshold[nodes]
        return self.children[nodes, np.where(goes_left, 0, 1)]

    def start(self, n_rows: int) -> tuple[Indices, Indices]:
        """Return a row and a root for every walk of `n_rows` rows through all the trees."""
        return np.repeat(np.arange(n_rows), len(self.roots)), np.tile(self.roots, n_rows)

    def score(self, matrix: Floats) -> Floats:
        """Return each row's sum of leaves. This is for a few rows; libraries are faster."""
        readings = self.read(matrix)
        rows, nodes = self.start(len(matrix))
        while (walking := np.flatnonzero(self.feature[nodes] != LEAF)).size:
            nodes[walking] = self.descend(nodes[walking], readings, rows[walking])
        scores: Floats = self.value[nodes].reshape(len(matrix), -1).sum(axis=1)
        return scores


def _number_readings(tree: Tree, numbers: dict[Reading, int]) -> Indices:
    """Return the number of each node's reading, adding new ones to `numbers`."""
    zeros = tree.zero_is_missing
    nodes = zip(
        tree.feature.tolist(),
        tree.missing_left.tolist(),
        [False] * len(tree.feature) if zeros is None else zeros.tolist(),
        map(tree.categories.get, range(len(tree.feature))),
        strict=True,
    )
    return np.array(
        [LEAF if n[0] == LEAF else numbers.setdefault(Reading(*n), len(numbers)) for n in nodes]
    )


def _on_exact_grid(values: Floats, roots: Indices) -> Floats:
    """Round leaves, by about 1e-15 of the largest score, so that their sums have no error.

    Documents that reach the same leaves then tie however their scores were added up, and a tie
    decides their order.
    """
    largest_score = np.maximum.reduceat(np.abs(values), roots).sum()
    step = np.spacing(max(4 * largest_score, np.finfo(np.float32).tiny))
    rounded: Floats = np.round(values / step) * step
    return rounded
