"""From a candidate's tables to its recorded decision."""

from __future__ import annotations

import dataclasses
import datetime as dt
import logging
from typing import Any

from ranklens_pipeline import __version__, gate
from ranklens_pipeline.alerts.redaction import redact
from ranklens_pipeline.config.gate import REWARD
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.pipeline.core import Pipeline
from ranklens_pipeline.pipeline.looks import look_number
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import RELEASE_DECISION
from ranklens_pipeline.storage.decisions import DecisionRecord, add_decision, read_decisions
from ranklens_pipeline.storage.fingerprints import code_version, fingerprint

log = logging.getLogger(__name__)

MAX_RECORDED_GUARDS = 200
CONVENTIONS = {
    "order": "score descending, ties by document id descending",
    "unjudged documents": "not relevant",
    "queries": "every judged query that the baseline answered; unanswered ones score 0",
}
_CHANGED = "An input changed during the run. Run it again."
_DECIDING_ESTIMATORS = ("policy_aware", "cascade")
_EVIDENCE = ("segment_comparison", "offpolicy_estimates")


def find_decision(pipeline: Pipeline, candidate: str) -> DecisionRecord | None:
    """Return the decision already made on exactly the present inputs, unless it was `invalid`."""
    return _recorded(pipeline, pipeline.address(RELEASE_DECISION.name, candidate).fingerprint)


def standing_decisions(pipeline: Pipeline) -> dict[str, DecisionRecord]:
    """Return each candidate's decision on the present inputs, `invalid` ones too."""
    table = RELEASE_DECISION.name
    present = {pipeline.address(table, name).fingerprint for name in pipeline.files.candidates}
    records = (r for r in read_decisions(pipeline.store)[0] if r.fingerprints[table] in present)
    # A verdict outranks a run that failed on the same inputs.
    return {r.candidate: r for r in sorted(records, key=lambda r: r.verdict != "invalid")}


def weigh(pipeline: Pipeline, candidate: str, look: int = 1) -> gate.Decision:
    """Apply the rule to a candidate's evidence, without recording anything."""
    compared, estimates = (pipeline.read(table, candidate) for table in _EVIDENCE)
    return gate.decide(
        compared,
        imputed=compared and compared.imputed,
        rewards=estimates and estimates.evidence,
        settings=pipeline.config.gate,
        look=look,
    )


def decide_candidate(pipeline: Pipeline, candidate: str) -> DecisionRecord:
    """Decide from the stored tables. Any that is missing, stale or failed makes it `invalid`."""
    address = pipeline.address(RELEASE_DECISION.name, candidate)
    # Under the lock, two gates cannot both spend the same look.
    with pipeline.store.lock("decisions"), pipeline.afresh() as present:
        if present.address(RELEASE_DECISION.name, candidate) != address:
            return _invalid(present, candidate, _CHANGED)
        if record := find_decision(pipeline, candidate):
            return record
        try:
            for node in pipeline.upstream(RELEASE_DECISION.name, candidate):
                pipeline.require(*node)
        except DataError as error:
            return _invalid(pipeline, candidate, str(error))
        earlier, damaged = read_decisions(pipeline.store)
        for folder in damaged:
            log.warning("The decision in %s is damaged. Restore it from a backup.", folder)
        n_damaged = sum(folder.parent.name == candidate for folder in damaged)
        look = look_number(earlier, _identity(pipeline, candidate), n_damaged)
        decision = _with_suspect(weigh(pipeline, candidate, look), pipeline, candidate)
        return _publish(pipeline, candidate, decision, address.fingerprint)


def record_invalid(pipeline: Pipeline, candidate: str, cause: str | None) -> DecisionRecord:
    """Record that a run gave no verdict. The same failure on the same inputs is recorded once."""
    with pipeline.store.lock("decisions"):
        return _invalid(pipeline, candidate, cause or _CHANGED)


def _with_suspect(decision: gate.Decision, pipeline: Pipeline, candidate: str) -> gate.Decision:
    """Some queries lose under any change, so only a block has a culprit."""
    diagnosis = pipeline.read("explanations", candidate)
    if decision.verdict != "block" or diagnosis is None or diagnosis.first_suspect is None:
        return decision
    step = f"Start with how the model uses {diagnosis.first_suspect['feature']}."
    return dataclasses.replace(decision, next_steps=(*decision.next_steps, step))


