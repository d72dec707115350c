import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranklens_pipeline as rl
from ranklens_pipeline.metrics import parse_metric, parse_metrics, registry

RUN, QRELS = {"q": ["x", "a", "b"], "unlabelled": ["a"]}, {"q": {"a": 1, "b": 3}, "lost": {"a": 1}}


@pytest.fixture(autouse=True)
def forget_registered_metrics(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    yield
    sys.modules.pop("shop_metrics", None)


@pytest.mark.parametrize(
    ("spelling", "canonical"),
    [
        ("nDCG@10", "ndcg@10"),
        ("ndcg_cut.10", "ndcg@10"),
        ("ndcg_cut_10", "ndcg@10"),
        ("recip_rank", "mrr"),
        ("P_10", "precision@10"),
        ("R@1000", "recall@1000"),
        ("SetF", "f1"),
        ("RR(rel=2)@10", "mrr(rel=2)@10"),
        (" AP ( rel = 1.0 ) @ 100", "map@100"),
        ("map@100(rel=2)", "map(rel=2)@100"),
        ("nDCG(dcg='exp-log2')@20", "ndcg(gain=exp)@20"),
        ("NDCG(GAIN=EXP)", "ndcg(gain=exp)"),
        ("nDCG(gains={2: 10, 0: 0, 1: 0.5})", "ndcg(gain={0:0,1:0.5,2:10})"),
        ("P(judged_only=True,rel=2)@5", "precision(rel=2,judged_only=true)@5"),
        ("rbp_resid(p=.95)", "rbp_residual(p=0.95)"),
    ],
)
def test_spellings_have_one_canonical_name(spelling, canonical):
    assert str(parse_metric(spelling)) == canonical
    assert parse_metric(canonical) == parse_metric(spelling)


def test_a_text_may_list_several_metrics():
    metrics = parse_metrics(["P.5,10", "ndcg(gain={1:1,2:5})@3, map", "AP"])
    assert list(map(str, metrics)) == [
        "precision@5",
        "precision@10",
        "ndcg(gain={1:1,2:5})@3",
        "map",
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ndgc@10", "Did you mean 'ndcg'"),
        ("recal_10", "Did you mean 'recall'"),
        ("ndcg@0", "1 or more"),
        ("ndcg@-1", "not a metric's name"),
        ("ndcg(rel=2)", "no parameter 'rel'"),
        ("ndcg(gain={1:-1})", "none negative"),
        ("map(rel=0)", "above 0"),
        ("map(rel=nan)", "above 0"),
        ("map(rel=1,rel=2)", "twice"),
        ("rbp(p=1)", "between 0 and 1"),
        ("rbp(rel=2,max_rel=3)", "one of them"),
        ("rbo", "compares two runs"),
        ("no_such_module:f", "cannot be loaded"),
        ("math:pi", "not a metric"),
        ("", "No metric"),
        pytest.param("(" * 100_000, "over 500 characters", id="long"),
    ],
)
def test_a_bad_name_says_why(name, message):
    with pytest.raises(rl.UsageError, match=message):
        parse_metrics(name)


FRAGMENTS = [
    *"()@,={}.-_ '0",
    "10",
    "1e9",
    "1e-99",
    "rel",
    "p",
    "gain",
    "exp",
    "max_rel",
    "{1:2}",
    "٣",
]


@settings(max_examples=400)
@given(
    st.sampled_from(["ndcg(gain={1:2})@10", "rbp(p=0.5,max_rel=3)", "P(rel=2,judged_only=true)@5"]),
    st.lists(
        st.tuples(st.integers(3, 30), st.integers(0, 4), st.sampled_from(FRAGMENTS)), max_size=2
    ),
)
def test_a_damaged_name_is_refused_or_round_trips(name, edits):
    for start, length, fragment in edits:
        name = name[:start] + fragment + name[start + length :]
    try:
        metric = parse_metric(name)
    except rl.UsageError:
        return
    assert parse_metric(str(metric)) == metric


