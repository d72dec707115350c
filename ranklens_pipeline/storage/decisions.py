"""The permanent record of verdicts. A decision is written once and never changed."""

import dataclasses
import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranklens_pipeline.storage.sealed import read_sealed, write_sealed
from ranklens_pipeline.storage.store import Store

_RECORD = "decision.json"
_ID_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class DecisionRecord:
    """A verdict with what it takes to explain and to repeat it. Every field is plain JSON."""

    id: str
    decided_at: str
    candidate: str
    baseline: str
    verdict: str
    reasons: Sequence[str]
    next_steps: Sequence[str]
    changes: Sequence[dict[str, Any]]
    """Each metric's change over all queries, with its interval."""
    guards: Sequence[dict[str, Any]]
    """The guards overall, and the segments that mattered most."""
    look: int
    level: float | None
    fingerprints: dict[str, str]
    settings: dict[str, Any]
    """Metric names and conventions, the gate's settings and the seed."""
    version: str
    folder: Path = Path()
    """Where the record is now. It is not stored, so that a store can move."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def summary(self) -> Path:
        return self.folder / "summary.md"


def read_decisions(store: Store, id_prefix: str = "") -> tuple[list[DecisionRecord], list[Path]]:
    """Return the decisions, oldest first, and the folders of any that are damaged."""
    records, damaged = [], []
    for folder in sorted(
        store.folder.glob(f"decisions/*/*-{id_prefix[:_ID_SHOWN]}*/"), key=lambda f: f.name
    ):
        if content := read_sealed(folder / _RECORD):
            records.append(DecisionRecord(**content, folder=folder))
        else:
            damaged.append(folder)
    return records, damaged


def add_decision(
    store: Store, record: DecisionRecord, write_reports: Callable[[DecisionRecord], None]
) -> DecisionRecord:
    """Publish a record together with its reports, or not at all."""
    moment = dt.datetime.fromisoformat(record.decided_at)
    name = f"{moment:%Y%m%dT%H%M%S.%f}-{record.id[:_ID_SHOWN]}"
    target = store.folder / "decisions" / record.candidate / name
    content = dataclasses.asdict(record)
    del content["folder"]
    with store.draft() as draft:
        write_reports(dataclasses.replace(record, folder=draft))
        write_sealed(draft / _RECORD, content)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(target)
    return dataclasses.replace(record, folder=target)
