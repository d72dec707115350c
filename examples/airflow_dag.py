"""Gate a candidate in Airflow 3, and promote it on `ship`.

ranklens demo
export RANKLENS_CONFIG=$PWD/ranklens-demo AIRFLOW__CORE__DAGS_FOLDER=$PWD/examples/airflow_dag.py
airflow db migrate
airflow dags test ranklens_release --conf '{"candidate": "better"}'
"""

import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, Param, task

from ranklens_pipeline.integrations.airflow import RanklensDaysOperator, RanklensGateOperator

FOLDER = Path(os.environ["RANKLENS_CONFIG"])
CONFIG = FOLDER / "ranklens.yaml"
RETRIES = {"retries": 2, "retry_delay": timedelta(minutes=30)}

with DAG("ranklens_daily", schedule="0 4 * * *", default_args=RETRIES):
    RanklensDaysOperator(task_id="days", config=CONFIG)

with DAG("ranklens_release", params={"candidate": Param(type="string")}, default_args=RETRIES):
    gate = RanklensGateOperator(task_id="gate", config=CONFIG, candidate="{{ params.candidate }}")

    @task(retries=0)
    def promote(decisions: list[dict]) -> None:
        """Makes the candidate the baseline. Yours would deploy it too."""
        from ranklens_pipeline.integrations.promotion import approved_files

        (model,) = approved_files(CONFIG, decisions[0]["candidate"])
        Path(model).replace(FOLDER / "models" / "production.txt")

    promote(gate.output["decisions"])
