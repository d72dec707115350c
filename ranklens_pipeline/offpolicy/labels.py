"""Relevance labels from clicks, with the effect of position taken out."""

from typing import Any

import numpy as np

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import enforce
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import ratio
from ranklens_pipeline.offpolicy import sources
from ranklens_pipeline.offpolicy.clicks import Clicks
from ranklens_pipeline.offpolicy.exposure import Exposure
from ranklens_pipeline.offpolicy.fitting import statistics_and_propensity
from ranklens_pipeline.offpolicy.ids import encode_rows, max_by, sum_by
from ranklens_pipeline.offpolicy.propensity import Propensity


def click_labels(
    log: Any,
    propensity: Propensity | None = None,
    *,
    min_examinations: float = 10,
    top_grade: float | None = 3,
    queries: Any = None,
    **columns: str,
) -> "inputs.Qrels":
    """Grade each logged document by its reward per examination.

    A document that was examined fewer than `min_examinations` times, in expectation, stays
    unjudged. Grades are scaled so that each query's best has `top_grade`, since binary metrics
    count a grade from 1 up; `None` leaves them unscaled.
    """
    if not min_examinations > 0 or (top_grade is not None and not 0 < top_grade < np.inf):
        raise UsageError("min_examinations and top_grade must be above 0.")
    statistics, propensity = statistics_and_propensity(log, propensity, (), **columns)
    clicks = Clicks.of(statistics, propensity.by)
    exposure = Exposure.of(clicks, propensity, sources.queries(queries))
    enforce(exposure.checks(Limits()))
    pair, pairs = encode_rows(clicks.pair_ids(np.arange(clicks.n_pairs)))
    examined = sum_by(pair, exposure.examined)
    judged = examined >= min_examinations
    if not judged.any():
        raise DataError(
            f"No document was examined {min_examinations:g} times; the most is "
            f"{examined.max(initial=0):.3g}. Use a longer log, or lower min_examinations."
        )
    grade, pairs = sum_by(pair, exposure.reward)[judged] / examined[judged], pairs.filter(judged)
    if top_grade is not None:
        query, distinct = encode_rows(pairs.select(["query_id"]))
        best = max_by(query, grade, distinct.num_rows)
        grade = top_grade * ratio(grade, best[query], otherwise=0.0)
    return inputs.qrels(pairs.append_column("relevance", [grade]), name="clicks")
