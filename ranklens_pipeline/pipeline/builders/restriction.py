"""A model can rank only the documents in `features`, so a run that faces one is held to those.

Cutting a run must not win the verdict for the candidate: by taking the baseline's good documents,
or the candidate's bad ones.
"""

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import explain, inputs, metrics
from ranklens_pipeline.checks import Check
from ranklens_pipeline.inputs.grouping import PAIR
from ranklens_pipeline.pipeline.builders.rankers import Seeds, features_of
from ranklens_pipeline.pipeline.step import Task
from ranklens_pipeline.storage.store import WHOLE

MAX_FAVOUR = 0.1
"""The most that the cut may hand the candidate, as a share of the better whole score."""
_REMEDY = "Export features for the run's documents too, or give both rankers as runs."

Pair = tuple[metrics.Evaluation, metrics.Evaluation]


def paired_runs(task: Task) -> tuple[Seeds, Seeds, tuple[str, ...]]:
    """Return the baseline and the candidate on equal terms, with a note if one was cut down."""
    baseline, candidate = task.read("baseline_run").seeds, task.read("candidate_run").seeds
    files = task.pipeline.files
    is_model = files.ranker(task.partition).is_model
    if files.ranker(WHOLE).is_model == is_model:
        return baseline, candidate, ()
    side, whole = ("baseline", baseline) if is_model else ("candidate", candidate)
    table = features_of(task)
    assert table is not None
    cut = tuple(explain.within_features(seed, table) for seed in whole)
    n_rows, n_kept = (sum(seed.table.num_rows for seed in seeds) for seeds in (whole, cut))
    note = (
        "Only one ranker is a model, so both are restricted to the documents in `features`: "
        f"{n_rows - n_kept:,} of the {side}'s {n_rows:,} rows are left out."
    )
    return (cut, candidate, (note,)) if is_model else (baseline, cut, (note,))


def label_checks(whole: Pair, cut: Pair) -> list[Check]:
    """Measure how far the cut moves each metric's difference towards the candidate."""
    checks = []
    answered = whole[0].per_query["answered"]
    for name in whole[0].quality_metrics:
        old, new, cut_old, cut_new = (
            pc.mean(each.per_query[name].filter(answered)).as_py() or 0 for each in (*whole, *cut)
        )
        favour, limit = (cut_new - cut_old) - (new - old), MAX_FAVOUR * max(abs(old), abs(new))
        message = (
            f"Restricting the run to `features` moves {name} by {favour:+.3f} towards the "
            f"candidate; the limit is {limit:.3f}."
        )
        checks.append(
            Check(name="restriction", observed=favour, high=limit, message=message, remedy=_REMEDY)
        )
    return checks


def click_check(task: Task) -> Check:
    """Without labels, nothing says which way the cut errs, so it must be small."""
    run = "baseline_run" if task.pipeline.files.ranker(task.partition).is_model else "candidate_run"
    pairs = task.read("features").table.select(PAIR)
    scorable = inputs.qrels(pairs.append_column("relevance", pa.repeat(1.0, pairs.num_rows)))
    (row,) = metrics.evaluate(task.read(run).seeds, scorable, "judged@10", missing="skip").rows
    least = task.config.offpolicy.limits.min_support
    return Check(
        name="restriction",
        observed=row["value"],
        low=least,
        message=f"`features` holds {row['value']:.0%} of the run's top 10; it takes {least:.0%}.",
        remedy=_REMEDY,
    )
