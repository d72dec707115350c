import numpy as np
import pandas as pd
import pytest
import pytrec_eval

import ranklens_pipeline as rl
from ranklens_pipeline import demo
from ranklens_pipeline.config.project import load_config


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return demo.write_shop(tmp_path_factory.mktemp("shop"), days=2)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def true_changes(shop):
    """Each candidate's change in nDCG@10 by query, from LightGBM and pytrec_eval alone."""
    import lightgbm

    features = pd.read_parquet(shop.folder / "features.parquet")

    def nested(values):
        table = {}
        for query, doc, value in zip(features.query_id, features.doc_id, values, strict=True):
            table.setdefault(query, {})[doc] = value
        return table

    grades = nested((2 * features.relevance.fillna(0)).astype(int).tolist())
    evaluator = pytrec_eval.RelevanceEvaluator(grades, {"ndcg_cut.10"})
    ndcg = {}
    for path in (shop.folder / "models").rglob("*.txt"):
        model = lightgbm.Booster(model_file=path)
        scores = model.predict(features[model.feature_name()], num_threads=1).tolist()
        ndcg[path.stem] = pd.DataFrame(evaluator.evaluate(nested(scores))).loc["ndcg_cut_10"]
    changes = pd.DataFrame(ndcg).sub(ndcg["production"], axis=0)
    return changes.join(pd.read_csv(shop.folder / "queries.csv", index_col="query_id"))


def test_the_candidates_are_what_their_names_say(shop):
    changes = true_changes(shop)
    by_device = changes.groupby("device")[["better", "mobile_regression"]].mean()
    assert (by_device.better > 0.03).all()
    assert changes.mobile_regression.mean() > 0.01
    assert by_device.mobile_regression["mobile"] < -0.04
    assert (by_device.mobile_regression.drop("mobile") > 0.03).all()
    assert abs(changes.lookalike.mean()) < 0.003
    assert (changes.lookalike != 0).sum() > 100


def test_the_fault_goes_where_it_is_asked_to_and_events_can_be_skipped(tmp_path, shop):
    other = demo.write_shop(
        tmp_path, faulty_feature="delivery_days", faulty_segment=("locale", "en-GB"), events=False
    )
    by_locale = true_changes(other).groupby("locale").mobile_regression.mean()
    assert by_locale["en-GB"] < -0.03 < 0.03 < by_locale.drop("en-GB").min()
    ours, theirs = contents(shop.folder), contents(tmp_path)
    assert {name for name in theirs if theirs[name] != ours[name]} == {
        "models/next/mobile_regression.txt",
        "runs/candidate.trec",
        "ranklens.yaml",
    }
    assert not (tmp_path / "events").exists()
    assert load_config(other.config).events is None


def test_the_seed_decides_every_byte(tmp_path, shop):
    assert contents(demo.write_shop(tmp_path / "same", days=2).folder) == contents(shop.folder)
    other = contents(demo.write_shop(tmp_path / "other", seed=1, events=False).folder)
    assert other["features.parquet"] != contents(shop.folder)["features.parquet"]


def test_events_hold_each_kind_of_dirt_and_still_pass_their_checks(shop):
    settings = load_config(shop.config).events
    events = shop.folder / "events"
    log = rl.impressions_from_events(
        events / "shows", events / "feedback", settings.rewards, window="5min"
    )
    assert log.counts["impressions"] == 2 * 3000
    for dirt in ("duplicate_shows", "no_show", "not_shown", "outside_window", "malformed"):
        assert 0 < log.counts[dirt] < 0.03 * log.counts["matched"]
    assert all(check.passed for check in log.checks)

    top = log.to_pandas().query("position == 1").merge(shop.truth.to_pandas())
    assert np.mean(top.reward > 0) == pytest.approx(top.attractiveness.mean(), abs=0.02)


@pytest.mark.parametrize(
    "options", [{"faulty_feature": "price"}, {"faulty_segment": ("device", "tv")}, {"days": 0}]
)
def test_a_shop_that_cannot_exist_is_refused_before_writing(tmp_path, options):
    with pytest.raises(rl.UsageError, match=next(iter(options))):
        demo.write_shop(tmp_path, **options)
    assert not list(tmp_path.iterdir())
