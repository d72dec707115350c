"""The paired percentile bootstrap, at a cost that does not grow with the queries."""

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats, ratio
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Sample

_BLOCKS = 1024
"""A group with more queries than this is resampled in so many random blocks."""
_CELLS = 1 << 20
"""Resampled values held at once."""


def percentile_interval(
    sample: Sample, groups: Groups, *, level: float, resamples: int, seed: int
) -> tuple[Floats, Floats]:
    """Return the `level` and 1 - `level` quantiles of resampled means, as (groups, metrics).

    A weighted mean is resampled through its linear terms, share x (value - mean).
    """
    means = groups.sum(sample.shares * sample.values)
    terms = sample.shares * (sample.values - groups.spread(means))
    ranks = np.round(np.array([level, 1 - level]) * (resamples - 1)).astype(int)
    ends = np.full((*means.shape, 2), np.nan)
    counts = np.empty((0, resamples))
    for alike, rows in groups.by_size(at_least=2):
        series = terms[rows].transpose(0, 2, 1).reshape(-1, rows.shape[1])
        if series.shape[1] > _BLOCKS:
            series = _blocks(series, seed)
        if len(counts) != series.shape[1]:
            counts = _draw_counts(series.shape[1], resamples, seed)
        step = max(_CELLS // resamples, 1)
        quantiles = [
            np.sort(series[at : at + step] @ counts)[:, ranks] for at in range(0, len(series), step)
        ]
        ends[alike] = np.concatenate(quantiles).reshape(len(alike), -1, 2)
    return means + ends[..., 0], means + ends[..., 1]


def _blocks(series: Floats, seed: int) -> Floats:
    """Sum centred terms in random blocks, scaled to keep the variance of their resampled total."""
    order = np.random.default_rng([seed, 1]).permutation(series.shape[1])
    starts = np.arange(_BLOCKS) * len(order) // _BLOCKS
    blocks = np.add.reduceat(series[:, order], starts, axis=1)
    inflation = ratio((series**2).sum(axis=1), (blocks**2).sum(axis=1), otherwise=0)
    return blocks * np.sqrt(inflation)[:, None]


def _draw_counts(size: int, resamples: int, seed: int) -> Floats:
    """Return how often each of `size` items is drawn in each resample: (size, resamples)."""
    rng = np.random.default_rng(seed)
    counts = np.empty((resamples, size))
    # Counting is quickest while its bins fit in the processor's cache.
    for part in np.array_split(counts, min(-(-counts.size // (1 << 15)), resamples)):
        draws = rng.integers(0, size, part.shape) + size * np.arange(len(part))[:, None]
        part[:] = np.bincount(draws.ravel(), minlength=part.size).reshape(part.shape)
    return counts.T
