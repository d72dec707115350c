import datetime as dt
import os
import signal
import time

import dagster as dg
import fsspec
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.automation import ticks
from ranklens_pipeline.integrations.promotion import approved_files
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.storage.store import Store
from tests.automation.team import BASELINE, BETTER, EVENTS, QUERIES, WORSE, day, partitions


def test_the_sensor_asks_once_for_each_change_of_a_ranker_the_labels_or_the_baseline(team):
    assert team.sense("rankers") == []
    team.write_run("next/one", BETTER)
    team.write_run("next/two", WORSE)
    changes = [
        (lambda: None, ["one", "two"]),
        (lambda: team.write_run("next/one", BETTER), []),
        (lambda: team.write_run("next/one", "acb"), ["one"]),
        (lambda: team.write_labels("second", QUERIES[:5]), ["one", "two"]),
        (lambda: team.write_run("production", "bac"), ["one", "two"]),
    ]
    keys = []
    for change, expected in changes:
        change()
        requests = team.sense("rankers")
        assert partitions(requests) == expected
        assert team.sense("rankers") == []
        keys += [request.run_key for request in requests]
    assert len(set(keys)) == len(keys)


def test_a_file_that_is_still_being_written_waits_whatever_time_it_claims(team, monkeypatch):
    team.configure(triggers={"settle": "1h"})
    team.write_run("next/one", BETTER)
    for path in team.folder.rglob("*.*"):
        os.utime(path, (0, 0))
    assert team.sense("rankers") == []
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert partitions(team.sense("rankers")) == ["one"]


def test_a_ranker_in_an_object_store_settles_too(team):
    team.write_run("one", BETTER)
    bucket = f"memory://{team.folder.name}"
    fsspec.filesystem("memory").put_file(team.folder / "one.trec", f"{bucket}/one.trec")
    for settle, expected in (("1h", []), ("0s", ["one"])):
        team.configure(candidates={"run": f"{bucket}/*"}, triggers={"settle": settle})
        assert partitions(team.sense("rankers")) == expected


def test_a_copy_of_the_baseline_and_a_temporary_file_are_not_gated(team):
    team.write_run("next/promoted", BASELINE)
    team.write_run("next/.one", BETTER)
    (team.folder / "next/two.trec.tmp").write_text("q0 Q0")
    assert team.sense("rankers") == []


def test_the_sensor_waits_for_a_command_and_for_a_run_of_the_same_candidate(team):
    team.write_run("next/one", BETTER)
    with Store(team.folder / ".ranklens").lock("launch"):
        assert team.sense("rankers") == []
    run = team.instance.add_run(dg.DagsterRun("theirs", tags={"dagster/partition": "one"}))
    assert team.sense("rankers") == []
    team.instance.report_run_canceled(run)
    assert partitions(team.sense("rankers")) == ["one"]


def test_new_events_are_for_the_schedule_and_not_for_the_sensor(team, on_disk):
    team.configure(events=EVENTS | {"end": day(0)}, schedule="0 6 * * *")
    team.write_run("next/one", BETTER)
    team.write_day(0)
    (sensed,) = team.sense("rankers")
    team.write_day(0, click_rate=0.5)
    assert team.sense("rankers") == []
    (scheduled,) = team.schedule("gate", on_disk)
    assert scheduled.partition_key == "one"
    assert scheduled.run_key != sensed.run_key


def test_a_block_is_one_message_until_the_verdict_or_a_ranker_changes(team, http, on_disk):
    links = {"store": "https://files.example.com/gate/", "dagster": "https://dagster.example.com"}
    team.configure(schedule="0 6 * * *", links=links)
    team.write_run("next/new one", WORSE)
    run = team.run("gate", "new one")
    (message,) = http.received
    assert not run.success
    assert message["title"] == "Blocked: new one is worse than production"
    assert "ndcg@10" in message["message"]
    assert message["links"]["report"].startswith(
        "https://files.example.com/gate/decisions/new%20one/"
    )
    assert message["links"]["run"] == f"https://dagster.example.com/runs/{run.run_id}"
    assert team.sense("rankers") == team.schedule("gate", on_disk) == []
    with pytest.raises(rl.DataError, match="is block"):
        approved_files(team.config, "new one")

    team.write_labels("second", QUERIES[:5])
    assert rl.run_gate(team.config, instance=team.instance).exit_code == 4
    team.write_run("next/new one", BETTER)
    team.run("gate", "new one")
    assert [message["kind"] for message in http.received] == ["block", "ship"]

    assert approved_files(team.config, "new one") == (str(team.folder / "next/new one.trec"),)
    team.write_run("next/new one", "cab")
    with pytest.raises(rl.DataError, match="no verdict"):
        approved_files(team.config, "new one")


def test_a_failed_check_is_one_invalid_whoever_notices_it(team, http):
    (team.folder / "next/broken.trec").write_text("q0 Q0 a 1 nan x\n")
    team.run("gate", "broken", {"dagster/backfill": "abc"})
    assert http.received == []
    team.run("gate", "broken")
    assert http.titles == ["Invalid: broken could not be judged"]
    assert "broken.trec" in http.received[0]["message"]
    assert rl.run_gate(team.config, instance=team.instance).exit_code == 3
    assert len(http.received) == 1


