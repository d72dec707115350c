"""Simulated production traffic with a known truth. The accuracy benchmark uses it too."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.gate.monitoring import find_regressions, online_metrics

START = date(2026, 1, 5)
HISTORY = 56
DEVICES = ["app", "desktop", "mobile", "tablet"]
LOCALES = ["de", "en", "es", "fr", "it"]
DEVICE = np.repeat(DEVICES, len(LOCALES))
LOCALE = np.tile(LOCALES, len(DEVICES))
CROSSED = [["device", "locale"]]
EVERY_CUT = ["device", "locale", *CROSSED]
WATCHED = (DEVICE == "mobile") & (LOCALE == "de")
"""The cell with 20,000 impressions a day and a click rate of 0.3."""

_FIRST_CLICK = np.array([0.5, 0.25, 0.15, 0.1])
_RECIPROCAL = 1 / np.arange(1, 5)
_SECOND_CLICK, _PURCHASE = 0.1, 0.05


def day(number):
    return (START + timedelta(days=int(number))).isoformat()


@dataclass
class Shop:
    """Expected impressions and click rates, shaped (days, cells). Change them, then draw."""

    impressions: np.ndarray
    click_rate: np.ndarray
    empty_share: np.ndarray
    rng: np.random.Generator

    @classmethod
    def simulate(cls, n_days, *, seed=0, noise=0.02, shared=0.0, correlation=0.0, tails=None):
        """Twenty segments of 2,000 to 100,000 impressions, each with its own weekly pattern.

        Each one's traffic swings by about 40% over the months. `noise` is the relative deviation
        of its daily click rate; `shared` is the part of that variance which all segments have in
        common, `correlation` links consecutive days, and `tails` makes it Student's t.
        """
        rng = np.random.default_rng(seed)
        days, n_cells = np.arange(n_days)[:, None], len(DEVICE)
        weekday = days[:, 0] % 7

        drift = 0.4 * np.sin(2 * np.pi * (days / 365 + rng.random(n_cells)))
        sizes = rng.permutation(np.geomspace(2_000, 100_000, n_cells)) * np.exp(drift)
        sizes[:, WATCHED] = 20_000
        busy = np.array([1.05, 1.05, 1.05, 1.05, 1.0, 0.85, 0.95])[weekday, None]

        rates = np.where(WATCHED, 0.3, rng.uniform(0.22, 0.38, n_cells))
        week = np.array([1.04, 1.05, 1.03, 1.02, 0.99, 0.92, 0.95])[:, None]
        season = (week + rng.normal(0, 0.02, (7, n_cells)))[weekday]

        shape = (n_days, n_cells + 1)
        shocks = (
            rng.standard_t(tails, shape) * (1 - 2 / tails) ** 0.5
            if tails
            else rng.normal(size=shape)
        )
        for today in range(1, n_days):
            shocks[today] = (
                correlation * shocks[today - 1] + (1 - correlation**2) ** 0.5 * shocks[today]
            )
        shocks = shared**0.5 * shocks[:, :1] + (1 - shared) ** 0.5 * shocks[:, 1:]

        empty_share = 0.03 * np.exp(rng.normal(0, 0.1, sizes.shape))
        return cls(sizes * busy, rates * season * (1 + noise * shocks), empty_share, rng)

    def traffic(self):
        """Draw what users did. A click is worth 1, and a purchase 10."""
        rng = self.rng
        impressions = rng.poisson(self.impressions)
        empty = rng.binomial(impressions, self.empty_share)
        chance = self.click_rate / (1 + _SECOND_CLICK) / (1 - self.empty_share)
        clicked = rng.binomial(impressions - empty, chance.clip(0, 1))
        twice = rng.binomial(clicked, _SECOND_CLICK)
        bought = rng.binomial(clicked - twice, _PURCHASE)
        first = rng.multinomial(clicked, _FIRST_CLICK)
        days = np.datetime64(START) + np.arange(len(impressions))[:, None]
        columns = {
            "day": days,
            "device": DEVICE,
            "locale": LOCALE,
            "query_id": "q",
            "n_impressions": impressions,
            "n_empty": empty,
            "n_clicked": clicked,
            "n_clicks": clicked + twice,
            "click_square_sum": clicked + 3 * twice,
            "reward_sum": clicked + twice + 9 * bought,
            "reward_square_sum": clicked + 3 * twice + 99 * bought,
            "reciprocal_rank_sum": first @ _RECIPROCAL,
            "reciprocal_rank_square_sum": first @ _RECIPROCAL**2,
        }
        seen = impressions > 0
        return pa.table({n: np.broadcast_to(v, seen.shape)[seen] for n, v in columns.items()})

    def regressions(self, by=CROSSED, **settings):
        metrics = online_metrics(self.traffic(), by=by)
        return find_regressions([metrics], MonitoringSettings(**settings))


def false_incidents(seed, by=CROSSED, **noise):
    """Count the incidents of a year in which nothing went wrong."""
    incidents = Shop.simulate(HISTORY + 365, seed=seed, **noise).regressions(by).incidents
    return sum(incident.opened >= day(HISTORY) for incident in incidents)


def days_to_report(seed, n_days=2, by=CROSSED, **noise):
    """Lower one segment's click rate by 10%, and count the days until an incident names it."""
    began = HISTORY + seed % 7
    shop = Shop.simulate(began + n_days, seed=seed, **noise)
    shop.click_rate[began:, WATCHED] *= 0.9
    for incident in shop.regressions(by).incidents:
        is_named = any(f.subject.endswith("device=mobile, locale=de") for f in incident.findings)
        if is_named and incident.opened >= day(began):
            return (date.fromisoformat(incident.opened) - START).days - began + 1
    return np.inf
