"""Other people's logs go through, with counts that agree with their own descriptions."""

import gzip
import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.events.samples import join


def test_yandex_clicks(public_data):
    shows, clicks = [], []
    text = gzip.decompress((public_data / "yandex-clicks" / "trainSample.gz").read_bytes()).decode()
    for number, page in enumerate(filter(str.strip, text.replace("\n", ";").split(";"))):
        query, lists = page.split(maxsplit=1)
        shown, clicked = (part.replace(",", " ").split() for part in lists.split(":"))
        shows.append({"request_id": number, "query_id": query, "items": shown})
        clicks += [{"request_id": number, "doc_id": doc, "event": "click"} for doc in clicked]

    log = join(shows, clicks)

    assert log.counts["impressions"] == 35_064
    assert (log.counts["matched"], log.counts["not_shown"]) == (50_321 - 417, 417)
    assert len(pc.unique(log.table["query_id"])) == 20


def test_ebnerd_impressions(public_data):
    path = public_data / "ebnerd" / "behaviors.parquet"
    behaviours = pq.read_table(path)
    clicked = behaviours["article_ids_clicked"]
    clicks = behaviours.select(["impression_id", "impression_time"]).take(
        pc.list_parent_indices(clicked)
    )
    clicks = clicks.append_column("doc_id", pc.list_flatten(clicked))
    clicks = clicks.append_column("event", pa.repeat("click", clicks.num_rows))
    names = {"request": "impression_id", "query": "user_id", "time": "impression_time"}

    log = join(
        path, clicks, window="1s", items="article_ids_inview", segments="device_type", **names
    )

    assert (log.counts["impressions"], log.counts["matched"]) == (1_046, clicks.num_rows)
    assert log.table.num_rows == len(pc.list_flatten(behaviours["article_ids_inview"]))
    devices = pc.unique(behaviours["device_type"]).to_pylist()
    assert set(log.table["device_type"].to_pylist()) == set(map(str, devices))


def test_the_ubi_sample_fails_for_its_orphans(public_data, ranklens, tmp_path):
    path = public_data / "ubi-generated" / "ubi_queries_events.ndjson.gz"
    flags = ["--event-format", "ubi", "--out", tmp_path / "log.parquet", "--format", "json"]
    lines = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    events = [line for line in lines if "action_name" in line]
    every_type = [f"{name}=1" for name in {line["action_name"] for line in events}]

    printed = ranklens(
        "impressions", "--shows", path, *flags, "--rewards", "click=1", "add_to_cart=3"
    )

    counts = printed.json["counts"]
    assert (counts["impressions"], counts["duplicate_shows"]) == (473 - 189, 189)
    classes = ("matched", "no_show", "not_shown", "outside_window", "malformed")
    assert sum(counts[name] for name in classes) + sum(counts["ignored"].values()) == 3_448
    assert printed.code == 3
    assert "of 287 click events could not be joined" in printed.err
    assert "20 name a request that has no show" in printed.err

    # 946 events have no query. The 96 searches that have one name no document.
    counts = ranklens("impressions", "--shows", path, *flags, "--rewards", *every_type).json[
        "counts"
    ]
    assert counts["no_show"] + counts["malformed"] == 946 + 96
