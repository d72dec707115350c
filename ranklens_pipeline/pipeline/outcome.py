"""The decisions of one call of the gate, as a caller sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranklens_pipeline import text_tables
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.storage.decisions import DecisionRecord

COLUMNS = ("candidate", "verdict", "reasons", "report")
GIST = ("candidate", "verdict", "why")
_REASONS_SHOWN = 2


@dataclass(frozen=True, repr=False)
class GateOutcome:
    decisions: Sequence[DecisionRecord]
    overview: Path | None = None
    """The page that ranks the candidates, if there are several."""

    @property
    def exit_code(self) -> int:
        """0 if every candidate ships, else the first of invalid, block and inconclusive."""
        codes = {Verdict(record.verdict).exit_code for record in self.decisions}
        return min(codes - {0}, default=0)

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [decision_row(record) for record in self.decisions]

    @property
    def gist(self) -> list[dict[str, Any]]:
        """The rows as a person reads them: the main reasons, then what to do."""
        return [
            {**row, "why": [*row["reasons"][:_REASONS_SHOWN], *row["next_steps"]]}
            for row in self.rows
        ]

    @property
    def counts(self) -> dict[str, int]:
        verdicts = [record.verdict for record in self.decisions]
        return {verdict.value: verdicts.count(verdict) for verdict in Verdict}

    def __repr__(self) -> str:
        return text_tables.terminal_table(self.gist, GIST)

    def _repr_html_(self) -> str:
        return text_tables.html_table(self.gist, (*GIST, "report"))


def decision_row(record: DecisionRecord) -> dict[str, Any]:
    names = (
        "candidate",
        "verdict",
        "reasons",
        "next_steps",
        "baseline",
        "look",
        "decided_at",
        "id",
    )
    row = {name: getattr(record, name) for name in names}
    return {**row, "report": str(record.report), "summary": str(record.summary)}
