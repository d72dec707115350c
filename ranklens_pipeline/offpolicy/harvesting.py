"""Examination from the documents that were shown at more than one position."""

from dataclasses import dataclass

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.offpolicy.ids import encode_keys, sum_by

MAX_LOG_ERROR = 0.5
"""The curve ends before a position whose propensity is not known within a factor of about 2.7."""


@dataclass(frozen=True)
class Trials:
    """How often an item was shown in a slot, and how often it was clicked there."""

    item: Indices
    slot: Indices
    n_shown: Floats
    n_clicked: Floats

    def where(self, keep: Mask) -> "Trials":
        return Trials(self.item[keep], self.slot[keep], self.n_shown[keep], self.n_clicked[keep])

    def merged(self) -> "Trials":
        """Return one row per item and slot, in that order."""
        n_slots = self.slot.max(initial=0) + 1
        row, keys = encode_keys(self.item * n_slots + self.slot)
        item, slot = np.divmod(keys, n_slots)
        return Trials(item, slot, sum_by(row, self.n_shown), sum_by(row, self.n_clicked))

    def informative(self) -> "Trials":
        """Return the rows, which must be merged, of the items that moved and were clicked."""
        moved = (np.bincount(self.item) > 1) & (sum_by(self.item, self.n_clicked) > 0)
        return self.where(moved[self.item])


def harvest(trials: Trials) -> tuple[Floats, Floats]:
    """Return examination relative to the first slot, and the covariance of its logarithm.

    Intervention harvesting (Agarwal et al. 2019): an item's clicks fall on its slots in
    proportion to shows x examination, whatever its attractiveness. Maximising that conditional
    likelihood uses all pairs of slots at once, and stays consistent when each item is seen only
    twice. The curve ends before the first slot that is not well identified.
    """
    trials = trials.informative()
    while len(trials.item):
        depth = _linked_depth(trials)
        if depth == trials.slot.max() + 1:
            curve, covariance = _maximise(trials, depth)
            vague = np.flatnonzero(np.diag(covariance) > MAX_LOG_ERROR**2)
            depth = vague[0] if len(vague) else depth
            return curve[:depth], covariance[:depth, :depth]
        trials = trials.where(trials.slot < depth).informative()
    return np.ones(1), np.zeros((1, 1))


def _cross(trials: Trials, left: Floats, right: Floats) -> Floats:
    """Return, for two slots, the sum over items of `left` in one times `right` in the other."""
    from scipy.sparse import csr_array

    left_matrix, right_matrix = (csr_array((x, (trials.item, trials.slot))) for x in (left, right))
    return np.asarray((left_matrix.T @ right_matrix).toarray())


def _linked_depth(trials: Trials) -> int:
    """Count the leading slots whose ratio to the first is neither free, 0 nor infinite."""
    from scipy.sparse.csgraph import connected_components

    clicked_here_shown_there = _cross(trials, trials.n_clicked, trials.n_shown) > 0
    _, component = connected_components(clicked_here_shown_there, connection="strong")
    return int(np.argmin(np.append(component == component[0], False)))


def _maximise(trials: Trials, depth: int) -> tuple[Floats, Floats]:
    item_clicks = sum_by(trials.item, trials.n_clicked)[trials.item]
    slot_clicks = sum_by(trials.slot, trials.n_clicked, depth)
    curve = np.ones(depth)
    for _ in range(100):
        examined = trials.n_shown * curve[trials.slot]
        share = examined / sum_by(trials.item, examined)[trials.item]
        expected = item_clicks * share
        slot_expected = sum_by(trials.slot, expected, depth)
        information = np.diag(slot_expected) - _cross(trials, expected, share)
        covariance = np.zeros((depth, depth))
        covariance[1:, 1:] = np.linalg.inv(information[1:, 1:])
        # Newton's step on the logarithm, shortened so that it cannot overshoot from afar.
        step = covariance @ (slot_clicks - slot_expected)
        length = np.abs(step).max()
        curve *= np.exp(step / max(length, 1))
        if length < 1e-6:
            break
    return curve, covariance * _dispersion(trials, expected, depth)


def _dispersion(trials: Trials, expected: Floats, depth: int) -> float:
    """Return Pearson's factor by which the clicks scatter more than the model allows, or 1."""
    freedom = len(expected) - np.count_nonzero(np.bincount(trials.item)) - (depth - 1)
    scatter = np.sum((trials.n_clicked - expected) ** 2 / expected)
    return max(1.0, float(ratio(scatter, freedom, otherwise=1.0)))
