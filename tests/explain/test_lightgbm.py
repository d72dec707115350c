import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranklens_pipeline import DataError, UsageError
from ranklens_pipeline.explain import load_model, model_run
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs.features import features
from tests.explain.data import IDS, MIXED, NUMERIC, sizes, train_lightgbm
from tests.explain.oracles import assert_walk_equals_library, scores_of


def test_features_are_matched_by_name(booster, frame):
    reordered = frame[[*MIXED[::-1], *IDS]].assign(unrelated="x")
    assert_array_equal(scores_of(booster, reordered), booster.predict(frame[MIXED]))


def test_a_missing_feature_is_named(booster, frame):
    with pytest.raises(DataError, match=r"lacks 1 .*: price\. Did you mean 'prize'"):
        model_run(booster, frame.rename(columns={"price": "prize"}))


def test_names_with_spaces_or_another_case_match(frame):
    frame = frame.rename(columns={"match": "title match"})
    booster = train_lightgbm(frame, ["title match", "price"])
    expected = booster.predict(frame[["title match", "price"]])
    assert_array_equal(scores_of(booster, frame.rename(columns={"price": "Price"})), expected)


@pytest.mark.parametrize("form", ["frame", "parquet", "csv", "other levels"])
def test_categories_score_as_in_the_training_frame(booster, model_file, frame, tmp_path, form):
    expected, source = booster.predict(frame[MIXED]), tmp_path / f"features.{form}"
    if form == "parquet":
        frame.to_parquet(source)
    elif form == "csv":
        frame.to_csv(source, index=False)
    elif form == "frame":
        source = frame
    else:
        source = frame.assign(size=pd.Categorical(frame["size"].astype(float), [30.0, 10.0, 20.0]))
    assert_array_equal(scores_of(model_file, source, frame), expected)


def test_files_may_each_have_their_own_categories(booster, frame, tmp_path):
    for number, rows in frame.groupby(frame["brand"] == "zed"):
        rows["brand"] = rows["brand"].cat.remove_unused_categories()
        rows.to_parquet(tmp_path / f"{number}.parquet")
    assert_array_equal(scores_of(booster, tmp_path, frame), booster.predict(frame[MIXED]))
    assert_array_equal(
        scores_of(lambda x: x["brand"] == "mole", tmp_path, frame), frame["brand"] == "mole"
    )


def test_an_unseen_category_is_missing(booster, frame):
    frame["brand"] = frame["brand"].cat.rename_categories({"zed": "new"})
    assert_array_equal(scores_of(booster, frame), booster.predict(frame[MIXED]))


def test_ordered_categories_are_found_by_their_type_or_refused(frame):
    frame["size"] = frame["size"].cat.as_ordered()
    booster = train_lightgbm(frame)
    assert_array_equal(scores_of(booster, frame), booster.predict(frame[MIXED]))
    with pytest.raises(DataError, match="2 pandas category columns"):
        model_run(booster, frame.astype({"size": int}))


def test_an_ordered_category_is_not_confused_with_declared_integers(frame):
    frame = frame.assign(size=frame["size"].cat.as_ordered(), stock=frame["stock"] + 2)
    booster = train_lightgbm(frame, ["match", "stock", "size"], categorical=["stock"])
    assert_array_equal(
        scores_of(booster, frame), booster.predict(frame[["match", "stock", "size"]])
    )


def test_text_in_a_numeric_feature_names_its_row(booster, frame, tmp_path):
    frame = frame.astype({"price": object})
    frame.loc[4, "price"] = "cheap"
    frame.to_csv(tmp_path / "features.csv", index=False)
    with pytest.raises(DataError, match="column 'price', row 5: 'cheap' is not a number"):
        model_run(booster, tmp_path / "features.csv")


def test_a_model_without_names_takes_columns_in_order_or_refuses(frame):
    booster = train_lightgbm(frame, NUMERIC, unnamed=True)
    expected = booster.predict(frame[NUMERIC].to_numpy())
    assert_array_equal(scores_of(booster, frame[[*IDS, *NUMERIC]].assign(device="tv")), expected)
    with pytest.raises(DataError, match="takes 4 features and has no names"):
        model_run(booster, frame[[*IDS, *NUMERIC]].assign(extra=1.0))


