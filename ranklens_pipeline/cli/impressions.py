"""`ranklens impressions`: join shows and feedback into an impression log."""

import argparse
import math
from pathlib import Path
from typing import Any

from ranklens_pipeline.checks import enforce
from ranklens_pipeline.cli.output import add_format, print_rows, say
from ranklens_pipeline.config.events import DuckDBSettings, EventColumns, JoinSettings
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.events.formats import FORMATS
from ranklens_pipeline.events.impressions import as_arguments, write_impressions
from ranklens_pipeline.events.schemas import DROPPED
from ranklens_pipeline.files import write_text
from ranklens_pipeline.inputs.sources import expand
from ranklens_pipeline.text_tables import csv_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--shows", **files, help="what was shown: files, globs or folders")
    source.add_argument("--log", **files, help="a flat log with a reward or an event column")
    parser.add_argument("--feedback", **files, help="clicks and other events")
    parser.add_argument("--out", type=Path, required=True, help="the Parquet file to write")
    parser.add_argument("--dropped", type=Path, help="a CSV file for samples of the dropped rows")
    parser.add_argument(
        "--no-strict", action="store_true", help="write the log whatever the checks say"
    )
    parser.add_argument("--memory-limit", metavar="SIZE", help="the most for DuckDB, such as 4GB")
    add_join_arguments(parser)
    add_format(parser)


def add_join_arguments(parser: argparse.ArgumentParser) -> None:
    join = parser.add_argument_group("the join")
    join.add_argument(
        "--rewards",
        nargs="+",
        action="extend",
        type=_reward,
        metavar="EVENT=VALUE",
        help="default: click=1",
    )
    join.add_argument("--window", help="how long after a show an event counts, such as 5min")
    join.add_argument("--horizon", help="how far apart one request's events may be; default: 48h")
    join.add_argument("--event-format", choices=FORMATS, help="default: plain")
    join.add_argument(
        "--segments", nargs="*", metavar="COLUMN", help="columns to carry; default: all"
    )
    join.add_argument("--clock-zone", help="the zone of times without an offset; default: UTC")
    join.add_argument("--first-position", type=int, choices=(0, 1), help="default: detected")
    join.add_argument("--item-separator", metavar="TEXT", help="for lists written as a|b|c")
    columns = parser.add_argument_group("column names; a.b is nested")
    for role in EventColumns.model_fields:
        columns.add_argument(f"--{role.replace('_', '-')}-column", metavar="NAME")


def join_settings(arguments: argparse.Namespace, **more: Any) -> JoinSettings:
    rewards = dict(arguments.rewards or ())
    if len(rewards) < len(arguments.rewards or ()):
        raise UsageError("--rewards names an event twice.")
    same_names = ("window", "horizon", "segments", "clock_zone", "first_position", "item_separator")
    return as_arguments(
        JoinSettings,
        format=arguments.event_format,
        rewards=rewards or None,
        columns={role: getattr(arguments, f"{role}_column") for role in EventColumns.model_fields},
        **{name: getattr(arguments, name) for name in same_names},
        **more,
    )


def run(arguments: argparse.Namespace) -> int:
    settings = join_settings(arguments)
    shows, feedback = arguments.shows or arguments.log, arguments.feedback
    if arguments.log and (feedback or settings.format != "plain"):
        raise UsageError("--log takes the place of --shows, --feedback and --event-format.")
    if arguments.shows and not feedback and settings.format == "plain":
        raise UsageError("--shows needs --feedback, or an --event-format that mixes the two.")
    _protect_inputs([*shows, *(feedback or ())], arguments.out, arguments.dropped)
    strict = not arguments.no_strict
    limits = as_arguments(DuckDBSettings, memory_limit=arguments.memory_limit)
    account = write_impressions(
        arguments.out, settings, shows, feedback, strict=strict, limits=limits
    )

    if arguments.dropped:
        write_text(arguments.dropped, csv_table(account.samples, DROPPED.names))
    rows = [] if arguments.format == "json" else _count_rows(account.counts)
    print_rows(rows, ["count", "n"], account.counts, arguments.format)
    for note in account.notes:
        say(note)
    if strict:
        enforce(account.checks)
    for check in account.checks:
        if not check.passed:
            say(str(check))
    return 0


def _reward(text: str) -> tuple[str, float]:
    event, _, value = text.rpartition("=")
    try:
        if event and math.isfinite(float(value)):
            return event, float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not of the form click=1")


def _protect_inputs(inputs: list[str], out: Path, dropped: Path | None) -> None:
    if out.suffix.lower() not in (".parquet", ".pq"):
        raise UsageError(f"The log is written as Parquet, so {out} should end in .parquet.")
    if dropped and dropped.resolve() == out.resolve():
        raise UsageError("--dropped would overwrite the log. Give it a file of its own.")
    read = {Path(path).resolve() for path in expand(inputs)}
    for target in filter(None, (out, dropped)):
        if target.resolve() in read:
            raise UsageError(f"{target} is one of the inputs. Write somewhere else.")


def _count_rows(counts: dict[str, Any]) -> list[dict[str, Any]]:
    flat = {name: n for name, n in counts.items() if name != "ignored"}
    flat |= {f"ignored: {event}": n for event, n in counts["ignored"].items()}
    return [{"count": name, "n": n} for name, n in flat.items()]
