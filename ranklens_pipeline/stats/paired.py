"""Two rankers' scores on the same queries, and the estimates that follow from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from ranklens_pipeline.inputs.arrays import Floats, Indices
from ranklens_pipeline.stats.gaffke import gaffke_bound
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Estimate, Sample, total_mean
from ranklens_pipeline.stats.ppi import Correction

MIN_SEGMENT = 5
"""A segment with fewer queries is listed, but not tested."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Both rankers' metrics under one set of labels, shaped (units, metrics)."""

    baseline: Floats
    candidate: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Paired:
    """Everything that a comparison or a verdict is computed from.

    The first units are the queries. More follow only where a query's lists fall in different
    segments: one for the query in each.
    """

    metrics: tuple[str, ...]
    spans: Floats
    """The largest possible difference in each metric."""
    query_ids: pa.Array
    query_of: Indices
    """Each unit's query."""
    scores: Scores
    segments: tuple[str, ...]
    """Segment keys, the overall one first."""
    sizes: Indices
    members: Indices
    """The units of each segment in turn."""
    traffic: Floats | None = None
    """Each query's weight."""
    gold: Scores | None = None
    stands_for: Floats | None = None
    """How many queries each gold query represents, and 0 for the others."""

    @property
    def groups(self) -> Groups:
        return Groups(self.sizes)

    def only(self, segment: int) -> Self:
        return replace(
            self,
            segments=(self.segments[segment],),
            sizes=self.sizes[segment : segment + 1],
            members=self.members[self.groups.rows(segment)],
        )

    def without_gold(self) -> Self:
        return replace(self, gold=None, stands_for=None)

    def differences(self, scores: Scores) -> Floats:
        """Return candidate - baseline for each member."""
        differences = (scores.candidate - scores.baseline)[self.members]
        # Averaging seeds or lists in another order must not turn a tie into a win.
        return np.where(np.abs(differences) < 1e-12 * self.spans, 0.0, differences)

    def n_tested(self) -> Indices:
        """Return how many queries each segment's tests rest on: the gold ones, if any are."""
        if self.stands_for is None:
            return self.sizes
        return self.groups.sum(self._by_member(self.stands_for) > 0)[:, 0].astype(np.int64)

    def shares(self, *, weighted: bool = False) -> Floats:
        """Return each member's share of its segment, by count or by traffic."""
        if weighted and self.traffic is not None:
            return self.groups.shares(self._by_member(self.traffic))
        return self.groups.shares(np.ones((len(self.members), 1)))

    def correction(self, *, weighted: bool = False) -> Correction | None:
        if self.gold is None or self.stands_for is None:
            return None
        return Correction.fit(
            self.differences(self.gold),
            self.differences(self.scores),
            self.groups,
            weights=self.shares(weighted=weighted),
            stands_for=self._by_member(self.stands_for),
        )

    def samples(self, *, weighted: bool = False) -> tuple[Sample, ...]:
        """Return the independent samples whose means add up to the estimated difference."""
        correction = self.correction(weighted=weighted)
        if correction is None or self.gold is None:
            return (Sample(self.differences(self.scores), self.shares(weighted=weighted)),)
        return correction.samples(self.differences(self.gold), self.differences(self.scores))

    def delta(self, *, weighted: bool = False) -> Estimate:
        return total_mean(self.samples(weighted=weighted), self.groups)

    def baseline(self, *, weighted: bool = False) -> Floats:
        """Return the baseline's mean, by the same estimator as the difference."""
        values = self.scores.baseline[self.members]
        correction = self.correction(weighted=weighted)
        if correction is None or self.gold is None:
            return total_mean([Sample(values, self.shares(weighted=weighted))], self.groups).value
        samples = correction.samples(self.gold.baseline[self.members], values)
        return total_mean(samples, self.groups).value

    def worst_differences(self) -> Floats:
        """Return the lowest value that one more query could add to each of a segment's samples."""
        correction = self.correction()
        if correction is None:
            return -self.spans[None]
        # A gold query can break while the cheap judge sees its best gain in it.
        best_seen = self.differences(self.scores).max(axis=0).clip(min=0)
        trust = correction.trust[0]
        return -np.stack([self.spans + trust * best_seen, trust * self.spans])

    def lower_bounds(self, level: float) -> Floats:
        """Return Gaffke's bound on each metric's difference, for a `Paired` of one segment.

        The distances from independent samples' means to their bounds add in squares.
        """
        reaches = [
            [
                _reach(values, sample.shares[:, 0], low, level)
                for values, low in zip(sample.values.T, lows, strict=True)
            ]
            for sample, lows in zip(self.samples(), self.worst_differences(), strict=True)
        ]
        return self.delta().value[0] - np.linalg.norm(reaches, axis=0)  # type: ignore[no-any-return]

    def _by_member(self, by_query: Floats) -> Floats:
        return by_query[self.query_of[self.members], None]


def _reach(values: Floats, shares: Floats, worst: float, level: float) -> float:
    """Return how far Gaffke's bound lies under a mean. Weights stretch the deviations from it."""
    values, shares = values[shares > 0], shares[shares > 0]
    if not len(values):
        return 0.0
    mean, stretch = (shares * values).sum(), shares * len(shares)
    return -gaffke_bound(stretch * (values - mean), stretch.max() * (worst - mean), level)
