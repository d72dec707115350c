"""Days wait for their window, read only what they need, and notice late events."""

from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest

from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.config.events import EngineSettings, EventSettings
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.events import join_day
from ranklens_pipeline.events.days import closed_days, day_inputs
from ranklens_pipeline.events.survey import SurveyCache, path_dates
from ranklens_pipeline.storage.engines import DuckDB
from ranklens_pipeline.storage.fingerprints import FileDigests
from tests.events import samples
from tests.events.samples import event, show, write_lines, write_parquet

DAY = 24 * 3600
DAYS = [date(2026, 9, 1) + timedelta(days=n) for n in range(9)]
GIVEN = {"shows": "shows", "feedback": "feedback", "start": DAYS[0], "window": "5min"}


@pytest.fixture
def engine():
    with closing(DuckDB()) as opened:
        yield opened


@pytest.fixture
def settings(tmp_path):
    for n, day in enumerate(DAYS):
        write_parquet(tmp_path / "shows" / f"{day}.parquet", [show(f"s{n}", "ab", n * DAY)])
        write_lines(tmp_path / "feedback" / f"{day}.jsonl", [event(f"s{n}", "a", n * DAY + 1)])
    return EventSettings.parse(GIVEN, folder=tmp_path)


def joined(engine, settings, day):
    return join_day(engine, settings, day, day_inputs(engine, settings, [day])[day])


@pytest.mark.parametrize(
    ("changes", "now", "first", "last"),
    [
        ({}, "2026-09-05T00:04:59", 1, 3),
        ({}, "2026-09-05T00:05:00", 1, 4),
        ({"zone": "Europe/Berlin"}, "2026-09-04T22:05:00", 1, 4),
        ({"window": None}, "2026-09-05T00:05:00", 1, 2),
        ({"lookback": 2, "end": "2026-09-09"}, "2027-01-01T00:00:00", 8, 9),
        ({}, "2026-08-01T00:00:00", 1, 0),
    ],
)
def test_closed_days(changes, now, first, last):
    moment = datetime.fromisoformat(now).replace(tzinfo=UTC)
    assert closed_days(EventSettings.parse(GIVEN | changes), moment) == DAYS[first - 1 : last]


def test_a_day_needs_only_nearby_files_and_the_one_with_its_late_events(engine, settings, tmp_path):
    before = day_inputs(engine, settings, DAYS)
    nearby = [f"feedback/{DAYS[5]}.jsonl", *(f"shows/{day}.parquet" for day in DAYS[1:8])]
    assert before[DAYS[5]].files == tuple(str(tmp_path / name) for name in nearby)

    late = write_lines(tmp_path / "feedback" / "2026-09-20.jsonl", [event("s5", "b", 5 * DAY + 2)])

    after = day_inputs(engine, settings, DAYS)
    assert [day for day in DAYS if after[day].files != before[day].files] == [DAYS[5]]
    assert str(late) in after[DAYS[5]].files
    assert join_day(engine, settings, DAYS[5], after[DAYS[5]]).traffic["n_clicks"].to_pylist() == [
        2
    ]


def test_with_a_cache_only_changed_files_are_read(engine, settings, tmp_path):
    cache = SurveyCache(tmp_path / "cache", FileDigests(tmp_path / "digests.json").digest)
    first = day_inputs(engine, settings, DAYS, cache=cache)
    write_lines(tmp_path / "feedback" / f"{DAYS[0]}.jsonl", [event("s8", "a", 8 * DAY)])
    second = day_inputs(engine, settings, DAYS, cache=cache)
    assert [day for day in DAYS if first[day] != second[day]] == [DAYS[0], DAYS[8]]

    engine.close()
    assert day_inputs(engine, settings, DAYS, cache=cache) == second


def test_a_truncated_file_fails_its_own_day_alone(engine, settings, tmp_path):
    path = tmp_path / "shows" / f"{DAYS[4]}.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=path.name):
        joined(engine, settings, DAYS[4])
    assert joined(engine, settings, DAYS[5]).counts["matched"] == 1

    path.rename(path.with_name("undated.parquet"))
    with pytest.raises(DataError, match="undated"):
        joined(engine, settings, DAYS[5])