def _invalid(pipeline: Pipeline, candidate: str, cause: str) -> DecisionRecord:
    nodes = pipeline.lineage(RELEASE_DECISION.name, candidate)
    # A failed day speaks through the table that reads the days, which may do without it.
    entries = (pipeline.find(*n) for n in nodes if pipeline.steps[n[0]].scope is not Scope.DAY)
    failures = [failure for entry in entries if entry for failure in entry.failures]
    # A cause may quote the error of any library, and a decision is for sharing.
    problems = list(map(redact, failures or [cause]))
    address = pipeline.address(RELEASE_DECISION.name, candidate)
    decision_id = fingerprint([address.fingerprint, problems])
    return _recorded(pipeline, decision_id) or _publish(
        pipeline,
        candidate,
        gate.decide(problems=problems, settings=pipeline.config.gate),
        decision_id,
    )


def _recorded(pipeline: Pipeline, decision_id: str) -> DecisionRecord | None:
    records, _ = read_decisions(pipeline.store, id_prefix=decision_id)
    return next((record for record in records if record.id == decision_id), None)


def _publish(
    pipeline: Pipeline, candidate: str, decision: gate.Decision, decision_id: str
) -> DecisionRecord:
    from ranklens_pipeline.pipeline.reporting import write_reports

    config = pipeline.config
    is_valid = decision.verdict != "invalid"
    record = DecisionRecord(
        id=decision_id,
        decided_at=dt.datetime.now(dt.UTC).isoformat(),
        candidate=candidate,
        baseline=pipeline.files.baseline_name,
        verdict=decision.verdict.value,
        reasons=list(decision.reasons),
        next_steps=list(decision.next_steps),
        changes=_changes(pipeline, candidate) if is_valid else [],
        guards=[
            row
            for place, row in enumerate(decision.rows)
            if place < MAX_RECORDED_GUARDS or row["lower_bound"] is not None
        ],
        look=decision.look if is_valid else 0,
        level=decision.level if is_valid else None,
        fingerprints={
            **(_identity(pipeline, candidate) if is_valid else {}),
            "code": code_version(),
            **{
                table: pipeline.address(table, partition).fingerprint
                for table, partition in pipeline.lineage(RELEASE_DECISION.name, candidate)
                if pipeline.steps[table].scope is not Scope.DAY
            },
        },
        settings={
            **config.model_dump(mode="json", include={"metrics", "segments", "gate", "seed"}),
            **(config.model_dump(mode="json", include={"offpolicy"}) if config.events else {}),
            "days": pipeline.days,
            "conventions": CONVENTIONS,
        },
        version=__version__,
    )
    return add_decision(
        pipeline.store, record, lambda draft: write_reports(pipeline, draft, decision)
    )


def _changes(pipeline: Pipeline, candidate: str) -> list[dict[str, Any]]:
    changes = []
    if compared := pipeline.read("segment_comparison", candidate):
        names = ("metric", "n_queries", "baseline", "candidate", "delta", "ci_low", "ci_high")
        changes += [{n: row[n] for n in names} for row in compared.rows if not row["segment"]]
    estimates = pipeline.read("offpolicy_estimates", candidate)
    for row in estimates.rows if estimates else ():
        if not row["segment"] and row["estimator"] in _DECIDING_ESTIMATORS:
            changes.append(
                {
                    "metric": REWARD,
                    **{name: row[name] for name in ("n_queries", "baseline", "delta")},
                    "candidate": row["value"],
                    "ci_low": row["delta_ci_low"],
                    "ci_high": row["delta_ci_high"],
                }
            )
    return changes


def _identity(pipeline: Pipeline, candidate: str) -> dict[str, str]:
    """Digests of data alone: other settings or newer code are no new look."""
    rankers = [pipeline.files.baseline, pipeline.files.ranker(candidate)]
    contents = [pipeline.files.digests(ranker.files) for ranker in rankers]
    tables = [table for table in _EVIDENCE if table in pipeline.steps]
    sources = [pipeline.sources(*node) for t in tables for node in pipeline.lineage(t, candidate)]
    data = {digest for each in sources for digest in pipeline.files.digests(each.files)}
    tokens = [each.data for each in sources if each.data]
    return {
        "evidence": fingerprint([contents, sorted(data), tokens, pipeline.days]),
        "contents": fingerprint(contents),
        "pairing": fingerprint(
            [
                own if each.is_model else each.name
                for each, own in zip(rankers, contents, strict=True)
            ]
        ),
    }
