"""The log is the same whichever way it leaves DuckDB, and a write that fails leaves nothing."""

import subprocess
import sys
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.config.events import DuckDBSettings, JoinSettings
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events.impressions import write_impressions
from ranklens_pipeline.events.plan import LONGEST_LIST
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
    assert log.schema == join(*tables, strict=False).table.schema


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
