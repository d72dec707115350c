"""How much each document was examined, under one assumption about users."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.inputs.grouping import positions_in
from ranklens_pipeline.offpolicy.clicks import Cells, Clicks
from ranklens_pipeline.offpolicy.ids import sum_by
from ranklens_pipeline.offpolicy.propensity import Propensity
from ranklens_pipeline.offpolicy.weights import RowWeights, propensity_check

if TYPE_CHECKING:
    from ranklens_pipeline.inputs import Queries


@dataclass(frozen=True)
class Exposure:
    """Cells with their chance of examination. Per pair, E[reward] = examined x attractiveness."""

    clicks: Clicks
    propensity: Propensity
    cells: Cells
    slot: Indices
    """Each cell's place in the flattened curves."""
    examination: Floats
    n_too_deep: int

    @classmethod
    def of(cls, clicks: Clicks, propensity: Propensity, queries: "Queries | None") -> "Exposure":
        if propensity.click_model == "cascade":
            reached = clicks.first_cells
            if reached is None:
                raise DataError("These click statistics lack the cascade counts. Pass the log.")
            slot = np.zeros_like(reached.position)
            return cls(clicks, propensity, reached, slot, np.ones(len(slot)), 0)
        curves, cells = propensity.curves(), clicks.cells
        depth, slot = curves.shape[1], cells.position - 1
        if propensity.by:
            segments = clicks.segments(propensity.by, queries)
            curve = positions_in(pa.array(segments.keys), propensity.segments)[segments.of_context]
            slot = slot + depth * curve[clicks.pair_context[cells.pair]]
        # A segment without a curve has negative slots.
        covered = (cells.position <= depth) & (slot >= 0)
        examination = np.where(covered, curves.take(slot, mode="clip"), 0.0)
        if examination.all():
            return cls(clicks, propensity, cells, slot, examination, 0)
        kept, n_too_deep = examination > 0, int(cells.n_shown[examination == 0].sum())
        return cls(clicks, propensity, cells.where(kept), slot[kept], examination[kept], n_too_deep)

    @cached_property
    def rewarded_rows(self) -> Indices:
        return np.flatnonzero(self.cells.reward_square > 0)

    @cached_property
    def rewarded(self) -> Cells:
        """The few cells on which a weight has any effect."""
        return self.cells.take(self.rewarded_rows)

    @cached_property
    def rewarded_context(self) -> Indices:
        return self.clicks.pair_context[self.rewarded.pair]

    @cached_property
    def examined(self) -> Floats:
        return self._per_pair(self.cells, self.cells.n_shown * self.examination)

    @cached_property
    def examined_square(self) -> Floats:
        return self._per_pair(self.cells, self.cells.n_shown * self.examination**2)

    @cached_property
    def shown(self) -> Mask:
        return self.examined > 0

    @cached_property
    def reward(self) -> Floats:
        return self._per_pair(self.rewarded, self.rewarded.reward)

    @cached_property
    def reward_square(self) -> Floats:
        return self._per_pair(self.rewarded, self.rewarded.reward_square)

    @cached_property
    def attractiveness(self) -> Floats:
        """Reward per examination; 0 for a pair that was never shown."""
        return ratio(self.reward, self.examined, otherwise=0.0)

    @cached_property
    def reward_variance(self) -> Floats:
        """An unbiased estimate of the variance of each pair's summed reward, given the lists.

        Products of rewards from different impressions estimate the squared attractiveness. A pair
        that was shown once has none, and errs on the wide side.
        """
        apart = self.examined**2 - self.examined_square
        apart[apart < 1e-9 * self.examined_square] = 0
        squared = ratio(self.reward**2 - self.reward_square, apart, otherwise=0.0)
        return self.reward_square - self.examined_square * squared

    @cached_property
    def examinations_per_reward(self) -> float:
        return float(ratio(self.examined.sum(), self.rewarded.n_rewarded.sum(), otherwise=1.0))

    @cached_property
    def mean_reward_square(self) -> float:
        """Per examination."""
        return float(ratio(self.reward_square.sum(), self.examined.sum(), otherwise=0.0))

    @cached_property
    def smoothed_variance(self) -> Floats:
        """`reward_variance` with a prior worth one reward, so that a barely seen pair has some."""
        prior = self.examinations_per_reward
        trust = self.examined / (self.examined + prior)
        return trust * (self.reward_variance + prior * self.mean_reward_square)

    @property
    def coupling(self) -> float:
        """Under the cascade model, what came before an examination says nothing of its outcome."""
        return 0.0 if self.propensity.click_model == "cascade" else self.clicks.coupling

    def checks(self, limits: Limits) -> tuple[Check, ...]:
        if self.propensity.click_model == "cascade" or not len(self.examination):
            return ()
        return (propensity_check(self.examination, self.cells.position, limits),)

    def row_weights(self, of_rewarded: Floats) -> RowWeights:
        return RowWeights(of_rewarded, self.rewarded.n_rewarded)

    def _per_pair(self, cells: Cells, values: Floats) -> Floats:
        return sum_by(cells.pair, values, self.clicks.n_pairs)