def test_the_manual_lists_every_metric_with_its_parameters_and_spellings():
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    table = page.partition("## The metrics")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)$", table, re.MULTILINE))
    assert list(rows) == list(registry.BUILT_IN)
    for name, definition in registry.BUILT_IN.items():
        parameters, spellings = rows[name].split("|")[1:3]
        assert set(re.findall(r"`(\w+)", parameters)) == definition.keywords.keys() - {"k"}
        aliases = {alias for alias, target in registry.ALIASES.items() if target == name}
        assert set(re.findall(r"`([\w-]+)`", spellings.lower())) == aliases


def best_grade(lists, scale=1):
    return [np.nanmax(grades, initial=0) * scale for grades, _ in lists]


def test_a_plain_function_is_a_metric():
    result = rl.evaluate(RUN, QRELS, [best_grade])
    assert result.per_query["best_grade"].to_pylist() == [0, 3]
    assert result.bounds == {"best_grade": (-np.inf, np.inf)}


def test_a_registered_function_takes_a_cutoff_and_parameters():
    rl.register_metric(name="best", bounds=(-1, 30))(best_grade)
    result = rl.evaluate(RUN, QRELS, ["Best(scale=10)@2"])
    assert result.per_query["best(scale=10)@2"].to_pylist() == [-1, 10]


MODULE = """
from ranklens_pipeline import register_metric

@register_metric(bounds=(0, 1))
def fill(lists, k):
    return lists.lengths / k
"""


def test_a_function_is_named_by_its_module(tmp_path, monkeypatch):
    (tmp_path / "shop_metrics.py").write_text(MODULE)
    path_before = list(sys.path)
    metric = parse_metric("shop_metrics:fill@4", folder=tmp_path)
    assert (str(metric), metric.bounds) == ("shop_metrics:fill@4", (0, 1))
    assert metric.source_file == str(tmp_path / "shop_metrics.py")
    assert sys.path == path_before
    assert rl.evaluate(RUN, QRELS, str(metric)).rows[0]["value"] == 3 / 4 / 2


def test_a_module_that_exits_on_import_is_an_error(tmp_path):
    (tmp_path / "a_script.py").write_text("raise SystemExit(0)")
    with pytest.raises(rl.UsageError, match="cannot be loaded: SystemExit"):
        parse_metric("a_script:fill", folder=tmp_path)


def test_an_installed_package_declares_a_metric(tmp_path, monkeypatch):
    (tmp_path / "shop_metrics.py").write_text(MODULE)
    (info := tmp_path / "shop_metrics-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shop-metrics\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ranklens.metrics]\nshelf = shop_metrics:fill\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = rl.evaluate(RUN, QRELS, "shelf@4")
    assert (result.bounds, result.rows[0]["value"]) == ({"shelf@4": (0, 1)}, 3 / 4 / 2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda lists: [np.nan], "returned nan"),
        (lambda lists: [2], "from 0 to 1"),
        (lambda lists: 0.5, "one number for each list"),
        (lambda lists: 1 / 0, "raised ZeroDivisionError"),
        (lambda lists: sys.exit(0), "raised SystemExit"),
        (lambda grades, judged: 0, "needs a value for 'judged'"),
    ],
)
def test_a_faulty_function_never_gives_a_value(function, message):
    rl.register_metric(function, name="faulty", bounds=(0, 1))
    with pytest.raises(rl.UsageError, match=message):
        rl.evaluate(RUN, QRELS, "faulty")


def test_a_function_cannot_disturb_other_metrics():
    def vandal(lists):
        lists.grades[:] = lists.judged[:] = 0
        return np.zeros(len(lists))

    assert rl.evaluate(RUN, QRELS, [vandal, "mrr"]).rows[1]["value"] == 1 / 2 / 2


def test_names_cannot_clash():
    with pytest.raises(rl.UsageError, match="built in"):
        rl.register_metric(best_grade, name="ndcg")
    with pytest.raises(rl.UsageError, match="Two metrics are named"):
        parse_metrics([lambda lists: 0, lambda lists: 1])
    with pytest.raises(rl.UsageError, match="another name"):
        rl.register_metric(best_grade, name="answered")
