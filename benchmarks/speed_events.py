"""The event join against the plain SQL that unnests first, in the same DuckDB.

python -m benchmarks.speed_events [--scale]
"""

import json
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.harness import DATA, RANKLENS, process, report

N_SHOWS = 2_000_000
JOIN = ["--rewards", "click=1", "cart=3", "purchase=10", "--window", "5min", "--format", "json"]

# One day of traffic: 20 of 200,000 products for each of 50,000 queries, 1% of shows delivered
# twice, and feedback of which a little is unknown, unshown, late or unrewarded.
GENERATE = """
SET enable_progress_bar = false;
CREATE MACRO pick(i, salt, n) AS CAST(hash(i * 16 + salt) % n AS BIGINT);
CREATE MACRO request(i) AS 'req-' || hex(hash(i));
CREATE MACRO query(i) AS CAST(floor(pow(pick(i, 1, 1000000) / 1e6, 3) * 50000) AS BIGINT);
CREATE MACRO doc(i, slot) AS 'sku-' || (query(i) * 7919 + (slot + pick(i, 2, 3)) * 101) % 200000;
CREATE MACRO shown(i) AS
    TIMESTAMPTZ '2026-09-01 00:00:00Z' + to_microseconds(i * (86400000000 // {n}));
COPY (
    SELECT request(i) AS request_id, 'query ' || query(i) AS query_id,
        shown(i) + to_seconds(copy) AS ts, [doc(i, slot) FOR slot IN range(20)] AS items
    FROM (SELECT i, unnest(range(1 + (pick(i, 3, 100) = 0)::INT)) AS copy FROM range({n}) AS t(i))
) TO '{folder}/shows.parquet';
COPY (
    SELECT request(if(pick(e, 4, 100) = 0, -1 - i, i)) AS request_id,
        doc(i, if(pick(e, 5, 100) = 0, 30, least(pick(e, 6, 20), pick(e, 7, 20)))) AS doc_id,
        CASE pick(e, 8, 10)
            WHEN 7 THEN 'cart' WHEN 8 THEN 'purchase' WHEN 9 THEN 'hover' ELSE 'click'
        END AS event,
        shown(i) + to_seconds(pick(e, 9, 320)) AS ts
    FROM (
        SELECT e, least(e * 2 // 3 + pick(e, 10, 1000), {n} - 1) AS i FROM range({n} * 3 // 2) t(e)
    )
) TO '{folder}/feedback.parquet';
"""

UNNEST_FIRST = """
SET enable_progress_bar = false;
SET preserve_insertion_order = false;
CREATE TEMP TABLE shown AS
SELECT request_id, query_id, ts, doc_id, min(position) AS position
FROM (
    SELECT request_id, query_id, ts,
        unnest(items) AS doc_id, generate_subscripts(items, 1) AS position
    FROM (
        FROM '{folder}/shows.parquet'
        QUALIFY row_number() OVER (PARTITION BY request_id ORDER BY ts) = 1
    )
)
GROUP BY ALL;
CREATE TEMP TABLE classified AS
SELECT f.request_id, f.doc_id,
    CASE f.event WHEN 'click' THEN 1 WHEN 'cart' THEN 3 WHEN 'purchase' THEN 10 END AS reward,
    CASE
        WHEN reward IS NULL THEN 'ignored'
        WHEN f.request_id NOT IN (SELECT request_id FROM '{folder}/shows.parquet') THEN 'no_show'
        WHEN s.doc_id IS NULL THEN 'not_shown'
        WHEN f.ts NOT BETWEEN s.ts AND s.ts + INTERVAL 5 MINUTE THEN 'outside_window'
        ELSE 'matched'
    END AS reason
FROM '{folder}/feedback.parquet' AS f LEFT JOIN shown AS s USING (request_id, doc_id);
COPY (
    SELECT request_id AS impression_id, query_id, doc_id, position,
        coalesce(reward, 0)::DOUBLE AS reward, ts AS shown_at
    FROM shown LEFT JOIN (
        SELECT request_id, doc_id, max(reward) AS reward
        FROM classified WHERE reason = 'matched' GROUP BY ALL
    ) USING (request_id, doc_id)
) TO '{out}';
SELECT reason, count(*) FROM classified GROUP BY reason;
"""
RUN_SQL = (
    "import duckdb, json, sys; print(json.dumps(dict(duckdb.execute(sys.argv[1]).fetchall())))"
)


def events(n_shows: int) -> Path:
    folder = DATA / f"events-{n_shows}"
    if not folder.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=DATA))
        duckdb.connect().execute(GENERATE.format(n=n_shows, folder=draft))
        draft.rename(folder)
    return folder


def join(folder: Path, out: Path):
    files = ["--shows", folder / "shows.parquet", "--feedback", folder / "feedback.parquet"]
    return process(*RANKLENS, "impressions", *files, *JOIN, "--out", out)


def best_in_turns(*jobs):
    """Return each job's quickest of three. In turns, they share a machine's slow spells."""
    rounds = [[job() for job in jobs] for _ in range(3)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]


def digest(log: Path):
    row = "impression_id, query_id, doc_id, position::INTEGER, reward, shown_at"
    return duckdb.sql(f"SELECT count(*), sum(hash({row})) FROM '{log}'").fetchall()


def against_unnest_first(n_shows: int, scratch: Path, *, is_target: bool):
    folder, logs = events(n_shows), (scratch / "ours.parquet", scratch / "plain.parquet")
    peer = sys.executable, "-c", RUN_SQL, UNNEST_FIRST.format(folder=folder, out=logs[1])
    ours, plain = best_in_turns(lambda: join(folder, logs[0]), lambda: process(*peer))
    counts = json.loads(ours.stdout)["counts"]
    counts["ignored"] = sum(counts["ignored"].values())
    assert json.loads(plain.stdout).items() <= counts.items(), "the counts differ"
    assert digest(logs[0]) == digest(logs[1]), "the logs differ"
    report(
        f"event join, {n_shows:,} shows x 20: speed-up over unnest-first SQL",
        plain.seconds / ours.seconds,
        at_least=2.5 if is_target else None,
        detail=f"{ours.seconds:.1f} s against {plain.seconds:.1f} s and {plain.peak_gb:.1f} GB",
    )
    return ours


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if "--scale" in sys.argv:
            base, large = best_in_turns(
                lambda: join(events(N_SHOWS), Path(scratch, "base.parquet")),
                lambda: join(events(10 * N_SHOWS), Path(scratch, "large.parquet")),
            )
            ratio = large.seconds / base.seconds
            detail = f"{large.seconds:.0f} s against {base.seconds:.1f} s"
            report(
                "event join, ten times the size: times as long", ratio, at_most=15, detail=detail
            )
            report("event join, ten times the size: peak GB", large.peak_gb, at_most=4)
            return
        against_unnest_first(N_SHOWS // 20, Path(scratch), is_target=False)
        ours = against_unnest_first(N_SHOWS, Path(scratch), is_target=True)
        report(f"event join, {N_SHOWS:,} shows x 20: peak GB", ours.peak_gb, at_most=2)


if __name__ == "__main__":
    main()
