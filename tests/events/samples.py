"""Small streams in each supported shape."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from ranklens_pipeline.events import impressions_from_events

NOON = datetime(2026, 9, 1, 12, tzinfo=UTC)
SPELLINGS_OF_NOON = {
    "iso": "2026-09-01T12:00:00Z",
    "no zone": "2026-09-01 12:00:00",
    "no seconds": "2026-09-01T12:00",
    "no seconds, offset": "2026-09-01T14:00+02:00",
    "fraction": "2026-09-01T12:00:00.000000+00:00",
    "short offset": "2026-09-01 07:00:00-05",
    "offset without colon": "2026-09-01T17:45:00.000+0545",
    "offset after a space": "2026-09-01 14:00:00 +02:00",
    "named": "2026-09-01 12:00:00 UTC",
    "lower case": "2026-09-01t12:00:00z",
    "slashes": "2026/9/1 12:00:00",
    "seconds": "1788264000",
    "fractional seconds": "1788264000.0",
    "milliseconds": "1788264000000",
    "microseconds": "1788264000000000",
    "nanoseconds": "1788264000000000000",
}


def after(seconds):
    return NOON + timedelta(seconds=seconds)


def show(request, items, seconds=0, **more):
    return {
        "request_id": request,
        "query_id": "tv",
        "ts": after(seconds),
        "items": list(items),
        **more,
    }


def event(request, doc, seconds=1, kind="click"):
    return {"request_id": request, "doc_id": doc, "event": kind, "ts": after(seconds)}


def nested_events():
    """Return shows, feedback and their options. Product 7 of search 1 is clicked after 4 s."""
    shows = [
        {
            "search": {"id": 1, "text": "tv"},
            "hits": [{"sku": 9, "score": 0.5}, {"sku": 7, "score": 0.25}],
            "at": NOON.replace(hour=14, tzinfo=None),
            "context": '{"client": {"device": "phone"}}',
        }
    ]
    feedback = [{"search_id": 1.0, "target": {"sku": "7"}, "action": "Click", "when": after(4)}]
    columns = {
        "request": "search.id",
        "query": "search.text",
        "items": "hits.sku",
        "time": "at",
        "event": "action",
        "feedback_request": "search_id",
        "feedback_doc": "target.sku",
        "feedback_time": "when",
    }
    options = {
        "columns": columns,
        "clock_zone": "Europe/Berlin",
        "window": "5s",
        "segments": ["context.client.device"],
    }
    return pa.Table.from_pylist(shows), pa.Table.from_pylist(feedback), options


def _ubi_query(request, application, **more):
    times = {"timestamp": "2026-09-01T12:00:00.000+0000", "query_attributes": {"device": "phone"}}
    return {"query_id": request, "user_query": "tv", "application": application, **times, **more}


def _ubi_event(request, action, doc, ordinal, application, seconds=1):
    attributes = {"object": {"object_id": doc}, "position": {"ordinal": ordinal}}
    return {
        "action_name": action,
        "query_id": request,
        "application": application,
        "timestamp": int(after(seconds).timestamp() * 1000),
        "event_attributes": attributes,
    }


# One query lists its hits, two leave that to impression events, and one found nothing.
UBI = [
    {"index": {"_index": "ubi_queries", "_id": "1"}},
    _ubi_query("hits", "web", query_response_hit_ids=["a", "b"]),
    _ubi_query("from-0", "app"),
    _ubi_query("from-1", "web", query_response_hit_ids=[]),
    _ubi_query("nothing", "web", query_response_hit_ids=[]),
    {"index": {"_index": "ubi_events", "_id": "2"}},
    _ubi_event("hits", "impression", "b", 1, "web"),
    _ubi_event("hits", "click", "b", 2, "web"),
    _ubi_event("from-0", "impression", 7, 0, "app"),
    _ubi_event("from-0", "impression", 8, 1, "app"),
    _ubi_event("from-0", "click", "7", 0, "app"),
    _ubi_event("from-1", "impression", "y", {"index": 2}, "web", seconds=1),
    _ubi_event("from-1", "impression", "x", {"index": 1}, "web", seconds=2),
    _ubi_event("from-1", "impression", "x", {"index": 1}, "web", seconds=3),
    _ubi_event("unknown", "click", "x", 1, "web"),
]

METARANK = [
    {"event": "item", "id": "e0", "timestamp": "1788263000000", "item": "a", "fields": []},
    {"event": "user", "id": "e1", "timestamp": "1788263000000", "user": "u"},
    {
        "event": "ranking",
        "id": "search",
        "timestamp": "1788264000000",
        "fields": [{"name": "device", "value": "phone"}, {"name": "query", "value": "tv"}],
        "items": [{"id": "a", "fields": [{"name": "bm25", "value": 2.5}]}, {"id": "b"}],
    },
    {"event": "ranking", "id": "home", "timestamp": "2026-09-01T12:00:00Z", "items": [{"id": "c"}]},
    {
        "event": "interaction",
        "id": "e2",
        "timestamp": 1788264004000,
        "type": "click",
        "item": "b",
        "ranking": "search",
    },
    {"event": "interaction", "id": "e3", "timestamp": 1788264004000, "type": "click", "item": "b"},
]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line, default=str) + "\n" for line in lines))
    return path


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def join(shows, feedback=None, rewards=None, **options):
    """Join lists of rows, or anything else that the API takes."""
    tables = (pa.Table.from_pylist(x) if isinstance(x, list) else x for x in (shows, feedback))
    return impressions_from_events(*tables, rewards, **options)


def brief(log):
    columns = ("impression_id", "doc_id", "position", "reward")
    return [tuple(row[name] for name in columns) for row in log.rows]
