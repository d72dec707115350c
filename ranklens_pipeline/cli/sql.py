"""`ranklens sql`: print the event join for an SQL engine."""

import argparse
from datetime import date

from ranklens_pipeline.cli.impressions import add_join_arguments, join_settings
from ranklens_pipeline.events.printing import RESULTS, join_sql
from ranklens_pipeline.storage.engines.dialects import DIALECTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dialect", choices=DIALECTS, default="duckdb", help="default: duckdb")
    parser.add_argument(
        "--select", choices=RESULTS, default=RESULTS[0], help=f"default: {RESULTS[0]}"
    )
    parser.add_argument("--shows", default="shows", metavar="TABLE", help="default: shows")
    parser.add_argument("--feedback", default="feedback", metavar="TABLE", help="default: feedback")
    parser.add_argument("--rows", action="store_true", help="shows have one row per document")
    parser.add_argument("--day", type=date.fromisoformat, help="join this day alone")
    parser.add_argument("--zone", help="the zone of that day; default: UTC")
    add_join_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    sql = join_sql(
        DIALECTS[arguments.dialect],
        join_settings(arguments, zone=arguments.zone),
        shows=arguments.shows,
        feedback=arguments.feedback,
        result=arguments.select,
        as_rows=arguments.rows,
        day=arguments.day,
    )
    print(sql)
    return 0