def test_a_failure_after_ship_is_announced_and_one_in_a_foreign_job_is_not(team, http):
    @dg.asset(
        deps=["release_decision"],
        partitions_def=dg.DynamicPartitionsDefinition(name="ranklens_candidates"),
    )
    def deploy():
        raise OSError("the registry is full")

    @dg.asset
    def unrelated():
        raise OSError

    team.sense_failure(dg.materialize([unrelated], instance=team.instance, raise_on_error=False))
    ours = rl.build_definitions(team.config, downstream=[deploy])
    team.definitions = dg.Definitions.merge(ours, dg.Definitions(assets=[deploy]))
    team.write_run("next/one", BETTER)
    team.run("gate", "one")
    assert [message["kind"] for message in http.received] == ["ship", "failure"]
    assert "the registry is full" in http.received[1]["message"]


def test_a_sensor_that_cannot_look_says_so_once_and_again_when_it_can(team, http):
    team.write_run("next/one", BETTER)
    clash = team.folder / "next/one.csv"
    clash.write_text("query_id,doc_id\nq0,a\n")
    for _ in range(2):
        with pytest.raises(rl.ConfigError):
            team.sense("rankers")
    clash.unlink()
    assert partitions(team.sense("rankers")) == ["one"]
    assert http.titles == ["ranklens_rankers is failing", "ranklens_rankers works again"]


def test_a_wrong_cron_line_is_a_configuration_error(team):
    with pytest.raises(rl.ConfigError, match="cron"):
        team.configure(schedule="0 25 * * *")


def test_the_command_tests_the_channels_and_the_sensor_sends_what_waits(team, http, ranklens):
    http.statuses = [404]
    printed = ranklens("alerts", "--config", team.config, "--test", "--format", "json")
    assert printed.code == 1
    assert printed.json["rows"][0]["error"] == "the receiver answered HTTP 404"
    team.sense("outbox")
    assert http.titles == ["Test"]
    assert ranklens("alerts", "--config", team.config).code == 0


def test_a_file_that_is_put_back_brings_its_verdict_back_once(team, http):
    for order in (WORSE, BETTER, WORSE, WORSE):
        team.write_run("next/one", order)
        for name in partitions(team.sense("rankers")):
            team.run("gate", name)
    assert rl.run_gate(team.config, instance=team.instance).exit_code == 4
    assert [message["kind"] for message in http.received] == ["block", "ship", "block"]


def test_a_fault_that_comes_back_is_announced_again(team, http):
    team.write_run("next/one", BETTER)
    asked = set()
    for queries in ([], QUERIES, []):
        team.write_labels("first", queries)
        for request in team.sense("rankers"):
            if request.run_key not in asked:  # As the daemon does.
                asked.add(request.run_key)
                team.run("gate", "one")
    assert [message["kind"] for message in http.received] == ["invalid", "ship", "invalid"]


@pytest.mark.parametrize(("max_retries", "kinds"), [(0, ["failure"]), (1, [])])
def test_an_interrupted_run_is_no_verdict_and_no_news_if_it_will_be_retried(
    team, http, max_retries, kinds
):
    @dg.asset
    def export():
        signal.raise_signal(signal.SIGINT)

    team.write_run("next/one", BETTER)
    ours = rl.build_definitions(
        team.config, upstream={"label_batches": export}, downstream=[export]
    )
    team.definitions = dg.Definitions.merge(ours, dg.Definitions(assets=[export]))
    with dg.DagsterInstance.ephemeral(settings={"run_retries": {"enabled": True}}) as team.instance:
        team.run("gate", "one", {"dagster/max_retries": str(max_retries)})
    assert [message["kind"] for message in http.received] == kinds
    assert not (team.folder / ".ranklens/decisions").exists()


def test_a_verdict_is_announced_though_its_run_died_before_saying_so(team, http):
    team.write_run("next/one", WORSE)
    team.configure(alerts=[])
    assert rl.run_gate(team.config, instance=team.instance).exit_code == 4

    @dg.asset
    def crash():
        raise MemoryError

    team.configure()
    ours = rl.build_definitions(team.config, upstream={"qrels": crash}, downstream=[crash])
    team.definitions = dg.Definitions.merge(ours, dg.Definitions(assets=[crash]))
    team.run("gate", "one")
    assert [message["kind"] for message in http.received] == ["block", "failure"]


def test_a_candidate_that_comes_at_night_waits_for_the_days_events(team, monkeypatch):
    team.configure(events=EVENTS)
    team.write_day(0)
    team.write_run("next/one", BETTER)
    for clock, expected in (("01:00", []), ("03:10", ["one"])):
        now = dt.datetime.fromisoformat(f"{day(1)}T{clock}Z")
        monkeypatch.setattr(ticks, "Pipeline", lambda config, at=now, **_: Pipeline(config, now=at))
        assert partitions(team.sense("rankers")) == expected
