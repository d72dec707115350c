"""Drawing the random queries whose gold labels correct a cheap judge."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.labels.sheets import COLUMNS, with_context, write_sheet
from ranklens_pipeline.labels.strata import query_columns, sorted_groups
from ranklens_pipeline.results import Result

STRATUM_FLOOR = 10
"""Each stratum gets this many queries before any gets more."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GoldSample(Result):
    """Queries in the order drawn. Any first part of them is a random sample too."""

    pairs: pa.Table
    """Their documents that have cheap labels."""

    def to_csv(self, path: str | os.PathLike[str], *, columns: Sequence[str] = COLUMNS) -> None:
        """Write the pairs to label, without their cheap grades."""
        write_sheet(path, self.pairs, columns)


def gold_sample(
    qrels: Any,
    size: int,
    *,
    queries: Any = None,
    documents: Any = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
) -> GoldSample:
    """Draw `size` of the queries that have cheap labels. A larger size extends a smaller one.

    With `strata`, columns of `queries`, each stratum gets 10 queries and then its share.
    """
    labels = inputs.qrels(qrels).table
    described = None if queries is None else inputs.queries(queries)
    query_ids = pc.unique(labels["query_id"]).sort()
    if not 0 < size <= len(query_ids) or seed < 0:
        raise UsageError(
            f"The size must lie between 1 and the {len(query_ids):,} queries that have labels, "
            "and the seed cannot be negative."
        )
    shuffled = query_ids.take(np.random.default_rng(seed).permutation(len(query_ids)))
    values = query_columns(shuffled, described, [strata] if isinstance(strata, str) else strata)
    order, sizes = sorted_groups(values, len(shuffled))
    if len(sizes) > 1 and size < 2 * len(sizes):
        raise UsageError(f"{len(sizes):,} strata need at least {2 * len(sizes):,} queries.")
    place = np.empty(len(shuffled))
    within = np.arange(len(shuffled)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    place[order] = np.where(
        within < STRATUM_FLOOR, within - STRATUM_FLOOR, (within + 0.5) / np.repeat(sizes, sizes)
    )
    table = pa.table({"query_id": shuffled, **values}).take(np.argsort(place, kind="stable")[:size])

    drawn = labels.select(["query_id", "doc_id"]).append_column(
        "turn", pc.index_in(labels["query_id"], table["query_id"])
    )
    pairs = drawn.drop_null().sort_by([("turn", "ascending"), ("doc_id", "ascending")])
    reminder = f"The sample is stratified: name {', '.join(values)} as its strata when you use it."
    return GoldSample(
        table=with_context(table, described),
        pairs=with_context(pairs.drop_columns("turn"), described, documents),
        counts={"queries": size, "of_queries": len(query_ids), "pairs": pairs.num_rows},
        notes=(reminder,) if values else (),
    )