def test_a_day_without_shows_fails_a_check(engine, settings):
    result = joined(engine, settings, date(2026, 10, 1))
    assert [check.name for check in blocking_failures(result.checks)] == ["has_shows"]
    assert result.table.num_rows == result.traffic.num_rows == 0


def test_last_nights_click_does_not_hide_a_stream_that_stopped(engine, tmp_path):
    shows = [show("night", "a", DAY // 2 - 1), *(show(f"s{n}", "a", DAY) for n in range(200))]
    write_parquet(tmp_path / "shows", shows)
    write_parquet(tmp_path / "feedback", [event("night", "a", DAY // 2 + 1)])
    result = joined(engine, EventSettings.parse(GIVEN, folder=tmp_path), DAYS[1])
    assert result.counts["matched"] == 1
    assert [check.name for check in blocking_failures(result.checks)] == ["has_feedback"]


def test_undated_rows_in_one_long_file_fail_every_day_that_it_holds(engine, settings, tmp_path):
    good = [event("s0", "a")] * 200 + [event("s8", "a", 8 * DAY)]
    write_lines(tmp_path / "feedback" / "all.jsonl", good + [event("s8", "b") | {"ts": "?"}] * 20)
    result = joined(engine, settings, DAYS[8])
    assert [check.name for check in blocking_failures(result.checks)] == ["has_times"]


@pytest.mark.parametrize("missing", [0, "1970-01-01T00:00:00Z", 20260909])
def test_times_in_1970_do_not_take_rows_from_a_day_unseen(engine, settings, tmp_path, missing):
    lines = [event("s8", "a", 8 * DAY)] * 200 + [event("s8", "b") | {"ts": missing}] * 100
    write_lines(tmp_path / "feedback" / f"{DAYS[8]}.jsonl", lines)
    result = joined(engine, settings, DAYS[8])
    assert (result.counts["matched"], result.counts["malformed"]) == (200, 100)
    assert "has_times" in [check.name for check in blocking_failures(result.checks)]


def test_a_mixed_stream_and_a_flat_log_by_day(engine, tmp_path):
    write_lines(tmp_path / "ubi" / "1.jsonl", samples.UBI[:5])
    write_lines(tmp_path / "ubi" / "2.jsonl", samples.UBI[5:])
    stream = EventSettings.parse(
        {"shows": "ubi", "format": "ubi", "start": DAYS[0]}, folder=tmp_path
    )
    inputs = day_inputs(engine, stream, DAYS[:1])[DAYS[0]]
    first = join_day(engine, stream, DAYS[0], inputs, log_path=tmp_path / "log.parquet")

    again = joined(
        engine,
        EventSettings.parse({"log": "log.parquet", "start": DAYS[0]}, folder=tmp_path),
        DAYS[0],
    )

    assert (first.counts["impressions"], first.counts["matched"]) == (4, 2)
    assert (again.table, again.traffic) == (first.table, first.traffic)


def test_dates_in_paths():
    names = ["dt=2026-09-02/a", "2026/09/03/a", "year=2026/month=9/day=4/a", "e_2026090523.gz"]
    undated = ["a.csv", "part-a20260906f.parquet", "1720260907.json"]
    dates = path_dates([f"/export-2020-01-01/{name}" for name in names + undated])
    assert list(dates.values()) == DAYS[1:5] + [None] * 3


@pytest.mark.parametrize(
    ("section", "given", "message"),
    [
        (EventSettings, {"shows": "a", "start": DAYS[0]}, "set `shows` and `feedback`"),
        (EventSettings, GIVEN | {"zone": "Mars/Olympus"}, "not a time zone"),
        (EventSettings, GIVEN | {"end": "2026-08-01"}, "before `start`"),
        (EngineSettings, "sprak", "Did you mean 'spark'"),
        (EngineSettings, {"trino": "https://me:hunter2@host"}, "password_env"),
        (EngineSettings, {"trino": {"url": "http://host", "password_env": "P"}}, "https only"),
        (EngineSettings, {"trino": "https://me:hunter2/x@host"}, "write the URL as"),
        (EngineSettings, {"spark": "sc://host/;token=hunter2"}, "SPARK_REMOTE"),
    ],
)
def test_wrong_settings_are_explained(section, given, message):
    with pytest.raises(ConfigError, match=message) as raised:
        section.parse(given)
    assert "hunter2" not in str(raised.value)
