"""The first screen: the verdict, its reason, what to do next and a few figures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ranklens_pipeline.report import wording
from ranklens_pipeline.report.blocks import Document, Tile
from ranklens_pipeline.report.changes import GUARD_TAGS, Change, key_changes, leading_metrics, where
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.wording import number, signed
from ranklens_pipeline.segments import OVERALL, segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.gate import Decision

_METRICS_SHOWN = 2
_HEADLINES = {
    "ship": "Ship {}",
    "block": "Do not ship {}",
    "inconclusive": "Not enough evidence to ship {}",
    "invalid": "No verdict on {}: fix the data first",
}


def opening(findings: Findings) -> Document:
    candidate, baseline, decision = findings.candidate, findings.baseline, findings.decision
    pairing = f"{candidate} against {baseline}" if baseline else candidate
    if decision is None:
        return Document(
            title=pairing,
            subject="A comparison, not a release verdict" if baseline else "A model, explained",
            headline=pairing,
            reasons=list(_description(findings)),
            tiles=list(_tiles(findings)),
        )
    moment = [f"{findings.decided_at:%Y-%m-%d %H:%M %Z}".strip()] if findings.decided_at else []
    headline = _HEADLINES[decision.verdict].format(f"“{candidate}”")
    return Document(
        title=headline,
        subject=" · ".join([f"Release gate: {decision.verdict}", pairing, *moment]),
        headline=headline,
        verdict=str(decision.verdict),
        reasons=[_gist(decision, findings), *sentences(decision.reasons[:1])],
        next_steps=_next_steps(decision, findings),
        # Figures from data that failed its checks must not be what a reader takes away.
        tiles=[] if decision.verdict == "invalid" else list(_tiles(findings)),
    )


def sentences(texts: Iterable[str]) -> list[str]:
    """An error's message may run over several lines."""
    return [" ".join(text.split("\n")) for text in texts]


def _gist(decision: Decision, findings: Findings) -> str:
    """The verdict's reason without a number. The gate's own sentence follows it."""
    baseline = findings.baseline or "the baseline"
    comparison = findings.comparison
    metrics = comparison.quality_metrics if comparison else ()
    moves = {key_changes(comparison, m, limit=1)[0].tag.tone for m in metrics if comparison}
    improves = "good" in moves and "bad" not in moves
    if decision.verdict == "ship":
        standing = "ranks better than" if improves else "is within the allowed loss of"
        return f"It {standing} {baseline}, and passed every guard."
    if decision.verdict == "block":
        blocked = where(decision.table, status="blocked")["segment"].unique().to_pylist()
        if OVERALL in blocked:
            return f"It is clearly worse than {baseline} overall, by at least one measure."
        places = segment_label(blocked[0])
        if len(blocked) > 1:
            places += f" and {wording.counted(len(blocked) - 1, 'other segment')}"
        if improves:
            return f"It is better than {baseline} on average, but clearly worse for {places}."
        return f"It is clearly worse than {baseline} for {places}."
    if decision.verdict == "inconclusive":
        return f"The evidence so far neither clears it to replace {baseline} nor rules it out."
    return "An input is missing, out of date or broken, so nothing was decided."


def _next_steps(decision: Decision, findings: Findings) -> list[str]:
    steps = sentences(decision.next_steps)
    if decision.verdict != "ship":
        return [*steps, f"Keep {findings.baseline or 'the baseline'} live meanwhile."]
    steps = steps or ["Release it, and watch the live metrics as it rolls out."]
    # A warning or a day that was left out stops no release, but its reader should hear of it.
    if n_failed := len(findings.failed_checks):
        return [f"First read the {wording.counted(n_failed, 'failed data check')} below.", *steps]
    return steps


def _description(findings: Findings) -> Iterator[str]:
    if comparison := findings.comparison:
        metric = leading_metrics(comparison)[0]
        overall, *segments = key_changes(comparison, metric, limit=4)
        finding = f"is {overall.tag.text}" if overall.significant else "shows no clear change"
        yield (
            f"{wording.metric_title(metric)} {finding} over "
            f"{wording.queries(overall.row['n_queries'])}: {overall.mark.reading}."
        )
        if worse := [change.label for change in segments if change.tag.tone == "bad"]:
            yield f"The clearest losses: {'; '.join(worse)}."
    elif importance := findings.importance:
        for row in importance.table.slice(0, 1).to_pylist():
            if wording.defined(row["ci_low"]) and row["ci_low"] > 0:
                yield (
                    f"The ranking rests most on {row['feature']}. Shuffling it lowers "
                    f"{importance.metric} from {number(importance.value)} to "
                    f"{number(importance.value - row['drop'])}."
                )
            else:
                yield f"No feature clearly moves {importance.metric} when it is shuffled."


def _tiles(findings: Findings) -> Iterator[Tile]:
    """What is wrong comes before what is right."""
    decision, comparison = findings.decision, findings.comparison
    metrics = leading_metrics(comparison) if comparison else ()
    if comparison:
        worst = decision.worst if decision else None
        metric = worst.metric if worst and worst.metric in metrics else metrics[0]
        overall, *segments = key_changes(comparison, metric, decision, limit=2)
        yield from (_change_tile(change) for change in segments if change.tag.tone == "bad")
        leading = sorted(metrics, key=lambda name: not (overall.blocks and name == metric))
        for name in leading[:_METRICS_SHOWN]:
            yield _change_tile(key_changes(comparison, name, decision, limit=1)[0])
    if decision:
        rewards = where(decision.table, metric="reward").to_pylist()
        blocked = [row for row in rewards if row["status"] == "blocked"][:1]
        for row in blocked or [row for row in rewards if row["segment"] == OVERALL][:1]:
            change = signed(row["delta"], wording.places_for(row["margin"]))
            label = f"Reward, {segment_label(row['segment'])}"
            yield Tile(
                label, change, "Per search, predicted from logged clicks", GUARD_TAGS[row["status"]]
            )
    diagnosis = findings.diagnosis
    if diagnosis and findings.seeks_blame and (suspect := diagnosis.first_suspect):
        detail = f"The feature most to blame in {suspect['n_queries']:,} of the queries that lost"
        yield Tile("First suspect", suspect["feature"], detail)


def _change_tile(change: Change) -> Tile:
    row, prefix = change.row, "weighted_" * change.blocks_by_traffic
    before, after, delta = (row[prefix + name] for name in ("baseline", "candidate", "delta"))
    # With one more digit, a tiny change does not seem to contradict its two ends.
    places = change.places + (wording.defined(delta) and 0 < abs(delta) < 2 * 10**-change.places)
    detail = (
        f"{row['metric']} went from {number(before, places)} to {number(after, places)} over "
        f"{wording.queries(row['n_queries'])}{', weighted by traffic' * bool(prefix)}"
    )
    label = f"{wording.meaning(row['metric'])}, {wording.shortened(change.label, 60)}"
    return Tile(label, signed(delta, places), detail, change.tag)
