"""Why a candidate is worse: which queries lost, how, and through which features."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.explain.arguments import as_id, at_least
from ranklens_pipeline.explain.lists import looked_up, values_at
from ranklens_pipeline.explain.progress import Listener, to_stderr
from ranklens_pipeline.explain.results import Diagnosis
from ranklens_pipeline.explain.scoring import listed
from ranklens_pipeline.explain.suspects import Ranker, find_pushes
from ranklens_pipeline.explain.swaps import Cause, Side, Swaps, find_swaps
from ranklens_pipeline.inputs.arrays import Floats, Indices, nullable
from ranklens_pipeline.inputs.grouping import matching_rows
from ranklens_pipeline.metrics import Metric, parse_metric, run_segments
from ranklens_pipeline.segments import MISSING, Segment, segment_key, segment_label
from ranklens_pipeline.stats.comparing import compare, read_rankers
from ranklens_pipeline.stats.paired import Paired

EXPLAINED_QUERIES = 300
"""The suspects come from this many of the queries that lost most."""
LIST_DEPTH = 10

_SENTENCES = {
    Cause.NO_RESULTS: "The candidate returns nothing.",
    Cause.NOT_RETRIEVED: "The candidate does not return {good}, which was at rank {old}.",
    Cause.TIE: "{good} fell from rank {old} to {new}, but only a tie with {rival} set them apart.",
    Cause.UNJUDGED: "{good} fell from rank {old} to {new}, below {rival}, which has no label.",
    Cause.DEMOTED: "{good} fell from rank {old} to {new}, below {rival}, which has a lower grade.",
}


def diagnose(
    baseline: Any,
    candidate: Any,
    qrels: Any,
    metric: Any = "ndcg@10",
    *,
    segment: Segment | str | None = None,
    queries: Any = None,
    documents: Any = None,
    features: Any = None,
    baseline_model: Any = None,
    candidate_model: Any = None,
    baseline_complete: bool = False,
    top: int = 10,
    seed: int = 0,
    progress: Listener | None = to_stderr,
) -> Diagnosis:
    """Explain the queries, of one segment or of all, on which the candidate loses.

    Causes need only the runs. With `features` and the model behind either run, or one model for
    each seed, the swaps are traced to features. Where a query has several lists or seeds, the
    baseline's best list is set against the candidate's worst. If `queries` have weights, a loss
    counts half by its query's share of the traffic.
    """
    top, seed = at_least(1, top=top), at_least(0, seed=seed)
    metric, qrels, segment = parse_metric(metric), inputs.qrels(qrels), _as_segment(segment)
    queries = None if queries is None else inputs.queries(queries)
    titles = None if documents is None else inputs.documents(documents)
    of_runs = {column: segment[column] for column in run_segments(list(segment), queries)}
    old, new = read_rankers(baseline, candidate, list(of_runs))
    old_models, new_models = _models(baseline_model, old), _models(candidate_model, new)
    if (old_models or new_models) and features is None:
        raise UsageError("A model explains nothing without the `features` that it scores.")

    compared = compare(
        old,
        new,
        qrels,
        [metric],
        by=[tuple(segment)],
        queries=queries,
        baseline_complete=baseline_complete,
        test="t",
    )
    lost, losses, counts = _lost_queries(compared.paired, segment)
    ids = lost["query_id"].combine_chunks()
    before = Side.of(old, ids, qrels, metric, of_runs, best=True)
    after = Side.of(new, ids, qrels, metric, of_runs, best=False)
    swaps = find_swaps(before, after, metric)
    causes = _causes(swaps.causes, losses)

    n_explained = max(top, EXPLAINED_QUERIES)
    table = _swap_table(lost, before, after, swaps, titles).slice(0, n_explained)
    rankers = [Ranker(+1, new_models, after.seeds), Ranker(-1, old_models, before.seeds)]
    pushes = find_pushes(table, features, rankers, seed=seed, listener=progress)
    suspects = pushes.suspects(losses[:n_explained])
    table = table.append_column("feature", pushes.strongest()).slice(0, top)
    table = table.append_column(
        "explanation", pa.array(map(_sentence, table.to_pylist()), pa.string())
    )
    return Diagnosis(
        table=table.add_column(1, "text", looked_up(ids[:top], queries and queries.table, "text")),
        metric=str(metric),
        segment=segment_key(segment),
        causes=causes,
        lists=_lists(before, after, swaps, top, titles),
        suspects=suspects,
        counts=counts,
        notes=_notes(counts, metric, segment, causes, suspects),
    )


def _as_segment(segment: Segment | str | None) -> dict[str, str]:
    try:
        values = dict(json.loads(segment) if isinstance(segment, str) else segment or {})
    except (TypeError, ValueError):
        raise UsageError(f"A segment is like {{'device': 'mobile'}}, unlike {segment!r}.") from None
    return {column: as_id(value) or MISSING for column, value in values.items()}


def _models(given: Any, seeds: Sequence[inputs.Run]) -> list[Any]:
    models = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if len(models) not in (0, 1, len(seeds)):
        raise UsageError(f"{len(models)} models for {len(seeds)} runs. Give one for each run.")
    return models * len(seeds) if len(models) == 1 else models


def _lost_queries(paired: Paired, segment: Segment) -> tuple[pa.Table, Floats, dict[str, int]]:
    """Return the segment's lost queries and the weight of each loss, the heaviest first."""
    if segment_key(segment) not in paired.segments:
        known = listed([segment_label(key) for key in paired.segments[1:]])
        raise UsageError(f"No compared query has {segment_label(segment)}. There are: {known}.")
    paired = paired.only(paired.segments.index(segment_key(segment)))
    deltas = paired.differences(paired.scores)[:, 0]
    columns = {
        "query_id": paired.query_ids.take(paired.query_of[paired.members]),
        "baseline": paired.scores.baseline[paired.members, 0],
        "candidate": paired.scores.candidate[paired.members, 0],
        "delta": deltas,
    }
    # Harm by count and harm by traffic can each block, so neither may hide the other here.
    losses = -deltas * (paired.shares() + paired.shares(weighted=True))[:, 0]
    lost = np.argsort(-losses, kind="stable")[: np.count_nonzero(deltas < 0)]
    counts = {"n_queries": len(deltas), "n_lost": len(lost), "n_won": int((deltas > 0).sum())}
    return pa.table(columns).take(lost), losses[lost], counts


