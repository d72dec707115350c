"""`ranklens eval`: score a run against labels, or against another run."""

import argparse
import re
import sys
from collections.abc import Iterator

import pyarrow as pa

from ranklens_pipeline import metrics
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli import output
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import strings, table_of
from ranklens_pipeline.metrics.names import spelling
from ranklens_pipeline.results import Result

DEFAULT_METRICS = ("ndcg@10", "map", "mrr", "recall@100", "judged@10")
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--run",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="a run; several files are seeds of one ranker, and are averaged",
    )
    shared.add_qrels(parser, required=False)
    parser.add_argument(
        "--reference", metavar="FILE", help="in place of labels, a run to measure rbo against"
    )
    shared.add_metrics(parser, DEFAULT_METRICS)
    parser.add_argument("--per-query", "-q", action="store_true", help="a row for each query")
    parser.add_argument(
        "--missing",
        choices=("zero", "skip"),
        default="zero",
        help="what a judged query that the run lacks scores (default: zero)",
    )
    shared.add_queries(parser)
    output.add_format(parser, "trec")
    shared.add_columns(parser)


def run(arguments: argparse.Namespace) -> int:
    if (arguments.qrels is None) == (arguments.reference is None):
        raise UsageError("Give either --qrels, or --reference to measure rbo against another run.")
    if arguments.segments and (arguments.per_query or arguments.format == "trec"):
        raise UsageError(
            "--segments gives means, so it goes without --per-query and --format trec."
        )
    result = _overlap(arguments) if arguments.reference else _evaluation(arguments)
    per_query = result.per_query
    if arguments.missing == "skip":
        per_query = per_query.filter(per_query["answered"])
    if arguments.format == "trec":
        sys.stdout.writelines(_trec_lines(result, per_query if arguments.per_query else None))
        for note in result.notes:
            output.say(note)
    elif arguments.per_query:
        rows = Result(table=_long(per_query), counts=result.counts, notes=result.notes)
        output.print_result(rows, arguments.format)
    else:
        output.print_result(result, arguments.format)
    return 0


def _evaluation(arguments: argparse.Namespace) -> metrics.Evaluation:
    chosen = metrics.parse_metrics(arguments.metrics)
    cuts, queries = shared.cuts(arguments), shared.load_queries(arguments)
    segments = shared.run_segments(cuts, queries)
    return metrics.evaluate(
        shared.load_ranker(arguments, arguments.run, segments=segments, lazy=True),
        shared.load_qrels(arguments),
        chosen,
        missing=arguments.missing,
        queries=queries,
        by=cuts,
    )


def _overlap(arguments: argparse.Namespace) -> metrics.Overlap:
    names = ["rbo"] if arguments.metrics is DEFAULT_METRICS else arguments.metrics
    base, parameters, depth = spelling(names[0])
    if len(names) > 1 or base.lower() != "rbo" or parameters.keys() - {"p"}:
        raise UsageError("With --reference, give one metric, written as rbo or 'rbo(p=0.8)@10'.")
    if arguments.segments or arguments.queries or arguments.missing == "skip":
        raise UsageError("--reference goes without --queries, --segments and --missing.")
    runs = [
        seed
        for source in (arguments.run, arguments.reference)
        for seed in shared.load_ranker(arguments, source, lazy=True)
    ]
    if len(runs) != 2:
        raise UsageError("rbo compares two runs. Give one file to --run and one to --reference.")
    return metrics.rbo(*runs, depth=depth, **parameters)


def _long(per_query: pa.Table) -> pa.Table:
    """Return a row for each metric and query."""
    return pa.concat_tables(
        table_of(
            {
                "metric": pa.repeat(strings([name])[0], len(per_query)),
                "query_id": per_query["query_id"],
                "value": per_query[name],
            }
        )
        for name in per_query.column_names[2:]
    )


def _trec_lines(result: Result, per_query: pa.Table | None) -> Iterator[str]:
    names = {row["metric"]: _trec_name(row["metric"]) for row in result.rows}
    for row in [] if per_query is None else per_query.to_pylist():
        query = re.sub(r"\s", " ", row["query_id"])
        yield from (f"{name:<22}\t{query}\t{row[metric]:.4f}\n" for metric, name in names.items())
    for row in result.rows:
        value = float("nan") if row["value"] is None else row["value"]
        yield f"{names[row['metric']]:<22}\tall\t{value:.4f}\n"


def _trec_name(metric: str) -> str:
    for ours, theirs in _TREC_NAMES.items():
        if match := re.fullmatch(ours, metric):
            return match.expand(theirs)
    return metric
