import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ranklens_pipeline as rl
from benchmarks.accuracy_explain import diagnose_a_shop
from ranklens_pipeline import UsageError
from ranklens_pipeline.explain import model_run
from tests.explain.data import IDS, NUMERIC, catalogue

GRADES = {"good": 3, "fair": 1, "bad": 0}
SOUND = {"good": 3.0, "fair": 2.0, "bad": 1.0}
CHANGED = {
    "empty": None,
    "gone": {"fair": 2.0, "bad": 1.0},
    "sunk": {"bad": 3.0, "good": 2.0, "fair": 1.0},
    "novel": {"new": 4.0, **SOUND},
    "level": {"good": 2.0, "worse": 2.0, "fair": 1.0},
    "same": SOUND,
}
QRELS = {query: GRADES | {"worse": 0} for query in CHANGED}
BASELINE = dict.fromkeys(CHANGED, SOUND)
CANDIDATE = {query: scores for query, scores in CHANGED.items() if scores}


def listed(*docs):
    return {"q": {doc: -float(rank) for rank, doc in enumerate(docs)}}


def blame(diagnosis):
    columns = ("cause", "doc_id", "baseline_rank", "candidate_rank", "displaced_by")
    return {row["query_id"]: tuple(row[name] for name in columns) for row in diagnosis.rows}


def test_each_cause_is_found_from_runs_alone():
    diagnosis = rl.diagnose(BASELINE, CANDIDATE, QRELS, "ndcg@10")
    assert blame(diagnosis) == {
        "empty": ("no results", "good", 1, None, None),
        "gone": ("not retrieved", "good", 1, None, "fair"),
        "sunk": ("demoted", "good", 1, 2, "bad"),
        "novel": ("displaced by unjudged", "good", 1, 2, "new"),
        "level": ("tie", "good", 1, 2, "worse"),
    }
    assert diagnosis.counts == {"n_queries": 6, "n_lost": 5, "n_won": 0}
    assert diagnosis.suspects.num_rows == 0
    ideal = 3 + 1 / np.log2(3)
    assert_allclose(
        diagnosis.table["delta"], [-1, 1 / ideal - 1, *[(3 / np.log2(3) + 0.5) / ideal - 1] * 3]
    )


def test_a_loss_counts_half_by_traffic():
    weights = dict.fromkeys(CHANGED, 0) | {"sunk": 9, "same": 1}
    queries = pd.DataFrame({"query_id": list(weights), "weight": list(weights.values())})
    diagnosis = rl.diagnose(BASELINE, CANDIDATE, QRELS, "mrr(rel=3)", queries=queries)
    assert diagnosis.table["query_id"].to_pylist() == ["sunk", "empty", "gone", "level", "novel"]
    # By count the losses are 1, 1 and three halves among six queries; by traffic, 0.9 of a half.
    shares = {row["cause"]: row["share"] for row in diagnosis.causes.to_pylist()}
    assert shares["demoted"] == pytest.approx((0.5 / 6 + 0.45) / (3.5 / 6 + 0.45))
    assert shares["no results"] == pytest.approx((1 / 6) / (3.5 / 6 + 0.45))


def test_causes_cover_every_loss_and_lists_only_the_top():
    documents = pd.DataFrame({"doc_id": ["good"], "title": ["Oak desk"]})
    diagnosis = rl.diagnose(BASELINE, CANDIDATE, QRELS, "mrr(rel=3)", top=2, documents=documents)
    assert {row["cause"]: row["share"] for row in diagnosis.causes.to_pylist()} == pytest.approx(
        {
            "no results": 2 / 7,
            "not retrieved": 2 / 7,
            "demoted": 1 / 7,
            "tie": 1 / 7,
            "displaced by unjudged": 1 / 7,
        }
    )
    assert (
        diagnosis.rows[1]["explanation"]
        == "The candidate does not return 'Oak desk', which was at rank 1."
    )
    lists = diagnosis.lists.select(
        ["query_id", "ranker", "rank", "doc_id", "relevance", "other_rank"]
    )
    assert [tuple(row.values()) for row in lists.to_pylist()[3:]] == [
        ("gone", "baseline", 1, "good", 3, None),
        ("gone", "baseline", 2, "fair", 1, 1),
        ("gone", "baseline", 3, "bad", 0, 2),
        ("gone", "candidate", 1, "fair", 1, 2),
        ("gone", "candidate", 2, "bad", 0, 3),
    ]


def test_the_metric_decides_which_document_is_to_blame():
    before, after = listed("fair", "good", "bad"), listed("bad", "fair")
    assert blame(rl.diagnose(before, after, {"q": GRADES}, "ndcg"))["q"][:2] == (
        "not retrieved",
        "good",
    )
    assert blame(rl.diagnose(before, after, {"q": GRADES}, "mrr"))["q"][:2] == ("demoted", "fair")


