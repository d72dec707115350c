"""`ranklens history`."""

import argparse

from ranklens_pipeline.cli.output import add_format, print_list, say
from ranklens_pipeline.cli.project import add_config
from ranklens_pipeline.config.project import load_config
from ranklens_pipeline.pipeline.outcome import GateOutcome
from ranklens_pipeline.storage.decisions import read_decisions
from ranklens_pipeline.storage.store import Store

_COLUMNS = ("decided_at", "candidate", "baseline", "verdict", "look")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--candidate", metavar="NAME", help="default: every candidate")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    records, damaged = read_decisions(Store(load_config(arguments.config).store))
    outcome = GateOutcome([r for r in records if arguments.candidate in (None, r.candidate)])
    rows, columns = outcome.rows, [*_COLUMNS, "reasons", "report", "id"]
    if arguments.format == "table":
        columns = [*_COLUMNS, "reason"]
        for row in rows:
            row |= {
                "decided_at": row["decided_at"][:16].replace("T", " "),
                "reason": row["reasons"][0],
            }
    counts = {**outcome.counts, "damaged": len(damaged)}
    subject = f" on {arguments.candidate!r}" if arguments.candidate else ""
    print_list(rows, columns, counts, arguments.format, if_empty=f"There is no decision{subject}.")
    for folder in damaged:
        say(f"The decision in {folder} is damaged. Restore it from a backup.")
    return 0
