"""Faults that users of other tools have met, and each metric by hand."""

from itertools import permutations
from math import log2, nan

import pytest

import ranklens_pipeline as rl


def value(metric, grades, run):
    (row,) = rl.evaluate({"q": run}, {"q": grades}, [metric]).rows
    return row["value"]


FIVE = dict.fromkeys("abcde", 1)
MIXED = {"a": 2, "b": 0, "c": 1, "d": 0, "e": 3}
LISTED = ["b", "a", "x", "d", "c"]


@pytest.mark.parametrize(
    ("metric", "grades", "run", "expected"),
    [
        pytest.param("mrr", {"10": 1}, {"10": 2, "9": 2}, 1 / 2, id="ids tie as text"),
        pytest.param("mrr", {"z": 1}, {"z": 1, "é": 1}, 1 / 2, id="ids tie as bytes"),
        pytest.param("mrr", {"a": 1}, {"a": 0.0, "b": -0.0}, 1 / 2, id="signed zeros tie"),
        pytest.param("mrr", {"a": 1}, {"a": 0.99999999, "b": 0.99999998}, 1, id="close scores"),
        ("mrr", {"a": 1}, {"a": float("-inf"), "b": -1e300}, 1 / 2),
        ("ndcg@10", {"a": 1, "b": 3}, ["a", "b"], (1 + 3 / log2(3)) / (3 + 1 / log2(3))),
        ("ndcg(gain=exp)@10", {"a": 1, "b": 3}, ["a", "b"], (1 + 7 / log2(3)) / (7 + 1 / log2(3))),
        ("mrr(rel=2)", {"a": 1, "b": 3}, ["a", "b"], 1 / 2),
        ("p@1", {"spam": -2, "ok": 1}, ["spam", "ok"], 0),
        ("ndcg@10", {"spam": -2, "ok": 1}, ["spam", "ok"], 1 / log2(3)),
        ("judged@2", {"spam": -2, "ok": 1}, ["spam", "ok"], 1),
        (
            "ndcg@10",
            {"a": 0.4, "b": 1.6},
            ["a", "b"],
            (0.4 + 1.6 / log2(3)) / (1.6 + 0.4 / log2(3)),
        ),
        ("ndcg@10", {"a": 1, "b": 3}, ["a"], 1 / (3 + 1 / log2(3))),
        ("map@2", FIVE, ["a", "b"], 2 / 5),
        ("ndcg@2", FIVE, ["a", "b"], 1),
        ("p@10", FIVE, ["a", "b"], 2 / 10),
        ("bpref", {"a": 1, "b": 1}, ["x", "a"], 1 / 2),
        ("dcg", MIXED, LISTED, 2 / log2(3) + 1 / log2(6)),
        ("dcg(gain={1:5,2:50})@4", MIXED, LISTED, 50 / log2(3)),
        ("dcg(gain={1:10,2:100})", {"a": 1.5, "b": 3}, ["a", "b"], 55 + 3 / log2(3)),
        ("ndcg(gain={1:9,2:1})", {"a": 2, "b": 1}, ["b", "a"], 1),
        ("f1@4", MIXED, LISTED, 2 / (4 / 1 + 3 / 1)),
        ("rprec", MIXED, LISTED, 1 / 3),
        ("success@1", MIXED, LISTED, 0),
        ("err", MIXED, LISTED, 3 / 16 / 2 + (13 / 16) * (1 / 16) / 5),
        ("err(max_rel=3)@2", MIXED, LISTED, 3 / 8 / 2),
        ("rbp", MIXED, LISTED, 0.2 * (0.8 + 0.8**4)),
        ("rbp(p=0.5,rel=2)", MIXED, LISTED, 0.5 * 0.5),
        ("rbp(max_rel=4)", MIXED, LISTED, 0.2 * (2 / 4 * 0.8 + 1 / 4 * 0.8**4)),
        ("rbp_residual", MIXED, LISTED, 0.2 * 0.8**2 + 0.8**5),
        ("rbp_residual@2", MIXED, LISTED, 0.8**2),
        ("judged@10", MIXED, LISTED, 4 / 5),
        ("precision(judged_only)@4", MIXED, LISTED, 2 / 4),
    ],
)
def test_by_hand(metric, grades, run, expected):
    assert value(metric, grades, run) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("order", list(permutations(["ant", "bee", "cow"])))
def test_ties_fall_the_same_way_in_any_row_order(order):
    run = dict.fromkeys(order, 0.5)
    values = [value(metric, {"ant": 1}, run) for metric in ("mrr", "mrr@10", "ndcg@10")]
    assert values == pytest.approx([1 / 3, 1 / 3, 0.5])


def test_query_ids_that_do_not_join_are_shown():
    with pytest.raises(rl.DataError, match=r"share no query.*'1'.*'1\.1'"):
        rl.evaluate({"1": ["a"]}, {"1.1": {"a": 1}}, "mrr")


def test_document_ids_that_do_not_join_are_shown():
    with pytest.raises(rl.DataError, match=r"share no document.*'7'.*'007'"):
        rl.evaluate({"q": ["7"]}, {"q": {"007": 1}}, "mrr")


def test_a_document_twice():
    rows = {"query_id": ["q"] * 3, "doc_id": ["a", "b", "a"], "score": [3, 2, 1]}
    with pytest.raises(rl.DataError, match="row 3: query 'q' lists document 'a' twice"):
        rl.run(rows)
    for scores in ([3, 2, 1], [1, 2, 3]):
        run = rl.run({**rows, "score": scores}, strict=False, lazy=True)
        result = rl.evaluate(run, {"q": {"a": 1}}, ["mrr", "map"])
        assert [row["value"] for row in result.rows] == [1, 1]
        assert result.counts["skipped"] == {"repeated_document": 1}


def test_a_nan_score_names_its_row():
    with pytest.raises(rl.DataError, match="row 2: the score is empty or NaN"):
        rl.run({"query_id": ["q", "q"], "doc_id": ["a", "b"], "score": [1, nan]})


def test_an_unanswered_query_scores_zero_unless_skipped():
    arguments = {"q1": ["a"]}, {"q1": {"a": 1}, "q2": {"b": 1}}, "mrr"
    result = rl.evaluate(*arguments)
    assert result.rows == [{"metric": "mrr", "value": 0.5, "n_queries": 2}]
    assert result.counts["unanswered_queries"] == 1
    assert rl.evaluate(*arguments, missing="skip").rows == [
        {"metric": "mrr", "value": 1, "n_queries": 1}
    ]


def test_a_query_with_nothing_relevant_counts_as_zero():
    qrels = {"q1": {"a": 1, "b": 0}, "q2": {"c": 0, "d": 0}}
    (row,) = rl.evaluate({"q1": ["b", "a"], "q2": ["c", "d"]}, qrels, "ndcg@10").rows
    assert row["value"] == pytest.approx(1 / log2(3) / 2)


@pytest.mark.parametrize("metric", ["err", "rbp(max_rel=4)"])
def test_a_grade_above_the_scale_is_refused(metric):
    with pytest.raises(rl.DataError, match="max_rel=5"):
        value(metric, {"a": 1, "b": 5}, ["a"])
