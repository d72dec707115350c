"""The weekly pattern of daily series, and how far their days stray from it.

Series are ratios near 1, shaped (days, metrics, segments), with NaN for an unknown day.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ranklens_pipeline.gate.monitoring.history import Floats, mean_of_known, ratio

MIN_DEGREES = 7
"""Two of each weekday."""
OUTLIER_DEVIATIONS = 5
MAX_BORROWED_DEGREES = 200
MAX_CORRELATION = 0.9


@dataclass(frozen=True, kw_only=True)
class Season:
    """A fit to whole weeks. Weekdays count from the first day that was fitted."""

    factors: Floats
    n_weeks: NDArray[np.intp]
    """How many days stand behind each factor."""
    variance: Floats
    """Of an ordinary day, sampling included. NaN where there is too little history."""
    sampling_variance: Floats
    degrees: Floats
    correlation: Floats
    """Between one day's deviation and the next."""


def fit_season(series: Floats, sampling_variance: Floats, cut_of: NDArray[np.intp]) -> Season:
    """Fit a factor per weekday, and the noise around it. Segments of a cut help each other."""
    sampling = mean_of_known(np.where(np.isfinite(series), sampling_variance, np.nan))
    weeks = _without_outliers(series.reshape(-1, 7, *series.shape[1:]), sampling)
    factors = mean_of_known(weeks)
    n_weeks = np.isfinite(weeks).sum(axis=0)
    degrees = np.maximum(n_weeks - 1, 0).sum(axis=0).astype(float)
    degrees[degrees < MIN_DEGREES] = np.nan

    residuals = np.nan_to_num(weeks - factors).reshape(series.shape)
    square_sum = (residuals**2).sum(axis=0)
    correlation = ratio((residuals[1:] * residuals[:-1]).sum(axis=0), square_sum)
    peers = _Peers(np.eye(cut_of.max() + 1)[cut_of])
    variance, degrees = _moderated(square_sum / degrees, degrees, sampling, peers)
    return Season(
        factors=factors,
        n_weeks=n_weeks,
        variance=np.maximum(variance, sampling),
        sampling_variance=sampling,
        degrees=degrees,
        correlation=np.nan_to_num(peers.mean(correlation)).clip(0, MAX_CORRELATION),
    )


def inflation(correlation: Floats, n_days: NDArray[np.intp]) -> Floats:
    """Return how much an AR(1) correlation multiplies the variance of a mean of days."""
    fading = ratio(1 - correlation**n_days, n_days * (1 - correlation))
    return 1 + 2 * correlation / (1 - correlation) * (1 - fading)


def _without_outliers(weeks: Floats, sampling: Floats) -> Floats:
    """Drop sales and outages, which would hide every other change for weeks."""
    steps = np.abs(weeks[1:] - weeks[:-1]).reshape(-1, *sampling.shape)
    # The median size of the difference of two normal variables is 0.954 deviations.
    deviation = np.fmax(_low_median(steps) / 0.954, np.sqrt(sampling))
    is_outlier = np.abs(weeks - _low_median(weeks)) > OUTLIER_DEVIATIONS * deviation
    return np.where(is_outlier, np.nan, weeks)


def _low_median(values: Floats) -> Floats:
    """Return a middle value that occurred: between two levels, every day would be an outlier."""
    middle = np.maximum(np.isfinite(values).sum(axis=0, keepdims=True) - 1, 0) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0])


@dataclass(frozen=True)
class _Peers:
    """Sums over the segments of each cut, handed back to each of those segments."""

    in_cut: Floats

    def total(self, values: Floats) -> Floats:
        return np.nan_to_num(values) @ self.in_cut @ self.in_cut.T

    def mean(self, values: Floats, weights: Floats | float = 1.0) -> Floats:
        return ratio(self.total(values * weights), self.total(np.isfinite(values) * weights))


def _moderated(
    variance: Floats, degrees: Floats, sampling: Floats, peers: _Peers
) -> tuple[Floats, Floats]:
    """Shrink variances towards their peers', as far as the peers are alike (Smyth 2004).

    Eight weeks say little about the far tail of one segment. Peers are expected to share the
    noise beyond sampling, and the scatter around that expectation sets how much they count.
    """
    own = np.where(variance > 0, variance, np.nan)
    # Small segments, where sampling drowns a daily noise of a few percent, say little about it.
    beyond_sampling = peers.mean(own - sampling, 1 / (sampling + 0.02**2) ** 2)
    expected = sampling + np.maximum(beyond_sampling, 0)
    # The log of a sample variance falls short by 1 / degrees, with a variance of 2 / degrees.
    misfit = np.log(ratio(own, expected)) + 1 / degrees
    centre = peers.mean(misfit)
    n_others = peers.total(np.isfinite(misfit).astype(float)) - 1
    scatter = ratio(peers.total((misfit - centre) ** 2), n_others) - peers.mean(2 / degrees)
    borrowed = np.minimum(2 / np.maximum(scatter, 2 / MAX_BORROWED_DEGREES), n_others * degrees / 2)

    blend = (degrees * own + borrowed * expected * np.exp(centre)) / (degrees + borrowed)
    is_helped = np.isfinite(blend)
    return np.where(is_helped, blend, variance), np.where(is_helped, degrees + borrowed, degrees)
