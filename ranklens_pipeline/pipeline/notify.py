"""What is announced, and when. Every function may be called again for the same news.

A backfill calls none of them. Without `alerts` in the configuration they do nothing.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ranklens_pipeline.alerts import Alert, Link, Outbox, messages
from ranklens_pipeline.config.project import Config
from ranklens_pipeline.pipeline.core import Pipeline
from ranklens_pipeline.pipeline.steps import REGRESSIONS
from ranklens_pipeline.storage.decisions import DecisionRecord
from ranklens_pipeline.storage.fingerprints import fingerprint
from ranklens_pipeline.storage.store import Entry, main_file

if TYPE_CHECKING:
    from ranklens_pipeline.gate.monitoring import Incident

MONITORING = "Production monitoring"
_EVENTS = "events"
_SILENCE_CHECKS = {"has_shows": "shows", "has_feedback": "feedback"}


def outbox_of(config: Config) -> Outbox:
    return Outbox(Path(config.store, "alerts"), config.alerts)


def decided(pipeline: Pipeline, record: DecisionRecord, run_id: str | None = None) -> None:
    """Announce a verdict, unless the last one on the same two rankers was the same."""
    config = pipeline.config
    if not config.alerts:
        return
    # Labels and clicks change every day, and a candidate that stays blocked is one incident.
    tables = ("candidate_run", "baseline_run", "qrels")
    subject = record.fingerprints.get("contents") or [record.fingerprints.get(t) for t in tables]
    alert = messages.verdict_alert(record, _links(config, run_id, Report=record.report))
    with _sending(config) as outbox:
        state = fingerprint([record.verdict, subject])
        outbox.open(f"verdict/{record.candidate}", alert, state=state)


def table_built(pipeline: Pipeline, entry: Entry, run_id: str | None = None) -> None:
    """Announce what a good table shows: a regression, or the end of an incident."""
    if not pipeline.config.alerts:
        return
    if entry.address.table == REGRESSIONS.name:
        works(pipeline.config, MONITORING)
        # An incident that was open on an earlier day is history, or awaits the newest day.
        if entry.value.day in pipeline.days[-1:]:
            links = _links(pipeline.config, run_id, Table=main_file(entry.folder))
            with _sending(pipeline.config) as outbox:
                announce_regressions(outbox, entry.value.incidents, links)
    elif entry.address.table in pipeline.daily_tables[-1:]:
        _day_passed(pipeline, entry.address.partition, run_id)


def day_failed(pipeline: Pipeline, day: str, cause: str, run_id: str | None = None) -> None:
    """Announce the first of a series of days that cannot be used."""
    if not pipeline.config.alerts or _is_usable(pipeline, day):
        return
    log = pipeline.find(pipeline.daily_tables[0], day)
    failed = {check.name for check in log.checks if not check.passed} if log else set()
    silent = next((stream for name, stream in _SILENCE_CHECKS.items() if name in failed), None)
    alert = Alert(
        key=f"day/{day}/{pipeline.address(pipeline.daily_tables[-1], day).fingerprint}",
        kind="stale" if silent else "failure",
        title=f"No {silent} arrived for {day}" if silent else f"The events of {day} are unusable",
        lines=tuple(cause.splitlines()),
        links=_links(pipeline.config, run_id),
        details={"day": day},
    )
    with _sending(pipeline.config) as outbox:
        outbox.open(_EVENTS, alert)


def run_failed(config: Config, job: str, cause: str, run_id: str) -> None:
    """Announce a failure that neither a verdict nor a day accounts for."""
    if config.alerts:
        alert = _failure(config, f"A run of {job} failed", cause, run_id)
        with _sending(config) as outbox:
            outbox.post(replace(alert, key=f"run/{run_id}"))


def is_broken(config: Config, part: str, cause: str, run_id: str | None = None) -> None:
    """Announce, once until it `works` again, that something which runs regularly fails."""
    if config.alerts:
        with _sending(config) as outbox:
            outbox.open(f"broken/{part}", _failure(config, f"{part} is failing", cause, run_id))


def works(config: Config, part: str) -> None:
    if config.alerts and f"broken/{part}" in outbox_of(config).open_topics():
        with _sending(config) as outbox:
            outbox.close(f"broken/{part}", f"{part} works again")


def _day_passed(pipeline: Pipeline, day: str, run_id: str | None) -> None:
    opening = outbox_of(pipeline.config).open_topics().get(_EVENTS)
    newest = max([day, *pipeline.days])
    if opening and day >= opening.details["day"] and _is_usable(pipeline, newest):
        with _sending(pipeline.config) as outbox:
            outbox.close(
                _EVENTS,
                f"Recovered. {opening.title}",
                f"The events of {newest} passed their checks.",
                links=_links(pipeline.config, run_id),
            )


def _is_usable(pipeline: Pipeline, day: str) -> bool:
    entry = pipeline.find(pipeline.daily_tables[-1], day)
    return entry is not None and not entry.failures


def announce_regressions(
    outbox: Outbox, incidents: Sequence[Incident], links: Sequence[Link]
) -> None:
    """Bring the announced incidents into line with those that are open now."""
    unannounced = [incident for incident in incidents if not incident.closed]
    for topic, opening in outbox.open_topics().items():
        if opening.kind != "regression":
            continue
        incident = _same_incident(opening.details, incidents)
        if incident is None or incident.closed:
            outbox.close(topic, *messages.regression_end(opening, incident), links=links)
        elif incident in unannounced:
            unannounced.remove(incident)
    for incident in unannounced:
        outbox.open(f"regression/{incident.opened}", messages.regression_alert(incident, links))


def _same_incident(announced: dict[str, Any], incidents: Sequence[Incident]) -> Incident | None:
    """Late events can move the day on which an incident opened. It is still the same one."""
    opened = announced["opened"]
    named = [(finding["metric"], finding["segment"]) for finding in announced["findings"]]
    alike = (
        incident
        for incident in incidents
        if (incident.closed or opened) >= opened
        and any((each.metric, json.loads(each.segment)) in named for each in incident.findings)
    )
    return next((each for each in incidents if each.opened == opened), None) or next(alike, None)


def _failure(config: Config, title: str, cause: str, run_id: str | None) -> Alert:
    lines = tuple(cause.splitlines())
    return Alert(kind="failure", title=title, lines=lines, links=_links(config, run_id))


def _links(config: Config, run_id: str | None, **files: Path) -> tuple[Link, ...]:
    bases, store = config.links, Path(config.store).absolute()
    links = [
        Link(label, f"{bases.store}/{quote(path.relative_to(store).as_posix())}")
        if bases.store
        else Link(label, str(path))
        for label, path in files.items()
    ]
    if run_id:
        links.append(Link("Run", f"{bases.dagster}/runs/{run_id}" if bases.dagster else run_id))
    return tuple(links)


@contextmanager
def _sending(config: Config) -> Iterator[Outbox]:
    outbox = outbox_of(config)
    yield outbox
    outbox.deliver()
