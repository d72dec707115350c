"""A lower bound for a mean that holds when a few queries, none of them sampled, break."""

import math

import numpy as np
from scipy.special import ndtri

from ranklens_pipeline.inputs.arrays import Floats

_BISECTIONS = 24


def gaffke_bound(values: Floats, worst: float, level: float) -> float:
    """Return the `level` quantile of a Dirichlet(1, ..., 1)-weighted mean of values and `worst`.

    The bound is Gaffke's (2005). Simulating it would be noisy at the tiny levels of later looks,
    so the quantile comes from the saddlepoint approximation, for levels under about 0.3.
    """
    points = np.append(values, worst)
    lowest, width = points.min(), np.ptp(points)
    if width == 0:
        return float(lowest)
    heights, counts = np.unique((points - lowest) / width, return_counts=True)
    shares, target = counts / len(points), ndtri(level)
    low, high = -40.0, 10.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        _, z = _saddlepoint(heights, shares, len(points), math.exp(middle))
        low, high = (middle, high) if z < target else (low, middle)
    quantile, _ = _saddlepoint(heights, shares, len(points), math.exp(low))
    return float(lowest + width * quantile)


def _saddlepoint(heights: Floats, shares: Floats, n: int, offset: float) -> tuple[float, float]:
    """Return a point t under the mean, and the normal score of P(weighted mean < t).

    That event is sum E (x - t) < 0 for exponential E. Its saddlepoint equation is solved when
    t + offset is the harmonic mean of x + offset, so one number traces the whole tail.
    The score is Barndorff-Nielsen's r*.
    """
    tilted = shares / (heights + offset)
    point = float((tilted * heights).sum() / tilted.sum())
    steps = (heights - point) / (point + offset)
    logs = np.log((heights + offset) / (point + offset))
    root = math.sqrt(2 * n * max((shares * logs).sum(), 0))
    wald = math.sqrt(n * (shares * (steps / np.exp(logs)) ** 2).sum())
    return point, -root - math.log(wald / root) / root if root > 0 else 0.0


def gaffke_reach(deviation: float, span: float, n: Floats, level: float) -> Floats:
    """Return about how far the bound will lie under the mean of n queries, for planning."""
    sampling = ndtri(level) * deviation / np.sqrt(n)
    # The worst point weighs Exp(1) / n: its mean, and then its tail beside the sampling error.
    return span / n + np.hypot(sampling, span * (-math.log(level) - 1) / n)  # type: ignore[no-any-return]
