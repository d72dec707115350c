"""Evidence in, verdict out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.config.gate import REWARD, GateSettings, as_settings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.gate import wording
from ranklens_pipeline.gate.guards import REWARD_MARGIN, Guards
from ranklens_pipeline.gate.planning import Plan, plan_margins, plan_rise
from ranklens_pipeline.gate.readings import Basis
from ranklens_pipeline.gate.rule import Outcome, Ruling, Status, look_level
from ranklens_pipeline.gate.scenarios import (
    Evidence,
    agreed_verdict,
    click_readings,
    disagreements,
    outcomes,
)
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import OVERALL

if TYPE_CHECKING:
    from ranklens_pipeline.offpolicy.evidence import RewardEvidence
    from ranklens_pipeline.stats.comparison import Comparison

SCHEMA = pa.schema(
    {
        "metric": pa.string(),
        "segment": pa.string(),
        "n_queries": pa.int64(),
        "delta": pa.float64(),
        "lower_bound": pa.float64(),
        "margin": pa.float64(),
        "p_harm": pa.float64(),
        "status": pa.string(),
        "basis": pa.string(),
    }
)
_ALARM = {status: rank for rank, status in enumerate(Status)}


@dataclass(frozen=True)
class Worst:
    metric: str
    segment: str


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decision(Result):
    """A verdict with its reasons, and a row per guard and segment, the most alarming first."""

    verdict: Verdict
    reasons: tuple[str, ...]
    next_steps: tuple[str, ...] = ()
    look: int = 1
    level: float
    """This look's chance of each kind of error."""
    worst: Worst | None = None
    """What blocked, or came closest."""
    queries_needed: int | None = None
    """The labelled queries, in all, that would probably settle an `inconclusive`."""
    needs_labels: bool = False
    """Whether judging more documents of the present queries could settle it."""

    shown: ClassVar = tuple(SCHEMA.names[:-1])

    def __post_init__(self) -> None:
        # The store hands a verdict back as text.
        object.__setattr__(self, "verdict", Verdict(self.verdict))

    def _footnotes(self) -> list[str]:
        return [f"Verdict: {self.verdict}.", *self.reasons, *self.next_steps, *super()._footnotes()]


def decide(
    comparison: Comparison | None = None,
    *,
    rewards: RewardEvidence | None = None,
    imputed: Comparison | None = None,
    settings: GateSettings | Mapping[str, Any] | None = None,
    look: int = 1,
    problems: Iterable[str] = (),
) -> Decision:
    """Decide whether the candidate may ship.

    `imputed` is the comparison with unjudged grades redrawn (`impute_unjudged`). `look` counts the
    decisions on this pair of rankers whose evidence differed. Any of `problems` makes it invalid.
    """
    if look < 1:
        raise UsageError(f"Looks are counted from 1, so {look} is not one.")
    settings = as_settings(settings)
    level = look_level(settings.alpha, look)
    failures = (*problems, *map(str, blocking_failures(comparison.checks if comparison else ())))
    if failures:
        return Decision(
            table=SCHEMA.empty_table(),
            verdict=Verdict.INVALID,
            reasons=failures,
            next_steps=(wording.REPAIR,),
            look=look,
            level=level,
        )

    evidence = Evidence(comparison, imputed, rewards)
    guards = Guards.resolve(
        settings,
        comparison.metrics if comparison else (),
        comparison.quality_metrics if comparison else (),
        has_rewards=rewards is not None,
    )
    by_scenario = outcomes(evidence, guards, settings, look)
    verdict, results = agreed_verdict(by_scenario), list(by_scenario.values())
    rulings = _merged(results, verdict)
    decision = Decision(
        table=_table(rulings),
        verdict=verdict,
        reasons=(),
        look=look,
        level=level,
        worst=Worst(rulings[0].reading.metric, rulings[0].reading.segment),
    )
    if verdict is Verdict.BLOCK:
        reasons = wording.concerns(rulings, Status.BLOCKED)
        decision = replace(decision, next_steps=(wording.investigate(rulings[0].reading),))
    elif verdict is Verdict.SHIP:
        reasons = [*wording.rises(results[0], level), *wording.assurances(rulings)]
    else:
        open_questions = disagreements(by_scenario)
        reasons = [
            *(wording.disagreement(*question) for question in open_questions.items()),
            *wording.concerns(rulings, Status.SUSPECT),
            *wording.concerns(rulings, Status.UNPROVEN),
            *[wording.missing_rise(outcome) for outcome in results if outcome.lacks_rise][:1],
        ]
        decision = _advised(
            decision, evidence, guards, settings, results, rulings, list(open_questions)
        )
    reasons += _unguarded_clicks(rewards, guards, settings, level)
    reasons += [wording.later_look(look, level)] * (look > 1)
    return replace(decision, reasons=tuple(reasons))


