"""Turning simulated impressions into the raw events of a real site, dirt included."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

FIRST_DAY = date(2025, 9, 1)
_DAY = 86_400_000
_MINUTE = 60_000


def browse(
    truth: pa.Table, run: pa.Table, queries: pa.Table, searches: int, rng: np.random.Generator
) -> pa.Table:
    """Return the impression log of a site that serves `run` and shuffles some of its pages."""
    from ranklens_pipeline.offpolicy.simulation import simulate

    weights = dict(zip(queries["query_id"].to_pylist(), queries["weight"].to_pylist(), strict=True))
    return simulate(
        truth,
        run,
        n_impressions=searches,
        traffic=weights,
        jitter=2.0,
        explore=0.2,
        eta=0.7,
        seed=int(rng.integers(2**32)),
    ).table


def write_events(folder: Path, log: pa.Table, rng: np.random.Generator, *, days: int) -> None:
    """Write a file of shows and a file of feedback for each day.

    `log` has a row for each shown document, sorted by impression and position.
    """
    starts = np.flatnonzero(log["position"].to_numpy() == 1)
    count = len(starts)
    request_of_row = np.cumsum(log["position"].to_numpy() == 1) - 1
    requests = pa.array([f"r{number:06d}" for number in range(count)])
    shown_at = np.sort(rng.integers(0, days * _DAY - 60 * _MINUTE, count))
    documents = log["doc_id"].combine_chunks()

    shows = pa.table(
        {
            "request_id": requests,
            "query_id": log["query_id"].take(starts),
            "items": pa.ListArray.from_arrays(np.append(starts, log.num_rows), documents),
            "ts": shown_at,
        }
    )
    redelivered = shows.filter(rng.random(count) < 0.012)
    redelivered = redelivered.set_column(3, "ts", pc.add(redelivered["ts"], 1500))
    _write_days(folder / "shows", pa.concat_tables([shows, redelivered]), days)

    def events(kind: str, rows: NDArray[np.int64], *, within: int) -> pa.Table:
        delay = rng.integers(1000, within * _MINUTE, len(rows))
        return pa.table(
            {
                "request_id": requests.take(request_of_row[rows]),
                "doc_id": documents.take(rows),
                "event": pa.repeat(kind, len(rows)),
                "ts": shown_at[request_of_row[rows]] + delay,
            }
        )

    def some(rows: NDArray[np.int64], share: float) -> NDArray[np.int64]:
        return rows[rng.random(len(rows)) < share]

    def spoiled(share: float, column: str, value: str | None) -> pa.Table:
        extra = events("click", some(clicked, share), within=1)
        values = pa.repeat(pa.scalar(value, pa.string()), extra.num_rows)
        return extra.set_column(extra.column_names.index(column), column, values)

    clicked = np.flatnonzero(log["reward"].to_numpy() > 0)
    carted = some(clicked, 0.15)
    feedback = [
        events("click", clicked, within=1),
        events("cart", carted, within=3),
        events("purchase", some(carted, 0.3), within=7),  # some fall outside the window
        events("hover", some(clicked, 0.1), within=1),
        events("click", some(clicked, 0.02), within=2),  # double clicks
        spoiled(0.008, "request_id", "expired"),
        spoiled(0.004, "doc_id", "banner"),
        spoiled(0.002, "doc_id", None),
    ]
    _write_days(folder / "feedback", pa.concat_tables(feedback), days)


def _write_days(folder: Path, events: pa.Table, days: int) -> None:
    """`ts` comes as milliseconds since the first day began."""
    folder.mkdir(parents=True, exist_ok=True)
    events = events.sort_by("ts")
    elapsed = events["ts"].to_numpy()
    times = pa.array(np.datetime64(FIRST_DAY, "ms") + elapsed, pa.timestamp("ms", "UTC"))
    events = events.set_column(events.column_names.index("ts"), "ts", times)
    edges = np.searchsorted(elapsed, np.arange(days + 1) * _DAY)
    for day in range(days):
        path = folder / f"{FIRST_DAY + timedelta(day)}.parquet"
        pq.write_table(events[edges[day] : edges[day + 1]], path, compression="zstd")
