"""What to say about a look: why it ended as it did, and what to do next."""

from dataclasses import dataclass, replace

from ranklens_pipeline.config.gate import REWARD
from ranklens_pipeline.gate import wording
from ranklens_pipeline.gate.click_readings import click_readings
from ranklens_pipeline.gate.guards import REWARD_MARGIN, Guards
from ranklens_pipeline.gate.planning import Plan, plan_margins, plan_rise
from ranklens_pipeline.gate.readings import ABSENT, Basis
from ranklens_pipeline.gate.rule import Outcome, Status, look_level
from ranklens_pipeline.gate.scenarios import Look
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.segments import OVERALL


@dataclass(frozen=True)
class Advice:
    steps: tuple[str, ...] = ()
    queries_needed: int | None = None
    needs_labels: bool = False


def reasons(look: Look) -> tuple[str, ...]:
    """Return plain sentences, the most important first."""
    if look.verdict is Verdict.BLOCK:
        sentences = wording.concerns(look.rulings, Status.BLOCKED)
    elif look.verdict is Verdict.SHIP:
        sentences = wording.rises(look.at_face_value, look.level) + wording.assurances(look.rulings)
    else:
        no_rise = [outcome for outcome in look.outcomes.values() if outcome.lacks_rise]
        sentences = [
            *(wording.disagreement(*question) for question in look.disagreements.items()),
            *wording.concerns(look.rulings, Status.SUSPECT),
            *wording.concerns(look.rulings, Status.UNPROVEN),
            *map(wording.missing_rise, no_rise[:1]),
        ]
    sentences += _unguarded_fall(look)
    if look.number > 1:
        sentences.append(wording.later_look(look.number, look.level))
    return tuple(sentences)


def advice(look: Look) -> Advice:
    """Say where to look after a block, and what would settle an inconclusive."""
    if look.verdict is Verdict.SHIP:
        return Advice()
    if look.verdict is Verdict.BLOCK:
        return Advice((wording.investigate(look.rulings[0].reading),))
    questions, plans = _open_questions(look), _plans(look)
    steps = [wording.SETTLED_BY[question] for question in questions] or _first_step(look)
    steps += map(wording.more_evidence, plans)
    if look.comparison is not None and look.settings.bound != "padded_t":
        lenient = replace(look, settings=look.settings.model_copy(update={"bound": "padded_t"}))
        if lenient.verdict is Verdict.SHIP:
            steps.append(wording.PADDED_T_WOULD_PASS)
    return Advice(
        steps=tuple(steps or [wording.GATHER_MORE]),
        queries_needed=max(
            (plan.needed for plan in plans if plan.unit != "impressions"), default=None
        ),
        needs_labels="unjudged" in questions,
    )


def _open_questions(look: Look) -> list[str]:
    """Those that change the verdict, and those that leave a guard's change uncertain."""
    questions = set(look.disagreements)
    if look.rewards is not None and look.rewards.refusal and REWARD in look.guards.margins:
        questions.add("propensity")
    face = next(iter(look.outcomes))
    for scenario, outcome in look.outcomes.items():
        changed = [name for name, a, b in zip(face._fields, face, scenario, strict=True) if a != b]
        if len(changed) == 1 and _moves_past_a_margin(look.at_face_value, outcome):
            questions.update(changed)
    return [question for question in wording.SETTLED_BY if question in questions]


def _moves_past_a_margin(one: Outcome, other: Outcome) -> bool:
    before, after = (
        {(r.reading.basis, r.reading.place): r.reading for r in rulings if r.reading.must_clear}
        for rulings in (one.rulings, other.rulings)
    )
    return any(abs(after[key].delta - old.delta) > old.margin for key, old in before.items())


def _first_step(look: Look) -> list[str]:
    worst, outcome = look.rulings[0], look.at_face_value
    if worst.reading.obstacle == ABSENT:
        return [wording.CHECK_PROTECT]
    if worst.status is Status.SUSPECT:
        return [wording.look_closer(worst.reading)]
    if worst.reading.must_clear and worst.reading.delta < -worst.reading.margin:
        return [wording.beyond_evidence(worst.reading)]
    if outcome.lacks_rise and all(goal.delta <= 0 for goal, _ in outcome.rises):
        return [wording.NO_RISE_SEEN]
    return []


def _plans(look: Look) -> list[Plan]:
    level, outcome = look_level(look.settings.alpha, look.number + 1), look.at_face_value
    plans = []
    for basis in (Basis.LABELS, Basis.CLICKS):
        bounded = [r for r in outcome.rulings if r.reading.basis is basis and r.reading.must_clear]
        if any(ruling.status is Status.UNPROVEN for ruling in bounded):
            plans.append(plan_margins([ruling.reading for ruling in bounded], level=level))
    if outcome.lacks_rise:
        plans.append(plan_rise([goal for goal, _ in outcome.rises], level=level))
    return [plan for plan in plans if plan]


def _unguarded_fall(look: Look) -> list[str]:
    """Mention clicks that would have blocked, had they been guarded."""
    if look.rewards is None or REWARD in look.guards.margins:
        return []
    watched = Guards({REWARD: REWARD_MARGIN}, (), {OVERALL: None})
    by_scenario = click_readings(look.rewards, watched, look.settings, look.level)
    overall = [readings[0] for readings in by_scenario.values()]
    has_fallen = all(
        r.can_block and r.p_fall <= look.level and r.delta < -r.margin for r in overall
    )
    return [wording.unguarded_fall(overall[0])] if has_fallen else []
