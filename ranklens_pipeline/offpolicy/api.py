"""The two ways in: a notebook's call, and the gate's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import blocking_failures, enforce
from ranklens_pipeline.config.offpolicy import ESTIMATORS, Limits, OffPolicySettings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.offpolicy import sources
from ranklens_pipeline.offpolicy.click_models import clearly_better
from ranklens_pipeline.offpolicy.discounts import Discount, varying_columns
from ranklens_pipeline.offpolicy.estimates import Estimates, Estimation, Options
from ranklens_pipeline.offpolicy.evidence import RewardEvidence
from ranklens_pipeline.offpolicy.fitting import statistics_and_propensity
from ranklens_pipeline.offpolicy.propensity import Propensity
from ranklens_pipeline.offpolicy.study import BASELINE, CANDIDATE, studies
from ranklens_pipeline.offpolicy.weights import checked_clip
from ranklens_pipeline.segments import Cuts, as_cuts

if TYPE_CHECKING:
    from ranklens_pipeline.events import ClickStatistics


def estimate(
    log: Any,
    run: Any,
    propensity: Propensity | None = None,
    *,
    baseline: Any = None,
    discount: str = "dcg@10",
    clip: float | None = None,
    estimators: str | Sequence[str] = (),
    by: Cuts = None,
    queries: Any = None,
    features: Any = None,
    limits: Limits | None = None,
    allow_degenerate: bool = False,
    sensitivity: bool = True,
    seed: int = 0,
    **columns: str,
) -> Estimates:
    """Estimate a ranker's mean sum of discount x attractiveness per impression.

    Args:
        log: an impression log (a path, a frame or a result), or its `ClickStatistics`.
        run, baseline: rankers, each a run or several seeds of one.
        propensity: how users examine a list. By default it is estimated from the log.
        clip: the most that a weight, discount / propensity, may be.
        by: segment columns of the log or of `queries`. An inner list crosses columns.
        features: a feature table for the reward model of `dr`.
        allow_degenerate: return the numbers even if the weights fail their checks. They are no
            evidence for a verdict.
        sensitivity: also work under other curves and clips, for `.sensitivity` and `.evidence`.
        columns: the log's names for `impression`, `query`, `doc`, `position` and `reward`.

    Raises:
        DataError: the weights are degenerate, or the log cannot identify the propensities.
    """
    worth, cap = Discount.parse(discount), checked_clip(clip)
    rankers = {CANDIDATE: run} if baseline is None else {CANDIDATE: run, BASELINE: baseline}
    seeds = {role: sources.ranker(ranker, as_cuts(by)) for role, ranker in rankers.items()}
    wanted = chain(*as_cuts(by), *map(varying_columns, seeds.values()))
    statistics, propensity = statistics_and_propensity(log, propensity, wanted, **columns)
    options = Options(
        estimators=_known(estimators, propensity.click_model),
        clip=cap,
        limits=limits or Limits(),
        queries=sources.queries(queries),
        features=sources.features(features),
        seed=seed,
        sensitivity=sensitivity,
    )
    estimates = _estimates(statistics, seeds, propensity, worth, by, options)
    if not allow_degenerate:
        enforce(estimates.checks)
    if failures := blocking_failures(estimates.checks):
        return replace(estimates, evidence=RewardEvidence(refusal=str(failures[0])))
    return estimates


def estimate_for_gate(
    statistics: "ClickStatistics",
    baseline: Any,
    candidate: Any,
    propensity: Propensity,
    settings: OffPolicySettings,
    *,
    by: Cuts = None,
    queries: Any = None,
    features: Any = None,
    seed: int = 0,
) -> Estimates:
    """Compare two rankers on daily aggregates. Failed checks and refusals are returned."""
    if refusal := propensity.refusal or _misfit(propensity):
        return Estimates(
            table=pa.table({"estimator": pa.array([], pa.string())}),
            notes=(refusal,),
            propensity=propensity,
            evidence=RewardEvidence(refusal=refusal),
        )
    deciding = "cascade" if propensity.click_model == "cascade" else "policy_aware"
    # The weights that decide must be among those that are checked.
    reported = [*settings.estimators, deciding] if settings.estimators else []
    options = Options(
        estimators=_known(reported, propensity.click_model),
        clip=checked_clip(settings.clip),
        limits=settings.limits,
        queries=sources.queries(queries),
        features=sources.features(features),
        seed=seed,
    )
    seeds = {CANDIDATE: inputs.ranker(candidate), BASELINE: inputs.ranker(baseline)}
    return _estimates(statistics, seeds, propensity, Discount.parse(settings.discount), by, options)


def _misfit(propensity: Propensity) -> str | None:
    """The cascade estimator leaves in all the bias of users who look less as they go down."""
    if (
        propensity.click_model == "cascade"
        and clearly_better(propensity.click_models) == "position"
    ):
        return (
            "The position-based click model fits the log clearly better than the cascade model. "
            "Set offpolicy.click_model to position."
        )
    return None


def _known(estimators: str | Sequence[str], click_model: str) -> list[str]:
    known = ESTIMATORS[click_model]
    names = [estimators] if isinstance(estimators, str) else estimators or known
    if unknown := [name for name in names if name not in known]:
        raise UsageError(
            f"The {click_model} click model has no estimator {unknown[0]!r}. "
            f"Choose from {', '.join(known)}."
        )
    return list(dict.fromkeys(names))


def _estimates(
    statistics: "ClickStatistics",
    seeds: Mapping[str, Sequence["inputs.Run"]],
    propensity: Propensity,
    discount: Discount,
    by: Cuts,
    options: Options,
) -> Estimates:
    propensity = propensity.down_to(sources.deepest_position(statistics))
    rankings = {
        role: discount.of(runs, [c for c in varying_columns(runs) if c in statistics.segments])
        for role, runs in seeds.items()
    }
    estimations = [
        Estimation(study, propensity, options)
        for study in studies(statistics, rankings, as_cuts(by), propensity.by, options.queries)
    ]
    overall, runs = estimations[0], list(chain(*seeds.values()))
    table = pa.concat_tables(estimation.rows() for estimation in estimations)
    varied: dict[str, Any] = {}
    if options.sensitivity:
        varied["sensitivity"] = overall.sensitivity()
    if options.sensitivity and BASELINE in rankings:
        varied["evidence"] = RewardEvidence(pa.concat_tables(own.evidence() for own in estimations))
    counts = _counts(overall) | {
        "discount": str(discount),
        "clipped": table["n_clipped"][0].as_py(),
        "run_rows_skipped": sum(sum(run.counts["skipped"].values()) for run in runs),
    }
    return Estimates(
        table=table,
        counts=counts,
        notes=(*_notes(table, counts, overall), *chain(*(run.notes for run in runs))),
        checks=overall.checks(),
        propensity=propensity,
        weights=overall.histogram(),
        **varied,
    )


def _counts(estimation: Estimation) -> dict[str, Any]:
    study = estimation.study
    query, n_impressions = study.clicks.query, study.clicks.n_impressions
    n_queries = len(np.unique(query[study.included]))
    return {
        "impressions": int(n_impressions[study.included].sum()),
        "queries": n_queries,
        "impressions_skipped": int(n_impressions[~study.included].sum()),
        "queries_skipped": int(query.max()) + 1 - n_queries,
        "rows_too_deep": estimation.exposure.n_too_deep,
        "propensity": estimation.propensity.source,
    }


def _notes(table: pa.Table, counts: Mapping[str, Any], overall: Estimation) -> tuple[str, ...]:
    propensity, options = overall.propensity, overall.options
    has_baseline = "delta" in table.column_names
    n_withheld = table["delta" if has_baseline else "value"].null_count
    notes = [
        f"Reward per impression at {counts['discount']}. Examination is {propensity.source}.",
        *propensity.notes,
    ]
    presence = overall.study.presence(overall.exposure)
    if presence < 0.995 and {"ips", "snips"} & set(options.estimators):
        notes.append(
            f"ips and snips are biased on this log: a ranker's documents were in only "
            f"{presence:.0%} of their queries' lists. Read policy_aware or dr."
        )
    if n_withheld:
        notes.append(
            f"{n_withheld:,} of {table.num_rows:,} rows are not estimable: under "
            f"{options.limits.min_support:.0%} of a ranker's discount falls on documents that the "
            "log showed, or nothing was rewarded. Check that the document ids match, or give the "
            "ranker some traffic."
        )
    if counts["queries_skipped"]:
        notes.append(
            f"Left out: {counts['queries_skipped']:,} logged queries, with "
            f"{counts['impressions_skipped']:,} impressions, that the "
            f"{'baseline' if has_baseline else 'run'} does not answer."
        )
    if counts["rows_too_deep"]:
        notes.append(f"Left out: {counts['rows_too_deep']:,} rows deeper than the propensities.")
    if counts["run_rows_skipped"]:
        notes.append(f"Left out: {counts['run_rows_skipped']:,} bad rows of the runs.")
    if counts["clipped"]:
        notes.append(
            f"{counts['clipped']:,} {options.estimators[0]} weights were clipped to "
            f"{options.clip:g}, which biases the value."
        )
    return tuple(notes)
