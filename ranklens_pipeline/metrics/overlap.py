"""Rank-biased overlap: how alike two runs are, without labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import Floats, Indices, strings, table_of, to_numpy
from ranklens_pipeline.inputs.columns import excerpt
from ranklens_pipeline.inputs.grouping import distinct_rows, equal_pairs, key_codes
from ranklens_pipeline.metrics.names import check_parameter
from ranklens_pipeline.metrics.ordering import ranked
from ranklens_pipeline.results import Result

PERSISTENCE = 0.9


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Overlap(Result):
    """The mean overlap of two runs."""

    per_query: pa.Table
    """Every query of either run, by id: query_id, answered (by both), then the overlap."""


def rbo(a: Any, b: Any, *, p: float = PERSISTENCE, depth: int | None = None) -> Overlap:
    """Return the extrapolated rank-biased overlap (Webber, Moffat and Zobel 2010, equation 32).

    It is 1 for equal lists, and 0 for disjoint ones or a list that only one run has. Lists pair by
    query and `list_id`, and are cut at `depth`.
    """
    check_parameter("rbo", "p", p)
    first, second = inputs.run(a, lazy=True), inputs.run(b, lazy=True)
    if first.has_lists != second.has_lists:
        raise UsageError("Only one run has a list_id, so their lists cannot be paired.")
    top_a, top_b = ranked(first, depth=depth), ranked(second, depth=depth)
    both = pa.concat_tables([top_a, top_b])
    owner = key_codes(both.select(["query_id", "list_id"] if first.has_lists else ["query_id"]))
    n_lists = int(owner.max()) + 1
    lengths = [np.bincount(part, minlength=n_lists) for part in np.split(owner, [len(top_a)])]
    short, long = np.minimum(*lengths), np.maximum(*lengths)
    if not short.any():
        ids = (excerpt(top["query_id"][0].as_py()) for top in (top_a, top_b))
        raise DataError(
            f"{first.name} and {second.name} share no list: their queries begin with "
            f"{' and '.join(ids)}. Check that both use the same ids."
        )
    in_a, in_b = equal_pairs(owner, both["doc_id"])
    rank = to_numpy(both["rank"])
    values = _extrapolated(owner[in_a], np.maximum(rank[in_a], rank[in_b]), short, long, p)

    lists = distinct_rows(both.select(["query_id"]), owner)
    query = key_codes(lists)
    name = "rbo" + ("" if p == PERSISTENCE else f"(p={p})") + (f"@{depth}" if depth else "")
    means = np.bincount(query, values) / np.bincount(query)
    answered = np.bincount(query, short) > 0
    ids = distinct_rows(lists, query)["query_id"]
    n_unanswered = int(np.sum(~answered))
    return Overlap(
        table=table_of(
            {
                "metric": strings([name]),
                "value": means.mean(keepdims=True),
                "n_queries": np.array([len(means)]),
            }
        ),
        per_query=table_of({"query_id": ids, "answered": answered, name: means}).sort_by(
            "query_id"
        ),
        counts={"queries": len(means), "unanswered_queries": n_unanswered},
        notes=(f"Queries that one run lacks, scored 0: {n_unanswered:,}.",) if n_unanswered else (),
    )


def _extrapolated(
    owner: Indices, depth: Indices, short: Indices, long: Indices, p: float
) -> Floats:
    """`depth` is where each shared document has appeared in both lists; `owner` is its list."""
    d = np.arange(1, long.max() + 1)
    weights = (1 - p) * p ** (d - 1)
    mass, mass_per_rank = (np.concatenate([[0], np.cumsum(w)]) for w in (weights, weights / d))
    seen = np.bincount(owner, mass_per_rank[long[owner]] - mass_per_rank[depth - 1], len(long))
    n_shared = np.bincount(owner, minlength=len(long))
    n_shared_early = np.bincount(owner, depth <= short[owner], len(long))
    early_rate = n_shared_early / np.maximum(short, 1)
    unseen = mass[long] - mass[short] - short * (mass_per_rank[long] - mass_per_rank[short])
    beyond = ((n_shared - n_shared_early) / long + early_rate) * p**long
    values: Floats = np.clip(seen + early_rate * unseen + beyond, 0, 1)
    return values
