"""Mean differences with Student's t, plain or padded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from ranklens_pipeline.inputs.arrays import Floats, ratio
from ranklens_pipeline.stats.groups import Groups

PADDING = 0.75
"""The least sum of squares that a sample is credited with, for a metric in [0, 1]."""
SKEW = 0.3
"""The size of the missing differences that a one-sided test allows for, as a share of the span."""


@dataclass(frozen=True)
class Sample:
    """Values, shaped (rows, metrics), and weights, shaped (rows, 1), that sum to 1 in a group."""

    values: Floats
    shares: Floats


@dataclass(frozen=True)
class Estimate:
    """Means and their standard errors, shaped (groups, metrics). NaN where undefined."""

    value: Floats
    std_error: Floats
    size: Floats
    """Kish's effective number of queries, shaped (groups, 1)."""

    def padded(self, spans: Floats) -> Self:
        """Allow for large differences that are too rare for the sample to hold one.

        Rankers tie on most queries and differ hugely on a few, so a quiet sample understates
        the spread. The sum of squares S becomes hypot(S, PADDING x span^2), which is a floor
        for a quiet sample and leaves a varied one almost as it is.
        """
        floor = ratio(PADDING * spans**2, self.size * (self.size - 1))
        return replace(self, std_error=np.sqrt(np.hypot(self.std_error**2, floor)))

    def lower(self, level: float) -> Floats:
        """Return the bound that the true mean lies under with probability `level`."""
        return self.value - self._reach(level)

    def upper(self, level: float) -> Floats:
        return self.value + self._reach(level)

    @property
    def p_fall(self) -> Floats:
        """The one-sided p-value for a true mean under 0."""
        return stdtr(self.size - 1, self._t)  # type: ignore[no-any-return]

    @property
    def p_rise(self) -> Floats:
        return stdtr(self.size - 1, -self._t)  # type: ignore[no-any-return]

    @property
    def p_change(self) -> Floats:
        return 2 * np.minimum(self.p_fall, self.p_rise)

    @property
    def deviation(self) -> Floats:
        """The standard deviation of one query's difference."""
        return self.std_error * np.sqrt(self.size)

    @property
    def _t(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            is_unmoved = (self.value == 0) & (self.std_error == 0)
            return np.where(is_unmoved, 0.0, self.value / self.std_error)

    def _reach(self, level: float) -> Floats:
        return -stdtrit(self.size - 1, level) * self.std_error  # type: ignore[no-any-return]


def missing_variance(change: Any, span: Any) -> Any:
    """Return the variance that differences of SKEW x span would add by cancelling `change`.

    It is 0 for a larger change, which nothing rare could explain.
    """
    return np.abs(change) * np.maximum(SKEW * span - np.abs(change), 0)


def one_sided_tests(estimate: Estimate, spans: Floats) -> tuple[Floats, Floats]:
    """Return p-values for a fall and for a rise that hold far into the tail.

    A sample that happens to lack its share of rare large gains has a low mean and a low spread at
    once, which t takes for harm. So t must agree with a score test, whose variance is padded and
    has those gains put back.
    """
    padded = estimate.padded(spans)
    restored = ratio(missing_variance(padded.value, spans), padded.size - 1)
    score = padded.value / np.sqrt(padded.std_error**2 + restored)
    return np.maximum(estimate.p_fall, ndtr(score)), np.maximum(estimate.p_rise, ndtr(-score))


def total_mean(samples: Sequence[Sample], groups: Groups) -> Estimate:
    """Estimate the sum of the means of independent samples. The first sets the size.

    A weighted mean's variance is the HC2 sandwich, which for equal weights is the usual s^2 / n.
    """
    value = variance = np.zeros(())
    for sample in samples:
        mean = groups.sum(sample.shares * sample.values)
        residuals = sample.values - groups.spread(mean)
        leverage = ratio(sample.shares**2, 1 - sample.shares, otherwise=0)
        value, variance = value + mean, variance + groups.sum(leverage * residuals**2)
    size = ratio(1, groups.sum(samples[0].shares ** 2), otherwise=0)
    return Estimate(
        np.where(size > 0, value, np.nan), np.where(size > 1, np.sqrt(variance), np.nan), size
    )
