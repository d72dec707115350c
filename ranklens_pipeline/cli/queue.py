"""`ranklens queue`"""

import argparse

from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli.compare import add_rankers
from ranklens_pipeline.cli.labelling import add_sheet, write_sheet
from ranklens_pipeline.cli.output import add_format, print_result
from ranklens_pipeline.gate import judging_queue


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rankers(parser)
    shared.add_qrels(parser)
    shared.add_metrics(parser)
    parser.add_argument(
        "--budget", type=int, default=200, metavar="N", help="the most pairs to list (default: 200)"
    )
    add_sheet(parser)
    add_format(parser)
    shared.add_columns(parser)


def run(arguments: argparse.Namespace) -> int:
    queue = judging_queue(
        shared.load_ranker(arguments, arguments.baseline, lazy=True),
        shared.load_ranker(arguments, arguments.candidate, lazy=True),
        shared.load_qrels(arguments),
        arguments.metrics,
        budget=arguments.budget,
        queries=shared.load_queries(arguments),
        documents=arguments.documents,
        baseline_complete=arguments.baseline_complete,
    )
    write_sheet(arguments, queue)
    print_result(queue, arguments.format)
    return 0
