"""The example DAGs under the real Airflow."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ranklens_pipeline.demo import write_shop
from tests.automation.team import WORSE, Team
from tests.conftest import ROOT

pytestmark = pytest.mark.services

REFUSALS = """
import datetime, os, pathlib
from airflow.sdk import DAG, task
from ranklens_pipeline.integrations.airflow import RanklensGateOperator

folder, names = pathlib.Path(os.environ["RANKLENS_CONFIG"]), ("worse", "broken", "misspelt")

@task(trigger_rule="all_done")
def read(ti=None):
    verdicts = [str(ti.xcom_pull(task_ids=name, key="verdict")) for name in names]
    (folder / "verdicts").write_text(" ".join(verdicts))

with DAG("refusals", default_args={"retries": 1, "retry_delay": datetime.timedelta(0)}):
    last = read()
    for name in names:
        RanklensGateOperator(task_id=name, config=folder, candidate=name, otherwise="skip") >> last
"""


class Airflow:
    def __init__(self, home):
        self._home = home
        self("db", "migrate").check_returncode()

    def __call__(self, *words, shop="", dags=ROOT / "examples" / "airflow_dag.py"):
        environment = os.environ | {
            "AIRFLOW_HOME": str(self._home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "RANKLENS_CONFIG": str(shop),
        }
        command = [Path(sys.executable).with_name("airflow"), *words]
        return subprocess.run(command, env=environment, timeout=300, check=False)

    def rows(self, query):
        with closing(sqlite3.connect(self._home / "airflow.db")) as database:
            return database.execute(query).fetchall()

    def tasks(self):
        """Return how each task of the latest run ended, and after how many tries."""
        found = self.rows(
            "SELECT task_id, state, try_number FROM task_instance WHERE run_id = "
            "(SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1) ORDER BY try_number"
        )
        return {task: (state, tries) for task, state, tries in found}

    def events(self, asset):
        found = self.rows(
            "SELECT e.extra FROM asset_event e JOIN asset a ON a.id = e.asset_id "
            f"WHERE a.name = '{asset}'"
        )
        return [json.loads(extra) for (extra,) in found]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


def test_a_block_fails_without_retries_and_a_ship_is_promoted(airflow, tmp_path):
    shop = write_shop(tmp_path, events=False).folder
    production = shop / "models/production.txt"
    original, better = production.read_bytes(), (shop / "models/next/better.txt").read_bytes()

    def release(candidate):
        conf = json.dumps({"candidate": candidate})
        return airflow("dags", "test", "ranklens_release", "--conf", conf, shop=shop).returncode

    assert release("mobile_regression") != 0
    assert airflow.tasks() == {"gate": ("failed", 1), "promote": ("upstream_failed", 0)}
    assert airflow.events("ranklens_shipped") == []
    assert production.read_bytes() == original

    assert release("better") == 0
    assert [event["verdict"] for event in airflow.events("ranklens_shipped")] == ["ship"]
    assert production.read_bytes() == better


def test_each_kind_of_refusal_ends_its_task_in_its_own_way(airflow, tmp_path):
    team = Team(tmp_path, instance=None)
    team.configure(alerts=[])
    team.write_run("next/worse", WORSE)
    (tmp_path / "next/broken.trec").write_text("q0 Q0 a 1 nan x\n")
    dags = tmp_path / "dags.py"
    dags.write_text(REFUSALS)
    airflow("dags", "test", "refusals", shop=tmp_path, dags=dags)
    assert airflow.tasks() == {
        "worse": ("skipped", 1),
        "broken": ("failed", 2),
        "misspelt": ("failed", 1),
        "read": ("success", 1),
    }
    assert (tmp_path / "verdicts").read_text() == "block invalid None"


def test_the_daily_task_builds_the_days(airflow, tmp_path):
    shop = write_shop(tmp_path, days=2, searches_per_day=500).folder
    assert airflow("dags", "test", "ranklens_daily", shop=shop).returncode == 0
    assert airflow.events("ranklens_days") == [{"days": ["2025-09-01", "2025-09-02"]}]


def test_airflow_discovers_the_provider(tmp_path):
    code = "from airflow.providers_manager import ProvidersManager as P; print(*P().providers)"
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    found = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "ranklens-pipeline" in found.split()
