"""`ranklens sample`"""

import argparse

from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli.labelling import add_sheet, write_sheet
from ranklens_pipeline.cli.output import add_format, print_result
from ranklens_pipeline.labels import gold_sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_qrels(parser)
    parser.add_argument("--size", type=int, required=True, metavar="N", help="queries to draw")
    parser.add_argument(
        "--strata",
        nargs="+",
        default=(),
        metavar="COLUMN",
        help="columns of --queries to stratify by",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_sheet(parser)
    add_format(parser)
    shared.add_columns(parser)


def run(arguments: argparse.Namespace) -> int:
    sample = gold_sample(
        shared.load_qrels(arguments),
        arguments.size,
        queries=shared.load_queries(arguments),
        documents=arguments.documents,
        strata=arguments.strata,
        seed=arguments.seed,
    )
    write_sheet(arguments, sample)
    print_result(sample, arguments.format)
    return 0
