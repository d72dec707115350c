"""Every kind of model but LightGBM, really trained, against its own `predict`."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import compose, ensemble, linear_model, pipeline, preprocessing, tree

import ranklens_pipeline as rl
from ranklens_pipeline import DataError, UsageError
from ranklens_pipeline.explain import feature_checks, load_model, model_run
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs.features import features
from tests.explain.data import IDS, MIXED, NUMERIC, sizes, to_onnx, train_lightgbm
from tests.explain.oracles import assert_shapley_is_exact, assert_walk_equals_library, scores_of


def top_feature(model, frame):
    return rl.explainer(model, frame).importance("ndcg@10", repeats=2).rows[0]["feature"]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (tree.DecisionTreeRegressor(max_depth=6), "predict"),
        (ensemble.RandomForestRegressor(4), "predict"),
        (ensemble.ExtraTreesClassifier(4, max_depth=6), "predict_proba"),
        (ensemble.GradientBoostingClassifier(n_estimators=8), "decision_function"),
        (ensemble.HistGradientBoostingRegressor(max_iter=8), "predict"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learn_trees(frame, model, method):
    if isinstance(model, ensemble.GradientBoostingClassifier):
        frame["price"] = frame["price"].fillna(0)
    model.set_params(random_state=0).fit(frame[NUMERIC], frame["relevance"] > 0)

    def predict(rows):
        return getattr(model, method)(rows).reshape(len(rows), -1)[:, -1]

    assert_array_equal(scores_of(model, frame), predict(frame[NUMERIC]))
    assert_walk_equals_library(model, frame)
    assert_shapley_is_exact(model, predict, frame, NUMERIC, rows=[(0, 2), (5, 3)])


def test_trees_under_a_link_function_are_not_taken_for_a_sum(frame):
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5)
    model.fit(frame[NUMERIC], frame["relevance"])
    assert Scorer(model, features(frame)).forest is None
    assert_shapley_is_exact(model, model.predict, frame, NUMERIC)


def test_a_pipeline_gets_its_text_columns(frame):
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["brand", "size"]), remainder="passthrough"
    )
    columns = ["match", "brand", "size"]
    model = pipeline.make_pipeline(encoder, linear_model.Ridge()).fit(
        frame[columns], frame["relevance"]
    )
    assert_allclose(scores_of(model, frame), model.predict(frame[columns]))
    assert_shapley_is_exact(model, model.predict, frame, columns)
    assert top_feature(model, frame) == "match"


def test_a_function_takes_a_frame_or_a_matrix(frame):
    frame["sku"] = 2**60 + np.arange(len(frame))
    by_name = scores_of(lambda x: (x["brand"] == "zed") + x["sku"] % 3, frame)
    assert_array_equal(by_name, (frame["brand"] == "zed") + frame["sku"] % 3)
    by_place = scores_of(lambda x: x[:, 0] - x[:, 2], frame[[*IDS, "brand", *NUMERIC]])
    assert_array_equal(by_place, frame["match"] - frame["stock"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x["price"], r"no finite score for \d+ rows .* query 'q000'"),
        (lambda x: x["absent"], "KeyError.*absent"),
        (lambda x: x[["match", "noise"]], r"shape \(720, 2\)"),
        (lambda x: 1.0, r"shape \(\)"),
        (lambda x: np.ones((len(x), 3)), r"shape \(720, 3\)"),
    ],
)
def test_bad_scores_are_an_error(frame, function, message):
    with pytest.raises(DataError, match=message):
        model_run(function, frame)


def test_a_pickle_is_not_opened_without_permission(frame, tmp_path):
    model = linear_model.LinearRegression().fit(frame[["match"]], frame["relevance"])
    path = tmp_path / "model.pkl"
    path.write_bytes(pickle.dumps(model))
    with pytest.raises(UsageError, match="--allow-pickle"):
        load_model(path)
    for disguise in ("model.txt", "model.onnx", "model"):
        (tmp_path / disguise).write_bytes(path.read_bytes())
        with pytest.raises(DataError, match="cannot be read as a model"):
            load_model(tmp_path / disguise, allow_pickle=True)
    loaded = load_model(path, allow_pickle=True)
    assert_allclose(scores_of(loaded, frame), model.predict(frame[["match"]]))


def test_an_onnx_export_takes_names_and_categories_from_its_source(
    booster, model_file, frame, tmp_path
):
    export = load_model(to_onnx(booster, tmp_path / "ranker.onnx"), source=load_model(model_file))
    reordered = frame[[*IDS, *MIXED[::-1]]]
    assert_allclose(scores_of(export, reordered), booster.predict(frame[MIXED]), atol=1e-5)


def test_an_onnx_export_alone_says_which_columns_it_read(frame, tmp_path):
    export = to_onnx(train_lightgbm(frame, NUMERIC), tmp_path / "ranker.onnx")
    importance = rl.explainer(export, frame.drop(columns="size")).importance(repeats=2)
    assert importance.rows[0]["feature"] == "match"
    assert "read these in order: match, price, stock, noise" in importance.notes[-1]
    (warning,) = (
        check for check in feature_checks(export, frame[[*IDS, *NUMERIC]]) if not check.passed
    )
    assert (warning.name, warning.blocking) == ("named_features", False)


def test_onnx_weights_in_a_second_file_are_refused(frame, tmp_path, monkeypatch):
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["score"])],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.array([[2]], np.float32), "w")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "whole.onnx")
    onnx.save(model, "split.onnx", save_as_external_data=True, size_threshold=0)
    scores = scores_of(load_model("whole.onnx"), frame[[*IDS, "match"]])
    assert_allclose(scores, 2 * frame["match"], atol=1e-5)
    with pytest.raises(rl.DataError, match="weights are in another file"):
        load_model("split.onnx")


def test_an_onnx_export_may_carry_its_feature_names(frame, tmp_path):
    import onnx

    booster = train_lightgbm(frame, NUMERIC)
    graph = onnx.load(to_onnx(booster, tmp_path / "ranker.onnx"))
    graph.metadata_props.add(key="feature_names", value=json.dumps(NUMERIC))
    assert_allclose(
        scores_of(graph, frame[[*IDS, *MIXED[::-1]]]), booster.predict(frame[NUMERIC]), atol=1e-5
    )


@pytest.mark.parametrize("batch", [None, 1, 7])
def test_an_onnx_classifier_with_an_input_per_feature(frame, batch):
    from skl2onnx import convert_sklearn
    from skl2onnx.common import data_types

    frame = frame.dropna().astype({"brand": str, "size": int}).head(50)
    columns = ["brand", "size", "match"]
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["brand"]),
        (preprocessing.OneHotEncoder(), ["size"]),
        remainder="passthrough",
    )
    model = pipeline.make_pipeline(encoder, linear_model.LogisticRegression())
    model.fit(frame[columns], frame["relevance"] > 0)
    kinds = (data_types.StringTensorType, data_types.Int64TensorType, data_types.FloatTensorType)
    inputs = [(name, kind([batch, 1])) for name, kind in zip(columns, kinds, strict=True)]
    graph = convert_sklearn(model, initial_types=inputs)
    assert_allclose(scores_of(graph, frame), model.predict_proba(frame[columns])[:, 1], atol=1e-6)


@pytest.mark.services
@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        (".json", {"max_cat_to_onehot": 1}),
        (".ubj", {}),
        (".json", {"booster": "dart", "rate_drop": 0.3}),
    ],
)
def test_xgboost(frame, tmp_path, suffix, settings):
    import xgboost

    class Ours(xgboost.XGBRanker):
        pass

    model = Ours(n_estimators=10, max_depth=4, enable_categorical=True, n_jobs=1, **settings)
    model.fit(frame[MIXED], frame["relevance"], group=sizes(frame))
    model.save_model(path := tmp_path / f"ranker{suffix}")
    frame[[*MIXED[::-1], *IDS]].to_csv(tmp_path / "features.csv", index=False)
    expected = model.predict(frame[MIXED])
    assert_allclose(scores_of(model, frame), expected, atol=1e-6)
    assert_allclose(scores_of(path, tmp_path / "features.csv", frame), expected, atol=1e-6)
    assert_walk_equals_library(path, frame, atol=1e-5)
    assert_shapley_is_exact(model, model.predict, frame, MIXED, atol=1e-5)
    assert top_feature(path, frame) == "match"


@pytest.mark.services
@pytest.mark.parametrize("missing", [np.nan, -2.0])
def test_xgboost_stops_early_and_takes_other_missing_values(frame, tmp_path, missing):
    import xgboost

    rows, grades = frame[MIXED], frame["relevance"]
    model = xgboost.XGBRegressor(
        early_stopping_rounds=5, learning_rate=0.9, missing=missing, enable_categorical=True
    )
    model.fit(rows[:400], grades[:400], eval_set=[(rows[400:], grades[400:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_allclose(scores_of(model, frame.astype({"size": int})), model.predict(rows), atol=1e-6)
    if np.isnan(missing):
        model.save_model(tmp_path / "model.json")
        loaded = load_model(tmp_path / "model.json")
        assert_allclose(scores_of(loaded, frame), model.predict(rows), atol=1e-6)
        assert_walk_equals_library(loaded, frame, atol=1e-5)


def train_catboost(frame, columns, **settings):
    import catboost

    model = catboost.CatBoostRanker(
        iterations=15, depth=4, thread_count=1, verbose=False, allow_writing_files=False, **settings
    )
    return model.fit(frame[columns], frame["relevance"], group_id=frame["query_id"])


@pytest.mark.services
@pytest.mark.parametrize(
    "settings", [{}, {"nan_mode": "Max"}, {"grow_policy": "Depthwise"}], ids=str
)
def test_catboost(frame, tmp_path, settings):
    model = train_catboost(frame, NUMERIC, **settings)
    model.save_model(str(path := tmp_path / "ranker.cbm"))
    assert_array_equal(scores_of(path, frame), model.predict(frame[NUMERIC]))
    assert_walk_equals_library(path, frame)
    assert_shapley_is_exact(model, model.predict, frame, NUMERIC)
    assert top_feature(path, frame) == "match"


@pytest.mark.services
def test_catboost_with_categories(frame, tmp_path):
    frame = frame.astype({"brand": object, "size": int}).fillna({"brand": "none"})
    model = train_catboost(frame, MIXED, cat_features=["brand", "size"])
    frame.to_csv(tmp_path / "features.csv", index=False)
    assert_array_equal(
        scores_of(model, tmp_path / "features.csv", frame), model.predict(frame[MIXED])
    )
    assert_shapley_is_exact(model, model.predict, frame, MIXED)
    assert top_feature(model, frame) == "match"


@pytest.mark.services
def test_pytorch(frame, tmp_path):
    import torch
    from torch import nn

    torch.manual_seed(0)
    frame = frame[[*IDS, *NUMERIC]].fillna(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 1))
    rows = torch.tensor(frame[NUMERIC].to_numpy(), dtype=torch.float32)
    grades = torch.tensor(frame[["relevance"]].to_numpy(), dtype=torch.float32)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(50):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(rows), grades).backward()
        optimiser.step()

    scores = scores_of(model, frame)
    assert model.training
    assert_allclose(scores, model.eval()(rows).detach().ravel(), atol=1e-6)
    torch.save(model, path := tmp_path / "ranker.pt")
    assert top_feature(load_model(path, allow_pickle=True), frame) == "match"
