import math

import pandas as pd
import pytest

from ranklens_pipeline.stats.top_of_list import top_of_list

QRELS = {"q1": {"a": 3, "b": 1, "c": 0}, "q2": {"a": 2}, "unanswered": {"a": 1}}
OLD = {"q1": {"a": 3, "b": 2, "c": 1}, "q2": {"a": 2, "b": 1}}
NEW = {"q1": {"c": 3, "x": 2, "a": 1}, "q2": {"b": 2, "a": 1}, "unanswered": {"a": 1}}


def test_documents_that_entered_and_left():
    top = top_of_list(OLD, NEW, QRELS, "mrr@10", depth=2)
    assert top.counts == {"queries": 2, "changed": 1}
    assert top.grades.to_pydict() == {
        "grade": [3, 1, 0, None],
        "n_entered": [0, 0, 1, 1],
        "n_left": [1, 1, 0, 0],
    }
    assert top.entered["doc_id"].to_pylist() == ["c", "x"]
    assert top.left.select(["doc_id", "mean_grade"]).to_pydict() == {
        "doc_id": ["a", "b"],
        "mean_grade": [3, 1],
    }


def test_each_cutoff_has_its_own_ideal():
    rows = {row["cutoff"]: row for row in top_of_list(OLD, NEW, QRELS, "ndcg@20").rows}
    assert list(rows) == [1, 2, 3, 5, 10, 20]
    assert (rows[1]["baseline"], rows[1]["candidate"]) == (1, 0)
    assert rows[2]["candidate"] == pytest.approx((0 + 1 / math.log2(3)) / 2)


def test_a_complete_baseline_scores_zero_where_it_is_silent():
    top = top_of_list(OLD, NEW, QRELS, "mrr@10", baseline_complete=True)
    assert top.rows[0]["baseline"] == pytest.approx(2 / 3)


def test_seeds_and_lists_count_by_their_share():
    lists = pd.DataFrame(
        {"query_id": "q1", "list_id": ["1", "2"], "doc_id": ["a", "c"], "score": 1}
    )
    for candidate in ([OLD, NEW], lists):
        top = top_of_list({"q1": OLD["q1"]}, candidate, QRELS, "mrr@10", depth=1)
        assert top.entered.to_pylist() == [{"doc_id": "c", "n_queries": 0.5, "mean_grade": 0}]


def test_equal_rankers_and_a_metric_without_a_cutoff():
    top = top_of_list(OLD, OLD, QRELS, "bpref")
    assert top.counts["changed"] == top.table.num_rows == top.entered.num_rows == 0
