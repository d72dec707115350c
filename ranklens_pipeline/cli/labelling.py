"""What `sample` and `queue` share: writing a sheet of pairs to label."""

import argparse
from collections.abc import Sequence
from typing import Protocol

from ranklens_pipeline.cli.output import say
from ranklens_pipeline.labels.sheets import COLUMNS, QUEPID_COLUMNS


class Sheet(Protocol):
    def to_csv(self, path: str, *, columns: Sequence[str]) -> None: ...


def add_sheet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--queries", metavar="FILE", help="query_id, then text and other columns")
    parser.add_argument("--documents", metavar="FILE", help="doc_id and title")
    parser.add_argument("--out", metavar="FILE.csv", help="a new file for the pairs to label")
    parser.add_argument("--quepid", action="store_true", help="write it as query,docid,rating")


def write_sheet(arguments: argparse.Namespace, sheet: Sheet) -> None:
    if not arguments.out:
        return
    renamed = (arguments.query_column, arguments.doc_column, arguments.relevance_column)
    # The sheet is read back with the same flags as the other labels.
    columns = [given or usual for given, usual in zip(renamed, COLUMNS, strict=True)]
    sheet.to_csv(arguments.out, columns=QUEPID_COLUMNS if arguments.quepid else columns)
    say(f"Wrote {arguments.out}")
