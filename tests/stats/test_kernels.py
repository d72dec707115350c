"""Each statistic against SciPy, exact enumeration or a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ranklens_pipeline.stats.bootstrap import percentile_interval
from ranklens_pipeline.stats.corrections import benjamini_hochberg, holm
from ranklens_pipeline.stats.gaffke import gaffke_bound, gaffke_reach
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Sample, total_mean
from ranklens_pipeline.stats.permutation import sign_flip_test
from ranklens_pipeline.stats.power import detectable_effect, queries_to_detect


def sample_of(values, weights=None):
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    return Sample(np.reshape(values, (len(values), -1)), (weights / weights.sum())[:, None])


def mean_of(values, weights=None):
    return total_mean([sample_of(values, weights)], Groups.of(len(values)))


def flip_p(values, resamples=10_000, seed=0):
    values = np.asarray(values, float)[:, None]
    return sign_flip_test(values, Groups.of(len(values)), resamples=resamples, seed=seed).item()


def exact_flip_p(values):
    signs = 1 - 2.0 * (np.arange(2 ** len(values))[:, None] >> np.arange(len(values)) & 1)
    return np.mean(np.abs(signs @ values) >= abs(values.sum()) - 1e-12)


def monte_carlo_error(p, resamples=10_000):
    return 4 * np.sqrt(p * (1 - p) / resamples) + 1 / resamples


class TestMeans:
    def test_plain_t_is_scipys(self):
        values = np.random.default_rng(0).normal(0.1, 0.3, 17)
        ours, theirs = mean_of(values), stats.ttest_1samp(values, 0)
        assert_allclose(ours.p_change.item(), theirs.pvalue)
        assert_allclose(ours.p_fall.item(), stats.ttest_1samp(values, 0, alternative="less").pvalue)
        assert_allclose(
            [ours.lower(0.025).item(), ours.upper(0.025).item()], theirs.confidence_interval()
        )

    def test_padding_gives_a_sample_of_ties_a_width(self):
        padded = mean_of(np.zeros(25)).padded(np.ones(1))
        assert_allclose(padded.upper(0.025), stats.t.ppf(0.975, 24) * np.sqrt(0.75 / (25 * 24)))
        assert padded.p_change.item() == 1

    def test_padding_scales_with_the_metric(self):
        values = np.random.default_rng(0).normal(0, 0.1, 30)
        unit, hundred = (
            mean_of(values).padded(np.ones(1)),
            mean_of(100 * values).padded(np.array([100.0])),
        )
        assert_allclose(hundred.std_error, 100 * unit.std_error)

    def test_weighted_mean_by_hand(self):
        estimate = mean_of([1.0, 0.0, 0.0], [2, 1, 1])
        assert estimate.value.item() == 0.5
        assert_allclose(estimate.size, 1 / (0.25 + 2 / 16))
        assert_allclose(estimate.std_error**2, 0.25 * 0.25 / 0.5 + 2 * 0.25 / 16 / 0.75)

    def test_one_query_has_no_error_and_no_weight_has_no_mean(self):
        assert np.isnan(mean_of([0.3]).padded(np.ones(1)).lower(0.025))
        assert np.isnan(total_mean([Sample(np.ones((3, 1)), np.zeros((3, 1)))], Groups.of(3)).value)


class TestSignFlips:
    @pytest.mark.parametrize("seed", range(4))
    def test_matches_enumeration(self, seed):
        values = np.random.default_rng(seed).normal(0.3, 1, 12).round(1)
        exact = exact_flip_p(values)
        assert abs(flip_p(values) - exact) < monte_carlo_error(exact)

    @pytest.mark.parametrize(("wins", "losses"), [(70, 60), (170, 130), (2570, 2430), (2500, 2500)])
    def test_long_series_of_equal_steps_match_the_binomial_test(self, wins, losses):
        values = np.repeat([0.1, -0.1, 0], [wins, losses, 500])
        exact = stats.binomtest(wins, wins + losses).pvalue
        assert abs(flip_p(values) - exact) < monte_carlo_error(exact)

    def test_reusing_signs_adds_no_monte_carlo_error(self):
        values = np.repeat([1.0, -1.0], [1030, 970])
        exact = stats.binomtest(1030, 2000).pvalue
        p_values = [flip_p(values, resamples=500, seed=seed) for seed in range(150)]
        assert abs(np.mean(p_values) - exact) < 0.007
        assert np.std(p_values) < 1.2 * np.sqrt(exact * (1 - exact) / 500)

    def test_identical_rankers_give_one(self):
        assert flip_p(np.zeros(300)) == 1

    @pytest.mark.parametrize(("wins", "losses"), [(0, 15), (2, 28), (75, 25), (1300, 700)])
    def test_small_p_values_are_resolved(self, wins, losses):
        exact = stats.binomtest(wins, wins + losses).pvalue
        assert 0.9 * exact < flip_p(np.repeat([0.5, -0.5], [wins, losses])) < 1.6 * exact

    def test_far_tail_of_uneven_differences(self):
        values = np.random.default_rng(3).normal(1.6, 1, 18)
        assert exact_flip_p(values) < 5e-4
        assert 0.9 < flip_p(values) / exact_flip_p(values) < 1.6

    def test_one_huge_difference_among_tiny_ones(self):
        assert 2.0**-19 <= flip_p(np.r_[1.0, np.full(19, 1e-6)]) < 1e-5

    def test_a_segment_gets_the_p_value_that_it_would_alone(self):
        values = np.random.default_rng(0).normal(0.1, 1, (343, 2))
        together = sign_flip_test(
            values, Groups.of(300, 20, 20, 3), resamples=1000, seed=0, min_size=5
        )
        assert together[0, 1] == flip_p(values[:300, 1], 1000)
        assert together[2, 0] == flip_p(values[320:340, 0], 1000)
        assert np.isnan(together[3]).all()


class TestBootstrap:
    @pytest.mark.parametrize("n", [12, 300, 2500])
    def test_matches_scipy_on_skewed_data(self, n):
        values = np.random.default_rng(n).exponential(1, n) ** 1.5
        theirs = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=4000, rng=0)
        ours = percentile_interval(
            sample_of(values), Groups.of(n), level=0.025, resamples=4000, seed=0
        )
        assert_allclose(
            np.ravel(ours), theirs.confidence_interval, atol=0.25 * theirs.standard_error
        )

    def test_constant_differences_have_no_width(self):
        ends = percentile_interval(
            sample_of(np.full(2000, 0.25)), Groups.of(2000), level=0.025, resamples=100, seed=0
        )
        assert_allclose(np.ravel(ends), 0.25)


class TestCorrections:
    def test_an_untestable_segment_stays_out_of_the_family(self):
        assert_array_equal(benjamini_hochberg(np.array([np.nan, 0.02, 0.04])), [np.nan, 0.04, 0.04])

    def test_benjamini_hochberg_is_scipys(self):
        p_values = np.random.default_rng(0).random((20, 3)) ** 3
        assert_allclose(
            benjamini_hochberg(p_values),
            stats.false_discovery_control(p_values, axis=None).reshape(20, 3),
        )

    def test_holm_by_hand(self):
        adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
        assert_allclose(adjusted, [3 * 0.03, np.nan, 4 * 0.01, 3 * 0.03, 0.9])


class TestGaffke:
    @pytest.mark.parametrize("n", [5, 370, 100_000])
    @pytest.mark.parametrize("level", [0.1, 0.025, 1e-8])
    def test_ties_give_the_beta_quantile_and_err_on_the_safe_side(self, n, level):
        exact = level ** (1 / n) - 1
        assert 1.01 * exact < gaffke_bound(np.zeros(n), -1, level) <= exact

    @pytest.mark.parametrize("n", [5, 40, 200])
    def test_matches_simulated_dirichlet_weights(self, n):
        rng = np.random.default_rng(n)
        values = rng.exponential(0.1, n) * rng.choice([-2, 0, 1], n)
        means = rng.dirichlet(np.ones(n + 1), 40_000) @ np.append(values, -1)
        assert_allclose(np.mean(means < gaffke_bound(values, -1, 0.025)), 0.025, atol=0.003)

    def test_every_query_broken(self):
        assert gaffke_bound(np.full(30, -1.0), -1, 0.025) == -1

    @pytest.mark.parametrize("deviation", [0, 0.05, 0.3])
    def test_the_planning_formula_follows_the_bound(self, deviation):
        values = deviation * stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
        reach = gaffke_reach(deviation, 1, np.array(1000.0), 0.01)
        assert_allclose(reach, -gaffke_bound(values, -1, 0.01), rtol=0.08)


def test_the_detectable_effect_is_found_four_times_in_five():
    assert_allclose(
        detectable_effect(0.2 / np.sqrt(100), 0.025), (1.95996 + 0.84162) * 0.02, rtol=1e-5
    )
    n = int(queries_to_detect(0.05, 0.2, 0.025))
    samples = np.random.default_rng(0).normal(0.05, 0.2, (4000, n))
    assert_allclose(np.mean(stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05), 0.8, atol=0.025)
