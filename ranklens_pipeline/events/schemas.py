"""The tables that the join produces."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from ranklens_pipeline.errors import UsageError

LOG = pa.schema(
    {
        "impression_id": pa.string(),
        "query_id": pa.string(),
        "doc_id": pa.string(),
        "position": pa.int32(),
        "reward": pa.float64(),
        "shown_at": pa.timestamp("us", "UTC"),
        "ranker": pa.string(),
    }
)
STATISTICS = pa.schema(
    {
        "query_id": pa.string(),
        "doc_id": pa.string(),
        "position": pa.int32(),
        "n_shown": pa.int64(),
        "n_rewarded": pa.int64(),
        "reward_sum": pa.float64(),
        "reward_square_sum": pa.float64(),
    }
)
CASCADE = pa.schema(
    {
        "n_reached": pa.int64(),
        "n_first": pa.int64(),
        "first_reward_sum": pa.float64(),
        "first_reward_square_sum": pa.float64(),
    }
)
TRAFFIC = pa.schema(
    {
        "query_id": pa.string(),
        "n_impressions": pa.int64(),
        "n_empty": pa.int64(),
        "n_clicked": pa.int64(),
        "n_clicks": pa.int64(),
        "click_square_sum": pa.int64(),
        "reward_sum": pa.float64(),
        "reward_square_sum": pa.float64(),
        "reciprocal_rank_sum": pa.float64(),
        "reciprocal_rank_square_sum": pa.float64(),
    }
)
DROPPED = pa.schema(
    dict.fromkeys(["reason", "request_id", "doc_id", "event", "detail"], pa.string())
)

RESERVED = {
    *(name for schema in (LOG, STATISTICS, CASCADE, TRAFFIC) for name in schema.names),
    *("day", "first_click", "is_empty", "repeats_position"),
}


def segment_names(wanted: Iterable[str]) -> list[str]:
    """Return the segments that need a column of their own: every table has a query and a ranker."""
    names = [name for name in dict.fromkeys(wanted) if name not in ("query_id", "ranker")]
    for name in names:
        if name.lower() in RESERVED or not name.isprintable():
            raise UsageError(f"{name!r} cannot name a segment of a click log. Rename that column.")
    return names


def with_cuts(measures: Iterable[pa.Field], segments: Sequence[str]) -> pa.Schema:
    """Return the schema of an aggregate: the day, the serving ranker, segments and the rest."""
    labels = [(name, pa.string()) for name in ("ranker", *segments)]
    return pa.schema([("day", pa.date32()), *labels, *measures])
