"""The rule, applied under every reading of the evidence that might be the true one."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ranklens_pipeline.config.gate import REWARD, GateSettings
from ranklens_pipeline.gate.click_readings import click_readings
from ranklens_pipeline.gate.guards import Guards
from ranklens_pipeline.gate.label_readings import label_readings
from ranklens_pipeline.gate.rule import Outcome, Ruling, Status, apply_rule, look_level
from ranklens_pipeline.gate.verdict import Verdict

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence
    from ranklens_pipeline.stats import Comparison

_ALARM = {status: rank for rank, status in enumerate(Status)}


class Scenario(NamedTuple):
    """An answer to each question that the evidence leaves open, as the end of a sentence."""

    unjudged: str
    propensity: str
    unshown: str


@dataclass(frozen=True, kw_only=True)
class Look:
    """One look at the evidence. Its verdict is the one on which every scenario agrees."""

    settings: GateSettings
    number: int = 1
    comparison: Comparison | None = None
    imputed: Comparison | None = None
    rewards: RewardEvidence | None = None

    @property
    def level(self) -> float:
        return look_level(self.settings.alpha, self.number)

    @cached_property
    def guards(self) -> Guards:
        labels = self.comparison
        metrics, quality = (labels.metrics, labels.quality_metrics) if labels else ((), ())
        return Guards.resolve(self.settings, metrics, quality, has_rewards=self.rewards is not None)

    @cached_property
    def outcomes(self) -> dict[Scenario, Outcome]:
        """The first scenario takes the evidence at face value."""
        comparisons = {
            "they are irrelevant": self.comparison,
            "they are as good as the judged ones": self.imputed,
        }
        labels = {
            unjudged: label_readings(comparison.paired, self.guards, self.settings, self.level)
            for unjudged, comparison in comparisons.items()
            if comparison is not None
        }
        clicks = {}
        if self.rewards is not None and REWARD in self.guards.margins:
            clicks = click_readings(self.rewards, self.guards, self.settings, self.level)
        return {
            Scenario(unjudged, *assumed): apply_rule(
                [*judged, *clicked], self.guards.improve, self.settings.alpha, self.number
            )
            for unjudged, judged in (labels or {"": []}).items()
            for assumed, clicked in (clicks or {("", ""): []}).items()
        }

    @property
    def at_face_value(self) -> Outcome:
        return next(iter(self.outcomes.values()))

    @property
    def verdict(self) -> Verdict:
        verdicts = {outcome.verdict for outcome in self.outcomes.values()}
        return verdicts.pop() if len(verdicts) == 1 else Verdict.INCONCLUSIVE

    @cached_property
    def disagreements(self) -> dict[str, dict[str, Verdict]]:
        """Each question that alone changes the verdict, with the verdict under each answer."""
        found: dict[str, dict[str, Verdict]] = {}
        for question, scenario in itertools.product(Scenario._fields, self.outcomes):
            verdicts = {
                getattr(other, question): outcome.verdict
                for other, outcome in self.outcomes.items()
                if other._replace(**{question: ""}) == scenario._replace(**{question: ""})
            }
            if len(set(verdicts.values())) > 1:
                found.setdefault(question, verdicts)
        return found

    @cached_property
    def rulings(self) -> list[Ruling]:
        """The most alarming ruling on each guard and segment, the most alarming first."""
        kept: dict[tuple[str, str], Ruling] = {}
        blocking = self._blocking_places()
        for outcome in self.outcomes.values():
            for ruling in outcome.rulings:
                place = ruling.reading.place
                if ruling.status is Status.BLOCKED and place not in blocking:
                    ruling = replace(ruling, status=Status.SUSPECT)
                kept[place] = _harsher(kept.get(place, ruling), ruling)
        return sorted(kept.values(), key=_urgency)

    def _blocking_places(self) -> set[tuple[str, str]]:
        if self.verdict is not Verdict.BLOCK:
            return set()
        blocked = [
            {ruling.reading.place for ruling in outcome.rulings if ruling.status is Status.BLOCKED}
            for outcome in self.outcomes.values()
        ]
        # Scenarios can agree to block without agreeing where.
        return set.intersection(*blocked) or blocked[0]


def _harsher(first: Ruling, second: Ruling) -> Ruling:
    """Between equals keep the first's figures, which the other tables show, and the lower bound."""
    if first.status is not second.status:
        return min(first, second, key=lambda ruling: _ALARM[ruling.status])
    bound = second.reading.lower_bound
    if bound < first.reading.lower_bound:
        return replace(first, reading=replace(first.reading, lower_bound=bound))
    return first


def _urgency(ruling: Ruling) -> tuple[int, float]:
    reading = ruling.reading
    is_bounded = ruling.status in (Status.UNPROVEN, Status.PASSED)
    closeness = reading.lower_bound + reading.margin if is_bounded else reading.p_fall
    return _ALARM[ruling.status], -math.inf if math.isnan(closeness) else closeness
