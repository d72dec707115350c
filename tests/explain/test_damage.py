"""Damaged models and feature files give the right result or a clear error, and never a crash."""

import contextlib
import gzip
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ranklens_pipeline import DataError
from ranklens_pipeline.explain import load_model, model_run
from ranklens_pipeline.explain.models.isolation import try_apart
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.inputs.features import features
from tests.explain.data import IDS, MIXED, NUMERIC, to_onnx, train_lightgbm
from tests.explain.oracles import scores_of

reusing_fixtures = settings(
    max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
LETOR = b"2 qid:7 1:0.5 2:3 # a\n0 qid:7 1:0.25 2:4 # b\n1 qid:8 1:2 2:1e3 # c\n"


def damaged(data, rng):
    start = int(rng.integers(len(data)))
    stop = start + int(rng.choice([1, 1, 8, 200]))
    patch = [b"", rng.bytes(stop - start), b"9" * (stop - start), data[start:stop] * 2, b"-", b"\n"]
    return data[:start] + patch[rng.integers(len(patch))] + data[stop:]


def test_a_cut_lightgbm_file_is_always_refused(model_file):
    whole = model_file.read_bytes().rstrip()
    marks = [whole.index(mark) for mark in (b"Tree=1", b"end of trees", b"parameters:")]
    for size in [*range(0, len(whole), 211), *marks, len(whole) - 1]:
        model_file.write_bytes(whole[:size])
        with pytest.raises(DataError, match=r"ranker\.txt cannot be read as a model"):
            load_model(model_file)


def test_a_file_cut_just_before_its_categories_is_refused(model_file, frame):
    model_file.write_text(model_file.read_text().partition("pandas_categorical")[0])
    with pytest.raises(DataError, match=r"'brand', row 2: .* is not a number"):
        model_run(model_file, frame)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", "0"),
        ("left_child", "99"),
        ("right_child", "-99"),
        ("split_feature", "6"),
        ("split_feature", "-1"),
        ("leaf_value", "inf"),
        ("threshold", "x"),
        ("cat_boundaries", "5"),
        ("num_leaves", "999999999999"),
        ("num_cat", "-1"),
    ],
)
def test_impossible_trees_are_refused(model_file, field, value):
    text = re.sub(r"tree_sizes=.*\n", "", model_file.read_text())
    model_file.write_text(re.sub(rf"(?m)^{field}=\S+", f"{field}={value}", text, count=1))
    with pytest.raises(DataError, match="cannot be read as a model"):
        load_model(model_file)


@pytest.mark.parametrize("linear", [False, True])
def test_a_garbled_lightgbm_file_scores_as_it_reads_or_is_refused(frame, tmp_path, linear):
    booster = train_lightgbm(frame, MIXED, trees=4, linear_tree=linear)
    # Without the sizes of the trees, more damage gets as far as their structure.
    text = re.sub(r"(?m)^(tree_sizes=|\[(?!categorical)).*\n", "", booster.model_to_string())
    rows, rng, n_read = features(frame.head(24)), np.random.default_rng(0), 0
    for _ in range(250):
        (tmp_path / "model.txt").write_bytes(damaged(text.encode(), rng))
        with contextlib.suppress(DataError):
            scorer = Scorer(tmp_path / "model.txt", rows)
            assert np.isfinite(scorer.scores).all()
            if forest := scorer.model.forest():
                rounding = 1e-12 * np.abs(forest.value).max()
                assert_allclose(forest.score(scorer.matrix), scorer.scores, atol=rounding)
            n_read += 1
    assert 0 < n_read < 250


def assert_damage_is_survived(path, frame, *, tries):
    whole, rng, rows, n_refused = path.read_bytes(), np.random.default_rng(0), features(frame), 0
    for size in rng.integers(len(whole) // 2, size=tries // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(DataError, match=path.name):
            load_model(path)
    for _ in range(tries):
        path.write_bytes(damaged(whole, rng))
        try:
            assert model_run(path, rows).table.num_rows == len(frame)
        except DataError:
            n_refused += 1
    assert n_refused > 0


def test_damaged_onnx_files(frame, tmp_path):
    path = to_onnx(train_lightgbm(frame, NUMERIC, trees=3), tmp_path / "model.onnx")
    assert_damage_is_survived(path, frame[[*IDS, *NUMERIC]], tries=60)


@pytest.mark.services
@pytest.mark.parametrize(("suffix", "tries"), [(".json", 2), (".ubj", 6), (".cbm", 6)])
def test_damaged_xgboost_and_catboost_files(frame, tmp_path, suffix, tries):
    import catboost
    import xgboost

    model = xgboost.XGBRegressor(n_estimators=3, max_depth=3)
    if suffix == ".cbm":
        model = catboost.CatBoostRegressor(3, depth=3, verbose=False, allow_writing_files=False)
    model.fit(frame[NUMERIC], frame["relevance"]).save_model(str(tmp_path / f"model{suffix}"))
    assert_damage_is_survived(tmp_path / f"model{suffix}", frame, tries=tries)


@reusing_fixtures
@given(st.integers(0, 2**32))
def test_a_garbled_letor_file_reads_as_written_or_is_refused(tmp_path, seed):
    data = damaged(LETOR, np.random.default_rng(seed))
    (tmp_path / "features.txt").write_bytes(data)
    with contextlib.suppress(DataError):
        found = features(tmp_path / "features.txt").table.to_pylist()
        lines = [
            words
            for line in re.split("[\r\n]", data.decode())
            if (words := line.partition("#")[0].split())
        ]
        for row, (grade, query, *cells) in zip(found, lines, strict=True):
            values = {
                str(int(number)): float(value) for number, value in (c.split(":") for c in cells)
            }
            assert (row.pop("relevance"), row.pop("query_id")) == (float(grade), query[4:])
            assert row == {**dict.fromkeys(row, 0.0), **values, "doc_id": row["doc_id"]}


@reusing_fixtures
@given(st.sampled_from(["csv", "parquet", "csv.gz"]), st.integers(0, 2**32))
def test_a_garbled_table_is_scored_or_refused(booster, trained_on, tmp_path, form, seed):
    rows, path = trained_on.head(24), tmp_path / f"features.{form}"
    data = rows.to_parquet() if form == "parquet" else rows.to_csv(index=False).encode()
    data = gzip.compress(data, mtime=0) if form == "csv.gz" else data
    path.write_bytes(damaged(data, np.random.default_rng(seed)))
    with contextlib.suppress(DataError):
        scores, expected = scores_of(booster, path, rows), booster.predict(rows[MIXED])
        if form == "csv":
            assert np.count_nonzero(scores != expected) <= 4
        elif form == "csv.gz":
            assert_array_equal(scores, expected)


def test_a_crash_in_the_first_reader_is_only_an_error(tmp_path):
    with pytest.raises(ValueError, match="crashes on it"):
        try_apart("import os; os.kill(os.getpid(), 9)", tmp_path)
