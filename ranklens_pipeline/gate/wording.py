"""A verdict's reasons and next steps, in plain words."""

import math
from collections.abc import Mapping, Sequence

from ranklens_pipeline.gate.planning import Plan
from ranklens_pipeline.gate.readings import Basis, Reading
from ranklens_pipeline.gate.rule import Outcome, Ruling, Status
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.segments import OVERALL, segment_label

_LISTED = 3
_OPEN_QUESTIONS = {
    "unjudged": "The verdict depends on documents that nobody has judged",
    "propensity": "The verdict depends on the propensities, which are uncertain",
    "unshown": "The verdict depends on documents that the log never showed",
}
SETTLED_BY = {
    "unjudged": "Label the pairs in the judging queue, and add the file to the labels.",
    "propensity": "Measure the propensities: shuffle or swap results for a small share of traffic.",
    "unshown": "Explore: show the candidate's documents to a small share of traffic.",
}
REPAIR = "Repair the data, then run the gate again."
CHECK_PROTECT = "Check that gate.protect spells the segment as the data does."
GATHER_MORE = "Gather evidence on more queries, then run the gate again."
NO_RISE_SEEN = "No rise is in sight. To ship a candidate that is merely no worse, drop `improve`."
PADDED_T_WOULD_PASS = (
    "With `bound: padded_t` this would ship. Choose it only if these queries are all that you "
    "care about: it can miss a few others breaking."
)


def disagreement(question: str, verdicts: Mapping[str, Verdict]) -> str:
    link = "under" if question == "propensity" else "if"
    cases = "; ".join(f"{verdict} {link} {answer}" for answer, verdict in verdicts.items())
    return f"{_OPEN_QUESTIONS[question]}: {cases}."


def concerns(rulings: Sequence[Ruling], status: Status) -> list[str]:
    """Describe the first few rulings of one status, and count the rest."""
    describe = {Status.BLOCKED: _blocked, Status.SUSPECT: _suspect, Status.UNPROVEN: _unproven}
    sentences = list(
        dict.fromkeys(describe[status](ruling) for ruling in rulings if ruling.status is status)
    )
    rest = len(sentences) - _LISTED
    return [*sentences[:_LISTED], *[f"The table lists {rest:,} more of this kind."] * (rest > 0)]


def assurances(rulings: Sequence[Ruling]) -> list[str]:
    """Say what was shown about a candidate that ships."""
    passed = [ruling.reading for ruling in rulings if ruling.status is Status.PASSED]
    sentences = [
        f"{_subject(reading)} changed by {_signed(reading.delta)}, and at worst by "
        f"{_signed(reading.lower_bound)}; a loss of {_size(reading.margin)} is allowed."
        for reading in sorted(passed, key=lambda reading: reading.segment != OVERALL)[:_LISTED]
    ]
    if len(passed) > _LISTED:
        sentences.append("Every other guard is within its margin too.")
    tested = {ruling.reading.segment for ruling in rulings if not math.isnan(ruling.p_harm)}
    untested = {ruling.reading.segment for ruling in rulings} - tested
    if n_tested := len(tested - {OVERALL}):
        sentences.append(f"No segment fell significantly past its margin ({n_tested:,} tested).")
    if untested:
        sentences.append(f"Segments with too little evidence to test: {len(untested):,}.")
    return sentences


def rises(outcome: Outcome, level: float) -> list[str]:
    return [
        f"{reading.metric} rose by {_size(reading.delta)} ({_p(p_value)})."
        for reading, p_value in outcome.rises
        if p_value <= level
    ]


def missing_rise(outcome: Outcome) -> str:
    changes = "; ".join(
        f"{reading.metric} could not be measured"
        if math.isnan(p_value)
        else f"{reading.metric} changed by {_signed(reading.delta)} ({_p(p_value)})"
        for reading, p_value in outcome.rises
    )
    return f"No improvement was shown: {changes}."


def investigate(reading: Reading) -> str:
    return f"Look at the queries on which {_subject(reading)} lost most, and repair the cause."


def look_closer(reading: Reading) -> str:
    if reading.basis is Basis.CHEAP:
        return f"Add gold labels for random queries in {segment_label(reading.segment)}."
    if not reading.can_block:
        return f"Gather more clicks for {segment_label(reading.segment)}."
    return investigate(reading)


def more_evidence(plan: Plan) -> str:
    aim = f"About {plan.needed:,} {plan.unit} ({plan.needed - plan.present:,} more) would"
    if plan.confirms_rise:
        return f"{aim} confirm a rise of the size seen."
    hope = (
        f", or about {plan.if_gain_holds:,} if the gain seen is real" if plan.if_gain_holds else ""
    )
    return f"{aim} clear the margins if the rankers are equally good{hope}."


def beyond_evidence(reading: Reading) -> str:
    return (
        f"If the fall seen in {_subject(reading)} is real, more evidence will not ship this "
        "candidate: look at the queries that lost most."
    )


def later_look(look: int, level: float) -> str:
    return (
        f"This is look {look} at this candidate. Looks share one error budget, so this one "
        f"tests at {level:.2g}."
    )


def unguarded_fall(reading: Reading) -> str:
    return (
        f"Clicks suggest that reward fell by {_size(-reading.delta)} ({_p(reading.p_fall)}). "
        "It decides nothing unless `guard` names it."
    )


def _blocked(ruling: Ruling) -> str:
    reading = ruling.reading
    return (
        f"{_subject(reading)} fell by {_size(-reading.delta)}, more than the "
        f"{_size(reading.margin)} allowed ({reading.n_queries:,} queries, {_p(ruling.p_harm)})."
    )


def _suspect(ruling: Ruling) -> str:
    reading = ruling.reading
    return (
        f"{_subject(reading)} seems to have fallen by {_size(-reading.delta)}, more than the "
        f"{_size(reading.margin)} allowed, but that is not enough to block: "
        f"{reading.obstacle or 'the evidence leaves room for doubt'}."
    )


def _unproven(ruling: Ruling) -> str:
    reading = ruling.reading
    if reading.obstacle or math.isnan(reading.lower_bound):
        why = reading.obstacle or "its change could not be measured"
        return f"{_subject(reading)} cannot be shown to be no worse: {why}."
    return (
        f"{_subject(reading)} changed by {_signed(reading.delta)}, but a loss of "
        f"{_size(-reading.lower_bound)} cannot be ruled out, and only "
        f"{_size(reading.margin)} is allowed."
    )


def _subject(reading: Reading) -> str:
    basis = {Basis.TRAFFIC: " weighted by traffic", Basis.CHEAP: " by the cheap labels"}
    where = "" if reading.segment == OVERALL else f" on {segment_label(reading.segment)}"
    return f"{reading.metric}{basis.get(reading.basis, '')}{where}"


def _size(number: float) -> str:
    """Three significant digits, but none that a metric's fifth decimal would need."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{round(number, 4) + 0 if abs(number) < 0.01 else number:.3g}"


def _signed(number: float) -> str:
    return f"{'+' * (round(number, 4) > 0)}{_size(number)}"


def _p(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"
