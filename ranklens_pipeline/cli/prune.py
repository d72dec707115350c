"""`ranklens prune`."""

import argparse

from ranklens_pipeline.cli.output import add_format, print_list
from ranklens_pipeline.cli.project import add_config
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.pipeline.views import retire_removed_candidates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--older-than",
        type=float,
        default=7,
        metavar="DAYS",
        help="keep tables that are younger (default: %(default)s)",
    )
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.older_than >= 0:
        raise UsageError("--older-than takes a number of days, 0 or more.")
    with Pipeline(arguments.config) as pipeline, pipeline.store.lock("launch"):
        store = pipeline.store
        retire_removed_candidates(pipeline)
        deleted = store.prune(older_than_days=arguments.older_than)
    rows = [
        {"folder": str(path.relative_to(store.folder)), "bytes": size} for path, size in deleted
    ]
    counts = {"deleted": len(rows), "bytes": sum(size for _, size in deleted)}
    nothing = f"No superseded table is older than {arguments.older_than:g} days."
    print_list(rows, ("folder", "bytes"), counts, arguments.format, if_empty=nothing)
    return 0
