"""Spark and Trino give the rows and counts that DuckDB and the oracle give."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.config.events import EventSettings, JoinSettings, Table
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events import impressions_from_events, join_day
from ranklens_pipeline.events.days import day_inputs
from ranklens_pipeline.events.impressions import joined
from ranklens_pipeline.storage.engines import DuckDB
from tests.events import oracle, samples
from tests.events.warehouses import ENGINES, load, warehouse

pytestmark = pytest.mark.services

LONG_DAY = date(2026, 10, 25)
OPTIONS = {"rewards": oracle.REWARDS, "window": "5min", "segments": ["device"]}


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    with warehouse(request.param) as opened:
        yield opened


def join_in(engine, folder, shows, feedback, **options):
    tables = [
        Table(**load(engine, name, table, folder))
        for name, table in (("shows", shows), ("feedback", feedback))
    ]
    with joined(engine, JoinSettings.parse(options), *tables) as (steps, account):
        return engine.fetch(steps, "SELECT * FROM impression_log"), account


def assert_as_in_duckdb(engine, folder, shows, feedback, **options):
    log, account = join_in(engine, folder, shows, feedback, **options)
    expected = impressions_from_events(shows, feedback, strict=False, **options)
    assert account.counts == expected.counts
    assert account.counts["matched"] > 0
    log = log.rename_columns(expected.table.column_names).cast(expected.table.schema)
    order = [(name, "ascending") for name in ("shown_at", "impression_id", "position")]
    assert log.sort_by(order).to_pylist() == expected.table.to_pylist()
    assert account.samples == expected.dropped.to_pylist()


def test_rows_and_counts_are_the_oracles(engine, tmp_path):
    shows, feedback = oracle.random_events(21, n_requests=500)

    log, account = join_in(engine, tmp_path, *oracle.as_tables(shows, feedback), **OPTIONS)

    expected = oracle.expected_join(shows, feedback, timedelta(minutes=5))
    assert (oracle.log_rows(log), account.counts) == expected


def test_shows_as_rows_with_times_as_text(engine, tmp_path):
    times = list(samples.SPELLINGS_OF_NOON.values())
    rows = [
        {"request_id": f"r{n}", "query_id": "it's ${q} \\", "ts": ts, "doc_id": doc, "position": at}
        for n, ts in enumerate([*times, "01/09/2026 12:00", "2026-02-30 12:00"])
        for at, doc in [(0, 7.0), (1, 8.5), (1, 8.5), (3, 7.0), (4, 9.0), (None, 3.0)]
    ]
    clicks = [
        {"request_id": f"r{n}", "doc_id": "9", "event": " It's ${a} \\", "ts": 1788264001000}
        for n in range(len(times))
    ]
    tables = map(pa.Table.from_pylist, (rows, clicks))
    assert_as_in_duckdb(engine, tmp_path, *tables, rewards={"it's ${a} \\": 0.1}, window="1s")


def test_nested_columns_and_local_clocks(engine, tmp_path):
    shows, feedback, options = samples.nested_events()
    assert_as_in_duckdb(engine, tmp_path, shows, feedback, **options)


@pytest.mark.parametrize("name", ["ubi", "metarank"])
def test_named_formats_with_json_in_text_columns(engine, tmp_path, name):
    lines = getattr(samples, name.upper())
    keys = dict.fromkeys(key for line in lines for key in line)

    def text(value):
        return value if value is None or isinstance(value, str) else json.dumps(value)

    stream = pa.table({key: [text(line.get(key)) for line in lines] for key in keys})
    assert_as_in_duckdb(engine, tmp_path, stream, stream, format=name, segments=["device"])


def test_a_day_has_the_same_aggregates_and_notices_late_rows(engine, tmp_path):
    shows, feedback = oracle.random_events(22, n_requests=500)
    # A table's undated rows belong to no day, where a file's belong to the file's.
    shows, feedback = oracle.as_tables(
        *([r for r in rows if r["ts"]] for rows in (shows, feedback))
    )
    pq.write_table(shows, tmp_path / "s.parquet")
    pq.write_table(feedback, tmp_path / "f.parquet")
    common = OPTIONS | {"start": LONG_DAY, "zone": "Europe/Berlin"}
    files = EventSettings.parse(
        common | {"shows": "s.parquet", "feedback": "f.parquet"}, folder=tmp_path
    )
    tables = {
        "shows": load(engine, "shows", shows, tmp_path),
        "feedback": load(engine, "feedback", feedback, tmp_path),
    }
    # Spark reads the files too.
    settings = files if engine.dialect.name == "spark" else EventSettings.parse(common | tables)
    days = [LONG_DAY - timedelta(days=2), LONG_DAY]

    inputs = day_inputs(engine, settings, days)
    result = join_day(engine, settings, LONG_DAY, inputs[LONG_DAY])

    with closing(DuckDB()) as duckdb:
        expected = join_day(duckdb, files, LONG_DAY, day_inputs(duckdb, files, days)[LONG_DAY])
    assert result.counts == expected.counts
    assert result.table == expected.table
    assert oracle.aggregates_of(result) == oracle.aggregates_of(expected)

    late = {
        "request_id": "r1",
        "doc_id": "a",
        "event": "click",
        "ts": datetime(2026, 10, 25, 12, tzinfo=UTC),
    }
    feedback = pa.concat_tables([feedback, oracle.as_tables([], [late])[1]])
    pq.write_table(feedback, tmp_path / "f.parquet")
    load(engine, "feedback", feedback, tmp_path)
    later = day_inputs(engine, settings, days)
    assert [later[day].token == inputs[day].token for day in days] == [True, False]


def test_spark_sees_a_file_that_another_writer_added_to_a_table(tmp_path):
    samples.write_parquet(tmp_path / "shows" / "0.parquet", [samples.show("s1", "ab")])
    samples.write_parquet(tmp_path / "feedback" / "0.parquet", [samples.event("s1", "a")])
    day, tables = samples.NOON.date(), {name: {"table": name} for name in ("shows", "feedback")}
    settings = EventSettings.parse(tables | {"start": day})
    with warehouse("spark") as spark:
        for name in tables:
            spark.session.read.parquet(str(tmp_path / name)).createOrReplaceTempView(name)
        before = day_inputs(spark, settings, [day])[day]

        samples.write_parquet(tmp_path / "feedback" / "1.parquet", [samples.event("s1", "b")])

        after = day_inputs(spark, settings, [day])[day]
        assert after.token != before.token
        assert join_day(spark, settings, day, after).counts["matched"] == 2


def test_the_printed_sql_runs(engine, tmp_path, ranklens):
    shows, feedback = oracle.random_events(23)
    for name, table in zip(("shows", "feedback"), oracle.as_tables(shows, feedback), strict=True):
        load(engine, name, table, tmp_path)
    flags = "--rewards click=1 cart=3 purchase=10 --segments device --ranker-column ranker"

    printed = ranklens("sql", "--dialect", engine.dialect.name, *flags.split())

    assert (
        oracle.log_rows(engine.run(printed.out)) == oracle.expected_join(shows, feedback, None)[0]
    )


def test_a_missing_table_is_named(engine):
    given = {"shows": {"table": "absent"}, "feedback": {"table": "absent"}, "start": LONG_DAY}
    with pytest.raises(DataError, match="absent"):
        day_inputs(engine, EventSettings.parse(given), [LONG_DAY])
