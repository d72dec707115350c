"""Training the shop's rankers on last season's products, which the gate never sees."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ranklens_pipeline.demo import catalogue
from ranklens_pipeline.inputs.arrays import Floats

if TYPE_CHECKING:
    import lightgbm

_TREES = 60
_LOOKALIKE_TREES = 56
_PARAMETERS = {
    "objective": "lambdarank",
    "label_gain": [0, 1, 2, 3],
    "metric": "none",
    "learning_rate": 0.2,
    "num_leaves": 15,
    "max_bin": 31,
    "force_col_wise": True,
    "num_threads": 1,  # the same trees on any machine
    "verbose": -1,
}


def train_rankers(
    queries: pa.Table,
    rng: np.random.Generator,
    *,
    faulty_feature: str,
    faulty_segment: tuple[str, str],
) -> dict[str, lightgbm.Booster]:
    """Return `production` and the three candidates.

    `better` adds `semantic_match`. So does `mobile_regression`, but in its training data one
    feature was logged upside down for one segment. `lookalike` is production less four trees.
    """
    import lightgbm

    season = catalogue.retrieve(rng)
    labels = catalogue.grades(season.utility, rng)

    def train(columns: dict[str, Floats]) -> lightgbm.Booster:
        rows = lightgbm.Dataset(
            np.column_stack(list(columns.values())),
            labels,
            group=np.full(queries.num_rows, catalogue.RESULTS_PER_QUERY),
            feature_name=list(columns),
        )
        return lightgbm.train(_PARAMETERS, rows, _TREES)

    column, value = faulty_segment
    inside = np.asarray(queries[column]) == value
    merits = season.merits.copy()
    merits[inside, :, list(catalogue.PRODUCT_FEATURES).index(faulty_feature)] *= -1

    sound = catalogue.feature_columns(season, queries)
    production = train({name: sound[name] for name in sound if name != "semantic_match"})
    return {
        "production": production,
        "better": train(sound),
        "mobile_regression": train(
            catalogue.feature_columns(replace(season, merits=merits), queries)
        ),
        "lookalike": lightgbm.Booster(model_str=production.model_to_string(_LOOKALIKE_TREES)),
    }
