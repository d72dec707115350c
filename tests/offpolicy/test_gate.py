"""The clicks-only gate, from aggregates to a verdict."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.checks import blocking_failures
from ranklens_pipeline.config.offpolicy import Limits
from ranklens_pipeline.events import click_statistics
from tests.offpolicy.worlds import (
    SECOND,
    World,
    for_gate,
    hiding_the_best,
    log_of,
    misleading_pair,
    run_of,
    top,
)

MEASURED = {"table": [1, 0.5], "measured": True}


def verdict(*arguments, **options):
    return rl.decide(rewards=for_gate(*arguments, **options).evidence).verdict


@pytest.fixture(scope="module")
def shop():
    world = World(40)
    old = world.ranker(1)
    log = world.log(old, 30_000, jitter=2, explore=0.1).table
    return world, old, log, click_statistics(log, cascade=True)


@pytest.mark.parametrize("propensity", ["estimate", {"eta": 1}, {"eta": 1, "measured": True}])
def test_a_better_ranker_ships_and_a_worse_one_is_blocked(shop, propensity):
    world, old, _, statistics = shop
    assert verdict(statistics, old, world.ranker(0), propensity=propensity) == "ship"
    assert verdict(statistics, old, world.ranker(10), propensity=propensity) == "block"


def test_harm_in_one_segment_of_the_queries_blocks(shop):
    world, old, _, statistics = shop
    is_rare = np.asarray(world.pairs["query_id"].cast(pa.int64())) >= 30
    new = world.table(score=np.where(is_rare, -world.quality, world.quality))
    queries = pa.table({"query_id": np.arange(40), "kind": ["common"] * 30 + ["rare"] * 10})
    assert verdict(statistics, old, new) == "ship"
    decision = rl.decide(
        rewards=for_gate(statistics, old, new, by="kind", queries=queries).evidence
    )
    assert (decision.verdict, decision.worst.segment) == ("block", '{"kind": "rare"}')


def test_a_wrong_eta_does_not_ship_a_worse_ranker():
    world, old, new = misleading_pair()
    log = world.log(old, 40_000, eta=0.7, jitter=0)
    assert log.true_value(new) < 0.98 * log.true_value(old)
    statistics = click_statistics(log.table, cascade=True)
    assert verdict(statistics, old, new, propensity={"eta": 1, "measured": True}) == "ship"
    assert verdict(statistics, old, new, propensity={"eta": 1}) == "inconclusive"


def test_a_ranker_is_not_blocked_for_documents_that_were_never_shown():
    world, old, new = hiding_the_best()
    log = world.log(top(old, 10), 20_000)
    assert log.true_value(new) > log.true_value(old)
    estimates = for_gate(click_statistics(log.table), old, new)
    assert max(estimates.evidence.table["delta"].to_pylist()) < -0.1
    assert rl.decide(rewards=estimates.evidence).verdict == "inconclusive"


def test_unshown_documents_by_hand():
    statistics = click_statistics(
        log_of(("q", "a* b"), ("q", "a b"), ("q", "a* b*"), ("q", "a* b"))
    )
    a, b = 3 / 4, 1 / 2

    def bounds(old, new):
        estimates = for_gate(statistics, run_of(q=old), run_of(q=new), propensity=MEASURED)
        (only,) = estimates.evidence.table.to_pylist()
        return only["delta_worst"], only["delta"], only["delta_best"]

    seen = -a + SECOND * (a - b)
    assert bounds("a b", "x a") == pytest.approx((seen, seen, seen + a))
    assert bounds("x a", "a b") == pytest.approx((-seen - a, -seen, -seen))
    assert bounds("x a", "x b") == pytest.approx((SECOND * (b - a),) * 3)


def test_a_document_shown_once_without_a_click_is_not_known_to_be_bad():
    world, old, new = hiding_the_best()
    log = world.log(top(old, 10), 20_000).table.drop_columns("ranker")
    glimpses = top(new, 1).table.to_pandas().assign(position=10, reward=0.0)
    glimpses = pa.table(glimpses.assign(impression_id="x" + glimpses["query_id"]))
    statistics = click_statistics(
        pa.concat_tables([log, glimpses.select(log.column_names).cast(log.schema)])
    )
    estimates = for_gate(statistics, old, new)
    assert estimates.evidence.table["support"].to_pylist() == [1, 1]
    assert rl.decide(rewards=estimates.evidence).verdict == "inconclusive"


def test_unidentifiable_propensities_are_inconclusive():
    world = World()
    old = world.ranker(1)
    estimates = for_gate(
        click_statistics(world.log(old, 3000, jitter=0).table), old, world.ranker(0)
    )
    decision = rl.decide(rewards=estimates.evidence)
    assert (decision.verdict, estimates.rows) == ("inconclusive", [])
    assert "unidentifiable" in " ".join(decision.reasons)


def test_a_tiny_propensity_fails_the_weights_check(shop):
    world, old, _, statistics = shop
    table = [1 / position for position in range(1, 10)] + [1e-6]
    estimates = for_gate(statistics, old, world.ranker(0), propensity={"table": table})
    assert "weights_smallest_propensity" in {c.name for c in blocking_failures(estimates.checks)}


def test_a_cascade_log_is_also_judged_as_one(shop):
    world, old, _, by_position = shop
    log = world.log(old, 30_000, click_model="cascade", jitter=2, explore=0.3)
    statistics, new = click_statistics(log.table, cascade=True), world.ranker(0)
    for own, expected in [(statistics, True), (by_position, False)]:
        labels = for_gate(own, old, new).evidence.table["propensity"].to_pylist()
        assert ("the cascade model" in labels) == expected
    assert verdict(statistics, old, new, click_model="cascade") == "ship"


def test_the_cascade_model_decides_nothing_on_a_log_that_it_does_not_fit():
    world, true_order, reverse = misleading_pair()
    log = world.log(reverse, 40_000, jitter=1)
    assert log.true_value(true_order) > 1.05 * log.true_value(reverse)
    statistics = click_statistics(log.table, cascade=True)
    misled = rl.estimate(statistics, reverse, rl.Propensity.cascade(), baseline=true_order)
    assert misled.rows[0]["delta_ci_low"] > 0
    for rankers in [(true_order, reverse), (reverse, true_order)]:
        decision = rl.decide(rewards=for_gate(statistics, *rankers, click_model="cascade").evidence)
        assert decision.verdict == "inconclusive"
        assert "click_model" in " ".join(decision.reasons)


def test_degenerate_weights_that_were_only_asked_to_be_seen_do_not_ship(shop):
    world, old, _, statistics = shop
    options = {"baseline": old, "limits": Limits(min_ess_share=0.99), "allow_degenerate": True}
    estimates = rl.estimate(statistics, world.ranker(0), rl.Propensity.power(1), **options)
    assert estimates.rows[0]["delta_ci_low"] > 0
    assert rl.decide(rewards=estimates.evidence).verdict == "inconclusive"


@pytest.mark.parametrize("propensity", ["estimate", {"eta": 1}])
@pytest.mark.parametrize("shown", ["nothing", "without clicks", "once"])
def test_a_log_with_next_to_nothing_in_it_is_inconclusive(shown, propensity):
    log = log_of(("q", "a* b")) if shown == "once" else log_of(("q", "a b"), ("q", "b a"))
    statistics = click_statistics(log, cascade=True)
    if shown == "nothing":
        statistics = replace(statistics, table=statistics.table.slice(0, 0))
    assert (
        verdict(statistics, run_of(q="a b"), run_of(q="b a"), propensity=propensity)
        == "inconclusive"
    )


def test_an_estimate_without_a_comparison_does_not_drop_the_reward_guard():
    world = World(40)
    old, new = world.ranker(5), world.ranker(0)
    labels = world.table(relevance=3 * world.attractiveness)
    comparison = rl.compare(old, new, labels, ["ndcg@10"])
    statistics = click_statistics(world.log(old, 500, depth=15).table)
    assert rl.decide(comparison).verdict == "ship"
    for options in ({}, {"baseline": old, "sensitivity": False}):
        estimates = rl.estimate(statistics, new, rl.Propensity.power(1), **options)
        decision = rl.decide(
            comparison, rewards=estimates.evidence, settings={"guard": {"reward": "1%"}}
        )
        assert decision.verdict == "inconclusive"