def _swap_table(
    lost: pa.Table, before: Side, after: Side, swaps: Swaps, titles: pa.Table | None
) -> pa.Table:
    good = values_at(before.table["doc_id"], swaps.good_before)
    rival = values_at(after.table["doc_id"], swaps.rival_after)
    return pa.table(
        {
            **dict(zip(lost.column_names, lost.columns, strict=True)),
            "cause": pa.array(swaps.causes, pa.string()),
            "doc_id": good,
            "title": looked_up(good, titles, "title"),
            "baseline_rank": values_at(before.table["rank"], swaps.good_before),
            "candidate_rank": values_at(after.table["rank"], swaps.good_after),
            "displaced_by": rival,
            "displaced_by_title": looked_up(rival, titles, "title"),
        }
    )


def _sentence(row: dict[str, Any]) -> str:
    if row["doc_id"] is None and row["cause"] != Cause.NO_RESULTS:
        return "The order changed, and no single document explains the loss."
    sentence = _SENTENCES[row["cause"]].format(
        good=repr(row["title"] or row["doc_id"]),
        rival=repr(row["displaced_by_title"] or row["displaced_by"]),
        old=row["baseline_rank"],
        new=row["candidate_rank"],
    )
    return f"{sentence} {row['feature']} did most to swap them." if row["feature"] else sentence


def _causes(causes: list[Cause], losses: Floats) -> pa.Table:
    table = pa.table({"cause": pa.array(causes, pa.string()), "share": losses / losses.sum()})
    table = table.group_by("cause", use_threads=False).aggregate(
        [([], "count_all"), ("share", "sum")]
    )
    table = table.rename_columns({"count_all": "n_queries", "share_sum": "share"})
    return table.sort_by([("share", "descending")])


def _lists(before: Side, after: Side, swaps: Swaps, top: int, titles: pa.Table | None) -> pa.Table:
    """Return the top of each list, and the swapped documents wherever they are."""

    def shown(name: str, side: Side, other: Side, *swapped: Indices) -> pa.Table:
        wanted = side.table["rank"].to_numpy() <= LIST_DEPTH
        wanted |= np.isin(np.arange(len(wanted)), swapped)
        rows = np.flatnonzero(wanted & (side.query_of < top))
        table = side.table.take(rows)
        columns = {
            "place": side.query_of[rows],
            "query_id": table["query_id"],
            "ranker": pa.repeat(name, len(rows)),
            "rank": table["rank"],
            "doc_id": table["doc_id"],
            "title": looked_up(table["doc_id"], titles, "title"),
            "relevance": nullable(side.lists.grades[rows]),
            "score": table["score"],
            "other_rank": values_at(other.table["rank"], matching_rows(table, other.table)),
        }
        return pa.table(columns)

    both = [
        shown("baseline", before, after, swaps.good_before),
        shown("candidate", after, before, swaps.good_after, swaps.rival_after),
    ]
    return (
        pa.concat_tables(both, promote_options="permissive").sort_by("place").drop_columns("place")
    )


def _notes(
    counts: dict[str, int], metric: Metric, segment: Segment, causes: pa.Table, suspects: pa.Table
) -> tuple[str, ...]:
    where = f" in {segment_label(segment)}" if segment else ""
    notes = [
        f"Of {counts['n_queries']:,} queries{where}, {counts['n_lost']:,} lost on {metric} and "
        f"{counts['n_won']:,} won."
    ]
    for title, table in (("Causes", causes), ("Suspects", suspects)):
        rows = [[*row.values()] for row in table.select([0, "share"]).slice(0, 5).to_pylist()]
        if shares := ", ".join(f"{name} {share:.0%}" for name, share in rows if share >= 0.005):
            notes.append(f"{title}: {shares}.")
    return tuple(notes)
