"""A second comparison, in which unjudged documents are as good as their judged neighbours."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.config.gate import GateSettings, as_settings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.gate.pool import Pool, reach_of
from ranklens_pipeline.inputs.arrays import Floats, Indices, offsets_of, table_of
from ranklens_pipeline.inputs.parallel import parallel_map
from ranklens_pipeline.metrics import Evaluation, Metric, evaluate, parse_metrics, run_segments
from ranklens_pipeline.segments import Cuts
from ranklens_pipeline.stats import Comparison, compare_evaluations
from ranklens_pipeline.stats.comparing import read_rankers

DRAWS = 12

Rankers = Sequence[Sequence[inputs.Run]]


def impute_unjudged(
    baseline: Any,
    candidate: Any,
    qrels: Any,
    metrics: Any,
    *,
    by: Cuts = None,
    queries: Any = None,
    gold: Any = None,
    settings: GateSettings | Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Comparison | None:
    """Compare with each unjudged grade drawn from its query's judged grades in either top k.

    A ranker that finds new documents loses for lack of labels, so `decide` wants this second
    opinion. There is none if the labels are declared complete, list only relevant documents, or
    leave nothing to draw.
    """
    settings = as_settings(settings)
    if settings.labels_complete:
        return None
    asked = parse_metrics(metrics)
    described = None if queries is None else inputs.queries(queries)
    rankers = read_rankers(baseline, candidate, run_segments(by, described))
    sources = [inputs.qrels(source) for source in (qrels, gold) if source is not None]
    redrawn = [_redrawn_scores(rankers, labels, asked, seed) for labels in sources]
    if not any(redrawn):
        return None
    cheap, *on_gold = (
        _evaluations(rankers, labels, asked, scores)
        for labels, scores in zip(sources, redrawn, strict=True)
    )
    return compare_evaluations(
        *cheap,
        by=by,
        queries=described,
        gold=on_gold[0] if on_gold else None,
        strata=settings.gold_strata if on_gold else (),
        baseline_complete=settings.baseline_complete,
        test="padded_t",
    )


def second_opinion(comparison: Comparison, settings: GateSettings) -> Comparison | None:
    """Return `impute_unjudged` for the runs and labels that `compare` was given."""
    if settings.labels_complete:
        return None
    if (sources := comparison.sources) is None:
        raise UsageError(
            "This comparison no longer holds its runs, which a verdict needs in order to allow "
            "for unjudged documents. Compare again, or declare `labels_complete`."
        )
    sources.require_unchanged()
    baseline, candidate = sources.rankers
    terms = {"baseline_complete": sources.baseline_complete, "gold_strata": sources.strata}
    return impute_unjudged(
        baseline,
        candidate,
        sources.qrels,
        sources.metrics,
        by=sources.by,
        queries=sources.queries,
        gold=sources.gold,
        settings=terms,
        seed=sources.seed,
    )


def _redrawn_scores(
    rankers: Rankers, qrels: inputs.Qrels, metrics: Sequence[Metric], seed: int
) -> tuple[Pool, Floats] | None:
    """Return each list's metrics, averaged over draws, or None if nothing is drawn."""
    lowest = qrels.index.grades.min()
    if lowest > 0 and all(lowest >= dict(metric.parameters).get("rel", 0) for metric in metrics):
        return None
    pool, scores = Pool.of(rankers, qrels, metrics), None
    for reach in sorted({reach_of(metric) for metric in metrics if metric.is_quality}):
        columns = [i for i, m in enumerate(metrics) if m.is_quality and reach_of(m) == reach]
        if redrawn := _redraw(pool, reach, [metrics[column] for column in columns], seed):
            lists, means = redrawn
            scores = pool.scores(metrics) if scores is None else scores
            scores[lists[:, None], columns] = means
    return None if scores is None else (pool, scores)


def _redraw(
    pool: Pool, reach: int, metrics: Sequence[Metric], seed: int
) -> tuple[Indices, Floats] | None:
    """Return the lists that have a grade to draw in the top `reach`, and their mean metrics."""
    donors = np.flatnonzero(~np.isnan(pool.pair_grade) & (pool.pair_rank <= reach))
    grades = pool.pair_grade[donors[np.lexsort([pool.pair_grade[donors], pool.pair_query[donors]])]]
    n_donors = np.bincount(pool.pair_query[donors], minlength=pool.n_queries)
    pairs = pool.unjudged(reach)
    pairs = pairs[n_donors[pool.pair_query[pairs]] > 0]
    if not len(pairs):
        return None
    queries, supposition = pool.pair_query[pairs], pool.supposing(pairs)
    firsts, choices = offsets_of(n_donors)[queries], n_donors[queries]

    def scores(quantiles: Floats) -> Floats:
        return supposition.scores(grades[firsts + (quantiles * choices).astype(np.int64)], metrics)

    total = reduce(np.add, parallel_map(scores, _latin_hypercube(len(pairs), seed)))
    return supposition.lists, total / DRAWS


def _latin_hypercube(n_pairs: int, seed: int) -> Floats:
    """Return uniform (draws, pairs), spread evenly for each pair, so that few draws are enough."""
    rng = np.random.default_rng(seed)
    strata = rng.permuted(np.tile(np.arange(DRAWS, dtype=np.int8)[:, None], n_pairs), axis=0)
    return (strata + rng.random(n_pairs)) / DRAWS  # type: ignore[no-any-return]


def _evaluations(
    rankers: Rankers,
    qrels: inputs.Qrels,
    metrics: Sequence[Metric],
    redrawn: tuple[Pool, Floats] | None,
) -> tuple[Evaluation, Evaluation]:
    old, new = (evaluate(seeds, qrels, metrics) for seeds in rankers)
    if redrawn is None:
        return old, new
    pool, scores = redrawn
    split = sum(len(lists) for lists in pool.seeds[0])
    return _rescored(old, pool.seeds[0], scores[:split]), _rescored(
        new, pool.seeds[1], scores[split:]
    )


def _rescored(evaluation: Evaluation, seeds: Sequence[pa.Table], scores: Floats) -> Evaluation:
    keys = pa.concat_tables(
        lists.select(["query_id", *evaluation.segment_columns]) for lists in seeds
    )
    per_list = table_of(
        {
            "seed": np.repeat(np.arange(len(seeds)), [len(lists) for lists in seeds]),
            **dict(zip(keys.column_names, keys.columns, strict=True)),
            **dict(zip(evaluation.metrics, scores.T, strict=True)),
        }
    )
    return evaluation.rescored(per_list)
