"""A weighted sum of rewards, and its sampling error from aggregates alone.

The impression is the unit. The variance of a sum over impressions has four parts: which queries
came up, the noise in each document's rewards, the coupling of rewards within an impression, and
the error of an estimated propensity curve.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, Mask, ratio
from ranklens_pipeline.offpolicy.clicks import Segments
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.ids import sum_by

Z_95 = NormalDist().inv_cdf(0.975)


class Measured(NamedTuple):
    """A value and its standard error for each segment."""

    value: Floats
    std_error: Floats

    def where(self, estimable: Mask, has_spread: Mask) -> "Measured":
        """Without a single weighted reward, an interval of no width would claim certainty."""
        return Measured(
            np.where(estimable, self.value, np.nan), np.where(has_spread, self.std_error, np.nan)
        )

    def columns(self, name: str, prefix: str) -> dict[str, Floats]:
        """Return the value under `name`, and the ends of its 95% interval."""
        low, high = self.value - Z_95 * self.std_error, self.value + Z_95 * self.std_error
        return {name: self.value, f"{prefix}ci_low": low, f"{prefix}ci_high": high}


@dataclass(frozen=True)
class Tally:
    """Per context, the sum of weight x reward and its variance given the query."""

    exposure: Exposure
    cell_weight: Floats
    total: Floats
    noise: Floats
    unseen_noise: Floats | float = 0.0
    """What smoothing adds: a document shown twice and never clicked has no observed variance."""

    @classmethod
    def of_cells(cls, exposure: Exposure, weight: Floats) -> "Tally":
        """Sum with a weight for each rewarded cell, fixed before the lists were drawn."""
        clicks, cells = exposure.clicks, exposure.rewarded
        reward = sum_by(cells.pair, weight * cells.reward, clicks.n_pairs)
        square = sum_by(cells.pair, weight**2 * cells.reward_square, clicks.n_pairs)
        apart = ratio(
            reward**2 - square, clicks.n_impressions[clicks.pair_context] - 1, otherwise=0
        )
        return cls._summed(exposure, weight, reward, square - apart)

    @classmethod
    def of_pairs(cls, exposure: Exposure, weight: Floats) -> "Tally":
        """Sum with a weight for each pair, which depends on the lists that were drawn."""
        noise = weight**2 * exposure.reward_variance
        tally = cls._summed(
            exposure, weight[exposure.rewarded.pair], weight * exposure.reward, noise
        )
        unseen = exposure.clicks.by_context(weight**2 * exposure.smoothed_variance - noise)
        return replace(tally, unseen_noise=unseen)

    @classmethod
    def _summed(cls, exposure: Exposure, weight: Floats, reward: Floats, noise: Floats) -> "Tally":
        clicks = exposure.clicks
        total = clicks.by_context(reward)
        # Products of two documents' sums expect n x (n + coupling) products of their means.
        products, coupling = total**2 - clicks.by_context(reward**2), exposure.coupling
        shared = coupling * ratio(products, clicks.n_impressions + coupling, otherwise=0.0)
        return cls(exposure, weight, total, clicks.by_context(noise) + shared)

    def plus(self, guess: Floats, variance: Floats | float = 0.0) -> "Tally":
        """Add to each context an amount that no reward backs."""
        return replace(self, total=self.total + guess, noise=self.noise + variance)

    def mean(self, segments: Segments) -> Measured:
        """Return the mean per impression."""
        n_impressions = self.exposure.clicks.n_impressions
        size = segments.sum(n_impressions)
        value = segments.sum(self.total) / size
        centred = replace(self, total=self.total - n_impressions * segments.spread(value))
        return Measured(value, centred.std_error(segments) / size)

    def std_error(self, segments: Segments) -> Floats:
        """Return the standard error of each segment's sum, whose expectation must be 0."""
        n_impressions = self.exposure.clicks.n_impressions
        # A context's squared total already holds 1 / n of its noise: all of it, if seen once.
        missing = 1 - 1 / n_impressions
        observed = segments.sum(self.total**2 / n_impressions + missing * self.noise)
        # Over many contexts the observed noise averages out. One popular query's may not.
        padding = segments.largest(missing * self.unseen_noise)
        size = segments.sum(n_impressions)
        sampling = (np.maximum(observed, 0) + padding) * ratio(size, size - 1)
        return np.sqrt(sampling + self._curve_variance(segments))

    def _curve_variance(self, segments: Segments) -> Floats | float:
        """The delta method: raising a propensity by 1% lowers its position's sum by 1%."""
        exposure, covariance = self.exposure, self.exposure.propensity.covariance
        if covariance is None:
            return 0.0
        n_curves, depth, _ = covariance.shape
        shape = (len(segments.keys) + 1, n_curves, depth)
        segment = segments.of_context[exposure.rewarded_context]
        place = segment * n_curves * depth + exposure.slot[exposure.rewarded_rows]
        sums = sum_by(place, self.cell_weight * exposure.rewarded.reward, int(np.prod(shape)))
        slope = sums.reshape(shape)[:-1]
        return np.asarray(np.einsum("sck,ckl,scl->s", slope, covariance, slope))
