"""Labels, and the tables that describe queries and documents."""

from ranklens_pipeline import inputs, labels
from ranklens_pipeline.inputs.sources import stem
from ranklens_pipeline.pipeline.builders.stored import Stacked, StoredLabels
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.results import Result


def queries(task: Task) -> Result:
    return Result(table=inputs.queries(task.files, **task.config.columns.of("queries")).table)


def documents(task: Task) -> Result:
    return Result(table=inputs.documents(task.files, **task.config.columns.of("documents")))


def label_batches(task: Task) -> Stacked:
    batches = [(stem(path), _read(task, [path])) for path in task.files]
    return Stacked(
        **Stacked.fields("batch", [(name, batch.table) for name, batch in batches]),
        counts={name: batch.counts for name, batch in batches},
    )


def label_agreement(task: Task) -> Result:
    return labels.review_batches(_batches(task))


def qrels(task: Task) -> StoredLabels:
    merged = labels.merge_qrels(*_batches(task))
    return StoredLabels(table=merged.table, counts=merged.counts)


def gold_labels(task: Task) -> StoredLabels:
    gold = _read(task, task.files)
    return StoredLabels(table=gold.table, counts=gold.counts)


def _read(task: Task, paths: list[str]) -> inputs.Qrels:
    return inputs.qrels(paths, **task.config.columns.of("qrels"), strict=task.config.strict)


def _batches(task: Task) -> list[inputs.Qrels]:
    return [
        inputs.Qrels(name=name, table=table) for name, table in task.read("label_batches").split()
    ]
