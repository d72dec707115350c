"""`ranklens compare`"""

import argparse
from dataclasses import asdict, fields
from functools import partial

from ranklens_pipeline import inputs
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli.output import add_format, print_result, say
from ranklens_pipeline.metrics import parse_metrics
from ranklens_pipeline.results import Result
from ranklens_pipeline.stats import Comparison, Method, compare
from ranklens_pipeline.stats.comparing import read_rankers
from ranklens_pipeline.stats.comparison import INTERVALS, TESTS
from ranklens_pipeline.stats.corrections import CORRECTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rankers(parser)
    shared.add_qrels(parser)
    shared.add_metrics(parser)
    shared.add_queries(parser)
    parser.add_argument(
        "--gold",
        nargs="+",
        metavar="FILE",
        help="labels for random queries; --qrels are then the cheap ones",
    )
    parser.add_argument(
        "--strata",
        nargs="+",
        default=(),
        metavar="COLUMN",
        help="the columns that stratify the gold sample",
    )
    parser.add_argument("--per-query", action="store_true", help="print a row for each query")
    parser.add_argument("--report", metavar="FILE", help="also write a .html or .md report")
    parser.add_argument("--documents", metavar="FILE", help="doc_id and title, for the report")
    add_format(parser)

    method = parser.add_argument_group("method")
    default = " (default: %(default)s)"
    method.add_argument("--test", choices=TESTS, help=f"for p_value{default}")
    method.add_argument("--interval", choices=INTERVALS, help=f"for ci_low and ci_high{default}")
    method.add_argument("--correction", choices=CORRECTIONS, help=f"for q_value{default}")
    method.add_argument("--confidence", type=float, metavar="X", help=f"of the interval{default}")
    method.add_argument("--effect", type=float, metavar="X", help=f"for queries_needed{default}")
    method.add_argument("--resamples", type=int, metavar="N", help=f"flips or draws{default}")
    method.add_argument("--seed", type=int, metavar="N", help=f"of the resampling{default}")
    parser.set_defaults(**asdict(Method()))
    shared.add_columns(parser)


def add_rankers(parser: argparse.ArgumentParser) -> None:
    for side in ("baseline", "candidate"):
        parser.add_argument(
            f"--{side}",
            nargs="+",
            action="extend",
            required=True,
            metavar="FILE",
            help="a run, or one for each seed",
        )
    parser.add_argument(
        "--baseline-complete", action="store_true", help="a query that the baseline lacks scores 0"
    )


def run(arguments: argparse.Namespace) -> int:
    method = {field.name: getattr(arguments, field.name) for field in fields(Method)}
    Method(**method)
    if arguments.report:
        from ranklens_pipeline.report import check_report_path

        check_report_path(arguments.report)
    qrels, queries, cuts = (
        shared.load_qrels(arguments),
        shared.load_queries(arguments),
        shared.cuts(arguments),
    )
    is_read_once = not (arguments.report or arguments.gold)
    baseline, candidate = read_rankers(
        arguments.baseline,
        arguments.candidate,
        shared.run_segments(cuts, queries),
        partial(shared.load_ranker, arguments, lazy=is_read_once),
    )
    comparison = compare(
        baseline,
        candidate,
        qrels,
        arguments.metrics,
        by=cuts,
        queries=queries,
        gold=arguments.gold and shared.load_qrels(arguments, arguments.gold),
        strata=arguments.strata,
        baseline_complete=arguments.baseline_complete,
        **method,
    )
    if arguments.report:
        _write_report(arguments, comparison, baseline, candidate, qrels, queries)
    printed: Result = comparison
    if arguments.per_query:
        printed = Result(
            table=comparison.per_query, counts=comparison.counts, notes=comparison.notes
        )
    print_result(printed, arguments.format)
    return 0


def _write_report(
    arguments: argparse.Namespace,
    comparison: Comparison,
    baseline: tuple[inputs.Run, ...],
    candidate: tuple[inputs.Run, ...],
    qrels: inputs.Qrels,
    queries: inputs.Queries | None,
) -> None:
    from ranklens_pipeline import report
    from ranklens_pipeline.stats.top_of_list import top_of_list

    findings = report.Findings(
        candidate=comparison.candidate_name,
        baseline=comparison.baseline_name,
        comparison=comparison,
        top_of_list=top_of_list(
            baseline,
            candidate,
            qrels,
            parse_metrics(arguments.metrics)[0],
            baseline_complete=arguments.baseline_complete,
        ),
        queries=queries.table if queries else None,
        documents=inputs.documents(arguments.documents) if arguments.documents else None,
    )
    report.write_report(arguments.report, findings)
    say(f"Wrote {arguments.report}")
