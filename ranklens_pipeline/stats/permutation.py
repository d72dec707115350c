"""The paired permutation test, for every segment and metric from one matrix of signs."""

import numpy as np
from scipy.special import ndtr

from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.stats.groups import Groups

_WIDTH = 128
"""Queries per matrix product."""
_CELLS = 1 << 20
"""Resampled sums held at once."""
_RESOLVED = 10
"""With fewer resamples than this in the tail, their count says little about the p-value."""


def sign_flip_test(
    differences: Floats, groups: Groups, *, resamples: int, seed: int, min_size: int = 1
) -> Floats:
    """Return two-sided p-values, (rows, metrics) -> (groups, metrics); NaN under `min_size`.

    With b of m resamples at least as extreme, p is (b + 1) / (m + 1). Where b is under 10, the
    saddlepoint tail of the same distribution takes its place, so that p has no floor.
    """
    width = min(_WIDTH, int(groups.sizes.max()))
    signs = _signs((width, resamples), seed)
    p_values = np.full((len(groups.sizes), differences.shape[1]), np.nan)
    for alike, rows in groups.by_size(at_least=min_size):
        series = differences[rows].transpose(0, 2, 1).reshape(-1, rows.shape[1])
        step = max(_CELLS // resamples, 1)
        extreme = np.concatenate(
            [
                _count_extreme(series[at : at + step], signs, seed)
                for at in range(0, len(series), step)
            ]
        )
        p = (extreme + 1) / (resamples + 1)
        if (rare := extreme < _RESOLVED).any():
            p[rare] = _far_tail(series[rare])
        p_values[alike] = p.reshape(len(alike), -1)
    return p_values


def _signs(shape: tuple[int, ...], *seed: int) -> Floats:
    bits = np.random.default_rng(seed).integers(0, 2, shape, dtype=np.bool_)
    return np.where(bits, 1.0, -1.0)


def _count_extreme(series: Floats, signs: Floats, seed: int) -> Floats:
    """Count the resamples whose sum is as far from 0 as each series' own."""
    is_short = series.shape[1] <= len(signs)
    sums = series @ signs[: series.shape[1]] if is_short else _long_sums(series, signs, seed)
    # Rounding must not split a tie with the observed sum.
    observed = np.abs(series.sum(axis=1)) - 1e-12 * np.abs(series).sum(axis=1)
    return (np.abs(sums, out=sums) >= observed[:, None]).sum(axis=1)  # type: ignore[no-any-return]


def _long_sums(series: Floats, signs: Floats, seed: int) -> Floats:
    """Resample long series in pieces that all use the same signs, since drawing them is the cost.

    Each piece is rotated by one more resample than the last, so within a resample every query
    still has a sign of its own. A first flip keeps the pieces from sharing their errors.
    """
    width, resamples = signs.shape
    flipped = series * _signs(series.shape[1:], seed, 1)
    padded = np.pad(flipped, ((0, 0), (0, -series.shape[1] % width)))
    pieces = padded.reshape(len(series), -1, width).transpose(1, 0, 2)
    sums = np.zeros((len(series), resamples))
    step = max(_CELLS // sums.size, 1)
    for first in range(0, len(pieces), step):
        products = pieces[first : first + step].reshape(-1, width) @ signs
        for piece, product in enumerate(products.reshape(-1, *sums.shape), first):
            turn = piece % resamples
            sums[:, turn:] += product[:, : resamples - turn]
            sums[:, :turn] += product[:, resamples - turn :]
    return sums


def _far_tail(series: Floats) -> Floats:
    """Return P(|sum of +-d| >= |sum of d|) by Barndorff-Nielsen's r*, with K = sum log cosh."""
    sizes = np.abs(series) / np.abs(series).max(axis=1, keepdims=True)
    # Half of the distribution's smallest step corrects for continuity, and keeps the target
    # attainable when every query moved the same way.
    half_step = np.where(sizes > 1e-9, sizes, 1).min(axis=1)
    observed = np.abs((np.sign(series) * sizes).sum(axis=1))
    target = np.maximum(observed - half_step, observed / 2)
    tilt = np.zeros(len(series))
    for _ in range(100):
        # K' is concave, so Newton's steps rise to the root without passing it.
        slopes = np.tanh(tilt[:, None] * sizes)
        curvature = (sizes**2 * (1 - slopes**2)).sum(axis=1)
        step = (target - (sizes * slopes).sum(axis=1)) / curvature
        if (step <= 1e-4 * tilt).all():
            break
        tilt += step
    angles = tilt[:, None] * sizes
    cumulant = (np.logaddexp(angles, -angles) - np.log(2)).sum(axis=1)
    root = np.sqrt(2 * (tilt * target - cumulant))
    score = root + np.log(tilt * np.sqrt(curvature) / root) / root
    least = np.maximum(2.0 ** (1 - np.count_nonzero(series, axis=1)), np.finfo(float).tiny)
    return np.clip(2 * ndtr(-score), least, 1)  # type: ignore[no-any-return]
