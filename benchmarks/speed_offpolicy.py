"""`ranklens offpolicy` for two rankers on a 40M-row log, against one GROUP BY of that log.

python -m benchmarks.speed_offpolicy
"""

import json
import math
import sys

import duckdb

from benchmarks.harness import DATA, RANKLENS, process, report

N_IMPRESSIONS, DEPTH, N_DOCS = 2_000_000, 20, 24

# Traffic falls as 1 / rank. A fifth of the lists are rotated, and each swaps some neighbours.
LOG = f"""
WITH impressions AS (
    SELECT range AS i, CAST(floor(pow($n_queries + 1, hash(range) / 2e0 ** 64)) AS BIGINT) AS q,
        CASE WHEN hash(range, 1) % 5 = 0 THEN 4 ELSE 0 END AS shift, hash(range, 2) AS swaps
    FROM range({N_IMPRESSIONS})
), shown AS (
    SELECT *, unnest(range({DEPTH})) AS slot FROM impressions
), placed AS (
    SELECT *, shift + xor(slot, CAST((swaps >> CAST(slot // 2 AS UBIGINT)) & 1 AS BIGINT)) AS d
    FROM shown
)
SELECT 'r' || i AS impression_id, 'query ' || q AS query_id,
    'sku' || (q * 31 + d * 7919) % 1000003 AS doc_id, CAST(slot + 1 AS INTEGER) AS position,
    CAST(hash(i, d, 3) < (0.1 * 2e0 ** 64 + 0.5 * hash(q, d)) / (slot + 1) AS DOUBLE) AS reward
FROM placed
"""
RUN = f"""
SELECT 'query ' || q AS query_id, 'sku' || (q * 31 + d * 7919) % 1000003 AS doc_id,
    $noise * hash(q, d) / 2e0 ** 64 - d AS score
FROM range(1, $n_queries + 1) AS queries(q), range({N_DOCS}) AS docs(d) ORDER BY q
"""
GROUP_BY = """
import duckdb, sys
duckdb.execute(
    "SELECT query_id, doc_id, position, count(*), sum(reward) FROM read_parquet(?) GROUP BY ALL",
    sys.argv[1:],
).to_arrow_table()
"""
IPS = f"""
SELECT sum(reward * position / log2(rank + 1)) / {N_IMPRESSIONS}
FROM read_parquet($log) JOIN (
    SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY score DESC) AS rank
    FROM read_parquet($run) QUALIFY rank <= 10
) USING (query_id, doc_id) WHERE reward > 0
"""


def generated(name, query, **parameters):
    path = DATA / "offpolicy" / f"{name}-{parameters['n_queries']}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        duckdb.execute(
            f"COPY ({query}) TO $draft (FORMAT parquet)", {**parameters, "draft": str(draft)}
        )
        draft.rename(path)
    return str(path)


def measure(n_queries):
    log = generated("log", LOG, n_queries=n_queries)
    old, new = (
        generated(f"run{noise}", RUN, n_queries=n_queries, noise=noise) for noise in (0, 12)
    )
    peer = process(sys.executable, "-c", GROUP_BY, log, repeats=3)
    ours = process(
        *RANKLENS,
        "offpolicy",
        "--log",
        log,
        "--run",
        new,
        "--baseline",
        old,
        "--eta",
        1,
        "--format",
        "json",
        repeats=3,
    )
    (expected,) = duckdb.execute(IPS, {"log": log, "run": new}).fetchone()
    if not math.isclose(json.loads(ours.stdout)["rows"][0]["value"], expected):
        sys.exit("IPS differs from the same sum in SQL.")
    name, detail = (
        f"offpolicy, 40M rows, {n_queries:,} queries",
        f"{ours.seconds:.1f} s, {peer.seconds:.1f} s",
    )
    report(f"{name}: time / one GROUP BY", ours.seconds / peer.seconds, at_most=3, detail=detail)
    report(f"{name}: peak GB", ours.peak_gb, at_most=2, detail=f"GROUP BY {peer.peak_gb:.2f}")


if __name__ == "__main__":
    duckdb.execute("SET enable_progress_bar = false")
    for n_queries in (10_000, 100_000):
        measure(n_queries)
