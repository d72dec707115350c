"""Damaged events give the right log, with the damage counted, or a clear error."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.events import click_statistics
from ranklens_pipeline.events.plan import LONGEST_LIST
from ranklens_pipeline.events.sources import MOST_JSON_KEYS
from tests.events import oracle
from tests.events.samples import event, join, show, write_lines, write_parquet

SHOWS, FEEDBACK = oracle.random_events(31, n_requests=100)
SHOW_TABLE, FEEDBACK_TABLE = oracle.as_tables(SHOWS, FEEDBACK)
BAD_TIMES = ["", "soon", "2026-13-01 00:00", "-5", "1e99", "9" * 400, [], {"a": 1}, True]
LOST = dict.fromkeys(oracle.FEEDBACK.names)


def n_events(counts):
    classes = ("matched", "no_show", "not_shown", "outside_window", "malformed")
    return sum(counts[name] for name in classes) + sum(counts["ignored"].values())


@pytest.mark.parametrize("seed", range(4))
def test_damaged_json_lines_are_counted_and_spoil_no_others(tmp_path, seed):
    rng = random.Random(seed)
    lines, survivors = [], []
    for row in FEEDBACK:
        line = json.dumps(row, default=str).encode()
        damaged = [
            line[: rng.randrange(1, len(line))],
            line[rng.randrange(1, len(line)) :],
            line.replace(b'"ts"', b'"t\xff"'),
            json.dumps(row | {"ts": rng.choice(BAD_TIMES)}).encode(),
            b"[" * 5000,
        ]
        is_damaged = rng.random() < 0.2
        lines.append(rng.choice(damaged) if is_damaged else line)
        survivors.append(LOST if is_damaged else row)
    (tmp_path / "feedback.jsonl").write_bytes(b"\n".join(lines))

    log = join(SHOW_TABLE, tmp_path / "feedback.jsonl", oracle.REWARDS, strict=False)

    assert (oracle.log_rows(log.table), log.counts) == oracle.expected_join(SHOWS, survivors, None)


@pytest.mark.parametrize("seed", range(6))
def test_a_csv_with_changed_bytes_loses_no_row_in_silence(tmp_path, seed):
    rng = random.Random(seed)
    header, *rows = FEEDBACK_TABLE.to_pandas().to_csv(index=False).encode().splitlines()
    for number in rng.sample(range(len(rows)), 2):
        at = rng.randrange(len(rows[number]))
        rows[number] = (
            rows[number][:at]
            + rng.choice([b",", b'"', b"\0", b"\xff", b"x"])
            + rows[number][at + 1 :]
        )
    (tmp_path / "feedback.csv").write_bytes(b"\n".join([header, *rows]))

    try:
        outcome = n_events(join(SHOW_TABLE, tmp_path / "feedback.csv", strict=False).counts)
    except DataError as error:
        outcome = str(error)

    assert outcome == len(FEEDBACK) or "feedback.csv" in outcome


@pytest.mark.parametrize("kept_share", [0, 0.01, 0.5, 0.999])
@pytest.mark.parametrize("name", ["shows.parquet", "shows.jsonl.gz"])
def test_a_truncated_file_is_named(tmp_path, name, kept_share):
    path = tmp_path / name
    if name.endswith("parquet"):
        pq.write_table(SHOW_TABLE, path)
    else:
        path.write_bytes(gzip.compress(write_lines(path, SHOWS).read_bytes()))
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * kept_share)])

    with pytest.raises(DataError, match=name):
        join(path, FEEDBACK_TABLE, strict=False)


@pytest.mark.parametrize("first", [0.0, 1.0])
def test_nan_is_seen_where_a_files_statistics_leave_it_out(tmp_path, first):
    rows = [
        {"impression_id": "s1", "query_id": "tv", "doc_id": doc, "position": n, "reward": reward}
        for n, (doc, reward) in enumerate({"a": first, "b": float("nan"), "c": 0.0}.items(), 1)
    ]
    path = write_parquet(tmp_path / "log.parquet", rows)

    log = join(path, strict=False)

    assert (log.table["reward"].to_pylist(), log.counts["malformed"]) == ([first, 0, 0], 1)
    with pytest.raises(DataError, match="reward"):
        click_statistics(path)


def test_a_list_past_the_limit_is_refused():
    with pytest.raises(DataError, match="Request s1 shows more than 10000 documents"):
        join([show("s1", map(str, range(LONGEST_LIST + 1)))], [event("s1", "1")])


def test_json_with_endless_keys_is_refused(tmp_path):
    lines = [{f"key{n}": n} for n in range(MOST_JSON_KEYS + 1)]
    with pytest.raises(DataError, match="at most 2,000 different keys"):
        join(write_lines(tmp_path / "shows.jsonl", lines), FEEDBACK_TABLE)


def test_too_little_memory_is_explained(ranklens, tmp_path):
    pq.write_table(pa.concat_tables([SHOW_TABLE] * 100), tmp_path / "shows.parquet")
    pq.write_table(FEEDBACK_TABLE, tmp_path / "feedback.parquet")
    files = ["--shows", tmp_path / "shows.parquet", "--feedback", tmp_path / "feedback.parquet"]

    printed = ranklens(
        "impressions", *files, "--out", tmp_path / "o.parquet", "--memory-limit", "1MB"
    )

    assert (printed.code, "needs more than 1MB" in printed.err) == (1, True)


def test_without_a_limit_of_the_users_the_usual_one_gives_way(monkeypatch):
    monkeypatch.setattr("ranklens_pipeline.storage.engines.duckdb._USUAL_MEMORY", "1MB")
    log = join(pa.concat_tables([SHOW_TABLE] * 100), FEEDBACK_TABLE, oracle.REWARDS, strict=False)
    assert oracle.log_rows(log.table) == oracle.expected_join(SHOWS, FEEDBACK, None)[0]
