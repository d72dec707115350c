"""The rule, line by line, on evidence made by hand."""

import math
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.simulated_comparisons import comparison_of, with_gold
from ranklens_pipeline import gate
from ranklens_pipeline.config.gate import GateSettings
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.gate import Verdict, check_settings
from ranklens_pipeline.gate.rule import look_level
from ranklens_pipeline.offpolicy.evidence import EVIDENCE_SCHEMA, RewardEvidence
from ranklens_pipeline.segments import OVERALL, segment_key

MOBILE = segment_key({"group": "mobile"})
PROTECT_MOBILE = {"segment": {"group": "mobile"}}

# Evidence made by hand has no runs, and so no unjudged documents.
decide = partial(gate.decide, imputed=None)


def around(mean, n, spread=0.1):
    """n differences with exactly this mean."""
    return mean + spread * np.resize([1.0, -1.0], n)


def by_device(mobile, desktop, **more):
    devices = np.repeat(["mobile", "desktop"], [len(mobile), len(desktop)])
    return comparison_of(np.concatenate([mobile, desktop]), devices, **more)


def said(decision):
    return " ".join([*decision.reasons, *decision.next_steps])


def clicks(**curves):
    """Evidence with an overall row for each curve: a change, or a dict of columns."""
    rows = []
    for curve, given in curves.items():
        row = given if isinstance(given, dict) else {"delta": given}
        usual = {
            "segment": OVERALL,
            "n_queries": 500,
            "n_impressions": 90_000,
            "baseline": 0.5,
            "ess": 5000,
            "support": 1,
        }
        errors = dict.fromkeys(["std_error", "std_error_worst", "std_error_best"], 0.002)
        rows.append(
            {
                "propensity": curve,
                "delta_worst": row["delta"],
                "delta_best": row["delta"],
                **usual,
                **errors,
                **row,
            }
        )
    return RewardEvidence(pa.Table.from_pylist(rows, EVIDENCE_SCHEMA))


