"""Metric values as text: a row for each metric and query, or lines as trec_eval prints them.

Per-query rows can number millions, so Arrow joins them, and Python escapes only unusual ids.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline import text_tables
from ranklens_pipeline.inputs.arrays import contiguous, from_numpy, strings, table_of, text_buffers
from ranklens_pipeline.inputs.columns import matches

_TREC_NAMES = {
    r"(ndcg|map)@(\d+)": r"\1_cut_\2",
    r"precision@(\d+)": r"P_\1",
    r"(recall|success)@(\d+)": r"\1_\2",
    "mrr": "recip_rank",
    "rprec": "Rprec",
    "precision": "set_P",
    "recall": "set_recall",
    "f1": "set_F",
}


def per_query_rows(per_query: pa.Table) -> pa.Table:
    """Return metric, query_id and value."""
    return pa.concat_tables(
        table_of(
            {
                "metric": pa.repeat(strings([name])[0], len(per_query)),
                "query_id": per_query["query_id"],
                "value": per_query[name],
            }
        )
        for name in _metrics(per_query)
    )


def per_query_csv(per_query: pa.Table) -> Iterator[str]:
    """Yield `per_query_rows` as CSV, in parts."""

    def cell(text: str) -> str:
        return text_tables.csv_table([{"a": text}], ["a"])[len("a\n") : -1]

    ids = _escaped(per_query["query_id"], cell)
    yield "metric,query_id,value\n"
    for name in _metrics(per_query):
        yield _joined(f"{cell(name)},", ids, ",", _numbers(per_query[name]), "\n")


def per_query_json(per_query: pa.Table, counts: Mapping[str, Any]) -> Iterator[str]:
    """Yield `per_query_rows` and the counts as one JSON object, in parts."""
    ids = _escaped(per_query["query_id"], lambda text: json.dumps(text)[1:-1])
    yield '{"rows": ['
    for number, name in enumerate(_metrics(per_query)):
        start = f', {{"metric": {json.dumps(name)}, "query_id": "'
        rows = _joined(start, ids, '", "value": ', _numbers(per_query[name]), "}")
        yield rows if number else rows.removeprefix(", ")
    yield f'], "counts": {json.dumps(counts)}}}\n'


def trec_lines(means: Sequence[Mapping[str, Any]], per_query: pa.Table | None) -> Iterator[str]:
    """Yield a line for each query and metric if `per_query` is given, then one for each mean."""
    names = {row["metric"]: f"{_trec_name(row['metric']):<22}" for row in means}
    for row in [] if per_query is None else per_query.to_pylist():
        query = text_tables.harmless(row["query_id"])
        yield "".join(f"{name}\t{query}\t{row[metric]:.4f}\n" for metric, name in names.items())
    for row in means:
        value = math.nan if row["value"] is None else row["value"]
        yield f"{names[row['metric']]}\tall\t{value:.4f}\n"


def _metrics(per_query: pa.Table) -> list[str]:
    return [name for name in per_query.column_names if name not in ("query_id", "answered")]


def _trec_name(metric: str) -> str:
    for ours, theirs in _TREC_NAMES.items():
        if match := re.fullmatch(ours, metric):
            return match.expand(theirs)
    return metric


def _escaped(column: pa.ChunkedArray, escape: Callable[[str], str]) -> pa.Array:
    ids = contiguous(column)
    is_unusual = from_numpy(~matches(ids, r"^\w[\w .:/-]*$"))
    escaped = strings([escape(text) for text in ids.filter(is_unusual).to_pylist()])
    return pc.replace_with_mask(ids, is_unusual, escaped)


def _numbers(column: pa.ChunkedArray) -> pa.Array:
    return contiguous(column).cast(pa.string())


def _joined(*parts: str | pa.Array) -> str:
    """Return each row's parts, then the next row's, as one text."""
    pieces = (strings([part])[0] if isinstance(part, str) else part for part in (*parts, ""))
    return str(text_buffers(pc.binary_join_element_wise(*pieces))[1].data, "utf-8")
