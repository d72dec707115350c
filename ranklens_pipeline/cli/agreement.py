"""`ranklens agreement A B`"""

import argparse

from ranklens_pipeline import text_tables
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli.output import add_format, print_result, say
from ranklens_pipeline.labels import agreement, review_batches

_GRADES_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a label file")
    parser.add_argument("b", metavar="B", help="another; `shift` is the mean of B - A")
    shared.add_columns(parser)
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    batches = [shared.load_qrels(arguments, source) for source in (arguments.a, arguments.b)]
    result = agreement(*batches)
    print_result(result, arguments.format)
    cells = {
        (row["grade_a"], row["grade_b"]): row["n_pairs"] for row in result.confusion.to_pylist()
    }
    grades = sorted({grade for cell in cells for grade in cell})
    if arguments.format == "table" and len(grades) <= _GRADES_SHOWN:
        rows = [
            {"A \\ B": f"{a:g}", **{f"{b:g}": cells.get((a, b), 0) for b in grades}} for a in grades
        ]
        print(f"\n{text_tables.terminal_table(rows, list(rows[0]))}")
    for check in review_batches(batches).checks:
        if not check.passed:
            say(str(check))
    return 0
