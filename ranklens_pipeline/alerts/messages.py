"""The wording of each kind of alert."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from ranklens_pipeline.alerts.alert import Alert, Link
from ranklens_pipeline.config.alerts import AlertKind
from ranklens_pipeline.segments import segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.gate.monitoring import Incident
    from ranklens_pipeline.storage.decisions import DecisionRecord

MAX_DETAILS = 20

_VERDICT_TITLES = {
    "ship": "Ship: {candidate} may replace {baseline}",
    "block": "Blocked: {candidate} is worse than {baseline}",
    "inconclusive": "Inconclusive: {candidate} against {baseline}",
    "invalid": "Invalid: {candidate} could not be judged",
}


def verdict_alert(record: DecisionRecord, links: Sequence[Link]) -> Alert:
    """Say what the gate decided, and why."""
    names = {"candidate": record.candidate, "baseline": record.baseline}
    return Alert(
        kind=cast(AlertKind, record.verdict),
        title=_VERDICT_TITLES[record.verdict].format(**names),
        lines=(*record.reasons, *(f"Next: {step}" for step in record.next_steps)),
        links=tuple(links),
        details={**names, "decision": record.id, "guards": record.guards[:MAX_DETAILS]},
    )


def regression_alert(incident: Incident, links: Sequence[Link]) -> Alert:
    """Say what fell in production, where and by how much."""
    first = incident.findings[0]
    # Each segment's clearest finding comes before the second of any, in case lines are cut.
    leading = {finding.segment: finding for finding in reversed(incident.findings)}
    ordered = sorted(incident.findings, key=lambda finding: leading[finding.segment] is not finding)
    lines = list(map(str, ordered))
    if incident.apart_from:
        others = "; ".join(map(segment_label, incident.apart_from))
        lines.append(f"This is apart from what was already reported for {others}.")
    findings = [
        dataclasses.asdict(finding) | {"segment": json.loads(finding.segment)}
        for finding in incident.findings[:MAX_DETAILS]
    ]
    return Alert(
        kind="regression",
        title=f"Regression on {incident.opened}: {first.subject}",
        lines=tuple(lines),
        links=tuple(links),
        details={"opened": incident.opened, "findings": findings},
    )


def regression_end(opening: Alert, incident: Incident | None) -> tuple[str, str]:
    """Return the title and text of an all-clear. Without `incident`, the data shows none now."""
    if incident is None:
        return f"Withdrawn. {opening.title}", "The present data and settings do not show it."
    if incident.recovered:
        return f"Recovered. {opening.title}", f"As of {incident.closed}, all that fell is back."
    lasted = f"It has lasted until {incident.closed}, so the lower level now counts as usual."
    return f"Not recovered. {opening.title}", lasted
