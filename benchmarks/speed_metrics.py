"""From files or frames to ndcg@10, map, mrr and recall for each query, against pytrec_eval.

`python -m benchmarks.speed_metrics [CASE...]` runs the quick cases, or those named.
`--scale` runs them all, with 70 million rows among them.
"""

import argparse
import compileall
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import ranklens_pipeline as rl
from benchmarks import harness, metrics_peers
from ranklens_pipeline.files import replacing

FOLDER = harness.DATA / "metrics"
METRICS = list(metrics_peers.MEASURES)
# Queries, documents returned for each, and labels for each.
DEEP, WIDE, SMALL = (7_000, 1_000, 30), (200_000, 50, 20), (43, 1_000, 200)
N_DOCUMENTS = 8_841_823


def tables(shape, *, first_query=0, ties=False, long_ids=False, shuffled=False):
    """Return a run and labels, half of which are for documents that the run returns."""
    n_queries, depth, n_labels = shape
    rng = np.random.default_rng(first_query)
    pool = depth + n_labels // 2
    # The corpus size is prime, so steps of any length meet no document twice.
    start, step = rng.integers(1, N_DOCUMENTS, (2, n_queries, 1))
    docs = (start + step * np.arange(pool)) % N_DOCUMENTS
    # Scores lie far enough apart for the float32 of pytrec_eval, so both tools see the same ties.
    gaps = rng.random((n_queries, depth)) < 0.1 if ties else rng.integers(1, 20, (n_queries, depth))
    scores = 30 - np.cumsum(gaps, axis=1) / 1024
    returned = np.argsort(rng.random((n_queries, depth)) * np.arange(5, depth + 5), axis=1)
    unreturned = np.broadcast_to(np.arange(depth, pool), (n_queries, pool - depth))
    judged = np.take_along_axis(docs, np.hstack([returned[:, : n_labels // 2], unreturned]), axis=1)
    queries = pa.array(1_000_000 + first_query + rng.permutation(n_queries)).cast(pa.string())

    def table(doc_numbers, **columns):
        ids = pa.array(doc_numbers.ravel()).cast(pa.string())
        if long_ids:
            ids = pc.binary_join_element_wise("https://shop.example/catalogue/products", ids, "/")
        owners = queries.take(np.repeat(np.arange(n_queries), doc_numbers.shape[1]))
        rows = pa.table({"query_id": owners, "doc_id": ids, **columns})
        return rows.take(rng.permutation(len(rows))) if shuffled else rows

    ranks = np.tile(np.arange(1, depth + 1), n_queries)
    run = table(docs[:, :depth], rank=ranks, score=scores.ravel().round(4))
    return run, table(judged, relevance=rng.choice(4, judged.size, p=[0.5, 0.25, 0.15, 0.1]))


def files(name, shape, *, parquet=False, separator=" ", n_parts=1, **kind) -> list[Path]:
    paths = [
        FOLDER / f"{name}.{part}.{'parquet' if parquet else 'txt'}" for part in ("run", "qrels")
    ]
    if all(path.exists() for path in paths):
        return paths
    with (
        replacing(paths[0]) as run_draft,
        replacing(paths[1]) as qrels_draft,
        run_draft.open("wb") as run_file,
        qrels_draft.open("wb") as qrels_file,
    ):
        for part in range(n_parts):
            run, qrels = tables(shape, first_query=part * shape[0], **kind)
            if parquet:
                pyarrow.parquet.write_table(run.drop_columns("rank"), run_file)
                pyarrow.parquet.write_table(qrels, qrels_file)
                continue
            run = run.add_column(1, "q", pa.repeat("Q0", len(run)))
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="none"
            )
            pyarrow.csv.write_csv(
                run.append_column("tag", pa.repeat("bm25", len(run))), run_file, options
            )
            pyarrow.csv.write_csv(
                qrels.add_column(1, "q", pa.repeat(0, len(qrels))), qrels_file, options
            )
    return paths


def ours(run, qrels, repeats=3) -> harness.Measured:
    words = ["eval", "--run", run, "--qrels", qrels, "--per-query", "--format", "csv"]
    return harness.process(*harness.RANKLENS, *words, "--metrics", *METRICS, repeats=repeats)


def against_pytrec_eval(name, shape, target, memory_share=None, **kind) -> None:
    run, qrels = files(name, shape, **kind)
    mine = ours(run, qrels)
    peer = harness.process(sys.executable, metrics_peers.__file__, run, qrels)
    values = pyarrow.csv.read_csv(pa.BufferReader(mine.stdout.encode()))["value"].to_numpy()
    means = values.reshape(len(METRICS), shape[0]).mean(axis=1)
    np.testing.assert_allclose(means, json.loads(peer.stdout), rtol=0, atol=1e-9)
    title = f"eval, {name}, {shape[0]:,} x {shape[1]:,}"
    detail = f"{mine.seconds:.2f} s, pytrec_eval {peer.seconds:.2f} s"
    harness.report(
        f"{title}: speed-up", peer.seconds / mine.seconds, at_least=target, detail=detail
    )
    if memory_share:
        detail = f"{mine.peak_gb:.2f} GB, pytrec_eval {peer.peak_gb:.2f} GB"
        share = mine.peak_gb / peer.peak_gb
        harness.report(f"{title}: share of memory", share, at_most=memory_share, detail=detail)


def frames(shape, *, with_ranx) -> None:
    run, qrels = (table.to_pandas() for table in tables(shape))
    seconds, mine = harness.call(lambda: rl.evaluate(run, qrels, METRICS), repeats=3)
    peers = {}
    peers["pytrec_eval"], values = harness.call(
        lambda: metrics_peers.with_pytrec_eval(
            metrics_peers.from_frame(run, "score"), metrics_peers.from_frame(qrels, "relevance")
        )
    )
    for metric, measure in metrics_peers.MEASURES.items():
        theirs = [values[query][measure] for query in mine.per_query["query_id"].to_pylist()]
        np.testing.assert_allclose(mine.per_query[metric], theirs, rtol=0, atol=1e-9)
    if with_ranx:
        metrics_peers.with_ranx(*(table.to_pandas() for table in tables(SMALL)))
        peers["ranx"], _ = harness.call(lambda: metrics_peers.with_ranx(run, qrels))
    harness.report(
        f"evaluate, DataFrames, {shape[0]:,} x {shape[1]:,}: speed-up",
        min(peers.values()) / seconds,
        at_least=5,
        detail=", ".join([f"{seconds:.2f} s", *(f"{peer} {s:.2f} s" for peer, s in peers.items())]),
    )


def start_up() -> None:
    mine = ours(*files("small", SMALL), repeats=15)
    floor = harness.process(sys.executable, "-c", "import numpy, pyarrow.csv", repeats=15)
    harness.report(
        "eval, 43 x 1,000: time over importing numpy and pyarrow.csv",
        mine.seconds / floor.seconds,
        at_most=2,
        detail=f"{mine.seconds:.3f} s, imports {floor.seconds:.3f} s",
    )


def ten_times() -> None:
    once, tenfold = ours(*files("trec", DEEP)), ours(*files("tenfold", DEEP, n_parts=10), repeats=2)
    ratio, detail = tenfold.seconds / once.seconds, f"{tenfold.seconds:.2f} s"
    harness.report("eval, 70M rows: time over 7M rows", ratio, at_most=12, detail=detail)
    harness.report("eval, 70M rows: peak GB", tenfold.peak_gb, at_most=2)


def file_case(name, *arguments, **kind):
    return name, partial(against_pytrec_eval, name, *arguments, **kind)


QUICK = dict(
    [
        ("start-up", start_up),
        file_case("trec", DEEP, 5, memory_share=0.5),
        file_case("parquet", WIDE, 5, parquet=True),
        file_case("trec-shuffled", DEEP, 3, shuffled=True),
        file_case("trec-ties", DEEP, 3, ties=True),
        file_case("trec-long-ids", DEEP, 3, long_ids=True),
        file_case("trec-tabs", DEEP, 3, separator="\t"),
        ("frames", partial(frames, DEEP, with_ranx=False)),
    ]
)
SLOW = dict(
    [
        file_case("parquet-shuffled", WIDE, 3, parquet=True, shuffled=True),
        file_case("parquet-ties", WIDE, 3, parquet=True, ties=True),
        file_case("parquet-long-ids", WIDE, 3, parquet=True, long_ids=True),
        ("frames-wide", partial(frames, WIDE, with_ranx=False)),
        ("frames-ranx", partial(frames, DEEP, with_ranx=True)),
        ("ten-times", ten_times),
    ]
)

if __name__ == "__main__":
    cases = QUICK | SLOW
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--scale", action="store_true")
    arguments = parser.parse_args()
    # An installed package comes compiled, as the peers do.
    compileall.compile_dir(Path(rl.__file__).parent, quiet=2)
    for case in arguments.cases or (cases if arguments.scale else QUICK):
        cases[case]()
