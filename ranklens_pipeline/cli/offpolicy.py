"""`ranklens offpolicy`: estimates, propensities, click models and labels from an impression log."""

import argparse
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, get_args

from ranklens_pipeline import events, inputs, offpolicy
from ranklens_pipeline.checks import enforce
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli.output import add_format, print_result
from ranklens_pipeline.config.offpolicy import ClickModel, Method
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.offpolicy import Estimates, Propensity, sources
from ranklens_pipeline.results import Result

OF_A_RANKER = ("estimates", "weights", "sensitivity")
OF_THE_LOG = ("propensities", "click-models", "labels")
LOG_COLUMNS = ("impression", "position", "reward", "probability")
FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log", **FILES, required=True, help="impression_id, query_id, doc_id, position, reward")
    add("--run", **FILES, help="the ranker to estimate; several files are its seeds")
    add("--baseline", **FILES, help="a ranker, or with --policy a policy, to compare with")
    add("--policy", metavar="FILE", help="`uniform` or a table, for a log with probabilities")
    add("--discount", help="dcg@K or top@K (default: dcg@10)")
    add("--clip", type=float, metavar="X", help="the most that discount / propensity may be")
    add("--estimators", nargs="+", default=(), metavar="NAME", help="default: all")
    add("--features", metavar="FILE", help="for the reward model of dr, and for regression_em")
    add("--show", choices=OF_A_RANKER + OF_THE_LOG, default="estimates", help="the table to print")
    add("--allow-degenerate", action="store_true", help="print the numbers before exiting with 3")
    add("--seed", type=int, default=0)
    shared.add_queries(parser)
    add_format(parser)

    group = parser.add_argument_group("examination (default: harvested from the log)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--eta", type=float, metavar="X", help="position r is examined with probability r^-X")
    add("--propensities", type=float, nargs="+", metavar="P", help="one for each position")
    add("--method", choices=get_args(Method), help="how to estimate the propensities")
    add = group.add_argument
    add("--click-model", choices=get_args(ClickModel), default="position")
    add("--curve-by", nargs="+", default=(), metavar="COLUMN", help="estimate a curve per segment")
    add("--depth", type=int, metavar="N", help="leave out the rows below this position")

    shared.add_columns(parser)
    group = parser.add_argument_group("reading the log")
    for role in LOG_COLUMNS:
        group.add_argument(f"--{role}-column", metavar="NAME")


def run(arguments: argparse.Namespace) -> int:
    _refuse_idle_flags(arguments)
    if not 0 <= arguments.seed < 2**31:
        raise UsageError("--seed must be between 0 and 2147483647.")
    if arguments.show in OF_THE_LOG:
        print_result(_about_the_log(arguments), arguments.format)
        return 0
    estimates = _from_probabilities(arguments) if arguments.policy else _from_positions(arguments)
    if arguments.allow_degenerate or all(check.passed for check in estimates.checks):
        table = getattr(estimates, arguments.show, None)
        shown = Result(table=table, counts=estimates.counts, notes=estimates.notes)
        print_result(replace(estimates, checks=()) if table is None else shown, arguments.format)
    enforce(estimates.checks)
    return 0


def _refuse_idle_flags(arguments: argparse.Namespace) -> None:
    """A flag that has no effect would leave its user believing in one."""
    curve = ("eta", "propensities", "method", "curve_by", "depth")
    of_a_run = ("run", "discount", "estimators")
    idle_with = {
        "--policy": (arguments.policy, (*of_a_run, "features", "queries", *curve)),
        "--click-model cascade": (arguments.click_model == "cascade", ("policy", *curve)),
        "a given curve": (arguments.eta is not None or arguments.propensities, ("curve_by",)),
        "--run": (arguments.run, ("probability_column",)),
        f"--show {arguments.show}": (
            arguments.show in OF_THE_LOG,
            (*of_a_run, "baseline", "policy", "clip", "probability_column"),
        ),
        "the comparison of click models": (arguments.show == "click-models", curve),
    }
    for cause, (applies, names) in idle_with.items():
        for name in names if applies else ():
            if getattr(arguments, name) not in (None, ()):
                raise UsageError(
                    f"--{name.replace('_', '-')} has no effect with {cause}. Drop one."
                )
    if arguments.show in OF_A_RANKER and not (arguments.run or arguments.policy):
        raise UsageError(f"Give --run or --policy, or --show one of {', '.join(OF_THE_LOG)}.")


