import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.automation import run_days
from ranklens_pipeline.gate.monitoring import Finding, Incident
from ranklens_pipeline.pipeline import Pipeline, notify
from tests.automation.team import EVENTS, day, partitions

BACKFILL = {"dagster/backfill": "abc"}
FLOOR = {"limits": [{"metric": "click_rate", "floor": 0.65}]}


def until(team, last, **settings):
    team.configure(events=EVENTS | {"end": day(last)}, **settings)


def test_a_fall_below_a_floor_is_one_alert_and_one_all_clear(team, http):
    sent = []
    for number, click_rate in enumerate([0.70, 0.70, 0.55, 0.55, 0.70]):
        team.write_day(number, click_rate)
        until(team, number, monitoring=FLOOR)
        run_days(team.config, instance=team.instance)
        sent.append(len(http.received))
    assert sent == [0, 0, 1, 1, 2]
    alert, all_clear = http.received
    assert alert["title"] == f"Regression on {day(2)}: click rate overall"
    assert alert["message"] == "The click rate overall is 0.55, below its floor of 0.65."
    assert all_clear["resolves"] == alert["id"]
    assert all_clear["title"].startswith("Recovered")


def test_events_that_stop_are_one_alert_and_one_all_clear(team, http):
    team.write_day(0)
    until(team, 1)
    with pytest.raises(rl.DataError):
        run_days(team.config, instance=team.instance)
    until(team, 2)
    team.run("daily", day(2))
    team.write_day(1)
    team.run("daily", day(1))
    assert [(m["kind"], m["title"]) for m in http.received] == [
        ("stale", f"No shows arrived for {day(1)}")
    ]
    team.write_day(2)
    team.run("daily", day(2))
    assert http.titles[1:] == [f"Recovered. No shows arrived for {day(1)}"]


def test_a_backfill_announces_nothing_and_starts_no_monitoring(team, http):
    team.write_day(1, click_rate=0.1)
    until(team, 1, monitoring=FLOOR)
    assert not team.run("daily", day(0), BACKFILL).success
    assert team.run("daily", day(1), BACKFILL).success
    assert team.sense("days") == []
    assert http.received == []


def test_the_schedule_builds_stale_days_and_the_sensor_follows_with_monitoring(team, http, on_disk):
    team.write_day(1)
    team.write_day(2, click_rate=0.1)
    until(team, 2, monitoring=FLOOR)
    requests = team.schedule("daily", on_disk)
    assert partitions(requests) == [day(0), day(1), day(2)]
    outcomes = [team.run("daily", r.partition_key, r.tags).success for r in requests]
    assert outcomes == [False, True, True]
    assert partitions(team.schedule("daily", on_disk)) == [day(2)]

    (request,) = team.sense("days")
    assert request.job_name == "ranklens_monitor"
    assert team.sense("days")[0].run_key == request.run_key
    team.run("monitor")
    assert [message["kind"] for message in http.received] == ["regression"]


def test_a_missed_day_is_made_up_for_once(team):
    until(team, 3)
    assert partitions(team.sense("days")) == [day(3)]
    assert team.sense("days") == []


@pytest.mark.parametrize(("window", "cron"), [("5min", "5 3 * * *"), ("22h", "0 1 * * *")])
def test_the_daily_run_waits_for_the_window_and_the_export(team, window, cron):
    team.configure(events=EVENTS | {"window": window, "zone": "Europe/Berlin"})
    schedule = team.definitions.resolve_schedule_def("ranklens_daily_schedule")
    assert (schedule.cron_schedule, schedule.execution_timezone) == (cron, "Europe/Berlin")


def test_late_events_that_move_an_incident_do_not_repeat_it(open_outbox, http):
    outbox = open_outbox({"webhook": {"url_env": "HOOK"}})
    findings = (Finding(metric="click_rate", segment="{}", value=0.2, expected=0.3, p_value=0),)
    for opened in ([day(5)], [day(4)], [], [day(5)]):
        incidents = tuple(Incident(opened=each, findings=findings) for each in opened)
        notify.announce_regressions(outbox, incidents, ())
    outbox.deliver()
    assert [title.split()[0] for title in http.titles] == ["Regression", "Withdrawn.", "Regression"]


def test_a_day_built_after_monitoring_ran_is_still_monitored(team, http):
    team.write_day(0)
    team.write_day(1, click_rate=0.1)
    until(team, 1, monitoring=FLOOR)
    for number in (0, 1):
        team.run("daily", day(number))
        team.run("monitor")
    assert [message["kind"] for message in http.received] == ["regression"]


def test_a_fault_of_the_engine_that_has_passed_leaves_no_trace(team, monkeypatch):
    def drop_connection(*arguments, **keywords):
        raise rl.DataError("IO Error: the connection was reset")

    def materialize_history():
        with Pipeline(team.config) as pipeline:
            pipeline.materialize("click_history")
            return pipeline.read("click_history")

    team.write_day(0)
    team.write_day(1)
    until(team, 1)
    team.run("daily", day(0))
    with monkeypatch.context() as patched:
        patched.setattr("ranklens_pipeline.events.join_day", drop_connection)
        team.run("daily", day(1))
    with pytest.raises(rl.DataError, match="connection was reset"):
        materialize_history()
    assert run_days(team.config, instance=team.instance) == [day(1)]
    assert list(materialize_history().days) == [day(0), day(1)]


def test_a_renamed_partition_folder_makes_its_days_stale(team):
    team.write_day(0)
    (team.folder / "shows").rename(team.folder / "device=mobile")
    team.configure(events=EVENTS | {"end": day(0), "shows": "device=*/*"})
    before = Pipeline(team.config).address("impression_log", day(0))
    (team.folder / "device=mobile").rename(team.folder / "device=tablet")
    assert Pipeline(team.config).address("impression_log", day(0)) != before
