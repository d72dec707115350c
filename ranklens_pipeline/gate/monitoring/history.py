"""Days of traffic as arrays.

A cell is one crossing of all the segment columns, so every segment is a set of cells. Axes are
always in the order day, metric, then cell or segment.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.gate.monitoring.daily import METRICS, OnlineMetrics
from ranklens_pipeline.segments import MISSING, Cut, segment_key

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class History:
    """A row for each calendar day, in which a day without data has no impressions."""

    origin: date
    days: range
    """The rows from the first day with data to the last. Blank rows precede them, so that each
    has a full span of weeks to look back on."""
    impressions: Floats
    totals: Floats
    squares: Floats
    segments: list[str]
    """Their keys; the first is all traffic."""
    cut_of: NDArray[np.intp]
    membership: sparse.csr_array
    """Segments by cells."""

    @classmethod
    def of(cls, days: Sequence[OnlineMetrics], settings: MonitoringSettings) -> Self:
        """Lay out at least one day of traffic."""
        table = pa.concat_tables(day.cells for day in days)
        first = table["day"].to_numpy().min().item()
        origin = first - timedelta(weeks=settings.history_weeks + 1)
        rows = (table["day"].to_numpy() - np.datetime64(origin)).astype(np.intp)
        cells = table["segment"].combine_chunks().dictionary_encode()
        columns = cells.indices.to_numpy()
        shape = (rows.max() + 1, len(cells.dictionary))
        if len(np.unique(np.ravel_multi_index((rows, columns), shape))) < len(rows):
            raise UsageError("The online metrics hold a day twice. Give each day once.")

        def grid(name: str) -> Floats:
            values = np.zeros(shape)
            values[rows, columns] = table[name].to_numpy()
            return values

        cuts = dict.fromkeys(tuple(sorted(cut)) for day in days for cut in ((), *day.cuts))
        segments, cut_of, membership = _segments_of(cells.dictionary.to_pylist(), list(cuts))
        return cls(
            origin=origin,
            days=range((first - origin).days, shape[0]),
            impressions=grid("n_impressions"),
            totals=np.stack([grid(metric.total) for metric in METRICS.values()], axis=1),
            squares=np.stack([grid(metric.squares) for metric in METRICS.values()], axis=1),
            segments=segments,
            cut_of=cut_of,
            membership=membership,
        )

    def date_of(self, day: int) -> date:
        return self.origin + timedelta(days=int(day))

    def cells_of(self, segment: int) -> Mask:
        return np.asarray(self.membership[[segment]].toarray()[0] > 0)

    def by_segment(self, by_cell: Floats | Mask) -> Floats:
        """Sum the last axis over the cells of each segment."""
        sums = self.membership @ by_cell.reshape(-1, by_cell.shape[-1]).T
        return np.asarray(sums.T.reshape(*by_cell.shape[:-1], -1))

    def means(self, days: int | slice) -> Floats:
        """Return each metric as it was measured; NaN without traffic."""
        impressions = self.by_segment(self.impressions[days])
        return ratio(self.by_segment(self.totals[days]), impressions[..., None, :])


def ratio(numerator: Floats, denominator: Floats | NDArray[np.intp]) -> Floats:
    """Divide, giving NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def mean_of_known(values: Floats) -> Floats:
    """Return the mean over the first axis, of the values that are not NaN."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def _segments_of(
    cells: list[str], cuts: list[Cut]
) -> tuple[list[str], NDArray[np.intp], sparse.csr_array]:
    values = [json.loads(cell) for cell in cells]
    segments: list[str] = []
    cut_of: list[int] = []
    rows = []
    for number, cut in enumerate(cuts):
        keys = [segment_key({name: cell.get(name, MISSING) for name in cut}) for cell in values]
        distinct, indices = np.unique(keys, return_inverse=True)
        rows.append(len(segments) + indices)
        segments += distinct.tolist()
        cut_of += [number] * len(distinct)
    places = np.concatenate(rows), np.tile(np.arange(len(cells)), len(cuts))
    return segments, np.array(cut_of), sparse.csr_array((np.ones(len(places[0])), places))
