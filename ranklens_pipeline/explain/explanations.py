"""Questions about one model on one table of features."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, UsageError, did_you_mean
from ranklens_pipeline.explain.arguments import as_id, at_least
from ranklens_pipeline.explain.groups import Grouping, feature_groups
from ranklens_pipeline.explain.health import scorer_checks
from ranklens_pipeline.explain.lists import judged_grades, looked_up
from ranklens_pipeline.explain.progress import Listener, to_stderr
from ranklens_pipeline.explain.results import Importance, PairExplanation, WorstQueries
from ranklens_pipeline.explain.scoring import Scorer, listed
from ranklens_pipeline.explain.shapley import shapley_values
from ranklens_pipeline.explain.shuffling import Candidates, metric_drops, metric_values
from ranklens_pipeline.inputs.arrays import Floats, Indices, owners
from ranklens_pipeline.inputs.columns import Names
from ranklens_pipeline.inputs.features import features as read_features
from ranklens_pipeline.inputs.grouping import ABSENT, PAIR, matching_rows
from ranklens_pipeline.metrics import Metric, RankedLists, parse_metric
from ranklens_pipeline.segments import MISSING, Cuts, as_cuts
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Sample, total_mean
from ranklens_pipeline.stats.pairing import lay_out

MAX_REPEATS = 1000
TAIL = 0.025
MOVERS_NAMED = 3


class Explainer:
    """Make one with `explainer`."""

    def __init__(
        self,
        scorer: Scorer,
        qrels: inputs.Qrels | None,
        queries: inputs.Queries | None,
        *,
        fast_path: bool | None,
        progress: Listener | None,
    ) -> None:
        self._scorer, self._given_qrels, self._queries = scorer, qrels, queries
        self._fast_path, self._progress = fast_path, progress

    def importance(
        self,
        metric: Any = "ndcg@10",
        *,
        by: Cuts = None,
        repeats: int = 5,
        groups: Grouping = None,
        max_queries: int | None = None,
        seed: int = 0,
    ) -> Importance:
        """Measure how far the metric falls when each feature is shuffled within queries.

        `groups` shuffles features together: those that correlate at least this much, or those of
        each `{name: features}`. `max_queries` takes a seeded sample of the queries.
        """
        metric, scorer, candidates = parse_metric(metric), self._scorer, self._candidates
        _require_shuffles(repeats, seed)
        notes = []
        if max_queries is not None and len(candidates) > at_least(1, max_queries=max_queries):
            notes.append(f"Measured on {max_queries:,} random queries of {len(candidates):,}.")
            drawn = np.random.default_rng(seed).choice(len(candidates), max_queries, replace=False)
            candidates = candidates.take(np.sort(drawn))
        segments = self._segments(candidates, by)
        columns = feature_groups(scorer, candidates, groups)
        values, drops = self._drops(candidates, metric, list(columns.values()), repeats, seed)
        value = float(values.mean())

        constant = tuple(
            scorer.names[i] for i in np.flatnonzero(~candidates.varying(scorer.matrix))
        )
        if constant:
            notes.append(
                f"Constant within each query, so no shuffle moves them: {listed(constant)}."
            )
        shares = scorer.own_importance
        own = [None if shares is None else float(shares[group].sum()) for group in columns.values()]
        return Importance(
            table=_importance_table(list(columns), own, drops, segments),
            metric=str(metric),
            value=value,
            groups={
                label: tuple(scorer.names[index] for index in group)
                for label, group in columns.items()
                if len(group) > 1
            },
            constant=constant,
            counts={"queries": len(candidates), "rows": len(candidates.rows), "repeats": repeats},
            notes=(f"With nothing shuffled, {metric} is {value:.4f}.", *notes, *scorer.notes),
            checks=scorer_checks(scorer, self._queries),
        )

    def pair(
        self, query: Any, doc_a: Any, doc_b: Any, *, orders: int = 256, seed: int = 0
    ) -> PairExplanation:
        """Split score(B) - score(A) among the features, by Shapley values.

        They are exact for trees, and for any model if the documents differ in at most 12 features.
        Otherwise they are means over `orders` random orders of the features.
        """
        scorer, table = self._scorer, self._scorer.features.table
        query, doc_a, doc_b = map(as_id, (query, doc_a, doc_b))
        wanted = pa.table({"query_id": [query] * 2, "doc_id": [doc_a, doc_b]})
        rows = matching_rows(wanted, table)
        if (rows == ABSENT).any():
            doc = doc_a if rows[0] == ABSENT else doc_b
            raise UsageError(f"{scorer.features.name}: query {query!r} has no document {doc!r}.")
        a, b = scorer.matrix[rows, None]
        (values,), (errors,) = shapley_values(
            scorer, a, b, orders=at_least(2, orders=orders), seed=at_least(0, seed=seed)
        )
        score_a, score_b = scorer.score(scorer.matrix[rows]).tolist()
        cells = table.select(scorer.names).take(rows).to_pylist()
        columns = {
            "feature": scorer.names,
            "value_a": pa.array(map(_shown, cells[0].values()), pa.string()),
            "value_b": pa.array(map(_shown, cells[1].values()), pa.string()),
            "contribution": values,
            "std_error": errors,
        }
        return PairExplanation(
            table=pa.table(columns).take(np.argsort(-np.abs(values), kind="stable")),
            query_id=query,
            doc_a=doc_a,
            doc_b=doc_b,
            score_a=score_a,
            score_b=score_b,
            notes=(f"{doc_b} scores {score_b:.6g} and {doc_a} {score_a:.6g}.", *scorer.notes),
        )

    def worst_queries(
        self, metric: Any = "ndcg@10", *, top: int = 10, repeats: int = 20, seed: int = 0
    ) -> WorstQueries:
        """Find the lowest queries that have a relevant document, and what moves them."""
        metric, names, candidates = parse_metric(metric), self._scorer.names, self._candidates
        _require_shuffles(repeats, seed)
        judged, offsets = judged_grades(candidates.query_ids, candidates.qrels)
        ideal = judged[np.lexsort([-judged, owners(offsets)])]
        winnable = np.flatnonzero(metric(RankedLists(ideal, offsets, judged, offsets)) > 0)
        values = metric_values(self._scorer, candidates, metric)
        worst = winnable[np.argsort(values[winnable], kind="stable")[: at_least(1, top=top)]]
        chosen = candidates.take(worst)
        singly = [[index] for index in range(len(names))]
        _, drops = self._drops(chosen, metric, singly, repeats, seed)
        moved, mover = np.nonzero(drops)
        columns = {
            "query_id": chosen.query_ids,
            "text": looked_up(chosen.query_ids, self._queries and self._queries.table, "text"),
            "value": values[worst],
            "n_documents": chosen.lengths,
            "hurt_by": pa.array([_largest(names, -row) for row in drops], pa.string()),
            "helped_by": pa.array([_largest(names, row) for row in drops], pa.string()),
        }
        movers = {
            "query_id": chosen.query_ids.take(moved),
            "feature": pa.array(names).take(mover),
            "drop": drops[moved, mover],
        }
        return WorstQueries(
            table=pa.table(columns),
            metric=str(metric),
            movers=pa.table(movers),
            counts={"queries": len(winnable), "nothing_relevant": len(candidates) - len(winnable)},
        )

    @cached_property
    def qrels(self) -> inputs.Qrels:
        """The labels that were given, or else the grades among the features."""
        features = self._scorer.features
        if self._given_qrels:
            return self._given_qrels
        if "relevance" not in features.table.column_names:
            raise DataError(
                f"No column 'relevance' in {features.name}. Name the column of grades with "
                "--relevance-column (relevance=), or give labels with --qrels (qrels=)."
            )
        return inputs.qrels(features.table.select([*PAIR, "relevance"]), name=features.name)

    def __repr__(self) -> str:
        return f"Explainer({self._scorer.model.name!r}, {self._scorer.features!r})"

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates.of(self._scorer.features, self.qrels)

    def _drops(
        self,
        candidates: Candidates,
        metric: Metric,
        groups: list[list[int]],
        repeats: int,
        seed: int,
    ) -> tuple[Floats, Floats]:
        """Shuffle only the groups that can change a score; the others drop by 0."""
        movable = candidates.varying(self._scorer.matrix)
        if self._scorer.forest:
            movable &= self._scorer.forest.used
        active = [number for number, group in enumerate(groups) if movable[group].any()]
        drops = np.zeros((len(candidates), len(groups)))
        values, drops[:, active] = metric_drops(
            self._scorer,
            candidates,
            metric,
            [groups[number] for number in active],
            repeats=repeats,
            seed=seed,
            fast_path=self._fast_path,
            listener=self._progress,
        )
        return values, drops

    def _segments(self, candidates: Candidates, by: Cuts) -> dict[str, Indices]:
        """Return each segment's queries, all of them first."""
        cuts, ids = as_cuts(by), candidates.query_ids
        values = {name: self._segment_values(candidates, name) for cut in cuts for name in cut}
        layout = lay_out(ids, cuts, inputs.Queries(table=pa.table({"query_id": ids, **values})), [])
        members = np.split(layout.members, np.cumsum(layout.sizes)[:-1])
        return dict(zip(layout.segments, members, strict=True))

    def _segment_values(self, candidates: Candidates, name: str) -> pa.Array:
        features, queries = self._scorer.features, self._queries
        described = queries.segment_columns if queries else ()
        if queries and inputs.find_column(described, name):
            return queries.values_of(name, candidates.query_ids)
        if not (column := inputs.find_column(features.names, name)):
            hint = did_you_mean(name, [*described, *features.names])
            raise UsageError(f"Neither the queries nor the features have a column {name!r}.{hint}")
        values = inputs.as_ids(features.table[column].take(candidates.rows)).fill_null(MISSING)
        firsts = values.take(candidates.offsets[:-1])
        if not values.equals(firsts.take(owners(candidates.offsets))):
            raise UsageError(f"{column!r} differs within a query, so it cannot make segments.")
        return firsts


