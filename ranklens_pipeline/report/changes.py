"""The rows of a comparison that matter most, each read together with the gate's finding."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.gate.readings import Basis
from ranklens_pipeline.report.blocks import Tag, Tone
from ranklens_pipeline.report.charts import Mark
from ranklens_pipeline.report.wording import defined, places_for
from ranklens_pipeline.segments import OVERALL, segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.gate import Decision
    from ranklens_pipeline.stats import Comparison

LEGEND: dict[Tone, str] = {"good": "better", "bad": "worse", "plain": "no clear change"}
GUARD_TAGS = {
    "blocked": Tag("blocks the release", "bad"),
    "suspect": Tag("may be worse", "warn"),
    "unproven": Tag("not shown safe", "warn"),
    "passed": Tag("shown safe", "good"),
    "no_harm_found": Tag("no harm found"),
    "untested": Tag("too few queries"),
}


@dataclass(frozen=True)
class Change:
    """One metric in one segment."""

    row: dict[str, Any]
    is_quality: bool
    significant: bool
    blocks: bool
    blocks_by_traffic: bool
    """The block rests on the change weighted by traffic, which the plain mean may not show."""
    margin: float | None

    @property
    def label(self) -> str:
        return segment_label(self.row["segment"])

    @property
    def places(self) -> int:
        low, high = self.row["ci_low"], self.row["ci_high"]
        return places_for((high - low) / 2 if defined(low) and defined(high) else None)

    @property
    def tag(self) -> Tag:
        if self.blocks_by_traffic:
            return Tag("blocks, by traffic", "bad")
        if self.blocks:
            return GUARD_TAGS["blocked"]
        if not defined(self.row["q_value"]):
            return GUARD_TAGS["untested"]
        if self.significant and not self.is_quality:
            return Tag("higher" if self.row["delta"] > 0 else "lower")
        tone: Tone = "plain" if not self.significant else "good" if self.row["delta"] > 0 else "bad"
        return Tag(LEGEND[tone], tone)

    @property
    def mark(self) -> Mark:
        limit = -self.margin if defined(self.margin) else None
        row = self.row
        return Mark(self.label, row["delta"], row["ci_low"], row["ci_high"], self.tag.tone, limit)


def where(table: pa.Table, **values: Any) -> pa.Table:
    for column, value in values.items():
        table = table.filter(pc.equal(table[column], value))
    return table


def leading_metrics(comparison: Comparison) -> tuple[str, ...]:
    """Metrics of the labels, such as judged@k, lead only where nothing else was asked for."""
    return comparison.quality_metrics or comparison.metrics


def key_changes(
    comparison: Comparison, metric: str, decision: Decision | None = None, *, limit: int
) -> list[Change]:
    """Return all queries, then at most `limit - 1` segments, grouped by cut and worst first.

    Where not all fit, those that block come first, then clear losses, clear gains, and the rest
    by their part in the overall change.
    """
    table = where(comparison.table, metric=metric)
    margin = np.full(table.num_rows, np.nan)
    blocks = by_traffic = np.zeros(table.num_rows, bool)
    if decision is not None:
        guards = where(decision.table, metric=metric)
        guards = guards.take(pc.index_in(table["segment"], guards["segment"].combine_chunks()))
        margin = guards["margin"].to_numpy()
        blocks = guards["status"].to_numpy() == "blocked"
        by_traffic = blocks & (guards["basis"].to_numpy() == Basis.TRAFFIC.value)
    delta, share = (table[name].to_numpy() for name in ("delta", "contribution"))
    significant = table["q_value"].to_numpy() <= 1 - comparison.method["confidence"]
    overall = pc.equal(table["segment"], OVERALL).to_numpy()

    size = np.abs(np.where(significant | blocks, delta, share))
    chosen = np.lexsort((-size, ~significant, ~(significant & (delta < 0)), ~blocks, ~overall))
    chosen = chosen[:limit]
    changes = [
        Change(
            row,
            metric in comparison.quality_metrics,
            *(column[index].item() for column in (significant, blocks, by_traffic, margin)),
        )
        for index, row in zip(chosen, table.take(chosen).to_pylist(), strict=True)
    ]

    if table.num_rows <= limit:
        return sorted(changes, key=lambda change: by_cut(change.row))
    changes.sort(key=lambda change: worst_first(change.row))
    return sorted(
        changes, key=lambda change: change.row["segment"] != OVERALL and not change.blocks
    )


def worst_first(row: dict[str, Any]) -> tuple[Any, ...]:
    return row["segment"] != OVERALL, row["delta"] if defined(row["delta"]) else 0


def by_cut(row: dict[str, Any]) -> tuple[Any, ...]:
    cut = list(json.loads(row["segment"]))
    return len(cut), cut, *worst_first(row)


def guard_marks(decision: Decision, *, limit: int) -> list[Mark]:
    """Return the most alarming guards, each with its lower bound and the loss that it allows."""
    return [
        Mark(
            f"{row['metric']}, {segment_label(row['segment'])}",
            row["delta"],
            row["lower_bound"],
            tone=GUARD_TAGS[row["status"]].tone,
            limit=-row["margin"] if defined(row["margin"]) else None,
        )
        for row in decision.table.slice(0, limit).to_pylist()
    ]
