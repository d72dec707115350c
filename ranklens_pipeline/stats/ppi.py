"""PPI++ (Angelopoulos, Duchi and Zrnic 2023): cheap labels, corrected by a gold sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, ratio
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Sample

_CONSTANT = 1e-18
"""A variance under this is rounding noise."""


@dataclass(frozen=True)
class Correction:
    """The estimator mean(gold - L x cheap) over gold queries + L x mean(cheap) over the others.

    It is written as a regression on all queries' cheap mean, which is the same number for a plain
    sample, and stays unbiased when queries have weights or unequal chances of being gold.
    """

    groups: Groups
    shares: Floats
    """Each row's share of its group, shaped (rows, 1)."""
    gold_shares: Floats
    """Each row's share of its group's gold sample; 0 outside it."""
    trust: Floats
    """L, from 0 (gold alone) to 1, shaped (groups, metrics)."""

    @classmethod
    def fit(
        cls, gold: Floats, cheap: Floats, groups: Groups, *, weights: Floats, stands_for: Floats
    ) -> Self:
        """Choose L as ppi_py does. `stands_for` is 1 / P(sampled) on gold rows, and 0 elsewhere."""
        shares, gold_shares = groups.shares(weights), groups.shares(weights * stands_for)

        def centred(values: Floats, by: Floats) -> Floats:
            return values - groups.spread(groups.sum(by * values))  # type: ignore[no-any-return]

        products = centred(gold, gold_shares) * centred(cheap, gold_shares)
        variance = ratio(
            groups.sum(shares * centred(cheap, shares) ** 2), 1 - groups.sum(shares**2), otherwise=0
        )
        variance[variance < _CONSTANT] = 0
        slope = ratio(groups.sum(gold_shares * products), variance, otherwise=0)
        trust = np.clip(slope * groups.sum(shares * (gold_shares == 0)), 0, 1)
        return cls(groups, shares, gold_shares, trust)

    def samples(self, gold: Floats, cheap: Floats) -> tuple[Sample, Sample]:
        """Return the gold queries' residuals and the others' predictions. Their means add up."""
        others = self.shares * (self.gold_shares == 0)
        predictions = self.groups.spread(self.trust) * cheap
        return (
            Sample(gold - self.residual_scale * predictions, self.gold_shares),
            Sample(predictions, self.groups.shares(others)),
        )

    @property
    def residual_scale(self) -> Floats:
        """How much of its prediction a gold row gives up: 1 in a plain, unweighted sample."""
        others = self.groups.spread(self.groups.sum(self.shares * (self.gold_shares == 0)))
        return ratio(1 - ratio(self.shares, self.gold_shares, otherwise=1), others, otherwise=0)
