"""The first screen: the verdict, its reason, what to do next and a few figures."""

from collections.abc import Iterable, Iterator

from ranklens_pipeline.report import wording
from ranklens_pipeline.report.blocks import Document, Tile
from ranklens_pipeline.report.changes import GUARD_TAGS, Change, key_changes, where
from ranklens_pipeline.report.findings import Findings
from ranklens_pipeline.report.wording import number, signed
from ranklens_pipeline.segments import OVERALL, segment_label

REASONS_SHOWN = 2
_STEPS_SHOWN = 4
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
    headline = _HEADLINES[decision.verdict].format(candidate)
    return Document(
        title=headline,
        subject=f"Release gate · {pairing} · verdict: {decision.verdict}",
        headline=headline,
        verdict=str(decision.verdict),
        reasons=sentences(decision.reasons[:REASONS_SHOWN]),
        next_steps=sentences(decision.next_steps[:_STEPS_SHOWN]),
        # Figures from data that failed its checks must not be what a reader takes away.
        tiles=[] if decision.verdict == "invalid" else list(_tiles(findings)),
    )


def sentences(texts: Iterable[str]) -> list[str]:
    """An error's message may run over several lines."""
    return [" ".join(text.split("\n")) for text in texts]


def _description(findings: Findings) -> Iterator[str]:
    if comparison := findings.comparison:
        metric = comparison.metrics[0]
        overall, *segments = key_changes(comparison, metric, limit=4)
        finding = {"good": "is better", "bad": "is worse"}.get(
            overall.tag.tone, "shows no clear change"
        )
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
                    f"{importance.metric} from {number(importance.value)} by {number(row['drop'])}."
                )
            else:
                yield f"No feature clearly moves {importance.metric} when it is shuffled."


def _tiles(findings: Findings) -> Iterator[Tile]:
    decision, comparison = findings.decision, findings.comparison
    worst = decision.worst if decision else None
    if comparison:
        for metric in comparison.metrics[:_METRICS_SHOWN]:
            overall = key_changes(comparison, metric, decision, limit=1)[0]
            yield _change_tile(wording.metric_title(metric), overall)
        metric = worst.metric if worst and worst.metric in comparison.metrics else None
        metric = metric or comparison.metrics[0]
        for change in key_changes(comparison, metric, decision, limit=2)[1:]:
            if change.tag.tone == "bad":
                yield _change_tile(f"{change.label} ({metric})", change)
    if decision and decision.table.num_rows:
        rewards = where(decision.table, metric="reward").to_pylist()
        blocked = [row for row in rewards if row["status"] == "blocked"][:1]
        for row in blocked or [row for row in rewards if row["segment"] == OVERALL][:1]:
            change = signed(row["delta"], wording.places_for(row["margin"]))
            detail = f"Per search, from logged clicks, in {segment_label(row['segment'])}"
            yield Tile("Predicted reward", change, detail, GUARD_TAGS[row["status"]])
    if findings.diagnosis and (decision is None or decision.verdict == "block"):
        for row in findings.diagnosis.suspects.slice(0, 1).to_pylist():
            if wording.defined(row["share"]) and row["share"] > 0:
                detail = f"The main cause in {wording.queries(row['n_queries'])} that got worse"
                yield Tile("First suspect", row["feature"], detail)


def _change_tile(label: str, change: Change) -> Tile:
    row, places = change.row, change.places
    detail = (
        f"From {number(row['baseline'], places)} to {number(row['candidate'], places)}, "
        f"over {wording.queries(row['n_queries'])}"
    )
    return Tile(label, signed(row["delta"], places), detail, change.tag)
