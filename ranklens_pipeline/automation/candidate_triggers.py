"""When a candidate is gated: as soon as its files change, and on a schedule."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import Timeout

from ranklens_pipeline.assets.gate import Gate
from ranklens_pipeline.automation import ticks
from ranklens_pipeline.automation.jobs import GATE
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.inputs.sources import is_url
from ranklens_pipeline.pipeline import Pipeline, notify
from ranklens_pipeline.pipeline.decision import find_decision, standing_decisions
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import RELEASE_DECISION
from ranklens_pipeline.pipeline.views import refresh_views
from ranklens_pipeline.resources.pipeline import BATCH_TAG
from ranklens_pipeline.storage.fingerprints import fingerprint


def ranker_sensor(gate: Gate) -> dg.SensorDefinition:
    @dg.sensor(**ticks.sensor_arguments(gate, "rankers"), job_name=gate.name(GATE))
    def rankers(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Gates a new or changed candidate, and all of them when the labels or baseline change."""
        seen = json.loads(context.cursor or "{}")
        with ticks.tick(gate, "rankers") as pipeline:
            if _is_command_running(pipeline):
                return dg.SkipReason("A command is gating the candidates.")
            if _awaits_events(pipeline):
                return dg.SkipReason("The export of the newest day may not have finished.")
            ready = dict(_ready_candidates(pipeline, context.instance))
            changed = [name for name, files in ready.items() if seen.get(name) != files]
            requests = _requests(gate, pipeline, context.instance, changed)
            if known := seen.keys() & changed:
                _restate(pipeline, known)
            present = seen.keys() & pipeline.files.candidates.keys()
        context.update_cursor(json.dumps({name: seen[name] for name in present} | ready))
        return requests or dg.SkipReason("No candidate has changed and is completely written.")

    return rankers


def gate_schedule(gate: Gate) -> dg.ScheduleDefinition:
    def undecided(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Gates each candidate whose evidence has changed since its last verdict."""
        with ticks.tick(gate, f"{GATE}_schedule") as pipeline:
            ready = [name for name, _ in _ready_candidates(pipeline, context.instance)]
            requests = _requests(gate, pipeline, context.instance, ready)
        return requests or dg.SkipReason("Every candidate has a verdict on the present inputs.")

    cron = str(gate.config.schedule)
    try:
        return dg.schedule(**ticks.schedule_arguments(gate, GATE, cron))(undecided)
    except dg.DagsterInvalidDefinitionError:
        raise ConfigError(f"schedule: {cron!r} is not a cron line such as '0 6 * * *'.") from None


def _restate(pipeline: Pipeline, names: set[str]) -> None:
    """Files that were put back as they were get no run, but their decision stands again."""
    standing = standing_decisions(pipeline)
    for name in sorted(names & standing.keys()):
        notify.decided(pipeline, standing[name])
    refresh_views(pipeline)


def _requests(
    gate: Gate, pipeline: Pipeline, instance: dg.DagsterInstance, names: list[str]
) -> list[dg.RunRequest]:
    undecided = [name for name in names if find_decision(pipeline, name) is None]
    instance.add_dynamic_partitions(gate.name("candidates"), undecided)
    return [
        dg.RunRequest(
            run_key=f"{name}:{pipeline.address(RELEASE_DECISION.name, name).fingerprint}",
            partition_key=name,
        )
        for name in undecided
    ]


def _ready_candidates(
    pipeline: Pipeline, instance: dg.DagsterInstance
) -> Iterator[tuple[str, str]]:
    """Yield each candidate that can be gated now, with a digest of the files behind its verdict.

    Events are left out of it. They change daily, and each look at them spends error budget, so
    how often to look is for `schedule` to say.
    """
    runs = ticks.unfinished_runs(instance)
    # A command's runs are known by its lock, which does not outlive it as they can.
    busy = {run.tags.get(ticks.PARTITION_TAG) for run in runs if BATCH_TAG not in run.tags}
    settled_by = time.time() - pipeline.config.triggers.settle.total_seconds()
    for name in pipeline.files.candidates:
        if name in busy or _is_baseline(pipeline, name):
            continue
        nodes = pipeline.lineage(RELEASE_DECISION.name, name)
        sources = [
            pipeline.sources(*n) for n in nodes if pipeline.steps[n[0]].scope is not Scope.DAY
        ]
        files = [path for source in sources for path in source.files]
        if all(_changed_at(path) <= settled_by for path in files):
            errors = [source.error for source in sources if source.error]
            yield name, fingerprint([files, pipeline.files.digests(files), errors])


def _awaits_events(pipeline: Pipeline) -> bool:
    """A gate would read the day that has just closed, and the sensor would not ask again."""
    if pipeline.config.events is None:
        return False
    from ranklens_pipeline.events.days import closed_days

    exported_by = pipeline.now - pipeline.config.triggers.events_delay
    then, now = (closed_days(pipeline.config.events, at) for at in (exported_by, pipeline.now))
    return then != now


def _is_baseline(pipeline: Pipeline, name: str) -> bool:
    """A candidate that was promoted by copying would otherwise be judged against itself."""
    files = pipeline.files
    try:
        ours, theirs = files.candidates[name].files, files.baseline.files
        return sorted(files.digests(ours)) == sorted(files.digests(theirs))
    except DataError:
        return False


def _changed_at(path: str) -> float:
    try:
        if not is_url(path):
            # Unlike the time of modification, this is not carried over by a copy.
            return Path(path).stat().st_ctime
        import fsspec

        filesystem, inner = fsspec.url_to_fs(path)
        with suppress(NotImplementedError):
            return float(filesystem.modified(inner).timestamp())
        return 0.0
    except FileNotFoundError:
        return time.time()


def _is_command_running(pipeline: Pipeline) -> bool:
    try:
        with pipeline.store.lock("launch").acquire(blocking=False):
            return False
    except Timeout:
        return True
