"""pytrec_eval and ranx, each used as its own documentation shows.

As a script: `metrics_peers.py RUN QRELS` prints pytrec_eval's four means.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import pytrec_eval

MEASURES = {
    "ndcg@10": "ndcg_cut_10",
    "map": "map",
    "mrr": "recip_rank",
    "recall@1000": "recall_1000",
}


def nested(queries, docs, values) -> dict:
    lists = defaultdict(dict)
    for query, doc, value in zip(queries, docs, values, strict=True):
        lists[query][doc] = value
    return lists


def from_frame(frame, value: str) -> dict:
    return nested(*(frame[column].tolist() for column in ("query_id", "doc_id", value)))


def from_file(path: str, value: str) -> dict:
    if path.endswith(".parquet"):
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(path).read()
        return nested(*(table[column].to_pylist() for column in ("query_id", "doc_id", value)))
    with Path(path).open() as lines:
        return pytrec_eval.parse_run(lines) if value == "score" else pytrec_eval.parse_qrel(lines)


def with_pytrec_eval(run: dict, qrels: dict) -> dict:
    return pytrec_eval.RelevanceEvaluator(qrels, set(MEASURES.values())).evaluate(run)


def with_ranx(run_frame, qrels_frame) -> dict:
    import ranx

    ids = {"query_id": object, "doc_id": object}
    qrels = ranx.Qrels.from_df(qrels_frame.astype(ids), "query_id", "doc_id", "relevance")
    run = ranx.Run.from_df(run_frame.astype(ids), "query_id", "doc_id", "score")
    return ranx.evaluate(qrels, run, list(MEASURES), return_mean=False)


if __name__ == "__main__":
    values = with_pytrec_eval(from_file(sys.argv[1], "score"), from_file(sys.argv[2], "relevance"))
    means = [sum(row[name] for row in values.values()) / len(values) for name in MEASURES.values()]
    print(json.dumps(means))
