"""What a number of queries can detect, and the inverse."""

from typing import Any

import numpy as np
from scipy.special import ndtri

POWER = 0.8


def detectable_effect(std_error: Any, level: float) -> Any:
    """Return the true change that a one-sided test at `level` finds with probability `POWER`."""
    return (ndtri(POWER) - ndtri(level)) * std_error


def queries_to_detect(effect: Any, deviation: Any, level: float) -> Any:
    """Return the number of queries at which `effect` is the detectable one."""
    return np.ceil((detectable_effect(deviation, level) / effect) ** 2)
