import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.config.offpolicy import OffPolicySettings
from ranklens_pipeline.events import click_statistics
from ranklens_pipeline.offpolicy import fit_propensity
from tests.offpolicy.worlds import World, log_of, row, yandex_log

BUMPY = np.array([0.9, 0.6, 0.65, 0.3, 0.2])


def curve(propensity, column="propensity"):
    return propensity.table[column].to_numpy()


def test_given_curves_and_their_range():
    power = rl.Propensity.power(1, depth=3)
    assert curve(power) == pytest.approx([1, 1 / 2, 1 / 3])
    assert list(power.at_ends()) == ["eta 1.3", "eta 0.7"]
    assert curve(power.at_ends()["eta 0.7"]) == pytest.approx([1, 2**-0.7, 3**-0.7])
    table = rl.Propensity.from_table([1, 0.9])
    assert curve(table, "ci_low") == pytest.approx([1, 0.9 * 2**-0.3])
    assert curve(table, "ci_high") == pytest.approx([1, 1])
    assert rl.Propensity.power(1, measured=True).at_ends() == {}


@pytest.mark.parametrize("values", [[], [1, 0], [100, 60], [1, np.nan]])
def test_a_table_holds_probabilities(values):
    with pytest.raises(rl.UsageError):
        rl.Propensity.from_table(values)


def test_harvesting_by_hand():
    # Both documents earn half as much in second place, though a is liked four times as much.
    log = log_of(
        *[("q", "a* b")] * 70, *[("q", "a* b*")] * 10, *[("q", "a b")] * 20,
        *[("q", "b* a*")] * 10, *[("q", "b a*")] * 10, *[("q", "b a")] * 30,
    )  # fmt: skip
    assert curve(rl.Propensity.estimate(log)) == pytest.approx([1, 0.5])


@pytest.fixture(scope="module")
def bumpy():
    world = World(100, 8)
    log = world.log(world.ranker(0.7), 60_000, depth=5, examination=BUMPY, jitter=1.5)
    return click_statistics(log.table), world.features


@pytest.mark.parametrize("method", ["harvest", "em", "regression_em"])
def test_each_method_finds_a_curve_of_any_shape(bumpy, method):
    statistics, features = bumpy
    found = rl.Propensity.estimate(statistics, method=method, features=features)
    truth = BUMPY / BUMPY[0]
    assert curve(found) == pytest.approx(truth, rel=0.05)
    assert all(curve(found, "ci_low") <= truth)
    assert all(truth <= curve(found, "ci_high"))
    assert "estimated" in found.source


def test_harvesting_holds_when_each_query_is_seen_about_twice():
    world = World(15_000, 3, skew=0)
    found = rl.Propensity.estimate(world.log(world.ranker(0.5), 30_000, jitter=2))
    assert curve(found) == pytest.approx([1, 1 / 2, 1 / 3], rel=0.06)


@pytest.mark.parametrize("method", ["harvest", "em", "regression_em"])
def test_a_log_in_which_nothing_moves_is_refused(method):
    world = World()
    log = world.log(world.ranker(1), 2000, jitter=0)
    with pytest.raises(rl.DataError, match="unidentifiable"):
        rl.Propensity.estimate(log, method=method, features=world.features)


def test_a_handful_of_moves_is_refused():
    with pytest.raises(rl.DataError, match="unidentifiable"):
        rl.Propensity.estimate(log_of(("q", "a* b*"), ("q", "b* a*")))


def test_the_curve_ends_where_moves_no_longer_link_to_the_top():
    log = log_of(
        *[("q", docs) for docs in ("a* b* c* d*", "a* b c d", "b* a* d* c*", "b* a d c")] * 30
    )
    found = rl.Propensity.estimate(log)
    assert curve(found) == pytest.approx([1, 0.5])
    assert "identifies 2 positions" in repr(found)


def test_a_difference_between_devices_is_not_a_move():
    log = log_of(*[("q", "a* b*"), ("q", "b* a")] * 50).append_column("device", [[*"1122"] * 50])
    statistics = click_statistics(log, segments=["device"])
    assert "unidentifiable" in fit_propensity(statistics, OffPolicySettings()).refusal


def test_each_segment_gets_its_own_curve_and_uses_it():
    world = World(10, 4)
    old, new = world.ranker(1), world.ranker(0.3)
    logs = {
        device: world.log(old, 20_000, eta=eta, jitter=2)
        for device, eta in [("pc", 0.5), ("tv", 1.5)]
    }
    log = pa.concat_tables(
        own.table.append_column("device", pa.repeat(device, len(own.table)))
        for device, own in logs.items()
    )
    found = rl.Propensity.estimate(log, by="device")
    assert found.curves() == pytest.approx(np.arange(1, 5) ** np.array([[-0.5], [-1.5]]), rel=0.08)
    result = rl.estimate(log, new, found, by="device")
    for device, own in logs.items():
        tv = row(result, "policy_aware", device=device)
        assert tv["ci_low"] < own.true_value(new) < tv["ci_high"]


@pytest.mark.parametrize(
    ("options", "better"),
    [
        ({}, "position"),
        ({"click_model": "cascade"}, "cascade"),
        ({"click_model": "cascade", "continuation": 0.5}, "cascade"),
    ],
)
def test_held_out_likelihood_names_the_model_that_made_the_log(options, better):
    world = World()
    fit = rl.compare_click_models(world.log(world.ranker(1), 10_000, jitter=2, **options))
    assert fit.counts["better"] == better
    assert max(fit.rows, key=lambda own: own["log_likelihood"])["model"] == better


def test_held_out_likelihood_nears_the_entropy_of_the_clicks():
    truth = pa.table({"query_id": ["q", "q"], "doc_id": ["a", "b"], "attractiveness": [0.4, 0.4]})
    log = rl.simulate(truth, {"q": {"a": 2, "b": 1}}, n_impressions=40_000)
    entropy = -np.mean([p * np.log(p) + (1 - p) * np.log(1 - p) for p in (0.4, 0.2)])
    assert rl.compare_click_models(log).rows[0]["log_likelihood"] == pytest.approx(
        -entropy, abs=0.01
    )


def test_examination_falls_down_yandex_result_pages(public_data):
    log = yandex_log(public_data)
    statistics = click_statistics(log, cascade=True)
    assert statistics.counts["impressions"] == 35_064
    found = curve(rl.Propensity.estimate(statistics))
    assert len(found) == 10
    assert found[0] > found[1] > found[4] > found[9] > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"propensity": 1.0}, "write estimate"),
        ({"propensity": {"eta": 1, "table": [1]}}, "not both"),
        ({"propensity": {"table": [1, 0]}}, "greater than 0"),
        ({"propensity": {"measured": True}}, "given curve"),
        ({"propensity": {"eta": 1, "by": "device"}}, "estimated curve"),
        ({"propensity": {"eta": 1}, "click_model": "cascade"}, "takes no propensity"),
        ({"estimators": "cascade"}, "no estimator"),
        ({"discount": "ndcg"}, "discount"),
    ],
)
def test_senseless_settings(given, message):
    with pytest.raises(rl.ConfigError, match=message):
        OffPolicySettings.parse(given)
