"""The quick form of benchmarks/accuracy_stats.py."""

import numpy as np
import pytest

from benchmarks import simulated_comparisons as trials
from ranklens_pipeline.gate import Verdict


@pytest.fixture(scope="module")
def pairs(public_data):
    return trials.pair_differences(trials.trec_scores(public_data))


@pytest.mark.parametrize("metric", [0, 1], ids=trials.METRICS[:2])
@pytest.mark.parametrize("n", [25, 50, 200])
def test_intervals_cover(pairs, metric, n):
    coverage, width = trials.interval_coverage(pairs[::3, :, metric], n, 1000)
    assert coverage.mean() >= 0.945
    assert coverage.min() >= 0.9
    assert n < 200 or width.mean() <= 1.1


@pytest.mark.parametrize("metric", [0, 1], ids=trials.METRICS[:2])
def test_a_loss_of_the_margin_rarely_ships(pairs, metric):
    assert trials.ships_at_one_look(trials.real_loss(pairs, metric), 1000, 300) <= 0.05


@pytest.mark.parametrize(("share", "n"), [(0.01, 200), (0.01, 400), (0.02, 400)])
def test_rare_breakage_rarely_ships(share, n):
    assert trials.ships_at_one_look(trials.breakage(share), n, 300) <= 0.05


def test_the_padded_t_would_ship_rare_breakage():
    settings = {"bound": "padded_t"}
    assert trials.ships_at_one_look(trials.breakage(0.01), 200, 300, settings=settings) > 0.08


def test_thirty_looks_share_one_budget(pairs):
    assert trials.ships_at_any_look(trials.real_loss(pairs), 400, 60, grows=False) <= 0.05


@pytest.mark.parametrize("improved", [0, 0.1])
def test_a_candidate_that_is_nowhere_worse_is_rarely_blocked(pairs, improved):
    draw = trials.nowhere_worse(pairs, 6000, improved=improved)
    assert trials.verdict_rate(Verdict.BLOCK, 150, draw) <= 0.05


@pytest.mark.parametrize(("n", "size"), [(30_000, 30), (2000, 15)])
def test_one_broken_segment_blocks(pairs, n, size):
    draw = trials.one_broken(pairs, np.arange(n) // size)
    assert trials.verdict_rate(Verdict.BLOCK, 5, draw) == 1


def test_an_equal_candidate_ships_at_the_size_asked_for(pairs):
    rate, _ = trials.ships_when_told(pairs, 100, 100, n_metrics=2)
    assert rate >= 0.75


def test_ppi_covers_where_cheap_labels_fail(pairs):
    corrected, cheap_alone = trials.ppi_coverage(pairs[..., 0], 500)
    assert corrected >= 0.93
    assert cheap_alone < 0.5


def test_breakage_that_the_cheap_judge_misses_rarely_ships(pairs):
    assert trials.verdict_rate(Verdict.SHIP, 100, trials.unseen_by_judge(pairs, 400)) <= 0.05
