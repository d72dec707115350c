"""What the commands that read `ranklens.yaml` share."""

import argparse
import logging
import sys


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="default: $RANKLENS_CONFIG, else ./ranklens.yaml"
    )


def show_progress() -> None:
    """Send the package's progress messages to stderr."""
    logger = logging.getLogger("ranklens_pipeline")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
