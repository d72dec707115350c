"""Intervals from aggregates, against the impressions themselves and against repeated logs."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import ranklens_pipeline as rl
from ranklens_pipeline.metrics import ranked
from tests.offpolicy.worlds import World, errors, row

TRUE_CURVE = rl.Propensity.power(1)


@pytest.mark.parametrize("users", ["independent", "keen or idle", "click once"])
@pytest.mark.parametrize("n_queries", [5, 2000])
def test_the_ips_interval_is_that_of_the_sums_per_impression(users, n_queries):
    world = World(n_queries, 10)
    old, new = world.ranker(1), world.ranker(0.5)
    click_model = "cascade" if users == "click once" else "position"
    log = world.log(old, 4000, eta=0.3, click_model=click_model).to_pandas()
    if users == "keen or idle":
        log["reward"] *= log["impression_id"].astype(int) % 3 == 0
    rows = log.merge(ranked(new).to_pandas(), on=["query_id", "doc_id"])
    rows["gain"] = rows["reward"] * rows["position"] ** 0.3 / np.log2(1 + rows["rank"])
    sums = rows.groupby("impression_id")["gain"].sum()

    ips = row(rl.estimate(log, new, rl.Propensity.power(0.3), estimators="ips"), "ips")
    assert ips["value"] == pytest.approx(sums.mean())
    assert ips["ci_high"] - ips["value"] == pytest.approx(1.96 * stats.sem(sums), rel=0.05)


def test_expected_rewards_give_exactly_the_true_value():
    """The estimator is linear in the rewards, so this shows that it has no bias at all."""
    world = World()
    old, new = world.ranker(1), world.ranker(0.5)
    simulation = world.log([old, world.ranker(2)], 1500, shares=[4, 1])
    log = simulation.to_pandas().merge(world.truth.to_pandas())
    log["reward"] = log["attractiveness"] / log["position"]
    shares = log["query_id"].value_counts(normalize=True).rename("share").reset_index()
    truth = replace(simulation, traffic=pa.table(shares)).true_value(new, shown_only=True)
    result = rl.estimate(log, new, TRUE_CURVE, allow_degenerate=True)
    assert row(result, "policy_aware")["value"] == pytest.approx(truth, rel=1e-12)


def assert_sound(found, name):
    """Over 100 logs, 88 or more intervals cover in all but one run of 500."""
    for column in ("value", "delta"):
        error, covered, _ = found[name, column]
        assert abs(error.mean()) < 3 * stats.sem(error)
        assert covered.mean() >= 0.88


def test_with_two_loggers_and_cut_lists_only_ips_is_biased():
    world = World(20)
    old, new = world.ranker(1), world.ranker(0.5)
    logs = world.logs([old, world.ranker(2)], 100, 1000)
    found = errors(logs, new, old, TRUE_CURVE, ["ips", "policy_aware", "dr"])
    assert_sound(found, "policy_aware")
    assert_sound(found, "dr")
    assert found["ips", "value"][1].mean() < 0.5


def test_the_cascade_estimator_is_sound_on_cascade_logs():
    world = World(10, 10)
    old, new = world.ranker(1), world.ranker(0.5)
    logs = world.logs(old, 100, 1000, click_model="cascade", continuation=0.3, explore=0.5)
    assert_sound(errors(logs, new, old, rl.Propensity.cascade(), ["cascade"]), "cascade")


def test_features_halve_the_squared_error():
    world = World(300, 30, skew=0.5)
    old, new = world.ranker(1.5), world.ranker(0.5)
    logs = world.logs(old, 25, 1000, depth=30, jitter=3, eta=1.5)
    found = errors(logs, new, old, rl.Propensity.power(1.5), ["ips", "dr"], world.features)
    assert np.mean(found["dr", "delta"][0] ** 2) < 0.5 * np.mean(found["ips", "delta"][0] ** 2)


def test_features_of_other_documents_are_an_error():
    world = World(60)
    features = world.features.set_column(0, "query_id", world.features["doc_id"][::-1])
    with pytest.raises(rl.DataError, match="describe no logged document"):
        rl.estimate(
            world.log(world.ranker(1), 2000), world.ranker(0), features=features.slice(0, 100)
        )
