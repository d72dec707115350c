"""What the labels say about each guard in each segment."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranklens_pipeline.config.gate import GateSettings, margin_size
from ranklens_pipeline.gate.guards import Guards
from ranklens_pipeline.gate.readings import Basis, Reading, Sampling, absent, too_few
from ranklens_pipeline.stats.means import one_sided_tests
from ranklens_pipeline.stats.paired import MIN_SEGMENT, Paired


def label_readings(
    paired: Paired, guards: Guards, settings: GateSettings, level: float
) -> list[Reading]:
    """Read every guarded metric in every segment, by count and, if it is known, by traffic."""
    readings = {reading.place: reading for reading in _tests(paired, guards, Basis.LABELS)}
    metrics = [metric for metric in paired.metrics if metric in guards.margins]
    for segment in guards.protected:
        if segment in paired.segments:
            tested = [readings[metric, segment] for metric in metrics]
            bounded = _with_bounds(tested, paired, segment, settings, level)
        else:
            bounded = [absent(metric, segment, Basis.LABELS) for metric in metrics]
        readings |= {reading.place: reading for reading in bounded}

    others: list[Reading] = []
    if paired.traffic is not None:
        others += _tests(paired, guards, Basis.TRAFFIC)
    if paired.gold is not None:
        cheap = _tests(paired.without_gold(), guards, Basis.CHEAP)
        others += (reading for reading in cheap if _leaves_doubt(readings[reading.place]))
    return [*readings.values(), *others]


def _leaves_doubt(on_gold: Reading) -> bool:
    """Cheap labels may raise a doubt only where gold has not put it to rest."""
    return math.isnan(on_gold.p_fall) or on_gold.delta < -on_gold.margin


def _tests(paired: Paired, guards: Guards, basis: Basis) -> Iterator[Reading]:
    weighted = basis is Basis.TRAFFIC
    estimate, sizes = paired.delta(weighted=weighted), paired.n_tested()
    p_values = np.where(
        sizes[:, None] < MIN_SEGMENT, np.nan, one_sided_tests(estimate, paired.spans)
    )
    figures = np.stack([paired.baseline(weighted=weighted), estimate.value, *p_values], axis=-1)
    for column, metric in enumerate(paired.metrics):
        if metric not in guards.margins:
            continue
        rows = zip(paired.segments, sizes.tolist(), figures[:, column].tolist(), strict=True)
        for segment, size, (baseline, delta, p_fall, p_rise) in rows:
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
                must_clear=basis is not Basis.CHEAP and segment in guards.protected,
            )


def _with_bounds(
    tested: list[Reading], paired: Paired, segment: str, settings: GateSettings, level: float
) -> list[Reading]:
    inside = paired.only(paired.segments.index(segment))
    estimate = inside.delta().padded(paired.spans)
    if settings.bound == "gaffke":
        bounds, worst = inside.lower_bounds(level), -inside.worst_differences()[0]
    else:
        bounds, worst = estimate.lower(level)[0], np.zeros(len(paired.metrics))
    unit = "queries" if paired.gold is None else "gold queries"
    size, total = int(inside.n_tested()[0]), int(paired.n_tested()[0])
    columns = (paired.metrics.index(reading.metric) for reading in tested)
    return [
        replace(
            reading,
            lower_bound=float(bounds[column]),
            obstacle=too_few(size, settings.min_queries, unit),
            sampling=Sampling(
                unit=unit,
                size=size,
                total=total,
                least=settings.min_queries,
                deviation=float(estimate.deviation[0, column]),
                worst=float(worst[column]),
            ),
        )
        for reading, column in zip(tested, columns, strict=True)
    ]
