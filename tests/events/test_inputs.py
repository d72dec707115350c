"""Each shape, format and spelling of events gives the log that it means."""

import gzip
import os

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.events import click_statistics, log_columns
from tests.events import samples
from tests.events.samples import NOON, after, brief, event, join, show, write_lines, write_parquet

SHOWS = [show("s1", ["007", "NA"], device="phone"), show("s2", [], 1, device=None)]
CLICKS = [event("s1", "NA")]
LOG = [("s1", "007", 1, 0), ("s1", "NA", 2, 1), ("s2", None, None, 0)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_carry_their_other_columns(frame):
    log = join(frame(SHOWS), frame(CLICKS), window="1s")
    assert brief(log) == LOG
    assert log.table["device"].to_pylist() == ["phone", "phone", "(none)"]


def test_every_spelling_of_a_time_is_the_same_instant():
    spellings = samples.SPELLINGS_OF_NOON
    shows = [{**show(name, "a"), "ts": text} for name, text in spellings.items()]
    log = join(shows, CLICKS)
    assert {row["impression_id"]: row["shown_at"] for row in log.rows} == dict.fromkeys(
        spellings, NOON
    )


@pytest.mark.parametrize(
    "times",
    [
        pa.array([1788264000]),
        pa.array([1788264000000.0]),
        pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([NOON.replace(tzinfo=None)], pa.timestamp("ms")),
    ],
    ids=lambda times: str(times.type),
)
def test_typed_times(times):
    shows = pa.table({"request_id": [1], "query_id": [2], "items": [[3]], "ts": times})
    log = join(shows, [event("1", "3", seconds=0)], window="0s")
    assert (brief(log), log.rows[0]["shown_at"]) == ([("1", "3", 1, 1)], NOON)


@pytest.mark.parametrize("text", ["01/09/2026 12:00", "2026-09-01 12:00 PM", "20260901120000"])
def test_an_ambiguous_time_is_quoted_and_never_guessed(text):
    with pytest.raises(DataError, match=f"ts is '{text}', which is not an ISO time"):
        join(SHOWS, [{**CLICKS[0], "ts": text}], window="5min")


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(tmp_path):
    (tmp_path / "clicks.csv").write_text("request_id,doc_id,event,ts\ns1,NA,click,46266.5\n")
    with pytest.raises(DataError, match="day numbers, such as 46266"):
        join(SHOWS, tmp_path / "clicks.csv")


def test_without_times_a_window_is_an_error_and_no_window_is_fine():
    untimed = [{name: value for name, value in CLICKS[0].items() if name != "ts"}]
    assert brief(join(SHOWS, untimed)) == LOG
    with pytest.raises(DataError, match="feedback has no column 'ts'"):
        join(SHOWS, untimed, window="5min")


@pytest.mark.parametrize("as_json", [False, True])
def test_nested_and_renamed_columns(tmp_path, as_json):
    shows, feedback, options = samples.nested_events()
    if as_json:
        shows = write_lines(tmp_path / "s.jsonl", shows.to_pylist())
    log = join(shows, feedback, **options)
    assert brief(log) == [("1", "9", 1, 0), ("1", "7", 2, 1)]
    assert (log.rows[0]["shown_at"], log.rows[0]["context.client.device"]) == (NOON, "phone")


@pytest.mark.parametrize(
    ("cell", "separator"),
    [
        ('"[""007"", ""NA""]"', None),
        ("\"['007', 'NA']\"", None),
        ('"[""007"",\u00a0""NA""]"', None),
        ("007|NA", "|"),
        ("007 | NA", "|"),
    ],
)
def test_lists_in_a_spreadsheets_csv(tmp_path, cell, separator):
    path = tmp_path / "shows.csv"
    path.write_text(
        f"\ufeffSearches\r\n\r\nRequest ID;Query_ID;TS;Items\r\n s1 ;tv;{NOON};{cell}\r\n;;;\r\n"
        f"s2;tv;{after(1)};\r\n"
    )
    assert brief(join(path, CLICKS, window="1s", item_separator=separator)) == LOG


@pytest.mark.parametrize("cell", ["a|b", "[1 2]", '[{"id": "a"}]'])
def test_a_list_that_cannot_be_read_is_not_taken_for_one_document(cell):
    with pytest.raises(DataError, match="which is not a list"):
        join([{**SHOWS[0], "items": cell}], CLICKS)


def test_partitioned_folders_of_mixed_files(tmp_path):
    folder = tmp_path / "it's [new]"
    write_parquet(folder / "device=phone" / "part-0", [show("s1", ["007", "NA"])])
    lines = write_lines(folder / "device=desk" / "0.jsonl", [show("s2", [], 1)])
    lines.with_suffix(".jsonl.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + lines.read_bytes()))
    lines.write_text("")
    (folder / "_SUCCESS").touch()
    log = join(folder, CLICKS)
    assert brief(log) == LOG
    assert log.table["device"].to_pylist() == ["phone", "phone", "desk"]


@pytest.mark.parametrize("write", [write_parquet, write_lines])
def test_a_folder_does_not_replace_a_column(tmp_path, write):
    log = join(write(tmp_path / "ts=2026-09-01" / "part-0", SHOWS), CLICKS, window="1s")
    assert brief(log) == LOG


def test_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"request_id,doc_id,event\ns1,NA,click\n")
    os.close(writer)
    assert brief(join(SHOWS, f"/dev/fd/{reader}")) == LOG
    os.close(reader)


def test_an_object_store(tmp_path):
    fsspec.filesystem("memory").put(
        str(write_parquet(tmp_path / "s.parquet", SHOWS)), "/lake/s.parquet"
    )
    assert brief(join("memory://lake/*.parquet", CLICKS)) == LOG


def test_rows_logged_one_by_one_make_one_list():
    rows = [
        {"request_id": "s1", "query_id": "tv", "ts": after(seconds), "doc_id": doc, "position": at}
        | {"device": "phone", "price": at}
        for doc, at, seconds in [("b", 1, 0), ("a", 0, 1), ("c", 2, 1), ("x", 0, 9)]
    ]
    log = join(rows, [event("s1", "c")])
    assert brief(log) == [("s1", "a", 1, 0), ("s1", "b", 2, 0), ("s1", "c", 3, 1)]
    assert log.counts["duplicate_shows"] == 1
    assert log.table.column_names[-2:] == ["ranker", "device"]


def test_a_stray_position_0_shifts_nothing():
    rows = [
        {"request_id": n, "query_id": "tv", "doc_id": "a", "position": min(n, 1)} for n in range(4)
    ]
    log = join(rows, CLICKS)
    assert (log.table["position"].to_pylist(), log.counts["malformed_shows"]) == ([1, 1, 1], 1)


def test_ubi(tmp_path):
    log = join(write_lines(tmp_path / "ubi.ndjson", samples.UBI), format="ubi", segments="device")
    assert sorted(brief(log)) == [
        ("from-0", "7", 1, 1),
        ("from-0", "8", 2, 0),
        ("from-1", "x", 1, 0),
        ("from-1", "y", 2, 0),
        ("hits", "a", 1, 0),
        ("hits", "b", 2, 1),
        ("nothing", None, None, 0),
    ]
    assert (log.counts["no_show"], log.counts["ignored"]) == (1, {"impression": 6})
    assert (log.counts["malformed"], log.counts["malformed_shows"]) == (0, 0)
    assert set(log.table["device"].to_pylist()) == {"phone"}


def test_metarank(tmp_path):
    stream = write_lines(tmp_path / "events.jsonl", samples.METARANK)
    log = join(stream, format="metarank", segments="device", window="4s")
    assert brief(log) == [("home", "c", 1, 0), ("search", "a", 1, 0), ("search", "b", 2, 1)]
    assert log.table["query_id"].to_pylist() == ["(none)", "tv", "tv"]
    assert log.table["device"].to_pylist() == ["(none)", "phone", "phone"]
    assert log.counts["malformed"] == 1


def flat(column, *cells):
    return [
        {"impression_id": 1, "query_id": "tv", "doc_id": doc, "position": at, column: value}
        for doc, at, value in cells
    ]


def test_a_flat_log_of_events_keeps_the_strongest():
    rows = flat("event", ("a", 0, None), ("b", 1, "click"), ("b", 1, "cart"), ("c", 2, "view"))
    log = join(rows, rewards={"click": 1, "cart": 3})
    assert brief(log) == [("1", "a", 1, 0), ("1", "b", 2, 3), ("1", "c", 3, 0)]
    assert (log.counts["duplicate_shows"], log.counts["ignored"]) == (0, {"view": 1})


def test_a_flat_log_of_rewards():
    log = join(flat("reward", ("a", 1, 0), ("b", 2, 2.5), ("c", 3, float("nan"))))
    assert brief(log) == [("1", "a", 1, 0), ("1", "b", 2, 2.5), ("1", "c", 3, 0)]
    assert (log.counts["matched"], log.counts["malformed"]) == (1, 1)


@pytest.mark.parametrize("cells", [("0,5", "1.250,25", "0"), ("0.5", "1,250.25", "0")])
def test_rewards_as_a_spreadsheet_spells_them(tmp_path, cells):
    rows = [f"1;tv;d{at};{at};{cell}\n" for at, cell in enumerate(cells, start=1)]
    path = tmp_path / "log.csv"
    path.write_text("impression_id;query_id;doc_id;position;Reward\n" + "".join(rows))
    assert join(path).table["reward"].to_pylist() == [0.5, 1250.25, 0]
    assert sorted(click_statistics(path).table["reward_sum"].to_pylist()) == [0, 0.5, 1250.25]


def test_a_reward_whose_comma_may_mark_thousands_is_not_guessed(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("impression_id;query_id;doc_id;position;reward\n1;tv;a;1;1,250\n")
    with pytest.raises(DataError, match="reward is '1,250'"):
        join(path)


def test_click_statistics_read_ids_as_text(tmp_path):
    path = write_parquet(tmp_path / "log.parquet", flat("Clicked", (7.0, 1, True), (8.5, 2, False)))
    rows = click_statistics(path, reward="clicked").rows
    assert [(row["doc_id"], row["reward_sum"], row["day"]) for row in rows] == [
        ("7", 1, None),
        ("8.5", 0, None),
    ]
    assert log_columns(path)[-1] == "Clicked"


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (("b", 0, 1), "not a whole number from 1"),
        (("b", 1.5, 1), "not a whole number from 1"),
        (("b", None, 1), "not a whole number from 1"),
        (("b", 1, 1), "two rows at one position"),
        ((None, 2, 1), "no document id"),
        (("b", 2, None), "reward that is not a number"),
    ],
)
def test_click_statistics_refuse_a_bad_row(row, fault):
    with pytest.raises(DataError, match=f"impression 1 of query 'tv' has .*{fault}"):
        click_statistics(pa.Table.from_pylist(flat("reward", ("a", 1, 0), row)))


def test_users_text_stays_text():
    odd = 'x\'); DROP TABLE t; -- "{0}" {{ 1 }}'
    log = join(
        [show(odd, [odd], **{odd: odd})], [event(odd, odd, kind=odd)], {odd: 2}, segments=odd
    )
    assert (brief(log), log.rows[0][odd]) == ([(odd, odd, 1, 2)], odd)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": "5"}, UsageError, "Give its unit"),
        ({"rewards": {"click": -1}}, UsageError, "rewards.click"),
        ({"windwo": "5min"}, UsageError, "Did you mean 'window'"),
        ({"segments": "reward"}, UsageError, "cannot name a segment"),
        ({"segments": "locale"}, DataError, "no column 'locale'"),
        ({"query": "quer_id"}, DataError, "Did you mean 'query_id'"),
        ({"query": "items"}, DataError, "one value per row"),
    ],
)
def test_wrong_options_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        join(SHOWS, CLICKS, **options)
