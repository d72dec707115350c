import numpy as np
import pandas as pd
import pytest

from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.explain import export_check, feature_checks
from tests.explain.data import IDS, NUMERIC, catalogue, to_onnx, train_lightgbm


def failures(model, frame, **options):
    checks = feature_checks(model, frame, **options)
    return {c.name: ([s["feature"] for s in c.samples], c.blocking) for c in checks if not c.passed}


def test_sound_features_pass(booster, frame):
    frame["stock"] = np.where(frame["stock"] > 0, 1.0, np.nan)
    assert failures(booster, frame.assign(not_read=np.nan)) == {}


def test_a_feature_that_turned_null_or_constant_blocks(booster, frame):
    broken = frame.assign(price=np.nan, match=0.0)
    assert failures(booster, broken) == {
        "null_features": (["price"], True),
        "constant_features": (["match"], True),
    }
    assert failures(booster, broken, may_be_constant=["price", "match"]) == {}


@pytest.mark.parametrize("dead_value", [np.nan, 0.0])
@pytest.mark.parametrize(("n_alive", "warns"), [(30, True), (60, False)])
def test_a_feature_that_died_in_nearly_all_rows_warns(booster, frame, dead_value, n_alive, warns):
    frame.loc[n_alive:, "match"] = dead_value
    assert len(frame) == 720
    assert failures(booster, frame) == (
        {"partly_dead_features": (["match"], False)} if warns else {}
    )


@pytest.mark.parametrize("dead_value", [np.nan, 0.0])
def test_a_feature_that_died_in_one_segment_warns_and_names_it(frame, dead_value):
    devices = np.repeat(["tv", "mobile", "desktop"], [5, 25, 30])
    queries = pd.DataFrame({"query_id": frame["query_id"].unique(), "device": devices})
    frame = frame[[*IDS, "match", "price"]].assign(is_mobile=np.repeat(devices == "mobile", 12) * 1)
    frame.loc[:59, "price"] = dead_value
    assert failures(lambda x: x["match"], frame, queries=queries) == {}

    frame.loc[frame["is_mobile"] == 1, "match"] = dead_value
    shuffled = frame.sample(frac=1, random_state=0)
    checks = feature_checks(lambda x: x["is_mobile"], shuffled, queries=queries)
    (warning,) = (check for check in checks if not check.passed)
    assert not warning.blocking
    assert warning.message.endswith(": match in device=mobile.")


def test_renamed_categories_count_as_null(booster, frame):
    frame["brand"] = frame["brand"].cat.rename_categories(str.upper)
    assert failures(booster, frame) == {"null_features": (["brand"], True)}


def test_a_feature_that_was_constant_in_training_passes(frame):
    frame["bias"] = 1.0
    assert failures(train_lightgbm(frame, ["match", "bias"]), frame) == {}


def test_a_model_that_does_not_weigh_its_features_only_warns_of_constants(frame):
    frame = frame[[*IDS, "match"]].assign(bias=1.0, gone=np.nan)
    assert failures(lambda x: x["match"], frame) == {
        "null_features": (["gone"], True),
        "constant_features": (["bias"], False),
    }


def test_a_faithful_export_passes(booster, frame, tmp_path):
    check = export_check(booster, to_onnx(booster, tmp_path / "ranker.onnx"), frame)
    assert check.passed
    assert "ranks 0 of 60 queries differently" in check.message


def test_an_export_of_another_model_blocks(frame, tmp_path):
    export = to_onnx(train_lightgbm(frame, NUMERIC, trees=3), tmp_path / "ranker.onnx")
    assert blocking_failures([export_check(train_lightgbm(frame, NUMERIC), export, frame)])


@pytest.mark.parametrize("newer_first", [True, False])
def test_a_split_that_float32_loses_is_reported(tmp_path, newer_first):
    frame = catalogue(n_queries=40, n_docs=2)[IDS[:2]]
    is_newer = pd.Series(frame["doc_id"] == ("d0" if newer_first else "d1"))
    frame = frame.assign(relevance=is_newer.astype(int), published=1700000000 + 10 * is_newer)
    booster = train_lightgbm(frame, ["published"], trees=3)
    check = export_check(booster, to_onnx(booster, tmp_path / "ranker.onnx"), frame)
    assert (check.observed, check.passed, check.blocking) == (1, False, True)
    assert "float32" in str(check)
    assert check.samples[0]["query_id"] == "q000"
