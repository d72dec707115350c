"""`ranklens init`."""

import argparse
from importlib import resources
from pathlib import Path

from ranklens_pipeline.cli.output import add_format, print_rows, say
from ranklens_pipeline.config.project import FILE_NAME
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", default=FILE_NAME, help="default: %(default)s")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    path = Path(arguments.config)
    if path.exists():
        raise ConfigError(f"{path} exists already. Edit it, or name another file with --config.")
    template = resources.files("ranklens_pipeline.config") / "template.yaml"
    write_text(path, template.read_text(encoding="utf-8"))
    if arguments.format != "table":
        print_rows([{"config": str(path)}], ["config"], {}, arguments.format)
    say(f"Wrote {path}. Point it at your labels and rankers, then run: ranklens gate")
    return 0
