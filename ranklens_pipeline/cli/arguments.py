"""Flags that several commands share, and the loading of what they name."""

import argparse
from collections.abc import Sequence
from typing import Any

from ranklens_pipeline import inputs
from ranklens_pipeline.inputs.columns import USUAL_NAMES
from ranklens_pipeline.metrics import run_segments
from ranklens_pipeline.segments import Cut, as_cuts

__all__ = [
    "add_columns",
    "add_metrics",
    "add_qrels",
    "add_queries",
    "cuts",
    "id_names",
    "load_qrels",
    "load_queries",
    "load_ranker",
    "run_segments",
]

_FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
_ROLES = {
    "query": "query ids",
    "doc": "document ids",
    "score": "a run's scores, highest first",
    "rank": "a run's ranks, lowest first",
    "list": "the id that tells one query's lists apart",
    "relevance": "the labels' grades",
    "text": "the queries' text",
    "weight": "the queries' traffic weights",
}


def add_qrels(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--qrels", **_FILES, required=required, help="labels; several files merge by mean grade"
    )


def add_metrics(parser: argparse.ArgumentParser, default: Sequence[str] | None = None) -> None:
    parser.add_argument(
        "--metrics",
        "-m",
        nargs="+",
        action=_Extend,
        metavar="METRIC",
        default=default,
        required=default is None,
        help="such as ndcg@10, 'map(rel=2)@100' or my_module:my_metric"
        + (f" (default: {' '.join(default)})" if default else ""),
    )


def add_queries(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--queries", metavar="FILE", help="query_id, then text, weight and segment columns"
    )
    parser.add_argument(
        "--segments",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns of the queries table or of the run; device,locale crosses two",
    )


def add_columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    for role, meaning in _ROLES.items():
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"the column with {meaning}")
    group.add_argument(
        "--no-strict", dest="strict", action="store_false", help="skip bad rows, and count them"
    )


def cuts(arguments: argparse.Namespace) -> tuple[Cut, ...]:
    return as_cuts(entry.split(",") for entry in arguments.segments or ())


def load_qrels(arguments: argparse.Namespace, source: Any = None) -> inputs.Qrels:
    return inputs.qrels(
        arguments.qrels if source is None else source,
        query=id_names(arguments, "query"),
        doc=id_names(arguments, "doc"),
        relevance=arguments.relevance_column,
        strict=arguments.strict,
    )


def load_ranker(
    arguments: argparse.Namespace, source: Any, *, segments: Sequence[str] = (), lazy: bool = False
) -> tuple[inputs.Run, ...]:
    return inputs.ranker(
        source,
        query=id_names(arguments, "query"),
        doc=id_names(arguments, "doc"),
        score=arguments.score_column,
        rank=arguments.rank_column,
        list_id=arguments.list_column,
        segments=segments,
        strict=arguments.strict,
        lazy=lazy,
    )


def load_queries(arguments: argparse.Namespace) -> inputs.Queries | None:
    if arguments.queries is None:
        return None
    return inputs.queries(
        arguments.queries,
        query=id_names(arguments, "query"),
        text=arguments.text_column,
        weight=arguments.weight_column,
    )


def id_names(arguments: argparse.Namespace, role: str) -> tuple[str, str] | None:
    """One flag serves every file, so a file that has the default name needs no other."""
    given = getattr(arguments, f"{role}_column")
    return None if given is None else (given, USUAL_NAMES[role][0])


class _Extend(argparse.Action):
    """Like argparse's `extend`, but the first use replaces the default."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        before = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*(() if before is self.default else before), *values])
