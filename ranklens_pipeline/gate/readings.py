"""Labels and clicks, reduced to what the rule needs to know about a guard in a segment."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from ranklens_pipeline.config.gate import REWARD, GateSettings, margin_size
from ranklens_pipeline.gate.guards import Guards
from ranklens_pipeline.stats.means import Estimate
from ranklens_pipeline.stats.paired import MIN_SEGMENT, Paired

if TYPE_CHECKING:
    import pyarrow as pa


class Basis(StrEnum):
    """What a reading was measured on."""

    LABELS = "labels"
    TRAFFIC = "traffic-weighted labels"
    CHEAP = "cheap labels alone"
    CLICKS = "clicks"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """What more evidence would do to a bound."""

    unit: str
    size: int
    """The units in this segment."""
    total: int
    """The units in all."""
    deviation: float
    worst: float = 0
    """The loss that the bound allows one unseen unit."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """One guard in one segment. What could not be measured is NaN, and never passes."""

    metric: str
    segment: str
    basis: Basis
    n_queries: int = 0
    delta: float = math.nan
    margin: float = math.nan
    p_fall: float = math.nan
    p_rise: float = math.nan
    can_block: bool = True
    """False for evidence that is only good enough to withhold a `ship`."""
    must_clear: bool = False
    lower_bound: float = math.nan
    sampling: Sampling | None = None
    obstacle: str = ""
    """Why there is no bound, as the end of a sentence."""


def label_readings(
    paired: Paired, guards: Guards, settings: GateSettings, level: float
) -> list[Reading]:
    """Read every guarded metric in every segment, by count and, if it is known, by traffic."""
    readings = {
        (reading.metric, reading.segment): reading
        for reading in _tests(paired, guards, Basis.LABELS)
    }
    for segment in guards.protected:
        for metric, bound in _bounds(paired, segment, settings, level).items():
            if metric in guards.margins:
                absent = Reading(metric=metric, segment=segment, basis=Basis.LABELS)
                found = readings.get((metric, segment), absent)
                readings[metric, segment] = replace(found, must_clear=True, **bound)
    others: list[Reading] = []
    if paired.traffic is not None:
        others += _tests(paired, guards, Basis.TRAFFIC)
    if paired.gold is not None:
        # Cheap labels may raise a doubt only where gold has not put it to rest.
        others += (
            cheap
            for cheap in _tests(paired.without_gold(), guards, Basis.CHEAP)
            if _leaves_doubt(readings[cheap.metric, cheap.segment])
        )
    return [*readings.values(), *others]


def _leaves_doubt(reading: Reading) -> bool:
    return math.isnan(reading.p_fall) or reading.delta < -reading.margin


def _tests(paired: Paired, guards: Guards, basis: Basis) -> Iterator[Reading]:
    weighted = basis is Basis.TRAFFIC
    estimate = paired.delta(weighted=weighted).padded(paired.spans)
    sizes = paired.n_tested()
    untested = np.where(sizes < MIN_SEGMENT, np.nan, 0)[:, None]
    figures = np.stack(
        [
            paired.baseline(weighted=weighted),
            estimate.value,
            estimate.p_fall + untested,
            estimate.p_rise + untested,
        ],
        axis=-1,
    )
    for column, metric in enumerate(paired.metrics):
        if metric not in guards.margins:
            continue
        for segment, size, (baseline, delta, p_fall, p_rise) in zip(
            paired.segments, sizes.tolist(), figures[:, column].tolist(), strict=True
        ):
            yield Reading(
                metric=metric,
                segment=segment,
                basis=basis,
                n_queries=size,
                delta=delta,
                margin=margin_size(guards.margin(metric, segment), baseline),
                p_fall=p_fall,
                p_rise=p_rise,
                can_block=basis is not Basis.CHEAP,
                must_clear=weighted and segment in guards.protected,
            )


def _bounds(
    paired: Paired, segment: str, settings: GateSettings, level: float
) -> dict[str, dict[str, Any]]:
    """Return the fields that a protected segment's readings gain, by metric."""
    unit = "queries" if paired.gold is None else "gold queries"
    if segment not in paired.segments:
        return {metric: {"obstacle": _ABSENT} for metric in paired.metrics}
    inside = paired.only(paired.segments.index(segment))
    size, total = int(inside.n_tested()[0]), int(paired.n_tested()[0])
    estimate = inside.delta().padded(paired.spans)
    if settings.bound == "gaffke":
        bounds, worst = inside.lower_bounds(level), -inside.worst_differences()[0]
    else:
        bounds, worst = estimate.lower(level)[0], np.zeros(len(paired.metrics))
    return {
        metric: {
            "lower_bound": float(bounds[column]),
            "obstacle": _too_few(size, unit, settings),
            "sampling": Sampling(
                unit=unit,
                size=size,
                total=total,
                deviation=float(estimate.deviation[0, column]),
                worst=float(worst[column]),
            ),
        }
        for column, metric in enumerate(paired.metrics)
    }


_ABSENT = "no query is in that segment"


def _too_few(size: int, unit: str, settings: GateSettings) -> str:
    if size >= settings.min_queries:
        return ""
    return f"it takes at least {settings.min_queries} {unit}, not {size}"


def reward_readings(
    table: pa.Table, credit: str, guards: Guards, settings: GateSettings, level: float
) -> list[Reading]:
    """Read one propensity's rows of `RewardEvidence`, in the columns that end with `credit`."""
    delta, std_error, ess = (
        table[name].to_numpy()[:, None] for name in (f"delta{credit}", f"std_error{credit}", "ess")
    )
    estimate = Estimate(delta, std_error, np.where(ess >= 2, ess, np.nan))
    figures = np.hstack([delta, std_error, estimate.p_fall, estimate.p_rise, estimate.lower(level)])
    rows = table.to_pylist()
    total = max((row["n_impressions"] for row in rows), default=0)
    readings = {
        segment: Reading(
            metric=REWARD, segment=segment, basis=Basis.CLICKS, must_clear=True, obstacle=_ABSENT
        )
        for segment in guards.protected
    }
    for row, (change, error, p_fall, p_rise, bound) in zip(rows, figures.tolist(), strict=True):
        segment, size = row["segment"], row["n_impressions"]
        baseline = math.nan if row["baseline"] is None else row["baseline"]
        must_clear, thinness = segment in guards.protected, _too_thin(row["ess"], settings)
        readings[segment] = Reading(
            metric=REWARD,
            segment=segment,
            basis=Basis.CLICKS,
            n_queries=row["n_queries"],
            delta=change,
            margin=margin_size(guards.margin(REWARD, segment), baseline),
            p_fall=p_fall,
            p_rise=math.nan if thinness else p_rise,
            can_block=not thinness,
            must_clear=must_clear,
            lower_bound=bound if must_clear else math.nan,
            sampling=Sampling(
                unit="impressions", size=size, total=total, deviation=error * math.sqrt(size)
            ),
            obstacle=_too_few(row["n_queries"], "queries", settings) or thinness,
        )
    return list(readings.values())


def _too_thin(ess: float | None, settings: GateSettings) -> str:
    if ess is not None and ess >= settings.min_ess:
        return ""
    size = np.nan_to_num(ess or 0)
    return f"the clicks have an effective sample size of {size:.0f}, under {settings.min_ess:g}"
