import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import cohen_kappa_score

from ranklens_pipeline import inputs
from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.labels import agreement, merge_qrels, review_batches


def batch(name, grades, first=0):
    ids = [f"d{first + index}" for index in range(len(grades))]
    table = pa.table(
        {"query_id": ["q"] * len(ids), "doc_id": ids, "relevance": np.array(grades, float)}
    )
    return inputs.qrels(table, name=name)


def failed(*batches):
    return [check for check in review_batches(batches).checks if not check.passed]


GRADES = np.random.default_rng(0).choice(4, 300, p=[0.4, 0.3, 0.2, 0.1])


def test_figures_by_hand():
    result = agreement(batch("a", [0, 0, 1, 1, 3]), batch("b", [0, 1, 1, 1]))
    # Mid-ranks 1.5 and 5.5: one pair of four differs by 4, and the eight have variance 30 / 7.
    assert result.rows == [
        pytest.approx(
            {"n_common": 4, "exact": 0.75, "shift": 0.25, "kappa": 0.5, "alpha": 1 - 4 / (60 / 7)}
        )
    ]
    assert result.confusion.to_pydict() == {
        "grade_a": [0, 0, 1],
        "grade_b": [0, 1, 1],
        "n_pairs": [1, 1, 2],
    }
    assert result.counts == {"only_in_a": 1, "only_in_b": 0}


def test_kappa_is_scikit_learns():
    other = np.clip(GRADES + np.random.default_rng(1).integers(-1, 3, 300), 0, 4)
    (row,) = agreement(batch("a", GRADES), batch("b", other)).rows
    assert row["kappa"] == pytest.approx(cohen_kappa_score(GRADES, other))


@pytest.mark.parametrize(
    ("judge", "kappa", "alpha"),
    [
        ("willia-umbrela1", 0.2863, 0.4918),
        ("Olz-gpt4o", 0.2625, 0.5020),
        ("TREMA-nuggets", 0.0604, 0.1691),
    ],
)
def test_published_llmjudge_figures(ranklens, public_data, judge, kappa, alpha):
    folder = public_data / "llmjudge"
    printed = ranklens(
        "agreement",
        folder / "llmjudge_test_qrel_idx.txt",
        folder / "llm" / f"{judge}.txt",
        "--format",
        "json",
    )
    (row,) = printed.json["rows"]
    assert (row["n_common"], round(row["kappa"], 4), round(row["alpha"], 4)) == (4423, kappa, alpha)


def test_one_grade_throughout_has_no_kappa():
    (row,) = agreement(batch("a", [1, 1]), batch("b", [1, 1])).rows
    assert (row["exact"], row["kappa"], row["alpha"]) == (1, None, None)


def test_batches_without_common_pairs_show_their_ids():
    with pytest.raises(DataError, match=r"d0.*d7"):
        agreement(batch("a", [1]), batch("b", [1], first=7))


def test_merging_takes_the_mean_grade():
    merged = merge_qrels({"q": {"a": 1, "b": 0}}, {"q": {"a": 2, "c": 3}})
    assert {row["doc_id"]: row["relevance"] for row in merged.table.to_pylist()} == {
        "a": 1.5,
        "b": 0,
        "c": 3,
    }


def test_several_raters_in_one_file(tmp_path):
    path = tmp_path / "book.csv"
    path.write_text("query,docid,r1,r2,r3\ntv,a,3,,1\ntv,b,,,\n")
    assert merge_qrels(path).table.to_pylist() == [
        {"query_id": "tv", "doc_id": "a", "relevance": 2}
    ]


def test_noisy_but_fair_batches_pass():
    rng = np.random.default_rng(2)
    noisy = np.where(rng.random(300) < 0.4, rng.permutation(GRADES), GRADES)
    review = review_batches(
        [batch("a", GRADES), batch("b", noisy), batch("c", GRADES[:50], first=900)]
    )
    assert all(check.passed for check in review.checks)
    assert [(row["batch_a"], row["batch_b"]) for row in review.rows] == [("a", "b")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_lenient_batch_is_named(order):
    (check,) = failed(
        *[batch("strict", GRADES), batch("kind", np.minimum(GRADES + 1, 3)[:100])][::order]
    )
    assert check.message.startswith("kind grades 0.8")
    assert not check.blocking


@pytest.mark.parametrize(
    ("first", "later"), [(GRADES, GRADES + 2), (GRADES, GRADES * 33), (GRADES * 33, GRADES)]
)
def test_another_scale_blocks_even_without_overlap(first, later):
    assert blocking_failures(failed(batch("first", first), batch("later", later[:100], first=1000)))


def test_a_few_labels_may_reach_a_new_top_grade():
    assert not failed(batch("first", [1, 1, 0]), batch("later", [3], first=9))


def test_a_later_batch_of_poor_documents_does_not_block():
    assert not blocking_failures(
        failed(batch("first", GRADES), batch("later", [0] * 100, first=1000))
    )
