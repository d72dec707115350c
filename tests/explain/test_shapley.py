import numpy as np
import pytest
from numpy.testing import assert_allclose

import ranklens_pipeline as rl
from ranklens_pipeline import UsageError
from tests.explain.data import IDS, MIXED, train_lightgbm, wide
from tests.explain.oracles import assert_shapley_is_exact


def names(frame):
    return [column for column in frame if column not in IDS]


def by_feature(pair, column, features):
    return pair.to_pandas().set_index("feature")[column][features].to_numpy()


def test_trees_equal_brute_force_with_categories_and_gaps(booster, frame):
    rows = [(12 * query, 12 * query + 1) for query in range(12)]
    assert_shapley_is_exact(booster, booster.predict, frame, MIXED, rows=rows)


def test_trees_and_functions_equal_brute_force_at_12_features():
    frame = wide(12)
    booster = train_lightgbm(frame, names(frame), num_leaves=31)
    assert_shapley_is_exact(booster, booster.predict, frame, names(frame))

    def tangled(x):
        return np.sin(x["x0"] * x["x1"] * x["x2"]) + x.max(axis=1) * x["x11"]

    assert_shapley_is_exact(tangled, tangled, frame, names(frame))


def test_at_136_features_values_sum_to_the_difference_and_sampling_finds_the_exact_ones():
    frame = wide(136)
    columns = names(frame)
    booster = train_lightgbm(frame, columns)
    a, b = booster.predict(frame[columns][:2])
    exact = rl.explainer(booster, frame).pair("q000", "d0", "d1")
    sampled = rl.explainer(lambda x: booster.predict(x), frame).pair("q000", "d0", "d1")
    for pair in (exact, sampled):
        assert (pair.score_a, pair.score_b) == (a, b)
        assert_allclose(by_feature(pair, "contribution", columns).sum(), b - a, atol=1e-9, rtol=0)
    errors = by_feature(sampled, "std_error", columns)
    misses = by_feature(sampled, "contribution", columns) - by_feature(
        exact, "contribution", columns
    )
    assert errors.any()
    assert not by_feature(exact, "std_error", columns).any()
    assert (np.abs(misses) <= 4 * errors + 1e-9).all()


@pytest.mark.parametrize("width", [1, 5, 136])
def test_a_linear_model_gives_weight_times_difference(width):
    frame = wide(max(width, 2))
    columns = names(frame)[:width]
    weights = np.random.default_rng(0).normal(size=width)
    pair = rl.explainer(lambda x: x @ weights + 3, frame[[*IDS, *columns]]).pair("q000", "d0", "d1")
    expected = weights * (frame[columns].iloc[1] - frame[columns].iloc[0])
    assert_allclose(by_feature(pair, "contribution", columns), expected, atol=1e-12)


def test_only_the_features_that_differ_count_towards_the_exact_limit():
    frame = wide(40)
    frame.loc[1, "x3":"x39"] = frame.loc[0, "x3":"x39"]
    frame.loc[:1, ["x0", "x1", "x2"]] = [[0, 0, 0], [1, 2, 3]]
    pair = rl.explainer(lambda x: x["x0"] * x["x1"] * x["x2"], frame).pair("q000", "d0", "d1")
    assert_allclose(pair.table["contribution"], [2, 2, 2] + [0] * 37)


@pytest.mark.parametrize("as_function", [False, True])
def test_a_document_against_itself(booster, frame, as_function):
    model = (lambda x: x["match"]) if as_function else booster
    assert not rl.explainer(model, frame).pair("q001", "d1", "d1").to_pandas()["contribution"].any()


def test_values_are_shown_as_given_and_ids_are_checked(booster, frame):
    frame["query_id"] = frame["query_id"].str[1:].astype(int)
    frame.loc[:1, ["brand", "price"]] = [["zed", np.nan], ["acme", 2.5]]
    explainer = rl.explainer(booster, frame)
    rows = {
        row["feature"]: (row["value_a"], row["value_b"])
        for row in explainer.pair(0, "d0", "d1").rows
    }
    assert (rows["brand"], rows["price"]) == (("zed", "acme"), (None, "2.5"))
    with pytest.raises(UsageError, match="query '0' has no document 'd99'"):
        explainer.pair(0, "d0", "d99")
    with pytest.raises(UsageError, match="query '' has no document"):
        explainer.pair("", "d0", "d1")
