"""Train, gate and promote, in a code location of your own.

    ranklens demo
    RANKLENS_CONFIG=ranklens-demo dagster dev -f examples/dagster_project.py

Materialise `trained_model`. The gate's sensor sees the new file and runs the gate's job, which ends
in `promote_model` if the verdict is `ship`.
"""

from pathlib import Path

import dagster as dg
import lightgbm
import numpy as np
import pandas as pd

import ranklens_pipeline as rl
from ranklens_pipeline.config.project import config_path
from ranklens_pipeline.demo import catalogue
from ranklens_pipeline.integrations.promotion import approved_files

CONFIG = config_path()
MODELS = CONFIG.parent / "models"


def training_set() -> lightgbm.Dataset:
    """Stands in for yours: another season of the sample shop, which the gate never sees."""
    rng = np.random.default_rng(1)
    queries, season = catalogue.draw_queries(rng), catalogue.retrieve(rng)
    return lightgbm.Dataset(
        pd.DataFrame(catalogue.feature_columns(season, queries)),
        catalogue.grades(season.utility, rng),
        group=[catalogue.RESULTS_PER_QUERY] * queries.num_rows,
    )


@dg.asset
def trained_model(context: dg.AssetExecutionContext) -> None:
    """Writes a new candidate."""
    parameters = {"objective": "lambdarank", "num_leaves": 15, "verbose": -1}
    model = lightgbm.train(parameters, training_set(), num_boost_round=100)
    model.save_model(MODELS / "next" / f"trained-{context.run.run_id[:8]}.txt")


@dg.asset(
    deps=["release_decision"],
    partitions_def=dg.DynamicPartitionsDefinition(name="ranklens_candidates"),
)
def promote_model(context: dg.AssetExecutionContext) -> None:
    """Makes the candidate the baseline. Yours would deploy it too."""
    (model,) = approved_files(CONFIG, context.partition_key)
    Path(model).replace(MODELS / "production.txt")


defs = dg.Definitions.merge(
    dg.Definitions(assets=[trained_model, promote_model]),
    rl.build_definitions(
        CONFIG, upstream={"candidate_run": trained_model}, downstream=[promote_model]
    ),
)
