"""The paired difference at its worst and best, given what the log never showed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ranklens_pipeline.inputs.arrays import Floats, Indices, ratio
from ranklens_pipeline.offpolicy.estimators import PolicyAware, Weights
from ranklens_pipeline.offpolicy.evidence import EVIDENCE_SCHEMA
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.ids import max_by
from ranklens_pipeline.offpolicy.study import BASELINE, CANDIDATE, Study
from ranklens_pipeline.offpolicy.tallies import Measured, Tally


def evidence_rows(study: Study, exposure: Exposure, label: str, clip: float) -> pa.Table:
    """Return the gate's rows for one assumption about examination.

    An unshown document lies between 0 and its query's most attractive one. Only the difference
    of its two discounts is at stake, since it cannot be good for one ranker and bad for the other.
    Weight that clipping removed is just as unknown, and is treated alike.
    """
    estimator = PolicyAware(exposure, study.cuts[0], clip)
    weights = {role: estimator.weigh(discount) for role, discount in study.discounts.items()}
    difference = weights[CANDIDATE] - weights[BASELINE]
    # The candidate's rows alone would grow few just when it is bad, and so excuse it.
    either = exposure.row_weights(
        np.maximum(*(own.of_rewarded for own in weights.values()))
    ).clipped(clip)
    favourites = _favourites(exposure)
    tallies = {
        suffix: _tallies(exposure, difference, credited, favourites)
        for suffix, credited in {
            "": np.zeros_like(difference.uncovered),
            "_worst": np.minimum(difference.uncovered, 0),
            "_best": np.maximum(difference.uncovered, 0),
        }.items()
    }
    tables = []
    for segments in study.cuts:
        columns = {
            "propensity": [label] * len(segments.keys),
            "segment": segments.keys,
            **study.sizes(segments),
            "baseline": PolicyAware(exposure, segments, clip).value(weights[BASELINE]),
            "ess": either.ess_by(
                segments.of_context[exposure.rewarded_context], len(segments.keys)
            ),
            "support": np.minimum(*(study.support(role, exposure, segments) for role in weights)),
        }
        for suffix, (observed, smoothed) in tallies.items():
            delta = _wider(observed.mean(segments), smoothed.mean(segments))
            columns[f"delta{suffix}"], columns[f"std_error{suffix}"] = delta
        tables.append(pa.table(columns, schema=EVIDENCE_SCHEMA))
    return pa.concat_tables(tables)


def _favourites(exposure: Exposure) -> Indices:
    """Return the most attractive shown pair of each context that has one."""
    context, attractiveness = exposure.clicks.pair_context, exposure.attractiveness
    highest = max_by(context, attractiveness, exposure.clicks.contexts.num_rows)
    pairs = np.flatnonzero(exposure.shown & (attractiveness == highest[context]))
    # Logged pairs stand in the order of their contexts.
    return pairs[np.diff(context[pairs], prepend=-1) > 0]


def _tallies(
    exposure: Exposure, difference: Weights, credited: Floats, favourites: Indices
) -> tuple[Tally, Tally]:
    """Move the credited weight onto the favourites, and tally it with either variance."""
    credit, weight = exposure.clicks.by_context(credited), difference.applied.copy()
    context = exposure.clicks.pair_context[favourites]
    weight[favourites] += credit[context] / exposure.examined[favourites]
    # What is left belongs to queries that showed nothing at all.
    credit[context] = 0
    guess = credit * ratio(exposure.attractiveness[favourites].sum(), len(favourites))
    observed = Tally.of_pairs(exposure, weight).plus(guess)
    smoothed_noise = exposure.clicks.by_context(weight**2 * exposure.smoothed_variance)
    return observed, replace(observed, noise=smoothed_noise, unseen_noise=0.0)


def _wider(observed: Measured, smoothed: Measured) -> Measured:
    """A verdict takes no credit for barely shown documents' silence, nor for coupling."""
    return Measured(observed.value, np.maximum(observed.std_error, smoothed.std_error))
