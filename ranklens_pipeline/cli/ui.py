"""`ranklens ui`."""

import argparse
import os
import socket
import sys

from ranklens_pipeline.automation.instance import dagster_home
from ranklens_pipeline.cli.output import say
from ranklens_pipeline.cli.project import add_config
from ranklens_pipeline.config.project import FILE_VARIABLE, config_or_demo, load_config
from ranklens_pipeline.definitions import build_definitions
from ranklens_pipeline.errors import UsageError

_HOST = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--port", type=int, default=3000, help="default: %(default)s")


def run(arguments: argparse.Namespace) -> int:
    path = config_or_demo(arguments.config)
    config = load_config(path)
    # Mistakes are reported here, and not from inside the server.
    build_definitions(config)
    _require_free(arguments.port)
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(dagster_home(config)),
        FILE_VARIABLE: str(path),
        "PYTHONWARNINGS": os.environ.get("PYTHONWARNINGS", "ignore"),
    }
    location = ["--module-name", "ranklens_pipeline.definitions", "--attribute", "standalone"]
    address = ["--host", _HOST, "--port", str(arguments.port)]
    say(f"Serving http://{_HOST}:{arguments.port} in a few seconds. Stop it with Ctrl+C.")
    # The server takes this process's place, so that signals reach it.
    command = [sys.executable, "-m", "dagster", "dev", *location, *address, "--log-level", "error"]
    os.execve(sys.executable, command, environment)


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise UsageError(f"Port {port} cannot be used: {error}. Choose one with --port.") from None
