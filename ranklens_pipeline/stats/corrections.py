"""Corrections for testing many things at once. A NaN p-value stays out of the family."""

from collections.abc import Callable

import numpy as np

from ranklens_pipeline.inputs.arrays import Floats


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Return q-values, which bound the share of false findings."""

    def step_up(ascending: Floats) -> Floats:
        scaled = ascending * len(ascending) / np.arange(1, len(ascending) + 1)
        return np.minimum.accumulate(scaled[::-1])[::-1]

    return _adjusted(p_values, step_up)


def holm(p_values: Floats) -> Floats:
    """Return adjusted p-values, which bound the chance of any false finding."""

    def step_down(ascending: Floats) -> Floats:
        return np.maximum.accumulate(ascending * np.arange(len(ascending), 0, -1))

    return _adjusted(p_values, step_down)


def _adjusted(p_values: Floats, adjust: Callable[[Floats], Floats]) -> Floats:
    flat = np.ravel(p_values)
    family = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    adjusted = np.full(flat.shape, np.nan)
    adjusted[family] = np.minimum(adjust(flat[family]), 1)
    return adjusted.reshape(np.shape(p_values))


CORRECTIONS = {"bh": benjamini_hochberg, "holm": holm}
