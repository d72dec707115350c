import math

import numpy as np
import pyarrow as pa
import pytest

import ranklens_pipeline as rl
from tests.offpolicy.worlds import World, run_of

TRUTH = pa.table(
    {"query_id": [*"qqqr"], "doc_id": [*"abca"], "attractiveness": [0.5, 0.8, 0.4, 1.0]}
)
RUN = run_of(q="a b c", r="a")


def click_rates(**options):
    log = rl.simulate(TRUTH, RUN, n_impressions=40_000, jitter=0, traffic={"q": 1}, **options)
    return log.table["reward"].to_numpy().reshape(-1, 3).mean(axis=0)


def test_click_rates_follow_each_model():
    assert click_rates() == pytest.approx([0.5, 0.8 / 2, 0.4 / 3], abs=0.01)
    assert click_rates(click_model="cascade") == pytest.approx(
        [0.5, 0.5 * 0.8, 0.5 * 0.2 * 0.4], abs=0.01
    )
    going_on = click_rates(click_model="cascade", continuation=0.5)
    assert going_on == pytest.approx([0.5, 0.75 * 0.8, 0.75 * 0.6 * 0.4], abs=0.01)


def test_true_value_by_hand():
    log = rl.simulate(TRUTH, RUN, n_impressions=50, depth=2, jitter=0, traffic={"q": 3, "r": 1})
    new = run_of(q="c b", r="a")
    assert log.true_value(new) == pytest.approx(0.75 * (0.4 + 0.8 / math.log2(3)) + 0.25)
    assert log.true_value(new, shown_only=True) == pytest.approx(0.75 * 0.8 / math.log2(3) + 0.25)
    assert log.true_value(new, discount="top@1") == pytest.approx(0.75 * 0.4 + 0.25)


def test_rankers_split_the_traffic_and_exploration_reaches_every_document():
    rankers = [rl.run(RUN, name="old"), rl.run(run_of(q="b a c", r="a"), name="new")]
    options = {"n_impressions": 20_000, "depth": 1, "jitter": 0, "traffic": {"q": 1}}
    log = rl.simulate(TRUTH, rankers, shares=[9, 1], explore=0.3, **options).to_pandas()
    assert (log["ranker"] == "new").mean() == pytest.approx(0.1, abs=0.01)
    assert (log["doc_id"] == "c").mean() == pytest.approx(0.3 / 3, abs=0.01)


def test_the_seed_decides_the_log():
    first, again, other = (
        rl.simulate(TRUTH, RUN, n_impressions=50, seed=s).table for s in (1, 1, 2)
    )
    assert first == again
    assert first != other


@pytest.mark.parametrize(
    "options",
    [
        {"n_impressions": 0},
        {"explore": 2},
        {"examination": [1]},
        {"shares": [1, 1]},
        {"traffic": {"q": -1}},
        {"click_model": "dbn"},
    ],
)
def test_senseless_options(options):
    with pytest.raises(rl.UsageError):
        rl.simulate(TRUTH, RUN, **{"n_impressions": 5, **options})


def test_a_logging_ranker_must_answer():
    with pytest.raises(rl.DataError, match="query 'r'"):
        rl.simulate(TRUTH, run_of(q="a"), n_impressions=5)


def test_click_labels_undo_the_position_and_serve_as_qrels():
    world = World(10, 8, skew=0)
    upside_down = rl.run(world.table(score=-world.quality))
    log = world.log(upside_down, 40_000, jitter=0.5)
    raw = rl.click_labels(log, rl.Propensity.power(1), top_grade=None).table.to_pandas()
    both = raw.merge(world.truth.to_pandas())
    assert len(both) == 80
    assert np.abs(both["relevance"] - both["attractiveness"]).mean() < 0.02
    scores = rl.evaluate(world.ranker(0), rl.click_labels(log), ["ndcg@5", "mrr"]).rows
    assert [own["value"] for own in scores] == pytest.approx([1, 1], abs=0.01)


def test_a_barely_examined_document_stays_unjudged():
    log = rl.simulate(TRUTH, RUN, n_impressions=24, jitter=0, traffic={"q": 1})
    assert rl.click_labels(log, rl.Propensity.power(1)).table["doc_id"].to_pylist() == ["a", "b"]
    with pytest.raises(rl.DataError, match="the most is 24"):
        rl.click_labels(log, rl.Propensity.power(1), min_examinations=25)
