"""The chance that each position is examined, and how well it is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.config.offpolicy import (
    ETA_UNCERTAINTY,
    MAX_DEPTH,
    MAX_ETA,
    ClickModel,
    Method,
)
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.inputs.grouping import positions_in
from ranklens_pipeline.offpolicy import sources
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import OVERALL

SCHEMA = pa.schema(
    [
        ("segment", pa.string()),
        ("position", pa.int64()),
        ("propensity", pa.float64()),
        ("ci_low", pa.float64()),
        ("ci_high", pa.float64()),
    ]
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Propensity(Result):
    """Examination by segment and position. A position without a row is left out of estimates.

    `ci_low` and `ci_high` are the 95% interval of an estimated curve, and the range that a given
    one is trusted to lie in.
    """

    source: str
    """Where the curve comes from, as a phrase."""
    click_model: ClickModel = "position"
    ends: tuple[str, ...] = ()
    """Names for the `ci_low` and `ci_high` curves. A measured curve has none."""
    by: tuple[str, ...] = ()
    covariance: Floats | None = None
    """Of the logarithm of an estimated curve: (segments, positions, positions)."""
    refusal: str | None = None
    """Why the log cannot identify the curve, if it cannot."""
    click_models: pa.Table | None = None
    """The held-out fit of each click model, where it was measured."""

    @classmethod
    def power(
        cls,
        eta: float,
        *,
        depth: int | None = None,
        measured: bool = False,
        uncertainty: float = ETA_UNCERTAINTY,
    ) -> "Propensity":
        """Position r is examined with probability r^-eta, down to `depth` (at most 1,000)."""
        if not 0 <= eta <= MAX_ETA:
            raise UsageError(f"eta must be between 0 and {MAX_ETA}, not {eta}.")
        curve = np.arange(1.0, checked_depth(depth) + 1) ** -eta
        ends = (f"eta {eta + uncertainty:g}", f"eta {max(eta - uncertainty, 0):g}")
        return cls._given(curve, f"eta {eta:g}", () if measured else ends, uncertainty)

    @classmethod
    def from_table(
        cls,
        values: Sequence[float] | Floats,
        *,
        depth: int | None = None,
        measured: bool = False,
        uncertainty: float = ETA_UNCERTAINTY,
    ) -> "Propensity":
        """Position r is examined with probability `values[r - 1]`."""
        curve = np.asarray(values, float)
        if curve.ndim != 1 or not len(curve) or not np.all((curve > 0) & (curve <= 1)):
            raise UsageError("Give one propensity per position, each above 0 and at most 1.")
        ends = () if measured else ("a steeper curve", "a flatter curve")
        return cls._given(curve[: checked_depth(depth)], "a table", ends, uncertainty)

    @classmethod
    def cascade(cls) -> "Propensity":
        """Users read downwards: a document is examined if none above it was clicked."""
        return cls(table=SCHEMA.empty_table(), source="the cascade model", click_model="cascade")

    @classmethod
    def estimate(
        cls,
        log: Any,
        *,
        method: Method = "harvest",
        by: str | Sequence[str] = (),
        depth: int | None = None,
        queries: Any = None,
        features: Any = None,
        **columns: str,
    ) -> "Propensity":
        """Estimate the curve from the documents that a log shows at more than one position.

        Each combination of the `by` columns, of the log or of `queries`, gets its own curve.
        `regression_em` needs `features`. A log in which too little moves raises `DataError`.
        `columns` rename the log's, as in `estimate`.
        """
        from ranklens_pipeline.offpolicy.fitting import identified_curves

        cut = (by,) if isinstance(by, str) else tuple(by)
        statistics = sources.statistics(log, cut, cascade=False, **columns)
        return identified_curves(statistics, method, cut, depth, queries, features)

    @classmethod
    def _given(cls, curve: Floats, what: str, ends: tuple[str, ...], off: float) -> "Propensity":
        tilt = np.arange(1.0, len(curve) + 1) ** (off if ends else 0)
        table = curve_table(OVERALL, curve, curve / tilt, np.minimum(curve * tilt, curve.max()))
        return cls(table=table, source=f"{'given' if ends else 'measured'} as {what}", ends=ends)

    @property
    def segments(self) -> pa.Array:
        """The key of each curve."""
        return pc.unique(self.table["segment"])

    def curves(self, column: str = "propensity") -> Floats:
        """Return a column as (segments, positions), with 0 where a curve has ended."""
        segment = positions_in(self.table["segment"], self.segments)
        position = self.table["position"].to_numpy()
        curves = np.zeros((len(self.segments), position.max(initial=0)))
        curves[segment, position - 1] = self.table[column].to_numpy()
        return curves

    def down_to(self, depth: int) -> "Propensity":
        """Return the curves without the positions below `depth`."""
        covariance = None if self.covariance is None else self.covariance[:, :depth, :depth]
        table = self.table.filter(pc.less_equal(self.table["position"], depth))
        return replace(self, table=table, covariance=covariance)

    def at_ends(self) -> dict[str, "Propensity"]:
        """Return the curve at each end of its range, by name."""
        place = SCHEMA.get_field_index("propensity")
        return {
            name: replace(self, table=self.table.set_column(place, "propensity", self.table[end]))
            for name, end in zip(self.ends, ("ci_low", "ci_high"), strict=False)
        }


def checked_depth(depth: int | None, default: int = MAX_DEPTH) -> int:
    if depth is not None and not 1 <= depth <= MAX_DEPTH:
        raise UsageError(f"depth must be between 1 and {MAX_DEPTH:,}, not {depth}.")
    return depth or default


def curve_table(segment: str, curve: Floats, low: Floats, high: Floats) -> pa.Table:
    columns = [[segment] * len(curve), np.arange(1, len(curve) + 1), curve, low, high]
    return pa.table(columns, schema=SCHEMA)
