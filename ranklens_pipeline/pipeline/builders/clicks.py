"""A candidate against the baseline, on the clicks."""

import dataclasses

from ranklens_pipeline import offpolicy
from ranklens_pipeline.pipeline.builders.events import click_cuts
from ranklens_pipeline.pipeline.builders.rankers import features_of
from ranklens_pipeline.pipeline.builders.restriction import click_check, paired_runs
from ranklens_pipeline.pipeline.builders.stored import queries_of
from ranklens_pipeline.pipeline.step import Task


def propensities(task: Task) -> offpolicy.Propensity:
    return offpolicy.fit_propensity(
        task.read("click_history"),
        task.config.offpolicy,
        queries=queries_of(task),
        features=features_of(task),
        seed=task.config.seed,
    )


def offpolicy_estimates(task: Task) -> offpolicy.Estimates:
    history = task.read("click_history")
    baseline, candidate, notes = paired_runs(task)
    estimates = offpolicy.estimate_for_gate(
        history,
        baseline,
        candidate,
        task.read("propensities"),
        task.config.offpolicy,
        by=click_cuts(task, history),
        queries=queries_of(task),
        features=features_of(task),
        seed=task.config.seed,
    )
    checks = [click_check(task)] if notes and not task.config.qrels else []
    return dataclasses.replace(
        estimates,
        notes=(*notes, *history.notes, *estimates.notes),
        checks=(*checks, *estimates.checks),
    )
