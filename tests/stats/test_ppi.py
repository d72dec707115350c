import numpy as np
import pytest
from numpy.testing import assert_allclose

import ranklens_pipeline as rl
from benchmarks.simulated_comparisons import covers, paired_of, with_gold


def ppi(gold, cheap, cheap_alone):
    unknown = np.zeros(len(cheap_alone))
    return with_gold(np.r_[cheap, cheap_alone], np.r_[gold, unknown], len(gold)).paired


def test_the_figure_of_ppi_py():
    paired = ppi([0, 1, 1, 0, 1, 1, 0, 1], [0, 1, 1, 1, 1, 1, 0, 0], [1, 1, 0, 1] * 10)
    assert round(paired.delta().value.item(), 4) == 0.6815


@pytest.mark.services
@pytest.mark.parametrize("slope", [-1, 0.2, 0.8, 3])
def test_agrees_with_ppi_py(slope):
    ppi_py = pytest.importorskip("ppi_py")
    rng = np.random.default_rng(0)
    truth = rng.normal(0.05, 0.2, 2000)
    cheap = slope * truth + rng.normal(0.1, 0.05, 2000)
    given = truth[:100], cheap[:100], cheap[100:]
    estimate = ppi(*given).delta()
    assert_allclose(estimate.value.item(), ppi_py.ppi_mean_pointestimate(*given).item())
    low, high = np.ravel(ppi_py.ppi_mean_ci(*given, alpha=0.05))
    assert_allclose(estimate.upper(0.025) - estimate.lower(0.025), high - low, rtol=0.02)


@pytest.mark.parametrize(
    ("cheap", "cheap_alone"),
    [([0.1] * 4, [0.1] * 50), ([1, 0, 0, 1], [0, 0.5] * 25), ([0, 1, 1, 0], [])],
    ids=["constant", "contrary", "all gold"],
)
def test_a_useless_judge_leaves_gold_alone(cheap, cheap_alone):
    gold = np.array([0, 0.5, 0.4, 0.1])
    estimate, alone = ppi(gold, cheap, cheap_alone).delta(), paired_of(gold).delta()
    assert_allclose([estimate.value, estimate.std_error], [alone.value, alone.std_error])


def test_a_stratified_sample_is_unbiased_and_covers():
    rng, is_rare = np.random.default_rng(0), np.arange(2000) < 100
    estimates, covered = [], []
    for _ in range(400):
        gold = rng.normal(np.where(is_rare, -0.4, 0.1), 0.2)
        cheap = gold + rng.normal(np.where(is_rare, 0.5, 0), 0.1)
        stands_for = np.r_[np.full(50, 2.0), np.zeros(1900), np.full(50, 38.0)]
        paired = paired_of(cheap, gold=gold, stands_for=stands_for)
        estimates.append(paired.delta().value.item())
        covered.append(covers(paired, 0.075))
    assert np.mean(estimates) == pytest.approx(0.075, abs=0.003)
    assert np.mean(covered) >= 0.93


class TestFromLabels:
    """The baseline shows a and the candidate b, so a query's difference is grade(b) - grade(a)."""

    ids = np.array([f"q{index:04}" for index in range(1000)])
    is_rare = np.arange(1000) % 20 == 0
    rng = np.random.default_rng(0)
    truth = (rng.random((1000, 2)) < np.where(is_rare[:, None], [0.9, 0.1], [0.4, 0.6])).astype(int)
    cheap = np.where(rng.random((1000, 2)) < 0.15, [0, 1], truth)
    plain = np.sort(rng.choice(1000, 150, replace=False))

    def compare(self, sampled, weight=None, **options):
        def labels(grades, rows):
            return {
                self.ids[row]: dict(zip("ab", grades[row].tolist(), strict=True)) for row in rows
            }

        queries = {"query_id": self.ids, "locale": np.where(self.is_rare, "fi", "de")}
        return rl.compare(
            *({query: {doc: 1.0} for query in self.ids} for doc in "ab"),
            labels(self.cheap, range(1000)),
            ["precision@1"],
            gold=labels(self.truth, sampled),
            queries=queries | ({} if weight is None else {"weight": weight}),
            **options,
        )

    def by_formula(self, rows, sampled):
        gold, cheap = (np.diff(grades).ravel() for grades in (self.truth, self.cheap))
        inside, outside = np.intersect1d(rows, sampled), np.setdiff1d(rows, sampled)
        covariance = np.cov(gold[inside], cheap[inside], ddof=0)[0, 1]
        trust = np.clip(
            covariance / (1 + len(inside) / len(outside)) / cheap[rows].var(ddof=1), 0, 1
        )
        return np.mean(gold[inside] - trust * cheap[inside]) + trust * cheap[outside].mean()

    def test_overall_and_in_a_segment(self):
        comparison = self.compare(self.plain, by="locale")
        overall, german, finnish = comparison.rows
        assert overall["delta"] == pytest.approx(self.by_formula(np.arange(1000), self.plain))
        assert finnish["delta"] == pytest.approx(
            self.by_formula(np.flatnonzero(self.is_rare), self.plain)
        )
        assert (
            overall["ci_low"]
            < np.diff(self.truth).mean()
            < overall["ci_high"]
            < overall["cheap_delta"]
        )
        assert german["contribution"] + finnish["contribution"] == pytest.approx(overall["delta"])
        assert overall["baseline"] == pytest.approx(self.truth[:, 0].mean(), abs=0.06)
        assert (overall["n_queries"], overall["n_gold"]) == (1000, 150)
        assert f"saved about {overall['gold_saved']:.0f} gold queries" in comparison.notes[0]
        assert overall["gold_saved"] > 100

    def test_strata_that_were_not_declared_are_noticed(self):
        sampled = np.union1d(np.flatnonzero(self.is_rare), self.plain)
        declared, noticed = self.compare(sampled, strata="locale"), self.compare(sampled)
        assert noticed.rows == declared.rows
        assert "stratified by locale" in noticed.notes[1]
        assert declared.rows[0]["ci_low"] < np.diff(self.truth).mean() < declared.rows[0]["ci_high"]

    def test_gold_that_is_plainly_not_random_is_refused(self):
        with pytest.raises(rl.DataError, match="without gold labels"):
            self.compare(np.flatnonzero(self.is_rare))
        with pytest.raises(rl.DataError, match="wins and losses"):
            self.compare(np.flatnonzero(np.diff(self.cheap).ravel() > 0)[:100])
        with pytest.raises(rl.DataError, match="uneven by traffic"):
            self.compare(np.arange(100), weight=1 / np.arange(1, 1001))
