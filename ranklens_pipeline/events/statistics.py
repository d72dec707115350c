"""The small aggregates of an impression log, which estimates and monitoring read in its place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events import schemas
from ranklens_pipeline.events.templates import render_steps
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import MISSING
from ranklens_pipeline.storage.engines import Engine, Step
from ranklens_pipeline.storage.engines.dialects import Dialect


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClickStatistics(Result):
    """Sums by day, serving ranker, segment and query.

    `table` has a row for each document and position besides; `traffic` sums whole impressions.
    """

    traffic: pa.Table
    segments: tuple[str, ...] = ()

    @staticmethod
    def combine(days: Iterable[ClickStatistics]) -> ClickStatistics:
        """Put days together. A day that lacks a segment column has no value in it."""
        parts = list(days)
        if not parts:
            raise DataError("There is no day of click statistics to read.")
        segments = tuple(dict.fromkeys(name for part in parts for name in part.segments))

        def stacked(tables: list[pa.Table]) -> pa.Table:
            whole = pa.concat_tables(tables, promote_options="default")
            for name in segments:
                whole = whole.set_column(
                    whole.column_names.index(name), name, whole[name].fill_null(MISSING)
                )
            return whole

        counts: dict[str, Any] = {}
        for part in parts:
            _add(counts, part.counts)
        return ClickStatistics(
            table=stacked([part.table for part in parts]),
            traffic=stacked([part.traffic for part in parts]),
            segments=segments,
            counts=counts,
        )


def _add(totals: dict[str, Any], counts: dict[str, Any]) -> None:
    for name, count in counts.items():
        if isinstance(count, dict):
            _add(totals.setdefault(name, {}), count)
        else:
            totals[name] = totals.get(name, 0) + count


def aggregate_steps(
    dialect: Dialect, cuts: Sequence[str], *, cascade: bool = True, checked: bool = False
) -> list[Step]:
    """Return the steps from impression_log to click_statistics and traffic."""
    quoted = [dialect.quote(name) for name in cuts]
    values = {
        "cuts": ", ".join(quoted),
        "cut_columns": quoted,
        "cascade": cascade,
        "checked": checked,
    }
    return render_steps("aggregates", dialect, **values)


def aggregate_day(
    engine: Engine, log_steps: Sequence[Step], segments: Sequence[str], day: date
) -> tuple[pa.Table, pa.Table]:
    """Return the click statistics and the traffic of one day's log, in the order of their keys."""
    cuts = ["ranker", *segments]
    with engine.prepared([*log_steps, *aggregate_steps(engine.dialect, cuts)]) as steps:

        def fetched(name: str, measures: list[pa.Field], keys: list[str]) -> pa.Table:
            order = ", ".join(f"{engine.dialect.quote(key)} NULLS LAST" for key in (*cuts, *keys))
            rows = engine.fetch(steps, f"SELECT * FROM {name} ORDER BY {order}")
            schema = schemas.with_cuts(measures, segments)
            table = pa.table([pa.repeat(day, rows.num_rows), *rows.columns], names=schema.names)
            return table.cast(schema)

        return (
            fetched(
                "click_statistics",
                [*schemas.STATISTICS, *schemas.CASCADE],
                ["query_id", "position", "doc_id"],
            ),
            fetched("traffic", [*schemas.TRAFFIC], ["query_id"]),
        )
