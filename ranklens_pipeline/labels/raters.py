"""How far two batches agree on the pairs that both graded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.results import Result

FIGURES = pa.schema(
    {"n_common": pa.int64(), **dict.fromkeys(("exact", "shift", "kappa", "alpha"), pa.float64())}
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Agreement(Result):
    """One row: the exact share, the mean of B - A, Cohen's kappa and ordinal Krippendorff's alpha.

    Kappa and alpha are null when every grade is the same.
    """

    names: tuple[str, str]
    confusion: pa.Table
    """`grade_a`, `grade_b`, `n_pairs`."""


def agreement(a: Any, b: Any) -> Agreement:
    """Measure the agreement of two label batches, each a `Qrels`, a frame or a path."""
    first, second = inputs.qrels(a), inputs.qrels(b)
    grades_a, grades_b = common_grades(first, second)
    if not len(grades_a):
        examples = [
            batch.table.select(["query_id", "doc_id"]).slice(0, 2) for batch in (first, second)
        ]
        pairs = [[tuple(row.values()) for row in rows.to_pylist()] for rows in examples]
        raise DataError(
            f"{first.name} and {second.name} grade no (query, document) pair in common. The first "
            f"has {pairs[0]}, the second {pairs[1]}. Have both grade some of the same pairs."
        )
    cells = pa.table({"grade_a": grades_a, "grade_b": grades_b})
    confusion = cells.group_by(cells.column_names).aggregate([([], "count_all")])
    return Agreement(
        table=pa.Table.from_pylist([agreement_figures(grades_a, grades_b)], FIGURES),
        names=(first.name, second.name),
        confusion=confusion.rename_columns({"count_all": "n_pairs"}).sort_by(
            [("grade_a", "ascending"), ("grade_b", "ascending")]
        ),
        counts={
            "only_in_a": first.table.num_rows - len(grades_a),
            "only_in_b": second.table.num_rows - len(grades_a),
        },
    )


def common_grades(a: inputs.Qrels, b: inputs.Qrels) -> tuple[Floats, Floats]:
    """Return each batch's grades of the pairs that both hold, in a fixed order."""
    keys = ["query_id", "doc_id"]
    left, right = (batch.table.select([*keys, "relevance"]) for batch in (a, b))
    both = left.join(right, keys, join_type="inner", left_suffix="_a", right_suffix="_b")
    grades_a, grades_b = both["relevance_a"].to_numpy(), both["relevance_b"].to_numpy()
    order = np.lexsort([grades_b, grades_a])
    return grades_a[order], grades_b[order]


def agreement_figures(a: Floats, b: Floats) -> dict[str, Any]:
    n = len(a)
    scale, codes = np.unique(np.concatenate([a, b]), return_inverse=True)
    used_a, used_b = (np.bincount(half, minlength=len(scale)) for half in (codes[:n], codes[n:]))
    exact = float(np.mean(a == b))
    figures = {"n_common": n, "exact": exact, "shift": float(np.mean(b - a))}
    if len(scale) == 1:
        return figures | {"kappa": None, "alpha": None}
    by_chance = float((used_a / n) @ (used_b / n))
    # Krippendorff's ordinal distance between two grades is the gap between their mid-ranks.
    used = used_a + used_b
    ranks = (np.cumsum(used) - used / 2)[codes]
    alpha = 1 - np.mean((ranks[:n] - ranks[n:]) ** 2) / (2 * ranks.var(ddof=1))
    return figures | {"kappa": (exact - by_chance) / (1 - by_chance), "alpha": float(alpha)}
