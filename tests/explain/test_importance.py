import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ranklens_pipeline as rl
from ranklens_pipeline import DataError, UsageError
from ranklens_pipeline.explain import export_check, model_run, progress, shuffling
from ranklens_pipeline.inputs.features import features
from tests.explain.data import IDS, MIXED, catalogue, to_onnx, train_lightgbm

NUMBERS = ["drop", "ci_low", "ci_high"]


def overall(importance):
    table = importance.to_pandas()
    return table[table["segment"] == "{}"].set_index("feature")


def ragged(frame):
    """Lists of 1 to 12 documents, in no order, some unjudged."""
    frame = frame[frame.index % 12 <= frame.index // 12 % 12].sample(frac=1, random_state=0)
    return frame.assign(relevance=frame["relevance"].mask(frame.index % 10 == 3))


def test_a_perfect_feature_falls_to_chance():
    frame = catalogue(n_queries=300, n_docs=4)[IDS[:2]]
    frame["relevance"] = frame["signal"] = (frame["doc_id"] == "d1").astype(float)
    frame["unread"] = np.arange(len(frame))
    importance = rl.explainer(lambda x: x["signal"], frame).importance("mrr", repeats=20)
    signal, unread = importance.rows
    assert importance.value == 1
    # The signal stays, or goes to d3, d2 or d0, and the rest tie in the order d3, d2, d1, d0.
    assert signal["ci_low"] < 1 - (1 + 1 / 3 + 1 / 3 + 1 / 4) / 4 < signal["ci_high"]
    assert signal["ci_high"] - signal["ci_low"] < 0.02
    assert [unread[name] for name in NUMBERS] == [0, 0, 0]


def test_the_drop_approaches_the_mean_over_every_permutation(booster, frame):
    rows = frame[frame["query_id"] == "q002"].head(4)
    orders = [
        rows.assign(query_id=str(n), match=p)
        for n, p in enumerate(itertools.permutations(rows["match"]))
    ]
    everything = pd.concat(orders)
    values = (
        rl.evaluate(model_run(booster, everything), everything[IDS], ["ndcg"])
        .per_query["ndcg"]
        .to_numpy()
    )
    importance = rl.explainer(booster, rows).importance("ndcg", repeats=1000)
    assert values.std() > 0.02
    assert_allclose(
        overall(importance)["drop"]["match"],
        values[0] - values.mean(),
        atol=4 * values.std() / 1000**0.5,
    )


def top_grade(lists):
    return np.nan_to_num(lists.matrix(1)[:, 0])


@pytest.mark.parametrize(
    "metric", ["ndcg@5", "map", "mrr(rel=2)@3", "bpref", "ndcg(judged_only=true)@3", top_grade]
)
def test_the_unshuffled_value_is_that_of_evaluate_despite_ties(frame, metric):
    qrels, frame = frame[IDS], ragged(frame)
    booster = train_lightgbm(catalogue(), trees=1, num_leaves=3)
    for labels in (None, qrels):
        importance = rl.explainer(booster, frame, qrels=labels).importance(metric, repeats=1)
        evaluation = rl.evaluate(
            model_run(booster, frame), frame[IDS] if labels is None else labels, [metric]
        )
        assert_allclose(importance.value, evaluation.rows[0]["value"], rtol=1e-12)


@pytest.mark.parametrize("groups", [None, {"product": ["brand", "price", "stock"]}])
@pytest.mark.parametrize("trees", [2, 20], ids=["many ties", "few ties"])
def test_the_fast_path_equals_the_plain_path(frame, monkeypatch, trees, groups):
    monkeypatch.setattr(shuffling, "BLOCK_ROWS", 100)
    booster, frame = train_lightgbm(frame, trees=trees), ragged(frame)
    fast, plain = (
        overall(rl.explainer(booster, frame, fast_path=choice).importance(groups=groups))
        for choice in (True, False)
    )
    assert_allclose(fast[NUMBERS], plain.loc[fast.index, NUMBERS], atol=1e-9, rtol=0)
    assert fast["drop"].max() > 0.05


def test_results_depend_on_the_seed_and_not_on_row_order(booster, frame):
    first = rl.explainer(booster, frame).importance()
    assert rl.explainer(booster, frame[::-1]).importance().table.equals(first.table)
    assert not rl.explainer(booster, frame).importance(seed=1).table.equals(first.table)


def test_the_models_own_importance_stands_beside_it(booster, frame):
    gains = booster.feature_importance("gain")
    table = overall(rl.explainer(booster, frame).importance())
    assert_allclose(table["model_importance"][MIXED], gains / gains.sum(), rtol=1e-5)
    assert list(table.index[:2]) == ["match", "price"]


def test_features_of_the_query_are_named_as_constant(frame):
    frame["hour"] = np.where(frame.index < 120, np.nan, frame.index // 12)
    importance = rl.explainer(lambda x: x["match"] * x["hour"].fillna(1), frame).importance()
    assert importance.constant == ("hour",)
    assert "no shuffle moves them: hour" in repr(importance)


@pytest.mark.parametrize("where", ["frame", "queries"])
def test_a_feature_matters_only_in_the_segment_that_uses_it(frame, where):
    frame["mobile"] = frame.index // 12 % 3 == 0
    frame["device"] = np.where(frame["mobile"], "mobile", None)
    queries = frame[["query_id", "device"]].drop_duplicates() if where == "queries" else None
    frame = frame if queries is None else frame.drop(columns="device")
    explainer = rl.explainer(
        lambda x: x["match"].where(x["mobile"], x["noise"]), frame, queries=queries
    )
    rows = {
        r["segment"].get("device"): r
        for r in explainer.importance(by="device").rows
        if r["feature"] == "match"
    }
    assert [rows[device]["n_queries"] for device in (None, "mobile", "(none)")] == [60, 20, 40]
    assert rows["mobile"]["ci_low"] > 0.1
    assert rows["(none)"]["drop"] == 0
    assert_allclose(rows[None]["drop"], rows["mobile"]["drop"] / 3)


def test_correlated_features_hide_each_other_until_grouped(frame):
    frame["twin"] = -np.exp(frame["match"])
    frame["by_query"] = frame["noise"] + 100 * (frame.index // 12)
    frame["by_query_too"] = frame["stock"].sample(frac=1, random_state=0).to_numpy() + 100 * (
        frame.index // 12
    )
    explainer = rl.explainer(lambda x: x["match"] + np.log(-x["twin"]), frame)
    single, grouped = explainer.importance(), explainer.importance(groups=0.9)
    assert grouped.groups["match + twin"] == ("match", "twin")
    assert "by_query_too" in overall(grouped).index
    assert overall(grouped)["drop"]["match + twin"] > 2 * overall(single)["drop"].max()


def test_a_sample_of_queries(booster, frame):
    importance = rl.explainer(booster, frame).importance(max_queries=25)
    assert (importance.counts["rows"], importance.rows[0]["n_queries"]) == (300, 25)
    assert "25 random queries of 60" in repr(importance)


def test_long_work_reports_progress_and_short_work_does_not(booster, frame, monkeypatch):
    monkeypatch.setattr(shuffling, "BLOCK_ROWS", 180)
    said = []
    rl.explainer(booster, frame.head(24), progress=said.append).importance(repeats=1)
    assert said == []
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    rl.explainer(booster, frame, progress=said.append).importance(repeats=1)
    assert [line.split(",")[0] for line in said] == [
        f"Shuffling features: {n}%" for n in (25, 50, 75)
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats"),
        ({"seed": -1}, "seed"),
        ({"max_queries": 0}, "max_queries"),
        ({"groups": 1.5}, "correlation"),
        ({"groups": [["match", "price"]]}, "name: features"),
        ({"groups": {"a": ["prize"]}}, "Did you mean 'price'"),
        ({"groups": {"a": ["price"], "b": ["price"]}}, "in two groups"),
        ({"groups": {"match": ["price"]}}, "Rename it"),
        ({"by": "devise"}, "column 'devise'"),
        ({"by": "brand"}, "differs within a query"),
    ],
    ids=str,
)
def test_senseless_arguments(booster, frame, options, message):
    with pytest.raises(UsageError, match=message):
        rl.explainer(booster, frame).importance(**options)


def test_labels_must_exist_and_join(booster, frame):
    with pytest.raises(DataError, match="No column 'relevance'"):
        rl.explainer(booster, frame.drop(columns="relevance")).importance()
    with pytest.raises(DataError, match=r"\(q000/d0, .*\(q000/D0"):
        rl.explainer(booster, frame, qrels={"q000": {"D0": 1}}).importance()


def test_worst_queries_have_something_relevant_and_name_what_hurts():
    frame = pd.DataFrame(
        {
            "query_id": np.repeat(["fine", "hopeless", "misled", "second"], 3),
            "doc_id": ["a", "b", "c"] * 4,
            "relevance": [1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0],
            "match": [2, 1, 0] * 4,
            "promoted": [0, 0, 0, 0, 0, 0, 0, 9, 9, 0, 9, 0],
        }
    )
    queries = pd.DataFrame({"query_id": ["misled"], "text": ["red shoes"]})
    explainer = rl.explainer(lambda x: x["match"] + x["promoted"], frame, queries=queries)
    worst = explainer.worst_queries("mrr", top=9, repeats=500)
    assert [(row["query_id"], row["value"]) for row in worst.rows] == [
        ("misled", 1 / 3),
        ("second", 0.5),
        ("fine", 1),
    ]
    misled, _, fine = worst.rows
    assert (misled["text"], misled["hurt_by"][:13], misled["helped_by"]) == (
        "red shoes",
        "promoted (0.4",
        None,
    )
    assert (fine["hurt_by"], fine["helped_by"][:5]) == (None, "match")
    # Two shuffles in three promote the relevant document, from rank 3 to 1.
    assert_allclose(worst.movers["drop"][0].as_py(), -2 / 3 * 2 / 3, atol=0.05)
    assert explainer.worst_queries("mrr(rel=2)").rows == []


def test_an_mslr_ranker_and_its_onnx_export_lead_to_the_same_top_features(public_data, tmp_path):
    train, test = (
        features(public_data / "mslr-sample" / f"msn1.fold1.{part}.5k.txt.gz")
        for part in ("train", "test")
    )
    booster = train_lightgbm(
        train.table.to_pandas(), list(train.names), unnamed=True, trees=15, max_bin=63
    )
    export = to_onnx(booster, tmp_path / "ranker.onnx")
    native, exported = (
        overall(rl.explainer(model, test).importance(repeats=1)) for model in (booster, export)
    )
    assert list(native.index[:10]) == list(exported.index[:10])
    assert native["drop"].iloc[9] > 0
    assert_allclose(native["drop"], exported["drop"][native.index], atol=1e-3)
    assert export_check(booster, export, test).passed