def _merged(results: Sequence[Outcome], verdict: Verdict) -> list[Ruling]:
    """Keep the most alarming ruling on each guard and segment, over scenarios and bases."""
    blocked = [
        {_place(ruling) for ruling in outcome.rulings if ruling.status is Status.BLOCKED}
        for outcome in results
    ]
    # Scenarios can agree to block without agreeing where.
    certain = (set.intersection(*blocked) or blocked[0]) if verdict is Verdict.BLOCK else set()
    kept: dict[tuple[str, str], Ruling] = {}
    for ruling in (ruling for outcome in results for ruling in outcome.rulings):
        place = _place(ruling)
        if ruling.status is Status.BLOCKED and place not in certain:
            ruling = replace(ruling, status=Status.SUSPECT)
        first = kept.setdefault(place, ruling)
        if _ALARM[ruling.status] < _ALARM[first.status]:
            kept[place] = ruling
        elif (
            ruling.status is first.status and ruling.reading.lower_bound < first.reading.lower_bound
        ):
            kept[place] = replace(
                first, reading=replace(first.reading, lower_bound=ruling.reading.lower_bound)
            )
    return sorted(kept.values(), key=_urgency)


def _place(ruling: Ruling) -> tuple[str, str]:
    return ruling.reading.metric, ruling.reading.segment


def _urgency(ruling: Ruling) -> tuple[int, float]:
    reading = ruling.reading
    is_bounded = ruling.status in (Status.UNPROVEN, Status.PASSED)
    closeness = reading.lower_bound + reading.margin if is_bounded else reading.p_fall
    return _ALARM[ruling.status], -math.inf if math.isnan(closeness) else closeness


def _table(rulings: Sequence[Ruling]) -> pa.Table:
    columns = [
        [
            getattr(ruling if name in ("p_harm", "status") else ruling.reading, name)
            for ruling in rulings
        ]
        for name in SCHEMA.names
    ]
    arrays = [
        pa.array(column, kind, from_pandas=True)
        for column, kind in zip(columns, SCHEMA.types, strict=True)
    ]
    return pa.table(arrays, schema=SCHEMA)


def _advised(
    decision: Decision,
    evidence: Evidence,
    guards: Guards,
    settings: GateSettings,
    results: Sequence[Outcome],
    rulings: Sequence[Ruling],
    open_questions: list[str],
) -> Decision:
    """Add what would settle an inconclusive decision."""
    if _unjudged_matter(results) and "unjudged" not in open_questions:
        open_questions = ["unjudged", *open_questions]
    if evidence.rewards and evidence.rewards.refusal and REWARD in guards.margins:
        open_questions = [*open_questions, "propensity"]
    steps = [wording.SETTLED_BY[question] for question in open_questions]
    alarming = rulings[0].reading
    if rulings[0].status is Status.SUSPECT and not steps:
        steps.append(wording.look_closer(alarming))
    elif alarming.delta < -alarming.margin and not steps:
        steps.append(wording.beyond_evidence(alarming))

    plans = _plans(results[0], settings, decision.look + 1)
    steps += map(wording.more_evidence, plans)
    if settings.bound != "padded_t" and evidence.comparison is not None:
        lenient = settings.model_copy(update={"bound": "padded_t"})
        if agreed_verdict(outcomes(evidence, guards, lenient, decision.look)) is Verdict.SHIP:
            steps.append(wording.padded_t_would_pass(settings))
    return replace(
        decision,
        next_steps=tuple(steps),
        queries_needed=max(
            (plan.needed for plan in plans if plan.unit != "impressions"), default=None
        ),
        needs_labels="unjudged" in open_questions,
    )


def _plans(outcome: Outcome, settings: GateSettings, look: int) -> list[Plan]:
    level = look_level(settings.alpha, look)
    plans = []
    for basis in (Basis.LABELS, Basis.CLICKS):
        bounded = [r for r in outcome.rulings if r.reading.basis is basis and r.reading.must_clear]
        if any(ruling.status is Status.UNPROVEN for ruling in bounded):
            readings = [ruling.reading for ruling in bounded]
            plans.append(plan_margins(readings, level=level, min_queries=settings.min_queries))
    if outcome.lacks_rise:
        plans.append(plan_rise([goal for goal, _ in outcome.rises], level=level))
    return [plan for plan in plans if plan]


def _unjudged_matter(results: Sequence[Outcome]) -> bool:
    """Whether redrawing unjudged grades moves a guard that has to clear by more than its margin."""
    first, last = (
        {
            _place(r): r.reading
            for r in outcome.rulings
            if r.reading.basis is Basis.LABELS and r.reading.must_clear
        }
        for outcome in (results[0], results[-1])
    )
    return any(
        abs(last[place].delta - reading.delta) > reading.margin for place, reading in first.items()
    )


def _unguarded_clicks(
    rewards: RewardEvidence | None, guards: Guards, settings: GateSettings, level: float
) -> list[str]:
    """Mention clicks that would have blocked, had they been guarded."""
    if rewards is None or REWARD in guards.margins:
        return []
    watched = Guards({REWARD: REWARD_MARGIN}, (), {OVERALL: None})
    overall = [
        reading
        for readings in click_readings(rewards, watched, settings, level).values()
        for reading in readings
        if reading.segment == OVERALL
    ]
    has_fallen = all(r.p_fall <= level and r.delta < -r.margin for r in overall)
    return [wording.unguarded_fall(overall[0])] if has_fallen else []
