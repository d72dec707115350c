"""Whether an estimate rests on many rows or on a few heavy ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio
from ranklens_pipeline.offpolicy.ids import sum_by

HISTOGRAM_SCHEMA = pa.schema(
    [
        ("estimator", pa.string()),
        ("low", pa.float64()),
        ("high", pa.float64()),
        ("n_rows", pa.int64()),
        ("weight_share", pa.float64()),
    ]
)
DEGENERATE = (
    "The estimate rests on a few rows. Check the propensities, log more varied lists, or accept "
    "a bias with `clip`."
)


@dataclass(frozen=True)
class RowWeights:
    """Weights, each standing for `n_rows` rows of the log."""

    weight: Floats
    n_rows: Floats

    def clipped(self, clip: float) -> "RowWeights":
        return RowWeights(np.minimum(self.weight, clip), self.n_rows)

    @cached_property
    def size(self) -> int:
        """The rows that have any weight."""
        return int(np.sum(self.n_rows * (self.weight > 0)))

    @cached_property
    def total(self) -> float:
        return float(np.sum(self.n_rows * self.weight))

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size."""
        return float(ratio(self.total**2, np.sum(self.n_rows * self.weight**2), otherwise=0.0))

    def ess_by(self, group: Indices, size: int) -> Floats:
        total, square = (sum_by(group, self.n_rows * self.weight**k, size)[:size] for k in (1, 2))
        return ratio(total**2, square, otherwise=0.0)

    @property
    def heaviest_share(self) -> float:
        return float(self.weight.max() / self.total)

    def histogram(self, estimator: str) -> pa.Table:
        """Count the rows in bins whose edges double."""
        weight, n_rows = self.weight[self.weight > 0], self.n_rows[self.weight > 0]
        if not len(weight):
            return HISTOGRAM_SCHEMA.empty_table()
        exponent = np.frexp(weight)[1].astype(np.int64) - 1
        bins = exponent - exponent.min()
        low = 2.0 ** np.arange(exponent.min(), exponent.max() + 1)
        share = sum_by(bins, n_rows * weight) / self.total
        columns = [[estimator] * len(low), low, 2 * low, sum_by(bins, n_rows).astype(int), share]
        return pa.table(columns, schema=HISTOGRAM_SCHEMA)


def weight_checks(named: Mapping[str, RowWeights], limits: Limits) -> tuple[Check, ...]:
    """Check the worst of several sets of weights, among those with enough rows to tell."""
    sets = {name: weights for name, weights in named.items() if weights.size >= limits.min_rows}
    if not sets:
        return ()
    thinnest = min(sets, key=lambda name: sets[name].ess / sets[name].size)
    heaviest = max(sets, key=lambda name: sets[name].heaviest_share)
    ess, size, share = sets[thinnest].ess, sets[thinnest].size, sets[heaviest].heaviest_share
    return (
        Check(
            name="weights_effective_sample",
            observed=ess / size,
            low=limits.min_ess_share,
            message=f"The weights of {thinnest} have an effective sample size of {ess:,.1f}, "
            f"{ess / size:.2%} of their {size:,} rows (at least {limits.min_ess_share * 100:g}%).",
            remedy=DEGENERATE,
        ),
        Check(
            name="weights_largest_share",
            observed=share,
            high=limits.max_weight_share,
            message=f"The largest weight of {heaviest} is {share:.2%} of their total "
            f"(at most {limits.max_weight_share * 100:g}%).",
            remedy=DEGENERATE,
        ),
    )


def propensity_check(examination: Floats, position: Indices, limits: Limits) -> Check:
    """Check the smallest propensity that a logged row has, as a share of the largest."""
    smallest = np.argmin(examination)
    share = float(examination[smallest] / examination.max())
    return Check(
        name="weights_smallest_propensity",
        observed=share,
        low=limits.min_propensity,
        message=f"The smallest propensity in use, at position {position[smallest]}, is "
        f"{share:.3g} of the largest (at least {limits.min_propensity:g}).",
        remedy="One click there would outweigh the rest and make the weights degenerate. Correct "
        "the propensities, or leave the position out with `depth`.",
    )


def checked_clip(clip: float | None) -> float:
    if clip is not None and not clip > 0:
        raise UsageError(f"clip must be above 0, not {clip}.")
    return np.inf if clip is None else clip
