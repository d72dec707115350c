"""The rule, applied under every reading of the evidence that might be the true one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from ranklens_pipeline.config.gate import REWARD, GateSettings
from ranklens_pipeline.gate.guards import Guards
from ranklens_pipeline.gate.readings import Basis, Reading, label_readings, reward_readings
from ranklens_pipeline.gate.rule import Outcome, apply_rule, look_level
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.segments import OVERALL

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence
    from ranklens_pipeline.stats.comparison import Comparison

_UNSHOWN = {
    "they are left out": "",
    "they count against the candidate": "_worst",
    "they count for the candidate": "_best",
}


class Scenario(NamedTuple):
    """One assumption about each thing that the evidence leaves open, as the end of a sentence."""

    unjudged: str
    propensity: str
    unshown: str


@dataclass(frozen=True)
class Evidence:
    comparison: Comparison | None
    imputed: Comparison | None
    rewards: RewardEvidence | None


def outcomes(
    evidence: Evidence, guards: Guards, settings: GateSettings, look: int
) -> dict[Scenario, Outcome]:
    """Decide under each scenario. The first one takes the evidence at face value."""
    level = look_level(settings.alpha, look)
    comparisons = {
        "they are irrelevant": evidence.comparison,
        "they are as good as the judged ones": evidence.imputed,
    }
    labels = {
        unjudged: label_readings(comparison.paired, guards, settings, level)
        for unjudged, comparison in comparisons.items()
        if comparison is not None
    }
    clicks = (
        click_readings(evidence.rewards, guards, settings, level)
        if REWARD in guards.margins
        else {}
    )
    return {
        Scenario(unjudged, *assumed): apply_rule(
            [*judged, *clicked], guards.improve, alpha=settings.alpha, look=look
        )
        for (unjudged, judged), (assumed, clicked) in itertools.product(
            (labels or {"": []}).items(), (clicks or {("", ""): []}).items()
        )
    }


def click_readings(
    rewards: RewardEvidence | None, guards: Guards, settings: GateSettings, level: float
) -> dict[tuple[str, str], list[Reading]]:
    """Read the clicks for each propensity and each way of crediting unshown documents."""
    if rewards is None:
        return {}
    if rewards.refusal or not rewards.table.num_rows:
        obstacle = f"the clicks allow no estimate. {rewards.refusal or ''}".rstrip(". ")
        refused = Reading(
            metric=REWARD, segment=OVERALL, basis=Basis.CLICKS, must_clear=True, obstacle=obstacle
        )
        return {("", ""): [refused]}
    curves = rewards.table["propensity"].to_numpy()
    return {
        (curve, unshown): reward_readings(
            rewards.table.filter(pa.array(curves == curve)), credit, guards, settings, level
        )
        for curve in dict.fromkeys(curves)
        for unshown, credit in _UNSHOWN.items()
    }


def agreed_verdict(by_scenario: dict[Scenario, Outcome]) -> Verdict:
    verdicts = {outcome.verdict for outcome in by_scenario.values()}
    return verdicts.pop() if len(verdicts) == 1 else Verdict.INCONCLUSIVE


def disagreements(by_scenario: dict[Scenario, Outcome]) -> dict[str, dict[str, Verdict]]:
    """Return each open question that alone changes the verdict, with the verdict per answer."""
    found: dict[str, dict[str, Verdict]] = {}
    for question, scenario in itertools.product(Scenario._fields, by_scenario):
        verdicts = {
            getattr(other, question): outcome.verdict
            for other, outcome in by_scenario.items()
            if other._replace(**{question: ""}) == scenario._replace(**{question: ""})
        }
        if len(set(verdicts.values())) > 1:
            found.setdefault(question, verdicts)
    return found
