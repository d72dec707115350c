"""`ranklens demo`."""

import argparse
import shlex
from contextlib import suppress
from pathlib import Path

from ranklens_pipeline.automation import run_days, run_gate
from ranklens_pipeline.cli.gate import print_outcome
from ranklens_pipeline.cli.output import add_format, say
from ranklens_pipeline.cli.project import show_progress
from ranklens_pipeline.config.project import DEMO_FOLDER, FILE_NAME
from ranklens_pipeline.demo import write_shop
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.files import write_text
from ranklens_pipeline.gate.verdict import Verdict

_MARKER = ".ranklens-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=DEMO_FOLDER, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="another seed makes another shop")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    show_progress()
    config = _shop(Path(arguments.folder), arguments.seed)
    outcome = run_gate(config)
    with suppress(DataError):  # The verdicts say what is wrong with a day.
        run_days(config)
    print_outcome(outcome, arguments.format)
    say(f"\nSee the graph and these runs: ranklens ui --config {shlex.quote(str(config))}")
    return DataError.exit_code if outcome.counts[Verdict.INVALID] else 0


def _shop(folder: Path, seed: int) -> Path:
    """Write the shop unless it is there. A user's files and edits are never overwritten."""
    marker = folder / _MARKER
    if seed < 0:
        raise UsageError("--seed must be 0 or more.")
    state = marker.read_text() if marker.exists() else None
    if state is None and folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} holds other files. Name a new or an empty folder.")
    if state and state != str(seed):
        raise UsageError(f"{folder} holds the shop of seed {state}. Name another folder.")
    if not state:
        say(f"Writing a simulated shop to {folder}")
        write_text(marker, "")  # Until the shop is whole, the next call writes it again.
        write_shop(folder, seed=seed)
        write_text(marker, str(seed))
    return folder / FILE_NAME
