"""What each segment would have measured had nothing changed, given its weekday and its mix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.gate.monitoring.daily import METRICS
from ranklens_pipeline.gate.monitoring.history import Floats, History, Mask, mean_of_known, ratio
from ranklens_pipeline.gate.monitoring.noise import Season, fit_season, inflation

WINDOWS = (1, 2, 7)
"""How many of the latest days a test averages: a deep fall shows at once, a slight one later."""
MIN_CELL_IMPRESSIONS = 30
"""A cell with less history has no usual rate. It is new traffic, and so a change of mix."""
MIN_TRUSTED_SHARE = 0.9
IS_SHORTFALL = np.array([[metric.is_shortfall] for metric in METRICS.values()])


@dataclass(frozen=True, kw_only=True)
class Change:
    """Means over some days, shaped (metrics, segments). NaN where nothing can be said."""

    observed: Floats
    expected: Floats
    relative: Floats
    std_error: Floats
    """Of `relative`."""


@dataclass(frozen=True, kw_only=True)
class Deviations:
    """Consecutive days beside their expectations, shaped (days, metrics, segments)."""

    observed: Floats
    expected: Floats
    variance: Floats
    """Of observed / expected."""
    correlation: Floats

    def over(self, days: slice) -> Change:
        """Average the known days among `days`."""
        is_known = np.isfinite(self.variance[days])
        n_days = is_known.sum(axis=0)

        def mean(values: Floats) -> Floats:
            return ratio(np.where(is_known, values, 0).sum(axis=0), n_days)

        observed, expected = self.observed[days], self.expected[days]
        variance = ratio(mean(self.variance[days]), n_days) * inflation(self.correlation, n_days)
        return Change(
            observed=mean(observed),
            expected=mean(expected),
            relative=mean(ratio(observed, expected)) - 1,
            # A series that never varied has no noise, and any fall in it is certain.
            std_error=np.maximum(np.sqrt(variance), 1e-9),
        )


@dataclass(frozen=True, kw_only=True)
class _Mix:
    """Some cells, each with its usual rates."""

    history: History
    cells: Mask
    rates: Floats
    min_impressions: int

    def measure(self, days: slice, trusted: Mask) -> tuple[Floats, Floats, Floats, Floats]:
        """Return, by segment: the means, the means that usual rates would give with each day's
        mix, the variances between impressions, and the impressions (NaN for an unusable day)."""
        history, used = self.history, trusted[days] & self.cells
        by_cell = history.impressions[days] * used
        impressions = history.by_segment(by_cell)
        offered = history.by_segment(history.impressions[days] * self.cells)
        # What is left of a segment after much was set aside has another pattern and noise.
        is_usable = impressions >= np.maximum(self.min_impressions, MIN_TRUSTED_SHARE * offered)
        impressions = np.where(is_usable, impressions, np.nan)[:, None]

        means = history.by_segment(history.totals[days] * used[:, None]) / impressions
        squares = history.by_segment(history.squares[days] * used[:, None]) / impressions
        usual = history.by_segment(by_cell[:, None] * self.rates) / impressions
        return means, usual, np.maximum(squares - means**2, 0), impressions


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """What some weeks taught about some cells."""

    days: slice
    mix: _Mix
    season: Season
    spread: Floats
    """The usual variance between impressions."""

    @classmethod
    def learn(
        cls, history: History, today: int, cells: Mask, trusted: Mask, settings: MonitoringSettings
    ) -> Self:
        """Learn from the weeks before the longest window. `trusted` is shaped (days, cells)."""
        end = today + 1 - max(WINDOWS)
        days = slice(end - 7 * settings.history_weeks, end)
        impressions = (history.impressions[days] * trusted[days]).sum(axis=0)
        totals = (history.totals[days] * trusted[days, None]).sum(axis=0)
        mix = _Mix(
            history=history,
            cells=cells & (impressions >= MIN_CELL_IMPRESSIONS),
            rates=totals / np.maximum(impressions, 1),
            min_impressions=settings.min_impressions,
        )
        means, usual, spreads, sizes = mix.measure(days, trusted)
        spread = mean_of_known(spreads)
        season = fit_season(ratio(means, usual), ratio(spread / sizes, usual**2), history.cut_of)
        return cls(days=days, mix=mix, season=season, spread=spread)

    def compare(self, first: int, last: int, trusted: Mask) -> Deviations:
        """Set the days from `first` to `last` against this baseline."""
        season = self.season
        weekdays = (np.arange(first, last + 1) - self.days.start) % 7
        means, usual, spreads, sizes = self.mix.measure(slice(first, last + 1), trusted)
        factors = season.factors[weekdays]
        expected = usual * factors
        # With the larger spread, a handful of rare events in a small segment is never an alarm.
        sampling = ratio(np.maximum(spreads, self.spread) / sizes, usual**2)
        noise = season.variance + np.maximum(sampling - season.sampling_variance, 0)
        # A small share wavers in proportion to itself. This judges its rise as a logarithm would.
        growth = np.where(IS_SHORTFALL, ratio(1 - means, np.round(1 - expected, 9)), 1)
        noise = np.where(growth > 1, np.maximum(noise, season.variance * growth), noise)
        error_of_factor = ratio(season.variance, season.n_weeks[weekdays])
        return Deviations(
            observed=means,
            expected=expected,
            variance=ratio(noise + error_of_factor, factors**2),
            correlation=season.correlation,
        )
