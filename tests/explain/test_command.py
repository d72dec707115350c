import csv
import io
import pickle

import pytest
from sklearn.linear_model import LinearRegression

import ranklens_pipeline as rl
from tests.explain.data import IDS, MIXED, NUMERIC, to_onnx, train_lightgbm


@pytest.fixture
def explain(ranklens, model_file, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("features.csv", index=False)
    return lambda *more: ranklens(
        "explain", "--model", model_file, "--features", "features.csv", *more
    )


def test_json_holds_what_the_notebook_gets(explain, booster, frame):
    printed = explain("--metric", "MRR@5", "--repeats", 2, "--top-worst", 3, "--format", "json")
    explainer = rl.explainer(booster, frame)
    assert printed.code == 0
    assert printed.json["rows"] == explainer.importance("mrr@5", repeats=2).rows
    assert printed.json["worst_queries"] == explainer.worst_queries("mrr@5", top=3).rows
    assert printed.json["counts"] == {"queries": 60, "rows": 720, "repeats": 2}


def test_csv_stays_one_table(explain):
    printed = explain("--top-worst", 2, "--format", "csv")
    assert sorted(row["feature"] for row in csv.DictReader(io.StringIO(printed.out))) == sorted(
        MIXED
    )
    assert "hurt_by" in printed.err


def test_labels_segments_and_renamed_columns(explain, frame):
    expected = explain("--format", "json").json["rows"]
    frame[IDS].rename(columns={"relevance": "stars"}).to_csv("labels.csv", index=False)
    frame.drop(columns="relevance").rename(columns={"doc_id": "sku"}).to_csv(
        "features.csv", index=False
    )
    frame[["query_id"]].drop_duplicates().head(10).assign(device="tv").to_csv(
        "queries.csv", index=False
    )
    rows = explain(
        *("--qrels", "labels.csv", "--doc-column", "sku", "--relevance-column", "stars"),
        *("--queries", "queries.csv", "--segments", "device", "--format", "json"),
    ).json["rows"]
    assert rows[:6] == expected
    assert {row["n_queries"] for row in rows if row["segment"] == {"device": "tv"}} == {10}


def test_a_pair(explain, booster, frame):
    rows = explain("--pair", "q000", "d0", "d1", "--format", "json").json["rows"]
    a, b = booster.predict(frame[MIXED][:2])
    assert sum(row["contribution"] for row in rows) == pytest.approx(b - a)


@pytest.mark.parametrize("baseline", [("--baseline", "old.csv"), ("--baseline-model", "old.txt")])
def test_a_diagnosis_reaches_the_report(explain, booster, model_file, frame, tmp_path, baseline):
    booster.save_model("old.txt")
    frame[IDS[:2]].assign(score=booster.predict(frame[MIXED])).to_csv("old.csv", index=False)
    train_lightgbm(frame.assign(price=-frame["price"])).save_model(model_file)
    printed = explain(*baseline, "--top-worst", 1, "--report", "why.md", "--format", "json")
    diagnosis = printed.json["diagnosis"]
    assert diagnosis["suspects"][0]["feature"] == "price"
    page = (tmp_path / "why.md").read_text()
    assert diagnosis["rows"][0]["query_id"] in page
    assert printed.json["worst_queries"][0]["query_id"] in page


def test_a_baseline_run_is_restricted_to_the_documents_with_features(explain, booster, frame):
    frame[IDS[:2]].assign(score=booster.predict(frame[MIXED])).to_csv("old.csv", index=False)
    frame[IDS].to_csv("labels.csv", index=False)
    frame[frame["doc_id"] != "d0"].to_csv("features.csv", index=False)
    printed = explain("--baseline", "old.csv", "--qrels", "labels.csv", "--format", "json")
    assert printed.json["diagnosis"]["counts"]["n_lost"] == 0
    assert "60 rows of old have no features" in printed.err


def test_an_export_must_rank_like_its_source(explain, booster, model_file, frame, tmp_path):
    export = ("--model", to_onnx(booster, tmp_path / "ranker.onnx"), "--repeats", 1)
    assert (
        "ranks 0 of 60 queries differently" in explain(*export, "--exported-from", model_file).err
    )
    train_lightgbm(frame, trees=2).save_model("other.txt")
    assert explain(*export, "--exported-from", "other.txt").code == 3


def test_a_dead_feature_is_reported(explain, frame):
    frame.assign(price=None).to_csv("features.csv", index=False)
    assert "null throughout features.csv: price" in explain().err


def test_a_pickle_needs_its_flag(explain, frame, tmp_path):
    model = LinearRegression().fit(frame[NUMERIC[:1]], frame["relevance"])
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert explain("--model", "model.pkl").code == 2
    assert explain("--model", "model.pkl", "--allow-pickle").code == 0


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("--model", "absent.txt"), 3, "no such model file"),
        (("--model", "features.csv"), 3, "cannot be read as a model"),
        (("--features", "absent.csv"), 3, "no such file"),
        (("--metric", "ndgc@10"), 2, "ndcg"),
        (("--repeats", 0), 2, "repeats"),
        (("--top-worst", -1), 2, "top"),
        (("--report", "page.pdf"), 2, ".html"),
        (("--within", "device=tv"), 2, "needs a baseline"),
        (("--baseline", "x", "--within", "tv"), 2, "COLUMN=VALUE"),
        (("--pair", "q000", "d0", "d1", "--top-worst", 1), 2, "stands alone"),
    ],
    ids=str,
)
def test_mistakes_get_a_message_and_an_exit_code(explain, words, code, message):
    printed = explain(*words)
    assert (printed.code, printed.out) == (code, "")
    assert message in printed.err
