"""From a log, or from settings, to a `Propensity`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa

from ranklens_pipeline.config.offpolicy import Method, OffPolicySettings
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.offpolicy import sources
from ranklens_pipeline.offpolicy.click_models import compare_click_models
from ranklens_pipeline.offpolicy.clicks import Clicks, has_first_clicks
from ranklens_pipeline.offpolicy.em import em_curve, regression_em_curve
from ranklens_pipeline.offpolicy.harvesting import Trials, harvest
from ranklens_pipeline.offpolicy.propensity import SCHEMA, Propensity, checked_depth, curve_table
from ranklens_pipeline.offpolicy.reward_model import feature_matrix
from ranklens_pipeline.offpolicy.tallies import Z_95
from ranklens_pipeline.segments import Cut, segment_label

if TYPE_CHECKING:
    from ranklens_pipeline.events import ClickStatistics
    from ranklens_pipeline.inputs import Queries
    from ranklens_pipeline.inputs.features import Features

DEFAULT_DEPTH = 100
METHOD_NAMES = {"harvest": "intervention harvesting", "em": "EM", "regression_em": "regression EM"}
UNIDENTIFIABLE = (
    "The propensities are unidentifiable: too few clicked documents change position within their "
    "query to tell position from attractiveness. Swap neighbours on some traffic, log a second "
    "ranker, or give the curve as eta or a table."
)


def fit_propensity(
    statistics: "ClickStatistics",
    settings: OffPolicySettings,
    *,
    queries: Any = None,
    features: Any = None,
    seed: int = 0,
) -> Propensity:
    """Return the propensity that the settings ask for. An unidentifiable one has a `refusal`."""
    wanted = settings.propensity
    trust: dict[str, Any] = wanted.model_dump(include={"depth", "measured", "uncertainty"})
    if settings.click_model == "cascade":
        propensity = Propensity.cascade()
    elif wanted.eta is not None:
        propensity = Propensity.power(wanted.eta, **trust)
    elif wanted.table is not None:
        propensity = Propensity.from_table(wanted.table, **trust)
    else:
        tables = sources.queries(queries), sources.features(features)
        propensity = _fitted(statistics, wanted.method, wanted.by, wanted.depth, *tables, seed)
    if has_first_clicks(statistics):
        fit = compare_click_models(statistics, seed=seed)
        propensity = replace(propensity, click_models=fit.table, notes=propensity.notes + fit.notes)
    return propensity.down_to(sources.deepest_position(statistics))


def statistics_and_propensity(
    log: Any, propensity: Propensity | None, segments: Iterable[str], **columns: str
) -> tuple["ClickStatistics", Propensity]:
    """Aggregate a log as a propensity needs it. Without one, harvest it from the log."""
    if propensity is None:
        statistics = sources.statistics(log, segments, cascade=False, **columns)
        return statistics, Propensity.estimate(statistics)
    if not isinstance(propensity, Propensity):
        raise UsageError("Give the propensity as Propensity.power(eta=1.0) or another Propensity.")
    if propensity.refusal:
        raise DataError(propensity.refusal)
    cascade = propensity.click_model == "cascade"
    return sources.statistics(
        log, [*segments, *propensity.by], cascade=cascade, **columns
    ), propensity


def identified_curves(
    statistics: "ClickStatistics",
    method: Method,
    by: Cut,
    depth: int | None,
    queries: Any,
    features: Any,
) -> Propensity:
    tables = sources.queries(queries), sources.features(features)
    propensity = _fitted(statistics, method, by, depth, *tables, seed=0)
    if propensity.refusal:
        raise DataError(propensity.refusal)
    return propensity


def _fitted(
    statistics: "ClickStatistics",
    method: Method,
    by: Cut,
    depth: int | None,
    queries: "Queries | None",
    features: "Features | None",
    seed: int,
) -> Propensity:
    if method not in get_args(Method):
        raise UsageError(f"Unknown method {method!r}. Choose from {', '.join(METHOD_NAMES)}.")
    if method == "regression_em" and features is None:
        raise UsageError("regression_em needs features. Give them, or choose harvest or em.")
    # A document that stands higher on one device, and is liked more there, has not "moved".
    clicks = Clicks.of(statistics, statistics.segments)
    cells = clicks.cells.where(clicks.cells.position <= checked_depth(depth, DEFAULT_DEPTH))
    trials = Trials(cells.pair, cells.position - 1, cells.n_shown, cells.n_rewarded).merged()
    segments = clicks.segments(by, queries)
    segment_of_trial = segments.of_context[clicks.pair_context[trials.item]]
    tables, covariances, notes = [], [], []
    for code, key in enumerate(segments.keys):
        own = trials.where(segment_of_trial == code)
        harvested, covariance = harvest(own)
        curve, within = harvested, own.where(own.slot < len(harvested))
        if len(curve) > 1 and method == "em":
            curve = em_curve(within.informative(), harvested)
        elif len(curve) > 1 and features is not None and method == "regression_em":
            pairs, item = np.unique(within.item, return_inverse=True)
            matrix = feature_matrix(features, clicks, pairs)
            curve = regression_em_curve(replace(within, item=item), harvested, matrix, seed)
        if len(curve) <= own.slot.max(initial=0):
            notes.append(f"For {segment_label(key)}, the log identifies {len(curve)} positions.")
        tables.append(_with_interval(key, curve, harvested, covariance))
        covariances.append(covariance)
    source, deepest = f"estimated by {METHOD_NAMES[method]}", max(map(len, covariances), default=0)
    if deepest < 2:
        return Propensity(table=SCHEMA.empty_table(), source=source, refusal=UNIDENTIFIABLE)
    return Propensity(
        table=pa.concat_tables(tables),
        source=source,
        ends=("the steep end of the curve's interval", "the flat end of the curve's interval"),
        by=by,
        covariance=np.stack([np.pad(block, (0, deepest - len(block))) for block in covariances]),
        notes=tuple(notes),
    )


def _with_interval(key: str, curve: Floats, harvested: Floats, covariance: Floats) -> pa.Table:
    """EM's bias, from rarely seen pairs or a poor model, shows only as its gap to harvesting."""
    factor = np.exp(Z_95 * np.sqrt(np.diag(covariance)))
    low, high = np.minimum(curve, harvested) / factor, np.maximum(curve, harvested) * factor
    return curve_table(key, curve, low, high)