class TestLabels:
    def test_a_clear_gain_ships(self):
        decision = decide(comparison_of(around(0.1, 200)), settings={"improve": "nDCG@10"})
        assert (decision.verdict, decision.verdict.exit_code) == (Verdict.SHIP, 0)
        assert decision.reasons[0] == "ndcg@10 rose by 0.1 (p < 0.0001)."

    def test_a_clear_loss_blocks(self):
        decision = decide(comparison_of(around(-0.1, 200)))
        assert (decision.verdict, decision.verdict.exit_code) == (Verdict.BLOCK, 4)
        assert decision.reasons == (
            "ndcg@10 fell by 0.1, more than the 0.01 allowed (200 queries, p < 0.0001).",
        )

    def test_not_significant_does_not_ship(self):
        decision = decide(comparison_of(around(0, 100)))
        assert (decision.verdict, decision.verdict.exit_code) == (Verdict.INCONCLUSIVE, 5)
        assert f"About {decision.queries_needed:,} queries" in said(decision)

    def test_a_significant_loss_within_the_margin_ships(self):
        assert decide(comparison_of(around(-0.004, 20_000))).verdict is Verdict.SHIP

    @pytest.mark.parametrize(("n", "verdict"), [(360, "inconclusive"), (370, "ship")])
    def test_identical_rankers_need_370_queries(self, n, verdict):
        assert decide(comparison_of(np.zeros(n))).verdict == verdict

    @pytest.mark.parametrize(
        ("n", "verdict"), [(1, "inconclusive"), (19, "inconclusive"), (20, "ship")]
    )
    def test_fewer_than_20_queries_cannot_ship(self, n, verdict):
        assert decide(comparison_of(np.full(n, 0.45))).verdict == verdict

    def test_the_padded_t_is_offered_only_where_it_would_pass(self):
        quiet = comparison_of(np.zeros(200))
        assert "padded_t" in said(decide(quiet))
        assert decide(quiet, settings={"bound": "padded_t"}).verdict is Verdict.SHIP
        assert "padded_t" not in said(decide(comparison_of(np.zeros(50))))

    def test_every_quality_metric_is_guarded(self):
        mixed = comparison_of(np.column_stack([around(0.2, 300), around(-0.05, 300)]))
        assert decide(mixed, settings={"improve": ["ndcg@10"]}).worst.metric == "mrr"
        assert decide(mixed).verdict is Verdict.BLOCK
        assert decide(mixed, settings={"guard": {"mrr": 0.1}}).verdict is Verdict.SHIP
        assert decide(mixed, settings={"guard": {"mrr": "20%"}}).verdict is Verdict.SHIP
        assert decide(mixed, settings={"guard": {"mrr": "5%"}}).verdict is Verdict.BLOCK

    def test_improve_must_be_shown(self):
        decision = decide(comparison_of(around(0.001, 5000)), settings={"improve": ["ndcg@10"]})
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert decision.reasons[0].startswith("No improvement was shown")
        assert decision.queries_needed > 50_000

    def test_a_broken_segment_blocks_a_better_average(self):
        decision = decide(by_device(around(-0.1, 100), around(0.1, 900)))
        assert decision.verdict is Verdict.BLOCK
        assert (decision.worst.segment, decision.rows[0]["status"]) == (MOBILE, "blocked")
        assert "on group=mobile fell by 0.1" in decision.reasons[0]

    def test_fifteen_queries_that_all_fell_block_among_2000_segments(self):
        differences = np.r_[np.full(15, -0.37), around(0.05, 29_985)]
        comparison = comparison_of(np.tile(differences[:, None], 2), np.arange(30_000) // 15)
        assert decide(comparison).verdict is Verdict.BLOCK

    def test_a_protected_segment_must_clear_its_own_margin(self):
        comparison = by_device(around(0, 100), around(0.1, 900))
        assert decide(comparison).verdict is Verdict.SHIP
        strict = decide(comparison, settings={"protect": [PROTECT_MOBILE]})
        assert (strict.verdict, strict.worst.segment) == (Verdict.INCONCLUSIVE, MOBILE)
        assert (
            strict.queries_needed > 10 * decide(comparison_of(around(0, 100))).queries_needed * 0.9
        )
        assert (
            decide(comparison, settings={"protect": [PROTECT_MOBILE | {"margin": 0.06}]}).verdict
            is Verdict.SHIP
        )

    @pytest.mark.parametrize(
        ("value", "why"), [("mobil", "no query is in"), ("mobile", "at least 20")]
    )
    def test_a_protected_segment_that_is_absent_or_small_cannot_ship(self, value, why):
        settings = {"protect": [{"segment": {"group": value}, "margin": 0.9}]}
        decision = decide(by_device(around(0.3, 10), around(0.1, 900)), settings=settings)
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert why in decision.reasons[0]

    def test_breaking_the_busiest_queries_does_not_ship(self):
        def with_head(n_head):
            differences = np.r_[np.full(n_head, -0.4), around(0.1, 2000)]
            return comparison_of(
                differences, traffic=np.r_[np.full(n_head, 5000 / n_head), np.ones(2000)]
            )

        assert decide(with_head(2)).verdict is Verdict.INCONCLUSIVE
        assert decide(with_head(60)).verdict is Verdict.BLOCK
        assert "weighted by traffic" in decide(with_head(2)).reasons[0]

    def test_problems_come_first(self):
        decision = decide(comparison_of(around(0.1, 200)), problems=["qrels is stale."])
        assert (decision.verdict.exit_code, decision.reasons) == (3, ("qrels is stale.",))

    @pytest.mark.parametrize(("judged", "redrawn"), [(-0.1, 0.1), (0.1, 0), (-0.1, 0)])
    def test_a_verdict_that_hangs_on_unjudged_documents_is_inconclusive(self, judged, redrawn):
        decision = decide(
            comparison_of(around(judged, 200)), imputed=comparison_of(around(redrawn, 200))
        )
        assert (decision.verdict, decision.needs_labels) == (Verdict.INCONCLUSIVE, True)
        assert "nobody has judged" in decision.reasons[0]
        assert "blocked" not in decision.table["status"].to_pylist()


class TestLooks:
    def test_levels_never_add_up_to_more_than_alpha(self):
        assert look_level(0.05, 1) == 0.025
        assert 0.0499 < math.fsum(look_level(0.05, look) for look in range(1, 100_000)) < 0.05

    def test_later_looks_need_more_evidence_but_can_still_ship(self):
        assert decide(comparison_of(np.zeros(400)), look=2).verdict is Verdict.INCONCLUSIVE
        decision = decide(comparison_of(around(0.1, 1000)), look=10_000)
        assert (decision.verdict, decision.look, decision.level) == (
            Verdict.SHIP,
            10_000,
            0.05 / 10_000 / 10_001,
        )

    def test_a_blocked_candidate_cannot_ship_by_waiting(self):
        comparison = by_device(around(-0.05, 100), around(0.2, 5000))
        assert decide(comparison).verdict is Verdict.BLOCK
        assert decide(comparison, look=500).verdict is Verdict.INCONCLUSIVE


class TestGold:
    def test_a_flattering_judge_is_overruled(self):
        gold = np.random.default_rng(0).normal(-0.08, 0.15, 3000)
        assert decide(comparison_of(gold + 0.15)).verdict is Verdict.SHIP
        assert decide(with_gold(gold + 0.15, gold, 100)).verdict is Verdict.BLOCK

    def test_a_good_judge_ships_what_gold_alone_cannot(self):
        gold = around(0.045, 5000, spread=0.4)
        assert decide(comparison_of(gold[:200])).verdict is Verdict.INCONCLUSIVE
        assert decide(with_gold(gold - 0.1, gold, 200)).verdict is Verdict.SHIP

    def test_only_gold_queries_count_towards_the_minimum(self):
        decision = decide(with_gold(np.full(5000, 0.4), np.full(5000, 0.4), 19))
        assert "20 gold queries, not 19" in decision.reasons[0]

    def test_a_segment_without_gold_that_cheap_labels_condemn_does_not_ship(self):
        mobile, desktop = around(-0.4, 20), around(0.2, 2000)
        stands_for = np.r_[np.zeros(1820), np.full(200, 10.0)]
        decision = decide(
            by_device(mobile, desktop, gold=np.r_[mobile, desktop], stands_for=stands_for)
        )
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert decision.next_steps[0] == "Add gold labels for random queries in group=mobile."


class TestClicks:
    @pytest.mark.parametrize(
        ("delta", "verdict"),
        [(0.02, "ship"), (0, "ship"), (-0.003, "inconclusive"), (-0.02, "block")],
    )
    def test_the_margin_is_one_percent_of_the_baseline(self, delta, verdict):
        decision = decide(rewards=clicks(measured=delta))
        assert (decision.verdict, decision.rows[0]["margin"]) == (verdict, 0.005)

    @pytest.mark.parametrize(
        "row",
        [
            {"delta": -0.011, "delta_worst": -0.02, "delta_best": 0.1},
            {"delta": 0.02, "delta_worst": -0.02, "delta_best": 0.03},
        ],
    )
    def test_unshown_documents_ask_for_exploration(self, row):
        decision = decide(rewards=clicks(measured=row))
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert "never showed" in decision.reasons[0]
        assert decision.next_steps[0].startswith("Explore")

    def test_both_ends_of_the_propensities_must_agree(self):
        decision = decide(rewards=clicks(low=-0.02, high=0.017))
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert "block under low; ship under high" in decision.reasons[0]
        assert decide(rewards=clicks(low=0.01, high=0.017)).verdict is Verdict.SHIP

    @pytest.mark.parametrize("delta", [0.1, -0.1])
    def test_a_small_effective_sample_decides_nothing(self, delta):
        decision = decide(rewards=clicks(measured={"delta": delta, "ess": 99}))
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert "effective sample size of 99" in decision.reasons[0]

    def test_a_thin_segment_that_plainly_fell_does_not_ship(self):
        mobile = clicks(measured={"segment": MOBILE, "delta": -0.4, "ess": 92})
        evidence = RewardEvidence(pa.concat_tables([clicks(measured=0.05).table, mobile.table]))
        decision = decide(rewards=evidence)
        assert (decision.verdict, decision.worst.segment) == (Verdict.INCONCLUSIVE, MOBILE)

    @pytest.mark.parametrize("column", ["delta_worst", "std_error_worst", "ess", "baseline"])
    @pytest.mark.parametrize("undefined", [math.nan, None])
    def test_an_undefined_number_never_passes(self, column, undefined):
        assert (
            decide(rewards=clicks(measured={"delta": 0.1, column: undefined})).verdict
            is Verdict.INCONCLUSIVE
        )

    @pytest.mark.parametrize("refusal", ["No document changes position.", None])
    def test_no_estimate_is_inconclusive(self, refusal):
        decision = decide(rewards=RewardEvidence(refusal=refusal))
        assert decision.verdict is Verdict.INCONCLUSIVE
        assert (refusal or "no estimate") in decision.reasons[0]

    def test_beside_labels_clicks_decide_only_when_named(self):
        better, worse = comparison_of(around(0.1, 200)), clicks(measured=-0.05)
        unguarded = decide(better, rewards=worse)
        assert unguarded.verdict is Verdict.SHIP
        assert "Clicks suggest that reward fell by 0.05" in said(unguarded)
        assert (
            decide(better, rewards=worse, settings={"guard": {"reward": "1%"}}).verdict
            is Verdict.BLOCK
        )
        assert (
            decide(better, rewards=worse, settings={"improve": "reward"}).verdict is Verdict.BLOCK
        )

    def test_labels_block_whatever_the_clicks_leave_open(self):
        decision = decide(
            comparison_of(around(-0.1, 200)),
            rewards=clicks(low=-0.02, high=0.017),
            settings={"guard": {"reward": "1%"}},
        )
        assert decision.verdict is Verdict.BLOCK
        assert [(row["metric"], row["status"]) for row in decision.rows] == [
            ("ndcg@10", "blocked"),
            ("reward", "suspect"),
        ]


class TestSettings:
    @pytest.mark.parametrize(
        ("settings", "metrics", "message"),
        [
            ({}, ["judged@10"], "nothing to guard"),
            ({"improve": ["ndcg@5"]}, ["ndcg@10"], "Did you mean 'ndcg@10'"),
            ({"guard": {"reward": "1%"}}, ["ndcg@10"], "needs events"),
            ({"protect": [PROTECT_MOBILE] * 2}, ["ndcg@10"], "twice"),
            ({"guard": {"mrr": -0.01}}, ["mrr"], "loss of 0 or more"),
            ({"guard": {"mrr": "nan"}}, ["mrr"], "loss of 0 or more"),
            ({"protect": [{"segment": {"locale": False}}]}, ["mrr"], "quote the value"),
        ],
    )
    def test_mistakes_are_named(self, settings, metrics, message):
        with pytest.raises(ConfigError, match=message):
            check_settings(GateSettings.parse(settings), metrics, has_rewards=False)

    def test_no_evidence_is_no_gate(self):
        with pytest.raises(ConfigError, match="nothing to guard"):
            decide()

    def test_settings_survive_json(self):
        settings = GateSettings.parse(
            {"guard": {"reward": "1 %", "mrr": 0.02}, "protect": {"segment": {"b": 7, "a": "x"}}}
        )
        assert GateSettings.parse(settings.model_dump(mode="json")) == settings
        assert settings.cuts == (("a", "b"),)
