"""What changed at the top of the lists: a metric by cutoff, and the documents that moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import inputs, metrics
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.grouping import sorted_codes
from ranklens_pipeline.results import Result

_CUTOFFS = (1, 2, 3, 5, 10)
_DOCUMENTS = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TopOfList(Result):
    """cutoff, baseline, candidate and delta. A metric without a cutoff has no rows.

    With several lists for a query, a document counts by the share of them that hold it.
    """

    metric: str
    """The metric's name without its cutoff."""
    depth: int
    grades: pa.Table
    """grade (rounded; null is unjudged), n_entered and n_left."""
    entered: pa.Table
    """doc_id, n_queries and mean_grade of the documents that entered the top most often."""
    left: pa.Table


def top_of_list(
    baseline: Any,
    candidate: Any,
    qrels: Any,
    metric: Any,
    *,
    depth: int = 10,
    baseline_complete: bool = False,
) -> TopOfList:
    """Compare the top `depth` of two rankers on the queries that `compare` counts."""
    if depth < 1:
        raise UsageError("depth must be at least 1.")
    labels, metric = inputs.qrels(qrels), metrics.parse_metric(metric)
    rankers = [inputs.ranker(baseline), inputs.ranker(candidate)]
    family = str(metric).partition("@")[0]
    has_cutoff = metric.cutoff is not None and metric.source_file is None
    cutoffs = sorted({*_CUTOFFS, metric.cutoff}) if has_cutoff else []
    names = [f"{family}@{cutoff}" for cutoff in cutoffs]

    before, after = (metrics.evaluate(r, labels, names or [metric]).per_query for r in rankers)
    if not baseline_complete:
        before, after = (table.filter(before["answered"]) for table in (before, after))
    old, new = (
        np.array([table[name].to_numpy().mean() for name in names]) for table in (before, after)
    )
    moves = _moves(rankers, labels, before["query_id"].combine_chunks(), depth)
    entered, left = (moves.filter(moves[side].to_numpy() > 0) for side in ("entered", "left"))
    return TopOfList(
        table=pa.table(
            {
                "cutoff": np.array(cutoffs, np.int64),
                "baseline": old,
                "candidate": new,
                "delta": new - old,
            }
        ),
        counts={"queries": before.num_rows, "changed": pc.count_distinct(moves["query"]).as_py()},
        metric=family,
        depth=depth,
        grades=_by_grade(moves),
        entered=_most_often(entered, "entered"),
        left=_most_often(left, "left"),
    )


def _moves(
    rankers: Sequence[Sequence["inputs.Run"]], labels: "inputs.Qrels", queries: pa.Array, depth: int
) -> pa.Table:
    """Return query, doc_id, relevance, entered and left, for each pair whose presence changed."""
    parts = []
    for sign, seeds in zip((-1, 1), rankers, strict=True):
        for run in seeds:
            top = metrics.ranked(run, depth=depth, qrels=labels)
            top = top.append_column("query", pc.index_in(top["query_id"], queries))
            top = top.filter(pc.is_valid(top["query"]))
            query = top["query"].to_numpy()
            lists = np.bincount(query[top["rank"].to_numpy() == 1])
            shares = pa.array(sign / (len(seeds) * lists[query]))
            parts.append(top.select(["query", "doc_id", "relevance"]).append_column("net", shares))
    rows = pa.concat_tables(parts, promote_options="permissive")
    documents = rows["doc_id"].combine_chunks().dictionary_encode()
    pairs = rows["query"].to_numpy().astype(np.int64) * len(documents.dictionary)
    pair, first = sorted_codes(pairs + documents.indices.to_numpy())
    net = np.bincount(pair, rows["net"].to_numpy())
    moved = np.abs(net) > 1e-9
    return (
        rows.take(first[moved])
        .append_column("entered", pa.array(np.maximum(net[moved], 0), pa.float64()))
        .append_column("left", pa.array(np.maximum(-net[moved], 0), pa.float64()))
    )


def _by_grade(moves: pa.Table) -> pa.Table:
    # Adding 0 turns a negative zero, which would be a group of its own, into 0.
    grades = pc.add(pc.round(moves["relevance"], round_mode="half_up"), 0.0)
    sums = moves.append_column("grade", grades).group_by("grade", use_threads=False)
    table = sums.aggregate([("entered", "sum"), ("left", "sum")])
    names = {"entered_sum": "n_entered", "left_sum": "n_left"}
    return table.rename_columns(names).sort_by([("grade", "descending")])


def _most_often(moves: pa.Table, side: str) -> pa.Table:
    sums = moves.group_by("doc_id", use_threads=False)
    table = sums.aggregate([(side, "sum"), ("relevance", "mean")])
    table = table.rename_columns({f"{side}_sum": "n_queries", "relevance_mean": "mean_grade"})
    order = [("n_queries", "descending"), ("doc_id", "ascending")]
    return table.take(pc.select_k_unstable(table, _DOCUMENTS, order)) if table.num_rows else table
