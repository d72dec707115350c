"""Agreement with pytrec_eval, with trec_eval's expected outputs and with published scores."""

import csv
import gzip
from collections import defaultdict

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

import ranklens_pipeline as rl
from ranklens_pipeline.metrics import parse_metric

GRADED = ["ndcg", "ndcg_cut_3", "ndcg_cut_10"]
BINARY = [
    *("map", "map_cut_5", "recip_rank", "P_5", "P_10", "recall_5", "recall_1000", "success_1"),
    *("success_5", "Rprec", "bpref", "set_P", "set_recall", "set_F"),
]


def our_name(measure, rel=1, judged_only=False):
    is_graded = measure.startswith("ndcg")
    return f"{measure}({'' if is_graded else f'rel={rel},'}judged_only={judged_only})"


def assert_equals_pytrec_eval(run, qrels, sources, rel=1, judged_only=False):
    measures = GRADED + BINARY
    peer = pytrec_eval.RelevanceEvaluator(qrels, measures, rel, judged_docs_only_flag=judged_only)
    expected = peer.evaluate(run)
    result = rl.evaluate(*sources, [our_name(measure, rel, judged_only) for measure in measures])
    ours = result.per_query.filter(result.per_query["answered"])
    assert ours["query_id"].to_pylist() == sorted(expected)
    for measure, name in zip(measures, result.metrics, strict=True):
        theirs = [expected[query][measure] for query in sorted(expected)]
        np.testing.assert_allclose(ours[name], theirs, rtol=0, atol=1e-9, err_msg=measure)


QUERIES = st.sampled_from(["1", "2", "10", "q"])
DOCS = st.sampled_from(
    ["a", "b", "B", "9", "10", "é", "a-long-shared-ending", "b-long-shared-ending"]
)


def nested(values):
    return st.dictionaries(QUERIES, st.dictionaries(DOCS, values, min_size=1))


@settings(max_examples=150)
@given(
    nested(st.integers(-3, 3).map(float)),
    nested(st.integers(-1, 3)),
    st.integers(1, 3),
    st.booleans(),
)
def test_random_runs_equal_pytrec_eval(run, qrels, rel, judged_only):
    run.setdefault("1", {}).setdefault("a", 0.0)
    qrels.setdefault("1", {}).setdefault("a", 1)
    # pytrec_eval reads out of bounds when all of a query's grades are negative.
    qrels = {query: {**grades, "never returned": 0} for query, grades in qrels.items()}
    assert_equals_pytrec_eval(run, qrels, (run, qrels), rel, judged_only)


def read(path, column, convert):
    nested = defaultdict(dict)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        for fields in map(str.split, lines):
            nested[fields[0]][fields[2]] = convert(fields[column])
    return nested


def without_rounding(run):
    """pytrec_eval rounds scores to float32, so it gets small integers in the same order."""
    places = {q: {s: n for n, s in enumerate(sorted(set(run[q].values())))} for q in run}
    return {q: {doc: float(places[q][score]) for doc, score in run[q].items()} for q in run}


LABELS = {
    "trec-dl-2019": "qrels.dl19-passage.txt",
    "trec-web-2012": "qrels.web.151-200.txt",
    "trec_eval-test": "qrels.rel_level",
}


@pytest.mark.parametrize(
    ("folder", "pattern", "n_runs"),
    [
        ("trec-dl-2019", "runs-*/*", 18),
        ("trec-web-2012", "runs/*", 2),
        ("trec_eval-test", "results.*", 2),
    ],
)
def test_public_runs_equal_pytrec_eval(public_data, folder, pattern, n_runs):
    labels = public_data / folder / LABELS[folder]
    paths, qrels = sorted((public_data / folder).glob(pattern)), read(labels, 3, int)
    assert len(paths) == n_runs
    for path in paths:
        run = {query: docs for query, docs in read(path, 4, float).items() if query in qrels}
        sources = rl.run(path), rl.qrels(labels)
        for rel in (1, 2):
            assert_equals_pytrec_eval(without_rounding(run), qrels, sources, rel)


def test_published_scores(public_data):
    published = defaultdict(list)
    with (public_data / "PUBLISHED.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            published[row["file"]].append(row)
    assert published
    for file, rows in published.items():
        folder = file.split("/")[0]
        metrics = [parse_metric(our_name(row["measure"], row["rel_level"])) for row in rows]
        result = rl.evaluate(public_data / file, public_data / folder / LABELS[folder], metrics)
        values = {row["metric"]: row["value"] for row in result.rows}
        for metric, row in zip(metrics, rows, strict=True):
            assert values[str(metric)] == pytest.approx(float(row["published"]), abs=0.5001e-4), row


CUTOFFS = "5,10,15,20,30,100,200,500,1000"
SHARED_MEASURES = [
    *(
        "map",
        "Rprec",
        "bpref",
        "recip_rank",
        "ndcg",
        "set_P",
        "set_recall",
        "set_F",
        "success.1,5,10",
    ),
    *(f"{measure}.{CUTOFFS}" for measure in ("P", "recall", "ndcg_cut", "map_cut")),
]


def expected_lines(path):
    return {tuple(line.split()[:2]): line for line in path.read_text().splitlines()}


@pytest.mark.parametrize(
    ("output", "run", "qrels"),
    [
        ("out.test.aq", "results.test", "qrels.test"),
        ("out.test.aq", "results.test", "qrels.test.with-comments"),
        ("out.test.aqc", "results.trunc", "qrels.test"),
    ],
)
def test_lines_equal_trec_evals_own(public_data, ranklens, output, run, qrels):
    folder = public_data / "trec_eval-test"
    printed = ranklens(
        *("eval", "--run", folder / run, "--qrels", folder / qrels, "--per-query"),
        *("--format", "trec", "--metrics", *SHARED_MEASURES),
    )
    lines = printed.out.splitlines()
    assert len(lines) == 4 * 47
    assert set(lines) <= set(expected_lines(folder / output).values())


def test_a_higher_relevance_level_equals_trec_evals_own(public_data):
    folder = public_data / "trec_eval-test"
    names = {measure: our_name(measure, 2) for measure in ("ndcg", "ndcg_cut_10", *BINARY)}
    names["rbp_resid"] = "rbp_resid(p=0.9)"
    assert_equals_output(folder, "out.test.aql", "qrels.rel_level", names)


def test_rbp_equals_trec_evals_own(public_data):
    names = {"rbp": "rbp(p=0.9)", "rbp_resid": "rbp_resid(p=0.9)"}
    assert_equals_output(public_data / "trec_eval-test", "out.test.aq", "qrels.test", names)


def assert_equals_output(folder, output, qrels, names):
    expected = expected_lines(folder / output)
    result = rl.evaluate(folder / "results.test", folder / qrels, names.values())
    for row in result.per_query.to_pylist():
        for measure, name in zip(names, result.metrics, strict=True):
            assert f"{row[name]:.4f}" == expected[measure, row["query_id"]].split()[2], measure
