"""`ranklens gate`."""

import argparse

from ranklens_pipeline import text_tables
from ranklens_pipeline.automation import run_gate
from ranklens_pipeline.cli.output import add_format, print_rows
from ranklens_pipeline.cli.project import add_config, show_progress
from ranklens_pipeline.pipeline.outcome import COLUMNS, GIST, GateOutcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--candidate", metavar="NAME", help="default: every candidate")
    add_format(parser, "markdown")


def run(arguments: argparse.Namespace) -> int:
    show_progress()
    outcome = run_gate(arguments.config, arguments.candidate)
    print_outcome(outcome, arguments.format)
    return outcome.exit_code


def print_outcome(outcome: GateOutcome, output_format: str) -> None:
    if output_format == "markdown":
        print("\n".join(record.summary.read_text(encoding="utf-8") for record in outcome.decisions))
    elif output_format == "table":
        print_rows(outcome.gist, GIST, outcome.counts, output_format)
        # A path must stay on one line to be clicked or copied, so these stand outside the table.
        print("\nReports:")
        for path in filter(None, [*(each.report for each in outcome.decisions), outcome.overview]):
            print(f"  {text_tables.harmless(str(path))}")
    else:
        print_rows(outcome.rows, COLUMNS, outcome.counts, output_format)
