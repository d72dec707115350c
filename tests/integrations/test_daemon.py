"""The example project under the real Dagster daemon."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import dagster as dg
import pytest
import yaml

from ranklens_pipeline.demo import write_shop
from tests.automation.team import EVENTS, Team, day
from tests.conftest import ROOT

pytestmark = pytest.mark.services

EXAMPLE = ROOT / "examples" / "dagster_project.py"
TRIGGERS = {"interval": "1s", "settle": "1s"}
PATIENCE_SECONDS = 120


@pytest.fixture
def instance(environment):
    with dg.DagsterInstance.get() as opened:
        yield opened


@contextmanager
def daemon(*location):
    process = subprocess.Popen(["dagster-daemon", "run", *location], start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the daemon did not get there"
        time.sleep(0.5)


def wait_for_quiet(instance):
    """Wait until every run has ended, and each sensor has had a whole tick since."""
    wait_until(lambda: all(run.is_finished for run in instance.get_runs()))
    since = time.time()

    def has_ticked(sensor):
        ticks = instance.get_ticks(sensor.instigator_origin_id, sensor.selector_id, limit=3)
        assert not any(tick.is_failure for tick in ticks)
        return any(tick.timestamp > since and tick.end_timestamp for tick in ticks)

    sensors = [s for s in instance.all_instigator_state() if s.instigator_type.name == "SENSOR"]
    assert len(sensors) >= 3
    wait_until(lambda: all(map(has_ticked, sensors)))


def outcomes(instance):
    runs = reversed(instance.get_runs())
    return [(run.tags.get("dagster/partition", run.job_name), run.status.value) for run in runs]


def test_a_worse_model_is_blocked_and_a_better_one_promoted(
    tmp_path, environment, instance, http, smtp
):
    shop = write_shop(tmp_path / "shop", events=False)
    alerts = [{"slack": {"url_env": "HOOK"}}, smtp.settings()]
    with shop.config.open("a") as config:
        yaml.safe_dump({"alerts": alerts, "triggers": TRIGGERS}, config)
    environment.setenv("RANKLENS_CONFIG", str(shop.config))
    candidates, production = shop.folder / "models/next", shop.folder / "models/production.txt"
    shelf = candidates.rename(tmp_path / "shelf")
    candidates.mkdir()
    original = production.read_bytes()

    with daemon("-f", EXAMPLE):
        worse = (shelf / "mobile_regression.txt").rename(candidates / "worse.txt")
        wait_until(lambda: http.received and smtp.received)
        wait_for_quiet(instance)

    with daemon("-f", EXAMPLE):
        wait_for_quiet(instance)
        assert outcomes(instance) == [("worse", "FAILURE")]
        ((slack,), (mail,)) = http.received, smtp.received
        assert mail["Subject"] == "[ranklens] Blocked: worse is worse than production"
        assert "device=mobile" in slack["text"]
        assert "report.html" in slack["text"]
        assert instance.get_latest_materialization_event(dg.AssetKey("promote_model")) is None
        assert production.read_bytes() == original

        worse.unlink()
        http.stop()
        train = ["dagster", "asset", "materialize", "-f", EXAMPLE, "--select", "trained_model"]
        subprocess.run(train, check=True)
        wait_until(lambda: len(smtp.received) == 2)
        wait_for_quiet(instance)
        assert [status for _, status in outcomes(instance)] == ["FAILURE", "SUCCESS", "SUCCESS"]
        assert b"semantic_match" in production.read_bytes()
        assert b"semantic_match" not in original
        assert len(http.received) == 1

        http.start()
        wait_until(lambda: len(http.received) == 2)
        assert http.received[1]["text"].startswith("Ship: trained-")
    assert len(smtp.received) == 2


def test_missing_events_and_a_run_from_the_command_line_are_announced(
    tmp_path, environment, instance, http
):
    team = Team(tmp_path, instance)
    limits = [{"metric": "click_rate", "floor": 0.65}]
    team.configure(
        events=EVENTS | {"end": day(1)}, triggers=TRIGGERS, monitoring={"limits": limits}
    )
    team.write_day(0)
    environment.setenv("RANKLENS_CONFIG", str(team.config))
    location = ["-f", ROOT / "definitions.py"]

    def from_the_command_line(*words):
        return subprocess.run(["dagster", *words, *location], check=False).returncode

    with daemon(*location):
        wait_until(lambda: http.received)
        team.write_day(1, click_rate=0.5)
        partition = f'{{"dagster/partition": "{day(1)}"}}'
        assert (
            from_the_command_line("job", "execute", "-j", "ranklens_daily", "--tags", partition)
            == 0
        )
        wait_until(lambda: len(http.received) == 3)
        (tmp_path / "labels/first.csv").write_text("query_id,doc_id,relevance\n")
        assert from_the_command_line("asset", "materialize", "--select", "label_batches") != 0
        wait_until(lambda: len(http.received) == 4)
    assert [(message["kind"], bool(message["resolves"])) for message in http.received] == [
        ("stale", False),
        ("stale", True),
        ("regression", False),
        ("failure", False),
    ]
