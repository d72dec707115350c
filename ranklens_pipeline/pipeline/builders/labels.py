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
    is_one_of_several = len(task.files) > 1
    batches = [(stem(path), _read(task, [path], is_one_of_several)) for path in task.files]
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


def _read(task: Task, paths: list[str], may_be_blank: bool = False) -> inputs.Qrels:
    columns, strict = task.config.columns.of("qrels"), task.config.strict
    return inputs.qrels(paths, **columns, strict=strict, may_be_blank=may_be_blank)


def _batches(task: Task) -> list[inputs.Qrels]:
    return [
        inputs.Qrels(name=name, table=table) for name, table in task.read("label_batches").split()
    ]
