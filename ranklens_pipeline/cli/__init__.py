"""The `ranklens` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ranklens_pipeline import __version__
from ranklens_pipeline.errors import RanklensError

COMMANDS = {
    "demo": "write a sample shop and gate its three candidates",
    "init": "write a commented ranklens.yaml",
    "gate": "decide whether each candidate may ship",
    "ui": "serve the Dagster UI and daemon on loopback",
    "history": "list past decisions",
    "alerts": "send the alerts that wait, or a test message",
    "prune": "delete old intermediate tables; decisions stay",
    "eval": "score a run against labels",
    "compare": "compare two rankers, overall and by segment",
    "agreement": "measure how far two label batches agree",
    "sample": "draw the random queries to label as gold",
    "queue": "list the unjudged pairs that matter most to a decision",
    "impressions": "join shows and feedback into an impression log",
    "sql": "print the event join for an SQL engine",
    "offpolicy": "estimate a ranker's reward from logged clicks",
    "explain": "find the features that a model's ranking rests on",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parser(words[0] if words else "").parse_args(words)
        exit_code: int = arguments.command(arguments)
        sys.stdout.flush()
    except RanklensError as error:
        print(f"ranklens: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"ranklens: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return exit_code


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ranklens", description="A release gate for rankers.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen module is imported: start-up time is most of a small job.
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(command=module.run)
    return parser
