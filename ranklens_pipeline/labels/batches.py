"""Reviewing label batches against each other, and merging them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import Check
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import Floats, to_numpy
from ranklens_pipeline.labels.raters import FIGURES, agreement_figures, common_grades
from ranklens_pipeline.results import Result

MIN_COMMON = 20
"""The pairs in common from which leniency is judged."""
MAX_SHIFT = 0.1
"""The mean shift that is tolerated, as a share of the top grade."""
MAX_ABOVE_SCALE = 0.05
CHANCE = 1e-3
"""A batch is flagged only for what chance would do less often than this."""
_Z_CHANCE = NormalDist().inv_cdf(1 - CHANCE / 2)

_PAIRS = pa.schema([("batch_a", pa.string()), ("batch_b", pa.string()), *FIGURES])
_BATCHES = pa.schema(
    {
        "batch": pa.string(),
        "n_labels": pa.int64(),
        "n_queries": pa.int64(),
        "mean_grade": pa.float64(),
        "top_grade": pa.float64(),
    }
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BatchReview(Result):
    """The agreement of each two batches that overlap, with checks of leniency and scale."""

    batches: pa.Table


def merge_qrels(*batches: Any) -> inputs.Qrels:
    """Merge label batches, by the mean grade of each pair."""
    if not batches:
        raise UsageError("Give at least one label batch to merge.")
    return inputs.mean_grades(*_read(batches))


def review_batches(batches: Sequence[Any]) -> BatchReview:
    """Compare batches. One on another scale fails a blocking check; a lenient one, a warning."""
    given = _read(batches)
    graded = [batch for batch in given if batch.table.num_rows]
    rows, checks = [], [_unfilled(batch) for batch in given if not batch.table.num_rows]
    for a, b in itertools.combinations(graded, 2):
        grades = common_grades(a, b)
        if len(grades[0]):
            rows.append({"batch_a": a.name, "batch_b": b.name, **agreement_figures(*grades)})
        if len(grades[0]) >= MIN_COMMON:
            checks.append(_leniency(a, b, grades[1] - grades[0]))
    largest = max(graded, key=lambda batch: batch.table.num_rows, default=None)
    checks += [_scale(batch, largest) for batch in graded if largest and batch is not largest]
    return BatchReview(
        table=pa.Table.from_pylist(rows, _PAIRS),
        batches=pa.Table.from_pylist([_summary(batch) for batch in graded], _BATCHES),
        checks=tuple(checks),
        counts={"batches": len(graded)},
    )


def _read(batches: Sequence[Any]) -> list[inputs.Qrels]:
    return [inputs.qrels(batch, may_be_blank=len(batches) > 1) for batch in batches]


def _unfilled(batch: inputs.Qrels) -> Check:
    return Check(
        name=f"grades in {batch.name}",
        observed=0,
        low=1,
        message=f"Every grade in {batch.name} is blank, so it adds no label.",
        remedy="Fill it in, or check the export that wrote it.",
        blocking=False,
    )


def _grades(batch: inputs.Qrels) -> Floats:
    return to_numpy(batch.table["relevance"])


def _top(batch: inputs.Qrels) -> int:
    """Mean grades can fall short of the top of their scale, and negative ones all gain 0."""
    return max(math.ceil(_grades(batch).max()), 1)


def _summary(batch: inputs.Qrels) -> dict[str, Any]:
    return {
        "batch": batch.name,
        "n_labels": batch.table.num_rows,
        "n_queries": pc.count_distinct(batch.table["query_id"]).as_py(),
        "mean_grade": _grades(batch).mean(),
        "top_grade": _grades(batch).max(),
    }


def _leniency(a: inputs.Qrels, b: inputs.Qrels, shifts: Floats) -> Check:
    harsher, milder = (a, b) if shifts.mean() >= 0 else (b, a)
    shift, noise = abs(shifts.mean()), _Z_CHANCE * shifts.std(ddof=1) / math.sqrt(len(shifts))
    limit = max(MAX_SHIFT * min(_top(a), _top(b)), noise)
    return Check(
        name=f"leniency of {b.name} against {a.name}",
        observed=float(shift),
        high=float(limit),
        message=(
            f"{milder.name} grades {shift:.2f} higher than {harsher.name} on the "
            f"{len(shifts):,} pairs that both hold (limit {limit:.2f})."
        ),
        remedy=(
            "A lenient batch favours the ranker whose documents it graded. "
            "Align the guidelines, or leave one batch out."
        ),
        blocking=False,
    )


def _scale(batch: inputs.Qrels, largest: inputs.Qrels) -> Check:
    """Check whichever of the two reaches higher against the other's top grade."""
    narrow, wide = sorted([largest, batch], key=_top)
    above = int(np.count_nonzero(_grades(wide) > _top(narrow)))
    # On one scale, each high grade would fall in the wide batch only as often as any grade does.
    n_wide, n_narrow = wide.table.num_rows, narrow.table.num_rows
    by_chance = math.log(CHANCE) / math.log(n_wide / (n_wide + n_narrow)) / n_wide
    share, limit = above / n_wide, min(max(MAX_ABOVE_SCALE, by_chance), 1)
    # A later batch of poor documents rightly has no top grades, so that alone only warns.
    is_certain = wide is batch or _top(wide) > 4 * _top(narrow)
    return Check(
        name=f"scale of {batch.name}",
        observed=share,
        high=limit,
        message=(
            f"{share:.0%} of the grades in {wide.name} lie above {_top(narrow)}, the top grade "
            f"in {narrow.name} (limit {limit:.0%})."
        ),
        remedy="Batches are merged by their mean grade: put them on one scale.",
        blocking=is_certain,
    )
