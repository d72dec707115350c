"""`ranklens eval`: score a run against labels, or against another run."""

import argparse
import sys

from ranklens_pipeline import metrics
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli import output
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.metrics import export
from ranklens_pipeline.metrics.names import spelling
from ranklens_pipeline.results import Result

DEFAULT_METRICS = ("ndcg@10", "map", "mrr", "recall@100", "judged@10")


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
        text = export.trec_lines(result.rows, per_query if arguments.per_query else None)
    elif arguments.per_query and arguments.format == "csv":
        text = export.per_query_csv(per_query)
    elif arguments.per_query and arguments.format == "json":
        text = export.per_query_json(per_query, result.counts)
    else:
        table = export.per_query_rows(per_query) if arguments.per_query else result.table
        rows = Result(table=table, counts=result.counts, notes=result.notes)
        output.print_result(rows, arguments.format)
        return 0
    sys.stdout.writelines(text)
    for note in result.notes:
        output.say(note)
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
