"""How much more evidence an inconclusive verdict needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ranklens_pipeline.gate.readings import Reading, Sampling
from ranklens_pipeline.stats.gaffke import gaffke_reach
from ranklens_pipeline.stats.means import missing_variance
from ranklens_pipeline.stats.power import POWER

_GROWTH = np.geomspace(1, 1e7, 700)


@dataclass(frozen=True, kw_only=True)
class Plan:
    unit: str
    present: int
    needed: int
    if_gain_holds: int | None = None
    confirms_rise: bool = False


def plan_margins(bounded: Sequence[Reading], *, level: float) -> Plan | None:
    """Plan for readings of one unit to clear their margins together.

    A gain that has not been proved is not counted on, since a lucky sample would promise too
    few queries. The guards share the chance of a miss (Schultzberg et al. 2024).
    """
    sampled = [(reading, reading.sampling) for reading in bounded if reading.sampling]
    if len(sampled) < len(bounded):
        return None
    power = 1 - (1 - POWER) / len(sampled)

    def needed(gains: Sequence[float]) -> int | None:
        totals = [
            _total(sampling, reading.margin + gain, level, power)
            for (reading, sampling), gain in zip(sampled, gains, strict=True)
        ]
        return None if None in totals else max(filter(None, totals))

    cautious = needed([max(0, reading.lower_bound) for reading, _ in sampled])
    hopeful = needed([reading.delta for reading, _ in sampled])
    if cautious is None:
        return None
    first = sampled[0][1]
    is_worth_saying = hopeful is not None and hopeful < cautious / 2
    return Plan(
        unit=first.unit,
        present=first.total,
        needed=cautious,
        if_gain_holds=hopeful if is_worth_saying else None,
    )


def plan_rise(goals: Sequence[Reading], *, level: float) -> Plan | None:
    """Plan for the most promising metric of `improve` to rise significantly."""
    rising = [goal for goal in goals if goal.delta > 0 and not math.isnan(goal.p_rise)]
    best = min(rising, key=lambda goal: goal.p_rise, default=None)
    if best is None or best.sampling is None:
        return None
    variance = best.sampling.deviation**2 + missing_variance(best.delta, best.sampling.worst)
    sampling = replace(best.sampling, worst=0, deviation=math.sqrt(variance))
    needed = _total(sampling, best.delta, level / len(goals), POWER)
    if needed is None:
        return None
    return Plan(unit=sampling.unit, present=sampling.total, needed=needed, confirms_rise=True)


def _total(sampling: Sampling, room: float, level: float, power: float) -> int | None:
    """Return the total sample at which a bound lies within `room` of the truth, with `power`.

    A segment is taken to keep its share of the total. The answer is rounded up to two digits.
    """
    sizes = max(sampling.size + 1, sampling.least) * _GROWTH
    luck = ndtri(power) * sampling.deviation / np.sqrt(sizes)
    is_enough = gaffke_reach(sampling.deviation, sampling.worst, sizes, level) + luck <= room
    if not is_enough.any():
        return None
    total = sizes[is_enough.argmax()] * sampling.total / sampling.size
    step = 10 ** max(int(math.log10(total)) - 1, 0)
    return int(math.ceil(total / step) * step)
