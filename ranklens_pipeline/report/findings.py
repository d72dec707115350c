"""What a report is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklens_pipeline.checks import Check
from ranklens_pipeline.results import Result

if TYPE_CHECKING:
    import pyarrow as pa

    from ranklens_pipeline.explain import Diagnosis, Importance, WorstQueries
    from ranklens_pipeline.gate import Decision, JudgingQueue
    from ranklens_pipeline.labels import BatchReview
    from ranklens_pipeline.offpolicy import Estimates, Propensity
    from ranklens_pipeline.stats import Comparison
    from ranklens_pipeline.stats.top_of_list import TopOfList


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Everything known about one candidate. What is not given is left out of the report."""

    candidate: str
    baseline: str = ""
    decision: Decision | None = None
    decided_at: datetime | None = None
    comparison: Comparison | None = None
    top_of_list: TopOfList | None = None
    estimates: Estimates | None = None
    propensity: Propensity | None = None
    importance: Importance | None = None
    worst_queries: WorstQueries | None = None
    diagnosis: Diagnosis | None = None
    label_review: BatchReview | None = None
    judging_queue: JudgingQueue | None = None
    judging_queue_file: str = ""
    """The name of the queue's CSV file, if it is written beside the report."""
    funnel: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The counts of the event join, by day."""
    checks: Mapping[str, Sequence[Check]] = field(default_factory=dict)
    """By table, with any partition after a space. By default, the checks of the results above."""
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else it takes to repeat the decision."""
    queries: pa.Table | None = None
    """query_id and text."""
    documents: pa.Table | None = None
    """doc_id and title."""

    @property
    def ships(self) -> bool:
        return self.decision is not None and self.decision.verdict == "ship"

    @property
    def seeks_blame(self) -> bool:
        """Some queries lose under any change, so of the verdicts only a block has a culprit."""
        return self.decision is None or self.decision.verdict == "block"

    @property
    def failed_checks(self) -> list[tuple[str, Check]]:
        """Each with its table, those that block first."""
        by_table = self.checks_by_table.items()
        failed = [(table, each) for table, checks in by_table for each in checks if not each.passed]
        return sorted(failed, key=lambda pair: not pair[1].blocking)

    @property
    def checks_by_table(self) -> Mapping[str, Sequence[Check]]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return self.checks or {
            name: value.checks for name, value in values.items() if isinstance(value, Result)
        }


@dataclass(frozen=True, kw_only=True)
class OverviewEntry:
    """One candidate among several, and the path of its report."""

    candidate: str
    verdict: str
    reasons: Sequence[str] = ()
    baseline: str = ""
    changes: Sequence[Mapping[str, Any]] = ()
    """Over all queries, the main metric first: metric, delta, ci_low and ci_high."""
    report: Path | None = None