def explainer(
    model: Any,
    frame: Any,
    *,
    query: Names = None,
    doc: Names = None,
    relevance: Names = None,
    qrels: Any = None,
    queries: Any = None,
    fast_path: bool | None = None,
    progress: Listener | None = to_stderr,
) -> Explainer:
    """Prepare to explain a model on a table of features, given as a frame or as files.

    `model` is a model file, a LightGBM, XGBoost, CatBoost, scikit-learn, PyTorch or onnxruntime
    object, or a function from features to scores. Grades come from `qrels`, or else from the frame.
    Trees are walked by compiled code if the job is large, or as `fast_path` says. `progress` gets
    a line of text every few seconds of long work.
    """
    return Explainer(
        Scorer(model, read_features(frame, query=query, doc=doc, relevance=relevance)),
        None if qrels is None else inputs.qrels(qrels),
        None if queries is None else inputs.queries(queries),
        fast_path=fast_path,
        progress=progress,
    )


def _importance_table(
    labels: list[str], own: list[float | None], drops: Floats, segments: dict[str, Indices]
) -> pa.Table:
    # A feature that moved few queries may move others as far as any feature moved one.
    spans = np.where(drops.any(axis=0), np.abs(drops).max(), 0.0)
    tables = []
    for key, queries in segments.items():
        sample = Sample(drops[queries], np.full((len(queries), 1), 1 / len(queries)))
        estimate = total_mean([sample], Groups.of(len(queries))).padded(spans)
        columns = {
            "feature": labels,
            "segment": [key] * len(labels),
            "n_queries": [len(queries)] * len(labels),
            "drop": estimate.value[0],
            "ci_low": pa.array(estimate.lower(TAIL)[0], from_pandas=True),
            "ci_high": pa.array(estimate.upper(TAIL)[0], from_pandas=True),
            "model_importance": pa.array(own, pa.float64()),
        }
        tables.append(pa.table(columns).sort_by([("drop", "descending")]))
    return pa.concat_tables(tables)


def _largest(names: Sequence[str], amounts: Floats) -> str | None:
    order = np.argsort(-amounts, kind="stable")[:MOVERS_NAMED]
    return ", ".join(f"{names[i]} ({amounts[i]:.2g})" for i in order if amounts[i] > 1e-9) or None


def _shown(value: Any) -> str | None:
    if isinstance(value, float):
        return None if np.isnan(value) else f"{value:.10g}"
    return None if value is None else str(value)


def _require_shuffles(repeats: int, seed: int) -> None:
    at_least(0, seed=seed)
    if not 1 <= repeats <= MAX_REPEATS:
        raise UsageError(f"repeats lies between 1 and {MAX_REPEATS:,}, unlike {repeats}.")
