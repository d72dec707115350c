"""The verdict on one set of readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ranklens_pipeline.gate.readings import Basis, Reading
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.segments import OVERALL
from ranklens_pipeline.stats.corrections import holm


def look_level(alpha: float, look: int) -> float:
    """Return one look's share of the error budget: 1/2, 1/6, 1/12 and so on, which sum to 1."""
    return alpha / (look * (look + 1))


class Status(StrEnum):
    """How a guard stands in a segment, the most alarming first."""

    BLOCKED = "blocked"
    SUSPECT = "suspect"
    UNPROVEN = "unproven"
    PASSED = "passed"
    NO_HARM_FOUND = "no_harm_found"
    UNTESTED = "untested"


@dataclass(frozen=True, slots=True)
class Ruling:
    reading: Reading
    p_harm: float
    """Holm-adjusted over every guard and segment."""
    status: Status


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    rulings: list[Ruling]
    rises: list[tuple[Reading, float]]
    """The metrics of `improve`, each with its Holm-adjusted p-value."""
    lacks_rise: bool


def apply_rule(
    readings: Sequence[Reading], improve: Sequence[str], alpha: float, look: int
) -> Outcome:
    level = look_level(alpha, look)
    p_harm = holm(np.array([reading.p_fall for reading in readings])).tolist()
    rulings = [
        Ruling(reading, p, _status(reading, p, level, look_level(alpha, 1)))
        for reading, p in zip(readings, p_harm, strict=True)
    ]
    goals = [
        reading
        for reading in readings
        if reading.segment == OVERALL
        and reading.metric in improve
        and reading.basis in (Basis.LABELS, Basis.CLICKS)
    ]
    p_rise = holm(np.array([goal.p_rise for goal in goals])).tolist()
    lacks_rise = bool(improve) and not any(p <= level for p in p_rise)
    statuses = {ruling.status for ruling in rulings}
    if Status.BLOCKED in statuses:
        verdict = Verdict.BLOCK
    elif lacks_rise or statuses & {Status.SUSPECT, Status.UNPROVEN}:
        verdict = Verdict.INCONCLUSIVE
    else:
        verdict = Verdict.SHIP
    return Outcome(verdict, rulings, list(zip(goals, p_rise, strict=True)), lacks_rise)


def _status(reading: Reading, p_harm: float, level: float, first_level: float) -> Status:
    fell_too_far = reading.delta < -reading.margin
    if fell_too_far and p_harm <= level and reading.can_block:
        return Status.BLOCKED
    # Later looks block less readily. Harm that a first look would block must not ship by waiting.
    if fell_too_far and p_harm <= first_level:
        return Status.SUSPECT
    if reading.must_clear and reading.basis is Basis.TRAFFIC:
        # A few head queries carry the traffic, so no bound would ever clear; their loss is real.
        return Status.SUSPECT if fell_too_far else Status.PASSED
    if reading.must_clear:
        is_clear = reading.lower_bound > -reading.margin and not reading.obstacle
        return Status.PASSED if is_clear else Status.UNPROVEN
    return Status.UNTESTED if math.isnan(p_harm) else Status.NO_HARM_FOUND
