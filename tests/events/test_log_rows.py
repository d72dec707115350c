"""The log is the same whichever way it leaves DuckDB, and a write that fails leaves nothing."""

import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.config.events import DuckDBSettings, JoinSettings
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.events.impressions import write_impressions
from ranklens_pipeline.events.plan import LONGEST_LIST
from ranklens_pipeline.storage.engines import DuckDB
from tests.events import oracle
from tests.events.samples import brief, event, join, show, write_parquet

SETTINGS = JoinSettings.parse({"rewards": oracle.REWARDS, "window": "5min"})
each_writer = pytest.mark.parametrize("threads", [2, 8], ids=["arrow", "duckdb"])


def written(path, shows, feedback, threads):
    tables = (pa.Table.from_pylist(x) if isinstance(x, list) else x for x in (shows, feedback))
    write_impressions(path, SETTINGS, *tables, strict=False, limits=DuckDBSettings(threads=threads))
    return pq.read_table(path)


@each_writer
def test_a_file_of_several_batches_holds_the_oracles_rows(tmp_path, threads):
    shows, feedback = oracle.random_events(5, n_requests=9000)
    tables = oracle.as_tables(shows, feedback)

    log = written(tmp_path / "log.parquet", *tables, threads)

    assert oracle.log_rows(log) == oracle.expected_join(shows, feedback, timedelta(minutes=5))[0]
    in_memory = join(*tables, strict=False).table
    assert (log.schema.names, log.schema.types) == (in_memory.schema.names, in_memory.schema.types)


def test_long_lists_keep_their_rewards_in_small_row_groups(tmp_path):
    documents = [f"d{n}" for n in range(600)]
    shows = [show(f"s{n}", documents) for n in range(600)]
    feedback = [event(f"s{n}", f"d{n}") for n in range(600)]

    log = written(tmp_path / "log.parquet", shows, feedback, threads=2)

    rewarded = log.filter(pc.field("reward") > 0).sort_by("position")
    assert rewarded["impression_id"].to_pylist() == [f"s{n}" for n in range(600)]
    assert rewarded["doc_id"].to_pylist() == documents
    assert len(log) == 600 * 600
    assert pq.read_metadata(tmp_path / "log.parquet").num_row_groups > 1


@each_writer
def test_a_folder_with_a_colon_is_not_a_url(tmp_path, monkeypatch, threads):
    monkeypatch.chdir(tmp_path)
    tables = pa.Table.from_pylist([show("s1", "ab")]), pa.Table.from_pylist([event("s1", "a")])
    limits = DuckDBSettings(threads=threads)

    write_impressions("run:1/log.parquet", SETTINGS, *tables, limits=limits)

    assert pq.read_metadata(tmp_path / "run:1" / "log.parquet").num_rows == 2


def test_memory_that_runs_out_in_mid_stream_is_explained():
    last_is_huge = "SELECT range(if(i = 2000000, 20000000, 0)) FROM range(2000001) AS t(i)"
    sizes = []

    with (
        closing(DuckDB(DuckDBSettings(memory_limit="50MB", threads=1))) as engine,
        pytest.raises(ConfigError, match="needs more than 50MB"),
    ):
        engine.stream([], last_is_huge, lambda batches: sizes.extend(map(len, batches)), 4096)

    assert sizes


@each_writer
def test_blank_and_repeated_slots_leave_no_row(tmp_path, threads):
    lists = {"gaps": [None, "a", "a", "b"], "blank": [None, None], "empty": [], "one": ["b"]}
    shows = [show(request, items) for request, items in lists.items()]
    feedback = [event("gaps", "b"), event("gaps", "b", kind="cart"), event("gaps", "b", 2)]

    log = written(tmp_path / "log.parquet", shows, feedback, threads)

    rows = log.sort_by([("impression_id", "ascending"), ("position", "ascending")])
    expected = [
        ("blank", None, None, 0),
        ("empty", None, None, 0),
        ("gaps", "a", 2, 0),
        ("gaps", "b", 4, oracle.REWARDS["cart"]),
        ("one", "b", 1, 0),
    ]
    columns = rows.select(["impression_id", "doc_id", "position", "reward"]).to_pydict()
    assert list(zip(*columns.values(), strict=True)) == expected
    assert brief(join(shows, feedback, oracle.REWARDS)) == expected


@each_writer
def test_segments_may_have_the_names_that_the_sql_uses(tmp_path, threads):
    names = ["slot", "slots", "item", "earned", "elements", "has_results", "rewarded", "listed"]
    segments = {name: name.upper() for name in names}

    log = written(
        tmp_path / "log.parquet", [show("s1", "ab", **segments)], [event("s1", "b")], threads
    ).sort_by("position")

    assert log.select(names).to_pylist() == [segments, segments]
    assert log["reward"].to_pylist() == [0, oracle.REWARDS["click"]]


@each_writer
def test_a_log_without_rows_has_its_columns(tmp_path, threads):
    log = written(tmp_path / "log.parquet", *oracle.as_tables([], []), threads)
    assert (len(log), log.column_names[:3]) == (0, ["impression_id", "query_id", "doc_id"])


@each_writer
def test_a_refusal_in_the_last_batch_keeps_the_old_file(tmp_path, threads):
    shows = [show(f"s{n}", "ab") for n in range(50_000)]
    shows.append(show("long", map(str, range(LONGEST_LIST + 1))))
    (tmp_path / "log.parquet").write_text("old")

    with pytest.raises(DataError, match="Request long shows more than 10000 documents"):
        written(tmp_path / "log.parquet", shows, [event("s1", "a")], threads)

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"log.parquet": "old"}


def test_a_file_that_cannot_grow_is_explained(tmp_path):
    resource = pytest.importorskip("resource")
    shows = write_parquet(tmp_path / "shows.parquet", [show(f"s{n}", "ab") for n in range(150)])
    feedback = write_parquet(tmp_path / "feedback.parquet", [event("s1", "a")])
    command = ["impressions", "--shows", shows, "--feedback", feedback, "--out", "out/log.parquet"]

    done = subprocess.run(
        [sys.executable, "-B", "-m", "ranklens_pipeline", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list((tmp_path / "out").iterdir())
