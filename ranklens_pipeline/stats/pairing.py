"""Lining up two evaluations query by query, and sorting the queries into segments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.inputs import Queries
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, contiguous, from_numpy, to_numpy
from ranklens_pipeline.inputs.grouping import matching_rows, positions_in
from ranklens_pipeline.labels.strata import query_columns, sorted_groups
from ranklens_pipeline.metrics import Evaluation, run_segments
from ranklens_pipeline.segments import OVERALL, Cut, segment_key


def compared_queries(
    baseline: Evaluation, candidate: Evaluation, *, baseline_complete: bool
) -> tuple[pa.Array, dict[str, int]]:
    """Return the ids of the queries that count, in order, and how many were treated specially."""
    query_ids = baseline.per_query["query_id"]
    if not query_ids.equals(candidate.per_query["query_id"]):
        raise DataError("The two rankers were scored on different labels. Score both on the same.")
    by_baseline: Mask = to_numpy(baseline.per_query["answered"])
    by_candidate: Mask = to_numpy(candidate.per_query["answered"])
    counted = by_baseline | (by_candidate & baseline_complete)
    if not counted.any():
        raise DataError(f"No judged query is answered by every seed of {baseline.name}.")
    return contiguous(query_ids.filter(from_numpy(counted))), {
        "judged_queries": len(query_ids),
        "compared_queries": int(counted.sum()),
        "candidate_only": int((by_candidate & ~by_baseline).sum()),
        "candidate_unanswered": int((by_baseline & ~by_candidate).sum()),
        "unanswered_by_both": int((~by_baseline & ~by_candidate).sum()),
        "unlabelled_queries": baseline.counts["unlabelled_queries"],
    }


def traffic_weights(query_ids: pa.Array, queries: Queries | None) -> Floats | None:
    """Return each query's weight, 0 for one that the table lacks."""
    if queries is None or "weight" not in queries.table.column_names:
        return None
    weights = np.append(to_numpy(queries.table["weight"]), 0)[queries.rows_of(query_ids)]
    if not weights.any():
        raise DataError("Every compared query has a weight of 0. Give real ones, or none.")
    return weights / weights.max()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Layout:
    """The units that get a score, and the segments that they make up (see `Paired`)."""

    keys: tuple[pa.Table, ...]
    """The units, block by block: query_id, and any segment columns that split a query."""
    query_of: Indices
    segments: tuple[str, ...]
    sizes: Indices
    members: Indices

    def scores(self, evaluation: Evaluation, metrics: Sequence[str]) -> Floats:
        """Return each unit's metrics. One that the evaluation lacks scores the least."""
        lows = np.array([evaluation.bounds[name][0] for name in metrics])
        least, blocks = np.where(np.isfinite(lows), lows, 0), []
        for keys in self.keys:
            table, rows = _rows_for(keys, evaluation)
            scores = np.column_stack([to_numpy(table[name]) for name in metrics])
            blocks.append(np.vstack([scores, least])[rows])
        return np.concatenate(blocks)


def lay_out(
    query_ids: pa.Array, cuts: Sequence[Cut], queries: Queries | None, rankers: Sequence[Evaluation]
) -> Layout:
    """Segment the queries. A column comes from `queries` if it is there, and else from a run."""
    everyone = np.arange(len(query_ids))
    keys, query_of = [pa.Table.from_arrays([query_ids], ["query_id"])], [everyone]
    segments, sizes, members = [OVERALL], [np.array([len(query_ids)])], [everyone]
    for cut in dict.fromkeys(tuple(sorted(set(cut))) for cut in cuts if cut):
        from_runs = run_segments([cut], queries)
        tables = [e.by_cut(from_runs) for e in rankers if from_runs and _has(e, from_runs)]
        units = owners = everyone
        values = {}
        if tables:
            owners = positions_in(tables[0]["query_id"], query_ids)
            split = tables[0].select(["query_id", *from_runs]).filter(from_numpy(owners >= 0))
            units = owners = owners[owners >= 0]
            values = {name: contiguous(split[name]) for name in from_runs}
            if any(pc.count_distinct(t["query_id"]).as_py() < t.num_rows for t in tables):
                units = sum(map(len, query_of)) + np.arange(len(owners))
                keys.append(split)
                query_of.append(owners)
        looked_up = [name for name in cut if name not in values]
        values |= query_columns(query_ids.take(from_numpy(owners)), queries, looked_up)
        order, counts = sorted_groups(values, len(units))
        firsts = from_numpy(order[np.cumsum(counts) - counts])
        names = pa.Table.from_arrays([values[name].take(firsts) for name in cut], cut)
        segments += map(segment_key, names.to_pylist())
        sizes.append(counts)
        members.append(units[order])
    return Layout(
        tuple(keys),
        np.concatenate(query_of),
        tuple(segments),
        np.concatenate(sizes),
        np.concatenate(members),
    )


def _has(evaluation: Evaluation, columns: Sequence[str]) -> bool:
    return set(columns) <= set(evaluation.segment_columns)


def _rows_for(keys: pa.Table, evaluation: Evaluation) -> tuple[pa.Table, Indices]:
    """Return a table of scores, and the row in it for each unit, or -1."""
    columns = keys.column_names[1:]
    if not (columns and _has(evaluation, columns)):
        table = evaluation.per_query
        if keys["query_id"].equals(table["query_id"]):
            return table, np.arange(len(table))
        return table, positions_in(keys["query_id"], table["query_id"])
    table = evaluation.by_cut(columns)
    return table, matching_rows(keys, table, keys.column_names)
