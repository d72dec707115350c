"""Several candidates on one page, the most promising first."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.report import charts, wording
from ranklens_pipeline.report.blocks import (
    Block,
    Cell,
    Chart,
    Document,
    Group,
    Link,
    Section,
    Tag,
    Text,
    Tone,
)
from ranklens_pipeline.report.charts import Mark
from ranklens_pipeline.report.findings import OverviewEntry
from ranklens_pipeline.report.sections.opening import sentences

_TONES: dict[str, Tone] = {
    "ship": "good",
    "inconclusive": "warn",
    "block": "bad",
    "invalid": "plain",
}
"""In the order of the ranking."""
_CHARTED = 20


def overview_document(entries: Sequence[OverviewEntry], folder: Path) -> Document:
    """Rank by verdict, then by the overall change in the first metric."""
    if not entries:
        raise UsageError("An overview needs at least one candidate.")
    metric = next((change["metric"] for entry in entries for change in entry.changes), "")

    def place(pair: tuple[OverviewEntry, Mark]) -> tuple[int, float, str]:
        entry, mark = pair
        shortfall = -mark.value if wording.defined(mark.value) else math.inf
        return list(_TONES).index(entry.verdict), shortfall, entry.candidate

    ranked = sorted(((entry, _mark(entry, metric)) for entry in entries), key=place)
    cards = [_card(rank, *pair, folder) for rank, pair in enumerate(ranked, 1)]
    if marks := [mark for _, mark in ranked if wording.defined(mark.value)][:_CHARTED]:
        legend = {tone: verdict for verdict, tone in _TONES.items()}
        chart = charts.intervals(marks, f"change in {metric}", legend)
        caption = "A gain over all queries can hide a loss in one segment. The verdict weighs both."
        title = f"{wording.metric_title(metric)}, over all queries"
        cards.append(Group(title, [Chart(chart, "Change by candidate")], caption))

    tally = Counter(entry.verdict for entry, _ in ranked)
    if tally["ship"] > 1:
        headline = f"{tally['ship']} candidates may ship"
    else:
        headline = f"Ship “{ranked[0][0].candidate}”" if tally["ship"] else "No candidate may ship"
    baselines = ", ".join(sorted({entry.baseline for entry in entries} - {""}))
    subject = wording.counted(len(entries), "candidate") + f" against {baselines}" * bool(baselines)
    return Document(
        title=headline,
        subject=subject,
        headline=headline,
        verdict=next(iter(tally)),
        reasons=[f"Verdicts: {', '.join(f'{n} {verdict}' for verdict, n in tally.items())}."],
        sections=[Section("candidates", "Candidates, best first", cards)],
    )


def _mark(entry: OverviewEntry, metric: str) -> Mark:
    row = next((change for change in entry.changes if change["metric"] == metric), {})
    ends = row.get("ci_low"), row.get("ci_high")
    return Mark(entry.candidate, row.get("delta"), *ends, _TONES[entry.verdict])


def _card(rank: int, entry: OverviewEntry, mark: Mark, folder: Path) -> Block:
    aside: list[Cell] = [Tag(entry.verdict, mark.tone)]
    if wording.defined(mark.value):
        aside.insert(0, f"all queries: {mark.reading}")
    if entry.report:
        address = Path(os.path.relpath(entry.report, folder)).as_posix()
        aside.append(Link("Open the report", quote(os.fsencode(address))))
    reason = [Text(text) for text in sentences(entry.reasons[:1])]
    return Group(f"{rank}. {entry.candidate}", reason, aside=aside)