def _from_positions(arguments: argparse.Namespace) -> Estimates:
    queries, cuts = shared.load_queries(arguments), shared.cuts(arguments)
    read = partial(shared.load_ranker, arguments)
    candidate = sources.ranker(arguments.run, cuts, read)
    baseline = arguments.baseline and sources.ranker(arguments.baseline, cuts, read)
    given, statistics = _given_propensity(arguments), _statistics(arguments)
    return offpolicy.estimate(
        statistics,
        candidate,
        given or _estimated_propensity(arguments, statistics),
        baseline=baseline,
        discount="dcg@10" if arguments.discount is None else arguments.discount,
        clip=arguments.clip,
        estimators=arguments.estimators,
        by=cuts,
        queries=queries,
        features=_features(arguments),
        allow_degenerate=True,
        sensitivity=arguments.show == "sensitivity",
        seed=arguments.seed,
    )


def _from_probabilities(arguments: argparse.Namespace) -> Estimates:
    baseline = arguments.baseline
    return offpolicy.estimate_logged(
        arguments.log,
        arguments.policy,
        baseline=baseline[0] if baseline and len(baseline) == 1 else baseline,
        clip=arguments.clip,
        by=shared.cuts(arguments),
        allow_degenerate=True,
        **_renames(arguments),
    )


def _about_the_log(arguments: argparse.Namespace) -> Result:
    given, statistics = _given_propensity(arguments), _statistics(arguments)
    if arguments.show == "click-models":
        return offpolicy.compare_click_models(statistics, seed=arguments.seed)
    propensity = given or _estimated_propensity(arguments, statistics)
    if arguments.show == "propensities":
        return propensity.down_to(sources.deepest_position(statistics))
    labels = offpolicy.click_labels(statistics, propensity, queries=shared.load_queries(arguments))
    return Result(table=labels.table, counts=labels.counts)


def _statistics(arguments: argparse.Namespace) -> events.ClickStatistics:
    return sources.statistics(
        arguments.log,
        chain(*shared.cuts(arguments), arguments.curve_by),
        cascade=arguments.click_model == "cascade" or arguments.show == "click-models",
        **_renames(arguments),
    )


def _renames(arguments: argparse.Namespace) -> dict[str, Any]:
    """An id's flag serves every file, so it may name a column that only the run has."""
    given = {role: getattr(arguments, f"{role}_column") for role in ("query", "doc", *LOG_COLUMNS)}
    for role in ("query", "doc"):
        if given[role] and not inputs.find_column(events.log_columns(arguments.log), given[role]):
            del given[role]
    return {role: name for role, name in given.items() if name}


def _given_propensity(arguments: argparse.Namespace) -> Propensity | None:
    if arguments.click_model == "cascade":
        return Propensity.cascade()
    if arguments.eta is not None:
        return Propensity.power(arguments.eta, depth=arguments.depth)
    if arguments.propensities:
        return Propensity.from_table(arguments.propensities, depth=arguments.depth)
    return None


def _estimated_propensity(
    arguments: argparse.Namespace, statistics: events.ClickStatistics
) -> Propensity:
    return Propensity.estimate(
        statistics,
        method=arguments.method or "harvest",
        by=arguments.curve_by,
        depth=arguments.depth,
        queries=shared.load_queries(arguments),
        features=_features(arguments) if arguments.method == "regression_em" else None,
    )


def _features(arguments: argparse.Namespace) -> Any:
    return sources.features(
        arguments.features, query=arguments.query_column, doc=arguments.doc_column
    )
