"""What a metric sees: many ranked lists of grades, in flat arrays."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, offsets_of, owners, ranges

Value = TypeVar("Value")


class Hits(NamedTuple):
    """Some documents of the lists, in order."""

    owner: Indices
    """The list that holds each."""
    rank: Indices
    """From 1."""
    grade: Floats

    def where(self, wanted: Mask) -> "Hits":
        kept = np.flatnonzero(wanted)
        return Hits(self.owner[kept], self.rank[kept], self.grade[kept])


@dataclass(frozen=True, eq=False)
class RankedLists:
    """Lists of grades, end to end.

    List i is `grades[offsets[i]:offsets[i + 1]]`, best rank first, with NaN for an unjudged
    document. `judged[judged_offsets[i]:judged_offsets[i + 1]]` holds every grade known for its
    query, returned or not, in any order. Iterating gives those two arrays for each list.
    """

    grades: Floats
    offsets: Indices
    judged: Floats
    judged_offsets: Indices
    _from_judged: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _cuts: dict[int, "RankedLists"] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        for own, known in zip(pairwise(self.offsets), pairwise(self.judged_offsets), strict=True):
            yield self.grades[slice(*own)], self.judged[slice(*known)]

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @cached_property
    def hits(self) -> Hits:
        """The judged documents. They are few, and no others add to most metrics."""
        rows = np.flatnonzero(~np.isnan(self.grades))
        owner = owners(np.searchsorted(rows, self.offsets))
        return Hits(owner, rows - self.offsets[owner] + 1, self.grades[rows])

    def matrix(self, k: int | None = None) -> Floats:
        """Return the top k grades as a (lists, k) matrix, NaN beyond the end of a list."""
        width = int(self.lengths.max(initial=0)) if k is None else k
        grades = np.full((len(self), width), np.nan)
        grades[np.arange(width) < self.lengths[:, None]] = self.cut(width).grades
        return grades

    def total(self, owner: Indices, values: NDArray[Any] | None = None) -> Floats:
        """Return each list's sum of the values that it owns, or their number."""
        return np.bincount(owner, values, len(self)).astype(np.float64, copy=False)

    def with_grades(self, grades: Floats, offsets: Indices | None = None) -> "RankedLists":
        """Return other lists for the same queries, reusing what is known of their labels."""
        other = replace(self, grades=grades, offsets=self.offsets if offsets is None else offsets)
        object.__setattr__(other, "_from_judged", self._from_judged)
        return other

    def cut(self, k: int | None) -> "RankedLists":
        """Return the top k of each list."""
        if k is None or k >= self.lengths.max(initial=0):
            return self
        if k not in self._cuts:
            lengths = np.minimum(self.lengths, k)
            top = self.grades[ranges(self.offsets[:-1], lengths)]
            self._cuts[k] = self.with_grades(top, offsets_of(lengths))
        return self._cuts[k]

    def condensed(self) -> "RankedLists":
        """Return the lists without unjudged documents, or, as in trec_eval, negative grades."""
        rows = np.flatnonzero(self.grades >= 0)
        return self.with_grades(self.grades[rows], np.searchsorted(rows, self.offsets))

    def select(self, wanted: Mask) -> "RankedLists":
        """Return some of the lists."""
        if wanted.all():
            return self
        n_judged = np.diff(self.judged_offsets)
        return RankedLists(
            self.grades[np.repeat(wanted, self.lengths)],
            offsets_of(self.lengths[wanted]),
            self.judged[np.repeat(wanted, n_judged)],
            offsets_of(n_judged[wanted]),
        )

    def n_judged_from(self, grade: float) -> Floats:
        """Return how many documents of each list's query have at least this grade."""

        def count() -> Floats:
            rows = np.flatnonzero(self.judged >= grade)
            return np.diff(np.searchsorted(rows, self.judged_offsets)).astype(np.float64)

        return self.remember(grade, count)

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute, once, something that depends on `judged` alone."""
        if key not in self._from_judged:
            self._from_judged[key] = compute()
        value: Value = self._from_judged[key]
        return value
