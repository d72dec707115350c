"""The compiled loop behind shuffling a forest's features. Importing this imports Numba."""

from typing import Any

import numba
import numpy as np

from ranklens_pipeline.explain.forest import LEAF, Forest
from ranklens_pipeline.inputs.arrays import Floats, Indices


class TreeShuffler:
    """Finds how scores change when each group of features is shuffled, for all groups at once.

    A shuffle changes a tree's answer only if it flips a split on the document's own path. So each
    path is walked once, and the tree is descended again only from the splits that flip.
    """

    def __init__(self, forest: Forest, groups: list[list[int]]) -> None:
        self._forest = forest
        self._n_groups = len(groups)
        group_of = np.full(forest.width, len(groups))
        for number, features in enumerate(groups):
            group_of[features] = number
        # Unsigned indices spare Numba a test for negative ones at every step.
        numbers = (forest.roots, forest.reading, forest.children, group_of[forest.feature])
        self._nodes = (
            *(array.astype(np.uint32) for array in numbers),
            forest.feature == LEAF,
            forest.threshold,
            forest.value,
        )

    def scores(self, matrix: Floats, donors: Indices) -> tuple[Floats, Floats]:
        """Shapes: (rows, features), (repeats, rows) -> (rows,), (groups, repeats, rows)."""
        scores = np.zeros(len(matrix))
        changes = np.zeros((len(matrix), self._n_groups, len(donors)))
        by_row = np.ascontiguousarray(donors.T, dtype=np.uint32)
        _compiled(self._forest.read(matrix), by_row, *self._nodes, scores, changes)
        changes += scores[:, None, None]
        return scores, changes.transpose(1, 2, 0)


def _add_changes(
    readings: Any,
    donors: Any,
    roots: Any,
    reading: Any,
    children: Any,
    group: Any,
    is_leaf: Any,
    threshold: Any,
    value: Any,
    scores: Any,
    changes: Any,
) -> None:
    n_rows, n_groups, n_repeats = changes.shape
    last_flipped = np.zeros((n_groups, n_repeats), dtype=np.int64)
    walk = 0
    for row in range(n_rows):
        for root in roots:
            walk += 1
            node = root
            while not is_leaf[node]:
                goes_left = readings[row, reading[node]] <= threshold[node]
                node = children[node, np.uint8(not goes_left)]
            own_value = value[node]
            scores[row] += own_value

            node = root
            while not is_leaf[node]:
                shuffled = group[node]
                goes_left = readings[row, reading[node]] <= threshold[node]
                for repeat in range(n_repeats if shuffled < n_groups else 0):
                    donor = donors[row, repeat]
                    flips = (readings[donor, reading[node]] <= threshold[node]) != goes_left
                    # Below its first flip, a shuffled document is no longer on this path.
                    if flips and last_flipped[shuffled, repeat] != walk:
                        last_flipped[shuffled, repeat] = walk
                        other = children[node, np.uint8(goes_left)]
                        while not is_leaf[other]:
                            source = donor if group[other] == shuffled else row
                            left = readings[source, reading[other]] <= threshold[other]
                            other = children[other, np.uint8(not left)]
                        changes[row, shuffled, repeat] += value[other] - own_value
                node = children[node, np.uint8(not goes_left)]


try:
    _compiled = numba.njit(_add_changes, nogil=True, cache=True)
except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
    _compiled = numba.njit(_add_changes, nogil=True)
