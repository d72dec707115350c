"""`ranklens explain`: the features that a model's ranking rests on."""

import argparse
from typing import Any

from ranklens_pipeline import explain, inputs
from ranklens_pipeline.checks import enforce
from ranklens_pipeline.cli import arguments as shared
from ranklens_pipeline.cli import output
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.features import Features, features
from ranklens_pipeline.inputs.sources import stem
from ranklens_pipeline.metrics import parse_metric
from ranklens_pipeline.results import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="FILE", help="LightGBM text, .onnx, .cbm, .json or .ubj")
    add("--features", required=True, nargs="+", metavar="FILE", help="a table or a LETOR file")
    add("--metric", default="ndcg@10", help="default: ndcg@10")
    add("--repeats", type=int, default=5, metavar="N", help="shuffles of each feature (default: 5)")
    add("--groups", type=float, metavar="R", help="shuffle together what correlates by R or more")
    add("--max-queries", type=int, metavar="N", help="measure importance on N random queries")
    add("--top-worst", type=int, default=0, metavar="N", help="also list the N worst queries")
    add("--pair", nargs=3, metavar=("QUERY", "A", "B"), help="explain score(B) - score(A) instead")
    against = parser.add_mutually_exclusive_group().add_argument
    against("--baseline", metavar="RUN", help="also diagnose the losses against this run")
    against("--baseline-model", metavar="FILE", help="or against this model")
    add("--within", nargs="+", default=[], metavar="COLUMN=VALUE", help="the segment to diagnose")
    add("--documents", metavar="FILE", help="doc_id and title, for the diagnosis")
    add("--exported-from", metavar="FILE", help="an ONNX model's source, which it must rank like")
    add("--allow-pickle", action="store_true", help="load a pickle, which can run any code")
    add("--seed", type=int, default=0, help="default: 0")
    add("--report", metavar="FILE", help="also write a page, .html or .md")
    shared.add_qrels(parser, required=False)
    shared.add_queries(parser)
    shared.add_columns(parser)
    output.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    metric = parse_metric(arguments.metric)
    _check(arguments)
    table = features(
        arguments.features,
        query=shared.id_names(arguments, "query"),
        doc=shared.id_names(arguments, "doc"),
        relevance=None if arguments.qrels else arguments.relevance_column,
    )
    model = _load(arguments, table)
    queries = shared.load_queries(arguments)
    qrels = shared.load_qrels(arguments) if arguments.qrels else None
    explainer = explain.explainer(model, table, qrels=qrels, queries=queries)
    if arguments.pair:
        output.print_result(explainer.pair(*arguments.pair, seed=arguments.seed), arguments.format)
        return 0

    more: dict[str, Result] = {}
    if arguments.top_worst:
        top = arguments.top_worst
        more["worst_queries"] = explainer.worst_queries(metric, top=top, seed=arguments.seed)
    if arguments.baseline or arguments.baseline_model:
        more["diagnosis"] = _diagnose(arguments, model, table, explainer.qrels, queries)
    importance = explainer.importance(
        metric,
        by=shared.cuts(arguments),
        repeats=arguments.repeats,
        groups=arguments.groups,
        max_queries=arguments.max_queries,
        seed=arguments.seed,
    )
    if arguments.report:
        _write_report(arguments, {"importance": importance, **more})
    _print(importance, more, arguments.format)
    return 0


def _check(arguments: argparse.Namespace) -> None:
    """Refuse what would be ignored, or would fail only after the work."""
    has_baseline = arguments.baseline or arguments.baseline_model
    if arguments.pair and (has_baseline or arguments.top_worst or arguments.report):
        raise UsageError("--pair stands alone: leave out --baseline, --top-worst and --report.")
    if arguments.within and not has_baseline:
        raise UsageError("--within needs a baseline. For importance by segment, use --segments.")
    if not all("=" in entry for entry in arguments.within):
        raise UsageError("--within takes COLUMN=VALUE, such as device=mobile.")
    if arguments.report:
        from ranklens_pipeline.report import check_report_path

        check_report_path(arguments.report)


def _load(arguments: argparse.Namespace, table: Features) -> explain.Model:
    if not arguments.exported_from:
        return explain.load_model(arguments.model, allow_pickle=arguments.allow_pickle)
    source = explain.load_model(arguments.exported_from, allow_pickle=arguments.allow_pickle)
    model = explain.load_model(arguments.model, allow_pickle=arguments.allow_pickle, source=source)
    check = explain.export_check(source, model, table)
    enforce([check])
    output.say(str(check))
    return model


def _diagnose(
    arguments: argparse.Namespace,
    model: explain.Model,
    table: Features,
    qrels: inputs.Qrels,
    queries: inputs.Queries | None,
) -> explain.Diagnosis:
    segment = dict(entry.split("=", 1) for entry in arguments.within)
    baseline: tuple[inputs.Run, ...]
    baseline_model = None
    if arguments.baseline_model:
        path = arguments.baseline_model
        baseline_model = explain.load_model(path, allow_pickle=arguments.allow_pickle)
        baseline = (explain.model_run(baseline_model, table, name=stem(path)),)
    else:
        columns = shared.run_segments([tuple(segment)], queries)
        seeds = shared.load_ranker(arguments, arguments.baseline, segments=columns)
        baseline = tuple(explain.within_features(seed, table) for seed in seeds)
        for whole, kept in zip(seeds, baseline, strict=True):
            if n_left_out := whole.table.num_rows - kept.table.num_rows:
                output.say(
                    f"{n_left_out:,} rows of {whole.name} have no features, and are left out."
                )
    return explain.diagnose(
        baseline,
        explain.model_run(model, table, name=stem(arguments.model)),
        qrels,
        arguments.metric,
        segment=segment,
        queries=queries,
        documents=arguments.documents,
        features=table,
        baseline_model=baseline_model,
        candidate_model=model,
        seed=arguments.seed,
    )


def _write_report(arguments: argparse.Namespace, results: dict[str, Any]) -> None:
    from ranklens_pipeline.report import Findings, write_report

    baseline = stem(arguments.baseline or arguments.baseline_model or "")
    findings = Findings(candidate=stem(arguments.model), baseline=baseline, **results)
    write_report(arguments.report, findings)
    output.say(f"Wrote {arguments.report}")


def _print(importance: Result, more: dict[str, Result], output_format: str) -> None:
    """JSON stays one object, and CSV one table, so further results go where they fit."""
    if output_format == "json":
        output.print_result(importance, output_format, **{k: _as_json(r) for k, r in more.items()})
        return
    output.print_result(importance, output_format)
    for result in more.values():
        if output_format == "csv":
            output.say(f"\n{result!r}")
        else:
            print()
            output.print_result(result, output_format)


def _as_json(result: Result) -> Any:
    if not isinstance(result, explain.Diagnosis):
        return result.rows
    tables = {name: getattr(result, name).to_pylist() for name in ("causes", "suspects", "lists")}
    return {"rows": result.rows, "counts": result.counts, **tables}
