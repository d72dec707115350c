"""`ranklens alerts`."""

import argparse

from ranklens_pipeline.alerts import Alert
from ranklens_pipeline.cli.output import add_format, print_list
from ranklens_pipeline.cli.project import add_config, show_progress
from ranklens_pipeline.config.project import load_config
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.pipeline.notify import outbox_of

_COLUMNS = ("channel", "created_at", "title", "error")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--test", action="store_true", help="send a message to every channel")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    if not config.alerts:
        raise ConfigError("There is nowhere to send alerts. Add `alerts` to the configuration.")
    show_progress()
    outbox = outbox_of(config)
    if arguments.test:
        lines = ("Alerts of this gate arrive here. Nothing is wrong.",)
        outbox.post(Alert(kind="test", title="Test", lines=lines))
    waiting = outbox.deliver()
    values = ((w.channel, w.alert.created_at, w.alert.title, w.error) for w in waiting)
    rows = [dict(zip(_COLUMNS, row, strict=True)) for row in values]
    done = "Every alert has been delivered."
    print_list(rows, _COLUMNS, {"waiting": len(rows)}, arguments.format, if_empty=done)
    return ConfigError.exit_code if waiting else 0
