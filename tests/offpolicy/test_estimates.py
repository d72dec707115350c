import math

import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.events import click_statistics
from tests.offpolicy.worlds import SECOND, World, log_of, row, run_of

HALVING = rl.Propensity.from_table([1, 0.5, 0.25])
LOG = log_of(("q", "a* b"), ("q", "a b*"), ("q", "b* a"), ("q", "a b"))


def test_each_estimator_by_hand():
    result = rl.estimate(LOG, run_of(q="b a"), HALVING)
    weights = np.array([SECOND / 1, 1 / 0.5, 1 / 1])
    assert row(result, "ips")["value"] == pytest.approx(weights.sum() / 4)
    assert row(result, "ips")["ess"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert row(result, "snips")["value"] == pytest.approx(weights.sum() / (1 + 2 + 1))
    # b was examined 0.5 + 0.5 + 1 + 0.5 times, and a 1 + 1 + 0.5 + 1 times.
    assert row(result, "policy_aware")["value"] == pytest.approx(2 / 2.5 + SECOND / 3.5)
    assert row(result, "dr")["value"] == pytest.approx(2 / 2.5 + SECOND / 3.5)
    assert row(result, "ips")["support"] == 1
    assert "with a baseline" in result.evidence.refusal


def test_a_note_says_when_ips_is_biased():
    assert "biased" not in repr(rl.estimate(LOG, run_of(q="b a"), HALVING))
    cut = rl.estimate(log_of(("q", "a*"), ("q", "b*")), run_of(q="a"), HALVING)
    assert (row(cut, "ips")["value"], row(cut, "policy_aware")["value"]) == (0.5, 1)
    assert "in only 50% of their queries' lists" in " ".join(cut.notes)


def test_top_k_discount_and_graded_rewards():
    log = log_of(("q", "a* b***"), ("q", "a b"))
    result = rl.estimate(log, run_of(q="b a"), HALVING, discount="top@1")
    assert row(result, "ips")["value"] == pytest.approx(3 / 0.5 / 2)


def test_the_difference_is_paired():
    same = rl.estimate(LOG, run_of(q="b a"), HALVING, baseline=run_of(q="b a"))
    assert {(r["delta"], r["delta_ci_low"], r["delta_ci_high"]) for r in same.rows} == {(0, 0, 0)}
    ips = row(rl.estimate(LOG, run_of(q="b a"), HALVING, baseline=run_of(q="a b")), "ips")
    assert ips["baseline"] == pytest.approx((1 + 2 * SECOND + SECOND) / 4)
    assert ips["delta"] == pytest.approx(ips["value"] - ips["baseline"])


def test_clipping_caps_the_weight_and_is_counted():
    result = rl.estimate(LOG, run_of(q="b a"), HALVING, clip=1.5)
    assert row(result, "ips")["value"] == pytest.approx((SECOND + 1.5 + 1) / 4)
    assert (row(result, "ips")["n_clipped"], result.counts["clipped"]) == (1, 1)
    assert row(result, "policy_aware")["value"] == pytest.approx(2 * 1.5 / 4 + SECOND / 3.5)
    assert row(result, "dr")["value"] > row(result, "policy_aware")["value"]


def test_rows_below_the_propensities_are_counted_and_left_out():
    result = rl.estimate(LOG, run_of(q="b a"), rl.Propensity.power(1, depth=1))
    assert row(result, "ips")["value"] == pytest.approx((SECOND + 1) / 4)
    assert result.counts["rows_too_deep"] == 4


def test_no_overlap_is_not_estimable():
    result = rl.estimate(log_of(*[("q", "a*")] * 5), run_of(q="b"), HALVING)
    assert {(r["value"], r["ci_low"], r["support"]) for r in result.rows} == {(None, None, 0)}
    assert set(result.sensitivity["value"].to_pylist()) == {None}
    assert "not estimable" in repr(result)


def test_support_is_weighted_by_discount_and_traffic():
    log = log_of(*[("q", "a* b")] * 9, ("r", "a*"))
    result = rl.estimate(log, run_of(q="a b", r="a new"), HALVING)
    assert row(result, "ips")["support"] == pytest.approx(1 - SECOND / (10 * (1 + SECOND)))
    strict = rl.estimate(log, run_of(q="a b", r="a new"), HALVING, limits=Limits(min_support=0.99))
    assert row(strict, "ips")["value"] is None


def test_a_log_without_rewards_claims_no_certainty():
    result = rl.estimate(log_of(*[("q", "a b")] * 3), run_of(q="a b"), HALVING)
    assert {r["ci_high"] for r in result.rows} == {None}


def test_unanswered_queries():
    log = log_of(("q", "a*"), ("r", "a*"), ("s", "a*"), ("s", "a*"))
    alone = rl.estimate(log, run_of(q="a"), HALVING)
    assert row(alone, "ips")["value"] == 1
    assert (alone.counts["queries_skipped"], alone.counts["impressions_skipped"]) == (2, 3)
    # The candidate loses the query that it lacks, and wins nothing where the baseline is silent.
    paired = row(
        rl.estimate(log, run_of(q="a", s="a"), HALVING, baseline=run_of(q="a", r="a")), "ips"
    )
    assert (paired["n_queries"], paired["baseline"], paired["delta"]) == (2, 1, -0.5)


def test_ids_that_do_not_join_are_shown():
    with pytest.raises(rl.DataError, match=r"share no query.*'Q'.*'q'"):
        rl.estimate(LOG, run_of(Q="a"), HALVING)


def test_seeds_are_averaged():
    seeds = [run_of(q="a b"), run_of(q="b a")]
    each = [row(rl.estimate(LOG, seed, HALVING), "ips")["value"] for seed in seeds]
    assert row(rl.estimate(LOG, seeds, HALVING), "ips")["value"] == pytest.approx(np.mean(each))


def test_a_list_for_one_device_meets_that_devices_impressions():
    log = log_of(("q", "a* b"), ("q", "a* b")).append_column("device", [["tv"] * 2 + ["pc"] * 2])
    lists = {"query_id": ["q"] * 4, "doc_id": [*"abba"], "device": ["tv", "tv", "pc", "pc"]}
    table = pa.table({**lists, "list_id": [1, 1, 2, 2]})
    for run in (table, rl.run(table, segments="device")):
        result = rl.estimate(
            log.append_column("os", [["x"] * 4]), run, HALVING, by=["os", "device"]
        )
        assert row(result, "ips", device="tv")["value"] == 1
        assert row(result, "ips", device="pc")["value"] == pytest.approx(SECOND)
    without_devices = rl.estimate(log.drop_columns("device"), run, HALVING)
    assert row(without_devices, "ips")["value"] == pytest.approx((1 + SECOND) / 2)


@pytest.fixture(scope="module")
def shop():
    world = World()
    old, new = world.ranker(1), world.ranker(0.5)
    log = world.log(old, 4000, depth=15, jitter=2).table
    return log, new, old


def numbers(result):
    return [value for r in result.rows for value in r.values() if isinstance(value, float)]


def test_segments_come_from_the_log_or_the_queries(shop):
    log, new, old = shop
    device = np.where(log["impression_id"].cast(pa.int64()).to_numpy() % 3, "pc", "tv")
    queries = {"query_id": [*map(str, range(20))], "kind": ["even", "odd"] * 10}
    options = {"propensity": rl.Propensity.power(1), "baseline": old}
    cuts = ["device", "kind", ["device", "kind"]]
    cut = rl.estimate(
        log.append_column("device", [device]), new, by=cuts, queries=pa.table(queries), **options
    )

    is_odd = np.isin(log["query_id"].to_numpy(), queries["query_id"][1::2])
    for segment, rows in [
        ({}, np.full(len(log), True)),
        ({"device": "tv"}, device == "tv"),
        ({"kind": "odd"}, is_odd),
        ({"kind": "(none)"}, ~np.isin(log["query_id"].to_numpy(), queries["query_id"])),
        ({"device": "pc", "kind": "odd"}, is_odd & (device == "pc")),
    ]:
        for alone in rl.estimate(log.filter(rows), new, **options).rows:
            part = row(cut, alone["estimator"], **segment)
            for column in ("value", "delta", "ess", "support", "n_queries", "n_impressions"):
                assert part[column] == pytest.approx(alone[column])
            assert part["ci_high"] == pytest.approx(alone["ci_high"], rel=0.01)


def test_an_unknown_segment_column_is_named(shop):
    with pytest.raises(rl.DataError, match="'device'"):
        rl.estimate(*shop[:2], HALVING, by="device")


def test_row_order_and_daily_aggregates_change_nothing(shop):
    log, new, old = shop
    expected = numbers(rl.estimate(log, new, baseline=old))
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    days = [click_statistics(log.slice(start, 15_000)) for start in range(0, len(log), 15_000)]
    for same in (shuffled, days[0].combine(days)):
        assert numbers(rl.estimate(same, new, baseline=old)) == pytest.approx(expected)


def test_sensitivity_is_what_a_rerun_gives(shop):
    log, new, old = shop
    statistics, given = click_statistics(log), rl.Propensity.power(1)
    result = rl.estimate(statistics, new, given, baseline=old)
    for setting, propensity, clip in [("3", given, 3), ("eta 0.7", rl.Propensity.power(0.7), None)]:
        rerun = rl.estimate(statistics, new, propensity, baseline=old, clip=clip)
        rows = [r for r in result.sensitivity.to_pylist() if r["setting"] == setting]
        assert len(rows) == 4
        for own in rows:
            for column in ("value", "delta", "ess"):
                assert own[column] == pytest.approx(row(rerun, own["estimator"])[column])


def test_the_weight_histogram_by_hand():
    bins = rl.estimate(LOG, run_of(q="b a"), HALVING, estimators="ips").weights.to_pydict()
    assert (bins["low"], bins["high"], bins["n_rows"]) == ([0.5, 1, 2], [1, 2, 4], [1, 1, 1])
    assert bins["weight_share"] == pytest.approx(np.array([SECOND, 1, 2]) / (3 + SECOND))


def failed(result):
    return {check.name for check in result.checks if not check.passed}


@pytest.mark.parametrize(
    ("n_light", "rare", "expected"),
    [
        (99, 0.1, set()),
        (99, 0.05, {"weights_largest_share"}),
        (99, 0.002, {"weights_largest_share", "weights_effective_sample"}),
        (98, 0.002, set()),
    ],
)
def test_one_heavy_weight(n_light, rare, expected):
    log = log_of(*[("q", "a* b")] * n_light, ("r", "a b*"))
    arguments = log, run_of(q="a", r="b"), rl.Propensity.from_table([1, rare])
    assert failed(rl.estimate(*arguments, allow_degenerate=True)) == expected
    assert not failed(rl.estimate(*arguments, clip=5))
    if expected:
        with pytest.raises(rl.DataError, match="largest weight"):
            rl.estimate(*arguments)


def test_a_tiny_propensity_fails_only_where_the_log_reaches_it():
    with pytest.raises(rl.DataError, match="position 2"):
        rl.estimate(LOG, run_of(q="a b"), rl.Propensity.from_table([1, 1e-4]), clip=2)
    assert not failed(rl.estimate(LOG, run_of(q="a b"), rl.Propensity.from_table([1, 0.5, 1e-4])))


@pytest.mark.parametrize(
    "options",
    [
        {"clip": 0},
        {"clip": math.nan},
        {"discount": "dcg"},
        {"estimators": "cascade"},
        {"propensity": 1.0},
    ],
)
def test_senseless_options(options):
    with pytest.raises(rl.UsageError):
        rl.estimate(LOG, run_of(q="a"), **{"propensity": HALVING, **options})


def test_a_misspelt_option_is_refused():
    statistics = click_statistics(log_of(("q", "a* b")))
    with pytest.raises(rl.UsageError, match="no option 'basline'"):
        rl.estimate(statistics, run_of(q="a b"), rl.Propensity.power(1), basline="old.trec")
