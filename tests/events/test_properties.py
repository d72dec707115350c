"""The SQL against the row-by-row oracle, for whole ranges and for days."""

import os
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.config.events import EventSettings
from ranklens_pipeline.events import (
    ClickStatistics,
    click_statistics,
    impressions_from_events,
    join_day,
)
from ranklens_pipeline.events.days import day_inputs
from ranklens_pipeline.storage.engines import DuckDB
from tests.events import oracle

WINDOW = timedelta(minutes=5)
ALL_DAYS = [oracle.START.date() + timedelta(days=n) for n in range(-3, oracle.N_DAYS + 9)]


@pytest.mark.parametrize("window", [WINDOW, None, timedelta(0), timedelta(hours=70)])
@pytest.mark.parametrize("seed", range(2))
def test_rewards_and_counts_are_the_oracles(seed, window):
    shows, feedback = oracle.random_events(seed, n_requests=600)
    horizon = max(timedelta(hours=48), window or timedelta(0))
    log, counts = oracle.expected_join(shows, feedback, window, horizon)

    result = impressions_from_events(
        *oracle.as_tables(shows, feedback), oracle.REWARDS, window=window, strict=False
    )

    assert result.counts == counts
    assert oracle.log_rows(result.table) == log
    assert all(n for reason, n in counts.items() if window or reason != "outside_window")


@pytest.mark.parametrize("first_position", [0, 1])
def test_shows_as_rows_give_what_arrays_do(first_position):
    shows, feedback = oracle.random_events(7, n_requests=600)
    # Rows cannot say that a place was blank, nor tell apart two lists served at one instant.
    first_at = {}
    shows = [
        first_at.setdefault((show["request_id"], show["ts"]), show)
        for show in ({**s, "items": list(filter(None, s["items"] or []))} for s in shows)
        if show["request_id"] and show["ts"]
    ]
    rows = [
        {**{k: v for k, v in show.items() if k != "items"}, "doc_id": doc, "position": position}
        for show in shows
        for position, doc in list(enumerate(show["items"], first_position)) or [(None, None)]
    ]
    log, counts = oracle.expected_join(shows, feedback, WINDOW)

    result = impressions_from_events(
        pa.Table.from_pylist(rows), oracle.as_tables([], feedback)[1], oracle.REWARDS,
        window=WINDOW, strict=False,
    )  # fmt: skip

    assert result.counts == counts
    assert oracle.log_rows(result.table) == log


def write_by_arrival(folder, shows, feedback):
    """One file a day, in which every seventh row arrives three days late."""
    for name, rows, schema in (
        ("shows", shows, oracle.SHOWS),
        ("feedback", feedback, oracle.FEEDBACK),
    ):
        files = defaultdict(list)
        for number, row in enumerate(rows):
            arrival = (row["ts"] or oracle.START) + timedelta(days=3 * (number % 7 == 0))
            files[arrival.date()].append(row)
        (folder / name).mkdir()
        for day, part in files.items():
            pq.write_table(pa.Table.from_pylist(part, schema), folder / name / f"{day}.parquet")


@pytest.mark.parametrize(("zone", "window"), [("Europe/Berlin", WINDOW), ("UTC", None)])
def test_days_add_up_to_the_whole_range(tmp_path, zone, window):
    shows, feedback = oracle.random_events(11, n_requests=600)
    write_by_arrival(tmp_path, shows, feedback)
    given = {"shows": "shows", "feedback": "feedback", "start": ALL_DAYS[0], "zone": zone}
    settings = EventSettings.parse(
        given | {"rewards": oracle.REWARDS, "window": window}, folder=tmp_path
    )

    with closing(DuckDB()) as engine:
        days = [
            join_day(
                engine,
                settings,
                day,
                inputs,
                segments=["device", "absent"],
                log_path=tmp_path / f"{day}.pq",
            )
            for day, inputs in day_inputs(engine, settings, ALL_DAYS).items()
        ]

    log, counts = oracle.expected_join(shows, feedback, window)
    whole = ClickStatistics.combine(days)
    assert whole.counts == counts
    assert sum((oracle.log_rows(pq.read_table(p)) for p in tmp_path.glob("*.pq")), Counter()) == log
    expected = oracle.expected_aggregates(log, lambda ts: ts.astimezone(ZoneInfo(zone)).date())
    assert oracle.aggregates_of(whole) == expected


def test_a_flat_log_aggregates_as_the_oracle_does():
    shows, feedback = oracle.random_events(3)
    log = impressions_from_events(*oracle.as_tables(shows, feedback), oracle.REWARDS, strict=False)

    statistics = click_statistics(log, segments=["device"], cascade=True)

    expected_log, counts = oracle.expected_join(shows, feedback, None)
    assert oracle.aggregates_of(statistics) == oracle.expected_aggregates(
        expected_log, lambda ts: ts.date()
    )
    assert statistics.counts == {"impressions": counts["impressions"]}


def test_the_hosts_zone_changes_nothing(tmp_path):
    shows, feedback = oracle.random_events(5)
    zoned, events = oracle.as_tables(shows, feedback)
    naive_text = events["ts"].cast(pa.timestamp("us")).cast(pa.string())
    pq.write_table(zoned, tmp_path / "shows.parquet")
    pq.write_table(
        events.drop(["ts"]).append_column("ts", naive_text), tmp_path / "feedback.parquet"
    )
    command = (
        "impressions --shows shows.parquet --feedback feedback.parquet --out log.parquet"
        " --rewards click=1 cart=3 purchase=10 --window 5min --no-strict"
    )

    subprocess.run(
        [sys.executable, "-m", "ranklens_pipeline", *command.split()],
        cwd=tmp_path,
        env=os.environ | {"TZ": "Pacific/Chatham"},
        check=True,
        capture_output=True,
    )

    log, _ = oracle.expected_join(shows, feedback, WINDOW)
    assert oracle.log_rows(pq.read_table(tmp_path / "log.parquet")) == log
