"""The estimators. Each turns a ranker's discounts into weights, and weights into a value.

All are linear in their weights, so the difference of two rankers' weights gives the paired
difference, with the noise that they share cancelled.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, ratio
from ranklens_pipeline.offpolicy.clicks import Segments
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.offpolicy.reward_model import RewardModel
from ranklens_pipeline.offpolicy.tallies import Measured, Tally


@dataclass(frozen=True)
class Weights:
    applied: Floats
    """For each rewarded cell or for each pair, as the estimator has it."""
    of_rewarded: Floats
    """The size of each rewarded cell's, before clipping."""
    uncovered: Floats
    """For each pair, the impressions x discount that its rewards do not stand for."""

    def __sub__(self, other: "Weights") -> "Weights":
        return Weights(
            *(a - b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Ips:
    """Reward x discount / propensity of the logged position (Joachims et al. 2017)."""

    exposure: Exposure
    segments: Segments
    clip: float

    def weigh(self, discount: Floats) -> Weights:
        weight = discount[self.exposure.rewarded.pair] / self._examination
        return Weights(np.minimum(weight, self.clip), weight, np.zeros(0))

    def value(self, weights: Weights) -> Floats:
        """Return each segment's value without its standard error, which costs far more."""
        return self._sum(weights.applied) / self.segments.sum(self.exposure.clicks.n_impressions)

    def measure(self, weights: Weights) -> Measured:
        return Tally.of_cells(self.exposure, weights.applied).mean(self.segments)

    @cached_property
    def _examination(self) -> Floats:
        return self.exposure.examination[self.exposure.rewarded_rows]

    def _sum(self, weight: Floats) -> Floats:
        exposure = self.exposure
        size = len(self.segments.of_context)
        totals = sum_by(exposure.rewarded_context, weight * exposure.rewarded.reward, size)
        return self.segments.sum(totals)


class Snips(Ips):
    """The IPS sum as a share of the same sum with every discount 1."""

    def value(self, weights: Weights) -> Floats:
        return ratio(self._sum(weights.applied), self._sum(self._undiscounted))

    def measure(self, weights: Weights) -> Measured:
        share = self.value(weights)
        expected = self.segments.spread(share)[self.exposure.rewarded_context] * self._undiscounted
        residual = Tally.of_cells(self.exposure, weights.applied - expected)
        spread = residual.std_error(self.segments)
        return Measured(share, ratio(spread, self._sum(self._undiscounted)))

    @cached_property
    def _undiscounted(self) -> Floats:
        return np.minimum(1 / self._examination, self.clip)


@dataclass(frozen=True)
class PolicyAware:
    """Reward x discount / the document's mean examination (Oosterhuis and de Rijke 2020).

    With exposure from the cascade model, this is the cascade estimator.
    """

    exposure: Exposure
    segments: Segments
    clip: float

    def weigh(self, discount: Floats) -> Weights:
        clicks = self.exposure.clicks
        wanted = discount * clicks.n_impressions[clicks.pair_context]
        weight = self._pair_weight(discount, wanted)
        applied = np.minimum(weight, self.clip)
        uncovered = wanted - applied * self.exposure.examined
        return Weights(applied, np.abs(weight[self.exposure.rewarded.pair]), uncovered)

    def value(self, weights: Weights) -> Floats:
        clicks = self.exposure.clicks
        totals = clicks.by_context(self._worth(weights))
        return self.segments.sum(totals) / self.segments.sum(clicks.n_impressions)

    def measure(self, weights: Weights) -> Measured:
        return self._tally(weights).mean(self.segments)

    def _pair_weight(self, discount: Floats, wanted: Floats) -> Floats:
        return ratio(wanted, self.exposure.examined, otherwise=0.0)

    def _worth(self, weights: Weights) -> Floats:
        return weights.applied * self.exposure.reward

    def _tally(self, weights: Weights) -> Tally:
        return Tally.of_pairs(self.exposure, weights.applied)


@dataclass(frozen=True)
class DoublyRobust(PolicyAware):
    """A model's prediction, corrected by weighted residuals (Oosterhuis 2023).

    At full weight the correction cancels the prediction, and leaves `PolicyAware`. So a residual
    is shrunk as far as the model has proved to be worth, which helps rarely seen documents and
    fades as they are seen. Shrinking alone would be biased, since both the ranker and the logging
    ranker know things that the model does not. The weight that it removes is therefore put back
    on the other residuals, so that the two rankers' preferences and the prediction stay balanced
    (calibration: Deville and Särndal 1992).
    """

    model: RewardModel

    def _pair_weight(self, discount: Floats, wanted: Floats) -> Floats:
        exposure, clicks, worth = self.exposure, self.exposure.clicks, self.model.examinations
        if not worth:
            return super()._pair_weight(discount, wanted)
        precision = exposure.shown / (exposure.examined + worth)
        prominence = exposure.examined / clicks.n_impressions[clicks.pair_context]
        placing = np.log(prominence, out=np.zeros_like(prominence), where=exposure.shown)
        prediction = self.model.prediction
        traits = [discount, np.ones_like(discount), prediction, placing, prediction * placing]
        segment = self.segments.of_context[clicks.pair_context]
        removed, kept = wanted * worth * precision, exposure.examined * precision
        imbalance = np.array([sum_by(segment, removed * trait) for trait in traits]).T
        products = np.array([[sum_by(segment, kept * a * b) for a in traits] for b in traits]).T
        slopes = np.einsum("sab,sb->as", np.linalg.pinv(products, 1e-10, hermitian=True), imbalance)
        restored = sum(slope[segment] * trait for slope, trait in zip(slopes, traits, strict=True))
        return np.asarray((wanted + restored) * precision)

    def _worth(self, weights: Weights) -> Floats:
        return super()._worth(weights) + self._predicted(weights) * self.model.prediction

    def _tally(self, weights: Weights) -> Tally:
        clicks, predicted = self.exposure.clicks, self._predicted(weights)
        guess = clicks.by_context(predicted * self.model.prediction)
        doubt = clicks.by_context(predicted**2 * self.model.error)
        return super()._tally(weights).plus(guess, doubt)

    def _predicted(self, weights: Weights) -> Floats:
        """Like the others, this estimator covers only the documents that the log showed."""
        return weights.uncovered * self.exposure.shown


Estimator = Ips | PolicyAware
MODEL_FREE: dict[str, type[Estimator]] = {
    "ips": Ips,
    "snips": Snips,
    "policy_aware": PolicyAware,
    "cascade": PolicyAware,
}
