"""A candidate against the baseline, on the labels."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from ranklens_pipeline import explain, gate, stats
from ranklens_pipeline.metrics import Metric
from ranklens_pipeline.pipeline.builders import rankers, restriction
from ranklens_pipeline.pipeline.builders.stored import queries_of, table_of
from ranklens_pipeline.pipeline.decision import weigh
from ranklens_pipeline.pipeline.metrics import explained_metrics
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import OVERALL
from ranklens_pipeline.stats.top_of_list import TopOfList, top_of_list
from ranklens_pipeline.storage.store import WHOLE


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GateComparison(stats.Comparison):
    """A comparison, and the same again with grades drawn for the unjudged documents."""

    imputed: stats.Comparison | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Explanations(explain.Diagnosis):
    """Why the weakest segment lost, what moved at the top, and what a model's ranking rests on."""

    top_of_list: TopOfList
    importance: explain.Importance | None


def segment_comparison(task: Task) -> GateComparison:
    config, qrels = task.config, task.read("qrels").qrels
    baseline, candidate, notes = restriction.paired_runs(task)
    before, after = task.read("baseline_metrics"), task.read("candidate_metrics")
    checks = []
    if notes:
        whole = before, after
        before, after = (rankers.evaluate(task, seeds, qrels) for seeds in (baseline, candidate))
        checks = restriction.label_checks(whole, (before, after))
    gold = task.read("gold_labels") and task.read("gold_labels").qrels
    shared: dict[str, Any] = {
        "by": rankers.label_cuts(task),
        "queries": queries_of(task),
        "seed": config.seed,
    }
    comparison = stats.compare_evaluations(
        before,
        after,
        metrics=task.pipeline.metrics,
        gold=gold and tuple(rankers.evaluate(task, seeds, gold) for seeds in (baseline, candidate)),
        strata=config.gate.gold_strata,
        baseline_complete=config.gate.baseline_complete,
        **shared,
    )
    imputed = gate.impute_unjudged(
        baseline, candidate, qrels, task.pipeline.metrics, gold=gold, settings=config.gate, **shared
    )
    comparison = dataclasses.replace(
        comparison, notes=(*notes, *comparison.notes), checks=(*checks, *comparison.checks)
    )
    return GateComparison(**_fields(comparison), imputed=imputed)


def explanations(task: Task) -> Explanations:
    settings, files, qrels = task.config.explain, task.pipeline.files, task.read("qrels").qrels
    baseline, candidate, _ = restriction.paired_runs(task)
    metric, segment = _weakest(task)
    metric = next(iter(explained_metrics(task.config)), metric)
    models = rankers.models_of(task, files.ranker(task.partition))
    baseline_models = rankers.models_of(task, files.ranker(WHOLE))
    features = rankers.features_of(task) if models or baseline_models else None
    diagnosis = explain.diagnose(
        baseline,
        candidate,
        qrels,
        metric,
        segment=segment,
        queries=queries_of(task),
        documents=table_of(task, "documents"),
        features=features,
        baseline_model=baseline_models,
        candidate_model=models,
        baseline_complete=task.config.gate.baseline_complete,
        top=settings.top,
        seed=task.config.seed,
    )
    importance = None
    if models:
        importance = explain.explainer(models[0], features, qrels=qrels).importance(
            metric,
            repeats=settings.repeats,
            groups=settings.correlation,
            max_queries=settings.max_queries,
            seed=task.config.seed,
        )
    return Explanations(
        **_fields(diagnosis),
        top_of_list=top_of_list(
            baseline, candidate, qrels, metric, baseline_complete=task.config.gate.baseline_complete
        ),
        importance=importance,
    )


def judging_queue(task: Task) -> Result:
    baseline, candidate, _ = restriction.paired_runs(task)
    return gate.judging_queue(
        baseline,
        candidate,
        task.read("qrels").qrels,
        task.pipeline.metrics,
        budget=task.config.gate.judging_budget,
        segment=_weakest(task)[1],
        baseline_complete=task.config.gate.baseline_complete,
        queries=queries_of(task),
        documents=table_of(task, "documents"),
    )


def _weakest(task: Task) -> tuple[Metric, str]:
    """Return the metric and the segment that block the candidate, or come closest to it."""
    metrics = {str(metric): metric for metric in task.pipeline.metrics}
    decision = weigh(task.pipeline, task.partition)
    if decision.verdict == "ship" or (worst := decision.worst) is None:
        return task.pipeline.metrics[0], OVERALL
    # The weakest may be the reward, or a segment that only the events have.
    compared = task.read("segment_comparison").table["segment"].to_pylist()
    metric = metrics.get(worst.metric, task.pipeline.metrics[0])
    return metric, worst.segment if worst.segment in compared else OVERALL


def _fields(result: Result) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