def test_a_model_trained_on_a_letor_file_keeps_its_empty_first_column(frame, tmp_path):
    rows = frame[NUMERIC].fillna(0)
    lines = (
        f"{grade} qid:{query} "
        + " ".join(f"{i}:{x!r}" for i, x in enumerate(row, 1))
        + f" # {doc}\n"
        for (query, doc, grade), row in zip(frame[IDS].values, rows.values.tolist(), strict=True)
    )
    (tmp_path / "test.txt").write_text("".join(lines))
    padded = frame[IDS].assign(empty=0.0).join(rows)
    booster = train_lightgbm(padded, ["empty", *NUMERIC], unnamed=True)
    expected = booster.predict(padded[["empty", *NUMERIC]].to_numpy())
    assert_array_equal(scores_of(booster, tmp_path / "test.txt", frame), expected)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_windows_line_ends_give_the_same_scores(booster, model_file, frame, start):
    model_file.write_bytes(start + model_file.read_bytes().replace(b"\n", b"\r\n"))
    assert_array_equal(scores_of(model_file, frame), booster.predict(frame[MIXED]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting": "dart"},
        {"boosting": "rf", "objective": "l2", "bagging_fraction": 0.5, "bagging_freq": 1},
    ],
    ids=str,
)
def test_every_way_to_split_is_walked_as_lightgbm_does(frame, settings):
    booster = train_lightgbm(frame, **settings)
    frame.loc[::7, "match"] = np.nan  # which training never saw
    frame.loc[::11, "price"] = np.inf
    frame.loc[::13, "price"] = -np.inf
    assert_allclose(scores_of(booster, frame), booster.predict(frame[MIXED]), atol=1e-12)
    assert_walk_equals_library(booster, frame)
    assert_walk_equals_library(booster, frame, [[0, 2, 3], [1]])


def test_integer_categories_are_walked_as_lightgbm_does(frame):
    frame["code"] = frame["brand"].cat.codes * 40.0
    booster = train_lightgbm(
        frame.assign(code=frame["code"].clip(0)), ["match", "code"], categorical=["code"]
    )
    frame.loc[::5, "code"] += 0.5
    frame.loc[::9, "code"] = np.nan
    assert_array_equal(scores_of(booster, frame), booster.predict(frame[["match", "code"]]))
    assert_walk_equals_library(booster, frame)


def test_linear_trees_score_by_the_plain_path(frame):
    booster = train_lightgbm(frame, NUMERIC, linear_tree=True, objective="l2")
    assert_array_equal(scores_of(booster, frame), booster.predict(frame[NUMERIC]))
    assert Scorer(booster, features(frame)).forest is None


def test_a_model_that_never_split_gives_its_constant(frame):
    booster = train_lightgbm(frame, NUMERIC, objective="l2", min_gain_to_split=1e9)
    assert_allclose(scores_of(booster, frame), frame["relevance"].mean())


def test_a_subclass_is_recognised_unless_it_predicts_otherwise(frame):
    class Ours(lightgbm.LGBMRanker):
        pass

    class Penalised(lightgbm.LGBMRanker):
        def predict(self, rows):
            return super().predict(rows) - rows["noise"]

    for kind, has_trees in ((Ours, True), (Penalised, False)):
        model = kind(n_estimators=5, n_jobs=1, verbose=-1)
        model.fit(frame[MIXED], frame["relevance"], group=sizes(frame))
        assert_array_equal(scores_of(model, frame), model.predict(frame[MIXED]))
        assert (Scorer(model, features(frame)).forest is not None) == has_trees


def test_unusable_objects_are_refused(frame):
    with pytest.raises(UsageError, match="several scores per document"):
        model_run(train_lightgbm(frame, objective="multiclass", num_class=4, trees=1), frame)
    with pytest.raises(UsageError, match="LGBMRanker cannot be used"):
        model_run(lightgbm.LGBMRanker(), frame)
    with pytest.raises(UsageError, match="no known model"):
        model_run(42, frame)


def test_a_file_from_2017_scores_as_its_trees_read(public_data):
    table = features(public_data / "mslr-sample" / "msn1.fold1.test.5k.txt.gz")
    x = table.table.to_pandas()
    first = np.select(
        [x["56"] <= 0.0036310000577941537, x["135"] <= 206], [-0.0371788, -0.0001571], 0.0306655
    )
    second = np.select(
        [x["134"] > 0, x["49"] <= 0.2330314964056015], [0.0343262, -0.0045894], 0.0179147
    )
    model = load_model(public_data / "mslr-sample" / "LightGBM.model.txt")
    assert_allclose(scores_of(model, table, x), first + second, atol=2e-7)
