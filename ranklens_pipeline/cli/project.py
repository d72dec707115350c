"""What the commands that read `ranklens.yaml` share."""

import argparse
import logging
import os
import sys
from pathlib import Path

from ranklens_pipeline.config.project import FILE_VARIABLE, config_path

DEMO_FOLDER = "ranklens-demo"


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


def config_or_demo(given: str | None = None) -> Path:
    """Return the configuration's path, or the demo's if none is named and none is here."""
    path = config_path(given)
    demo = config_path(DEMO_FOLDER)
    is_named = given or os.environ.get(FILE_VARIABLE)
    return demo if not is_named and not path.exists() and demo.is_file() else path
