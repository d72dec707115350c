"""`ranklens impressions` and `ranklens sql`."""

import duckdb
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.events import schemas
from tests.events import oracle
from tests.events.samples import event, show, write_lines, write_parquet

FILES = ["--shows", "shows.parquet", "--feedback", "feedback.jsonl"]


@pytest.fixture(autouse=True)
def _events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_parquet(
        tmp_path / "shows.parquet", [show("s1", "pqr"), show("s1", "pqr", 1), show("s2", "uv")]
    )
    on_s1 = [("p", 4), ("p", 30), ("r", 60), ("r", 480, "purchase"), ("z", 9)]
    feedback = [*(event("s1", *details) for details in on_s1), event("s2", "v", kind="hover")]
    write_lines(tmp_path / "feedback.jsonl", feedback)


def test_the_worked_example(ranklens, tmp_path):
    flags = "--rewards click=1 purchase=10 --window 5min --out log.parquet --dropped dropped.csv"

    printed = ranklens("impressions", *FILES, *flags.split(), "--format", "json")

    assert printed.code == 0
    assert printed.json["rows"] == []
    assert printed.json["counts"] == {
        "impressions": 2,
        "duplicate_shows": 1,
        "malformed_shows": 0,
        "matched": 3,
        "no_show": 0,
        "not_shown": 1,
        "outside_window": 1,
        "malformed": 0,
        "ignored": {"hover": 1},
    }
    log = pq.read_table("log.parquet").sort_by("doc_id")
    assert log.schema == schemas.LOG
    assert log["reward"].to_pylist() == [1, 0, 1, 0, 0]
    assert (tmp_path / "dropped.csv").read_text().splitlines()[1:] == [
        "duplicate_shows,s1,,,",
        "ignored,s2,v,hover,",
        "not_shown,s1,z,click,",
        "outside_window,s1,r,purchase,0:08:00 after its show",
    ]


def test_a_failed_check_prints_the_counts_and_leaves_the_old_log(ranklens, tmp_path):
    write_lines(tmp_path / "feedback.jsonl", [event("unknown", "p")] * 200)
    (tmp_path / "log.parquet").write_text("old")

    printed = ranklens("impressions", *FILES, "--out", "log.parquet", "--format", "csv")

    assert (printed.code, (tmp_path / "log.parquet").read_text()) == (3, "old")
    assert "no_show,200" in printed.out
    assert "200 of 200 click events could not be joined" in printed.err
    assert ranklens("impressions", *FILES, "--out", "log.parquet", "--no-strict").code == 0
    assert pq.read_table("log.parquet").num_rows == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out shows.parquet", "one of the inputs"),
        ("--out log.parquet --dropped log.parquet", "would overwrite the log"),
        ("--out log.csv", "should end in .parquet"),
        ("--out log.parquet --rewards click", "click=1"),
        ("--out log.parquet --rewards click=1 click=2", "twice"),
        ("--out log.parquet --window soon", "not a duration"),
    ],
)
def test_wrong_arguments(ranklens, flags, message):
    printed = ranklens("impressions", *FILES, *flags.split())
    assert printed.code == 2
    assert message in printed.err


def test_a_day_past_the_calendar_is_refused(ranklens):
    printed = ranklens("sql", "--day", "9999-12-31")
    assert (printed.code, "a day before 2200" in printed.err) == (2, True)


def test_the_printed_sql_gives_the_oracles_log(ranklens):
    shows, feedback = oracle.random_events(9)
    connection = duckdb.connect()
    for name, table in zip(("served", "clicks"), oracle.as_tables(shows, feedback), strict=True):
        connection.register(name, table)
    flags = "--shows served --feedback clicks --segments device --ranker-column ranker"

    printed = ranklens("sql", *flags.split(), "--rewards", "click=1", "cart=3", "purchase=10")

    log = connection.sql(printed.out).to_arrow_table()
    assert oracle.log_rows(log) == oracle.expected_join(shows, feedback, None)[0]


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ("--dialect spark --rows --select traffic", "arrays_zip"),
        ("--dialect trino --event-format ubi --day 2026-09-01", "CROSS JOIN UNNEST"),
        ("--event-format metarank --select event_counts", "'ranking'"),
    ],
)
def test_sql_for_other_dialects_and_shapes(ranklens, flags, fragment):
    assert fragment in ranklens("sql", *flags.split()).out