@pytest.mark.parametrize("metric", ["ndcg@3", "map", "mrr", "precision@2", "err@4"])
def test_every_loss_by_reordering_has_a_true_swap(metric):
    grades = {"a": 2, "b": 0, "c": 1, "d": 2, "e": 0}
    orders = {"".join(order): listed(*order)["q"] for order in itertools.permutations(grades)}
    baseline = dict.fromkeys(orders, orders["abcde"])
    diagnosis = rl.diagnose(baseline, orders, dict.fromkeys(orders, grades), metric, top=200)
    assert len(diagnosis.rows) > 10
    for order, (cause, good, _, _, rival) in blame(diagnosis).items():
        assert cause == "demoted"
        assert grades[good] > grades[rival]
        assert good < rival
        assert order.index(rival) < order.index(good)


def test_a_candidate_that_loses_nowhere(booster, frame):
    run = model_run(booster, frame)
    diagnosis = rl.diagnose(run, run, frame[IDS], features=frame, candidate_model=booster)
    assert [
        len(t) for t in (diagnosis.table, diagnosis.causes, diagnosis.lists, diagnosis.suspects)
    ] == [0] * 4
    assert "0 lost" in repr(diagnosis)


def test_the_seed_that_lost_is_the_one_shown():
    silent = {"same": SOUND}
    found = blame(rl.diagnose(BASELINE, [BASELINE, BASELINE | CANDIDATE], QRELS))
    assert found["sunk"] == ("demoted", "good", 1, 2, "bad")
    assert {row[0] for row in blame(rl.diagnose(BASELINE, [BASELINE, silent], QRELS)).values()} == {
        "no results"
    }


def test_a_segment_may_come_from_the_lists_of_a_run():
    def run(mobile, desktop):
        lists = {"mobile": mobile, "desktop": desktop}
        rows = [("q", device, device, doc) for device, docs in lists.items() for doc in docs]
        return pd.DataFrame(rows, columns=["query_id", "list_id", "device", "doc_id"])

    baseline, candidate = run(["good", "bad"], ["good", "bad"]), run(["bad", "good"], ["bad"])
    for device, cause in (("mobile", "demoted"), ("desktop", "not retrieved")):
        diagnosis = rl.diagnose(baseline, candidate, {"q": GRADES}, segment={"device": device})
        assert blame(diagnosis)["q"][0] == cause


def test_senseless_arguments(booster):
    queries = pd.DataFrame({"query_id": list(CHANGED), "device": "tv"})
    for options, message in [
        ({"segment": {"device": "TV"}, "queries": queries}, "There are: device=tv"),
        ({"segment": "mobile"}, "A segment is like"),
        ({"candidate_model": booster}, "`features`"),
        ({"candidate_model": [booster] * 2}, "2 models for 1 runs"),
        ({"top": 0}, "top"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(UsageError, match=message):
            rl.diagnose(BASELINE, CANDIDATE, QRELS, **options)


def test_features_with_other_ids_are_an_error_and_not_an_acquittal(booster, frame):
    with pytest.raises(rl.DataError, match=r"level/good.*q000/d0.*same ids"):
        rl.diagnose(BASELINE, CANDIDATE, QRELS, features=frame, candidate_model=booster)


@pytest.mark.parametrize(
    "known", [("baseline", "candidate"), ("candidate",), ("baseline",)], ids=str
)
def test_a_flipped_weight_is_the_first_suspect_whatever_the_scales(known):
    frame = catalogue(n_queries=100)[[*IDS, *NUMERIC]].fillna(-1)
    models = {
        "baseline": lambda x: 1000 * (2 * x["match"] - x["price"]),
        "candidate": lambda x: 2 * x["match"] + x["price"],
    }
    diagnosis = rl.diagnose(
        *(model_run(model, frame) for model in models.values()),
        frame[IDS],
        features=frame,
        **{f"{side}_model": models[side] for side in known},
    )
    first = diagnosis.suspects.to_pylist()[0]
    assert first["feature"] == diagnosis.rows[0]["feature"] == "price"
    assert first["share"] > 0.8
    assert diagnosis.rows[0]["explanation"].endswith("price did most to swap them.")


def test_the_fault_planted_in_a_shop_is_the_first_suspect(tmp_path):
    planted, suspects = diagnose_a_shop(tmp_path, seed=0)
    assert suspects[0]["feature"] == planted


@pytest.mark.services
def test_the_planted_fault_comes_first_in_18_of_20_shops(tmp_path):
    outcomes = [diagnose_a_shop(tmp_path, seed) for seed in range(20)]
    assert sum(suspects[0]["feature"] == planted for planted, suspects in outcomes) >= 18
