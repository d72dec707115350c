"""Runs, from files or from models, and their metrics."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ranklens_pipeline import explain, inputs, metrics, stats
from ranklens_pipeline.checks import Check
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs import features as feature_files
from ranklens_pipeline.inputs.runs import Read, list_columns
from ranklens_pipeline.inputs.sources import stem
from ranklens_pipeline.pipeline.builders.stored import (
    StoredRanker,
    queries_of,
    query_columns,
    table_of,
)
from ranklens_pipeline.pipeline.files import Ranker
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import Cut

Seeds = tuple[inputs.Run, ...]


def features(task: Task) -> Result:
    read = feature_files.features(task.files, **task.config.columns.of("features"))
    return Result(table=read.table)


def ranker_run(task: Task) -> StoredRanker:
    ranker = task.pipeline.files.ranker(task.partition)
    seeds, checks = _scored(task, ranker) if ranker.is_model else (_read(task, ranker), [])
    return StoredRanker(
        **StoredRanker.fields("seed", [(seed.name, seed.table) for seed in seeds]),
        segment_columns=seeds[0].segment_columns,
        counts={**seeds[0].counts, "seeds": len(seeds)}
        if len(seeds) == 1
        else {"seeds": len(seeds)},
        notes=tuple(dict.fromkeys(note for seed in seeds for note in seed.notes)),
        checks=tuple(checks),
    )


def ranker_metrics(task: Task) -> metrics.Evaluation:
    seeds = task.read("candidate_run" if task.is_candidate else "baseline_run").seeds
    return evaluate(task, seeds, task.read("qrels").qrels)


def evaluate(task: Task, seeds: Seeds, qrels: inputs.Qrels) -> metrics.Evaluation:
    return metrics.evaluate(seeds, qrels, stats.with_coverage(task.pipeline.metrics))


def features_of(task: Task) -> feature_files.Features | None:
    table = table_of(task, "features")
    return None if table is None else feature_files.features(table)


def models_of(task: Task, ranker: Ranker) -> list[Any] | None:
    """Return a model for each seed, or None for a ranker that is run files."""
    if not ranker.is_model:
        return None
    sources = _source_models(task, ranker) or [None] * len(ranker.files)
    return [_load(task, path, source) for path, source in zip(ranker.files, sources, strict=True)]


def label_cuts(task: Task) -> list[Cut]:
    """Return the cuts of judged queries. A column that only the events have cannot cut those."""
    config = task.config
    events_only = set(config.events.segments if config.events else ()) - set(query_columns(task))
    return [cut for cut in config.cuts if config.qrels and events_only.isdisjoint(cut)]


def _read(task: Task, ranker: Ranker) -> Seeds:
    known = query_columns(task)
    own = [column for cut in label_cuts(task) for column in cut if column not in known]
    config, files = task.config, list(ranker.files)
    read: Read = partial(inputs.ranker, strict=config.strict, **config.columns.of("run"))
    if config.events:
        logged = (name for name in config.event_columns if name not in (*known, *own))
        own += list_columns(files, logged, read)
    return read(files, segments=own)


def _scored(task: Task, ranker: Ranker) -> tuple[Seeds, list[Check]]:
    table, models = features_of(task), models_of(task, ranker) or []
    checks: list[Check] = []
    for model in models:
        checks += explain.feature_checks(
            model,
            table,
            may_be_constant=task.config.explain.may_be_constant,
            queries=queries_of(task),
        )
    for source, export in zip(_source_models(task, ranker), models, strict=False):
        checks.append(explain.export_check(source, export, table))
    named = zip(models, map(stem, ranker.files), strict=True)
    return tuple(explain.model_run(model, table, name=name) for model, name in named), checks


def _source_models(task: Task, ranker: Ranker) -> Sequence[Any]:
    if ranker.exported_from and len(ranker.exported_from) != len(ranker.files):
        raise DataError(
            f"{ranker.name} has {len(ranker.files)} model files and {len(ranker.exported_from)} "
            "under `source`. Give one source for each."
        )
    return [_load(task, path, None) for path in ranker.exported_from]


def _load(task: Task, path: str, source: Any) -> Any:
    return explain.load_model(path, allow_pickle=task.config.explain.allow_pickle, source=source)
