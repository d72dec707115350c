import numpy as np
import pyarrow.compute as pc
import pytest

from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.errors import ConfigError, DataError, UsageError
from ranklens_pipeline.gate.monitoring import Finding, find_regressions, online_metrics
from ranklens_pipeline.gate.monitoring.noise import inflation
from ranklens_pipeline.segments import segment_label
from tests.monitoring.traffic import (
    DEVICE,
    EVERY_CUT,
    HISTORY,
    LOCALE,
    WATCHED,
    Shop,
    day,
    days_to_report,
    false_incidents,
)

MOBILE = DEVICE == "mobile"


def story(regressions, since=HISTORY):
    """Each incident of a scenario as its opening, its closing and the first place it names."""
    return [
        (incident.opened, incident.closed, segment_label(incident.findings[0].segment))
        for incident in regressions.incidents
        if incident.opened >= day(since)
    ]


def overall_click_rate(regressions):
    return next(r for r in regressions.rows if not r["segment"] and r["metric"] == "click_rate")


def test_a_quiet_year_has_at_most_two_false_incidents():
    assert np.mean([false_incidents(seed) for seed in range(3)]) <= 2


def test_a_fall_of_a_tenth_in_one_segment_is_reported_within_two_days():
    assert np.mean([days_to_report(seed) <= 2 for seed in range(50)]) >= 0.9


def test_an_outage_that_shows_in_many_segments_and_metrics_is_one_incident():
    shop = Shop.simulate(80)
    shop.click_rate[60:65, MOBILE] *= 0.7
    regressions = shop.regressions(EVERY_CUT)
    assert story(regressions) == [(day(60), day(65), "device=mobile")]
    assert regressions.incidents[0].recovered
    clicks = next(f for f in regressions.incidents[0].findings if f.metric == "click_rate")
    assert clicks.value / clicks.expected == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("shared", [0, 0.9])
def test_a_fall_everywhere_is_one_incident(shared):
    shop = Shop.simulate(75, shared=shared)
    shop.click_rate[60:66] *= 0.85
    ((opened, closed, place),) = story(shop.regressions(EVERY_CUT))
    assert (opened, place) == (day(60), "all queries")
    assert day(66) <= closed <= day(69)


def test_an_outage_that_begins_at_noon_is_one_incident():
    shop = Shop.simulate(70)
    shop.click_rate[60, MOBILE] *= 0.8
    shop.click_rate[61:, MOBILE] *= 0.5
    assert story(shop.regressions(EVERY_CUT)) == [(day(60), None, "device=mobile")]


def test_a_slight_fall_that_becomes_a_collapse_overnight_is_news_again():
    shop = Shop.simulate(66)
    shop.click_rate[60, MOBILE] *= 0.88
    shop.click_rate[61:, MOBILE] *= 0.3
    assert [opened for opened, _, _ in story(shop.regressions(EVERY_CUT))] == [day(60), day(61)]


def test_a_partial_recovery_is_no_all_clear():
    shop = Shop.simulate(75)
    shop.click_rate[60:63, MOBILE] *= 0.4
    shop.click_rate[63:, MOBILE] *= 0.85
    assert story(shop.regressions(EVERY_CUT)) == [(day(60), None, "device=mobile")]


def test_an_open_incident_hides_no_other():
    shop = Shop.simulate(72)
    shop.click_rate[60:, MOBILE] *= 0.7
    shop.click_rate[61:64, DEVICE == "app"] *= 0.7
    regressions = shop.regressions(EVERY_CUT)
    assert [(opened, closed) for opened, closed, _ in story(regressions)] == [
        (day(60), None),
        (day(61), day(64)),
    ]
    assert story(regressions)[1][2] == "device=app"
    assert regressions.incidents[1].apart_from == ('{"device": "mobile"}',)


def test_a_collapse_within_a_slight_fall_is_news():
    shop = Shop.simulate(75)
    shop.click_rate[60:] *= 0.93
    shop.click_rate[68:71, WATCHED] *= 0.5
    assert story(shop.regressions(EVERY_CUT)) == [
        (day(60), None, "all queries"),
        (day(68), day(71), "device=mobile, locale=de"),
    ]


def test_a_lasting_fall_is_never_called_a_recovery_and_becomes_the_level_to_hold():
    shop = Shop.simulate(100)
    shop.click_rate[60:, MOBILE] *= 0.8
    shop.click_rate[95:, MOBILE] *= 0.8
    regressions = shop.regressions(EVERY_CUT)
    assert story(regressions) == [
        (day(60), day(88), "device=mobile"),
        (day(95), None, "device=mobile"),
    ]
    assert not regressions.incidents[0].recovered


def test_a_change_of_mix_is_told_from_a_change_within_segments():
    shop = Shop.simulate(62)
    shop.click_rate[:, MOBILE] *= 0.4
    shop.impressions[60:, MOBILE] *= 4
    regressions = shop.regressions(EVERY_CUT)
    row = overall_click_rate(regressions)
    assert not regressions.incidents
    assert row["status"] == "mix shift"
    assert row["mix_effect"] < -0.04
    assert row["within_effect"] == pytest.approx(0, abs=0.005)
    assert row["value"] == pytest.approx(row["usual"] + row["mix_effect"] + row["within_effect"])


def test_a_fall_within_segments_is_found_though_the_mix_lifts_the_total():
    shop = Shop.simulate(62)
    shop.click_rate[:, MOBILE] *= 2
    shop.impressions[60:, MOBILE] *= 6
    shop.click_rate[60:] *= 0.9
    row = overall_click_rate(shop.regressions(EVERY_CUT))
    assert row["value"] > row["usual"]
    assert row["status"] == "regression"


def test_a_new_market_with_few_clicks_is_no_regression():
    shop = Shop.simulate(75)
    shop.impressions[:60, LOCALE == "it"] = 0
    shop.click_rate[:, LOCALE == "it"] *= 0.3
    assert not shop.regressions(EVERY_CUT).incidents


def test_a_weekday_at_the_level_of_a_weekend_is_a_fall_and_a_weekend_is_not():
    shop = Shop.simulate(66)
    shop.click_rate[np.arange(66) % 7 >= 5] *= 0.6
    shop.click_rate[65] *= 0.6
    assert story(shop.regressions()) == [(day(65), None, "all queries")]


def test_a_sale_in_the_history_neither_alarms_nor_blinds():
    shop = Shop.simulate(62)
    shop.click_rate[35:42] *= 1.6
    shop.click_rate[60:, WATCHED] *= 0.85
    assert story(shop.regressions(), since=35) == [(day(60), None, "device=mobile, locale=de")]


def test_a_rise_in_searches_without_results_is_reported():
    shop = Shop.simulate(61)
    shop.empty_share[60:, WATCHED] = 0.08
    (incident,) = shop.regressions().incidents
    assert incident.findings[0].subject == "share without results in device=mobile, locale=de"
    assert incident.findings[0].value == pytest.approx(0.08, abs=0.005)


def test_a_finding_says_what_fell_where_and_by_how_much():
    place = '{"device": "app"}'
    fall = Finding(
        metric="click_rate", segment=place, value=0.27, expected=0.3, n_days=2, p_value=0
    )
    assert str(fall) == (
        "The click rate in device=app fell 10.0% over 2 days, to 0.27 from an expected 0.3."
    )


@pytest.mark.parametrize(("share", "is_reported"), [(0.0002, False), (0.5, True), (0.9999, True)])
def test_a_metric_that_never_varied_needs_more_than_a_handful(share, is_reported):
    shop = Shop.simulate(61)
    shop.empty_share[:] = 0
    shop.empty_share[60, WATCHED] = share
    findings = [f.metric for i in shop.regressions(min_drop=0).incidents for f in i.findings]
    assert ("no_result_share" in findings) == is_reported


def test_missing_days_neither_open_nor_close_an_incident():
    shop = Shop.simulate(72)
    shop.impressions[[20, 21, 40, 58, 62, 63, 64]] = 0
    shop.click_rate[60:68, MOBILE] *= 0.7
    assert story(shop.regressions(EVERY_CUT)) == [(day(60), day(68), "device=mobile")]


def test_a_skipped_day_is_not_judged():
    shop = Shop.simulate(63)
    shop.click_rate[60] *= 0.5
    assert not shop.regressions(skip_days=[day(60)]).incidents


def test_a_short_history_says_that_nothing_was_tested():
    regressions = Shop.simulate(10).regressions()
    assert set(regressions.table["status"].to_pylist()) == {"untested"}
    assert "three weeks" in regressions.notes[0]


def test_days_may_come_one_by_one_in_any_order_but_not_twice():
    shop = Shop.simulate(30)
    shop.click_rate[28:] *= 0.7
    traffic = shop.traffic()
    days = [
        online_metrics(traffic.filter(pc.field("day") == each), by=EVERY_CUT)
        for each in traffic["day"].unique()
    ]
    together = find_regressions([online_metrics(traffic, by=EVERY_CUT)])
    assert find_regressions(days[::-1]).incidents == together.incidents != ()
    with pytest.raises(UsageError, match="twice"):
        find_regressions([*days, days[0]])
    with pytest.raises(DataError, match="no day"):
        find_regressions([])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_chaos_after_four_calm_weeks_gives_only_findings_worse_than_expected(seed):
    shop, rng = Shop.simulate(70), np.random.default_rng(seed)
    shop.impressions *= 10.0 ** rng.integers(-4, 1, len(DEVICE))
    for _ in range(12):
        first, cells = rng.integers(28, 70), rng.random(len(DEVICE)) < 2 * rng.random()
        values = shop.impressions if rng.random() < 0.3 else shop.click_rate
        values[first : first + rng.integers(1, 12), cells] *= rng.choice([0, 0.1, 0.7, 3])
    findings = [f for incident in shop.regressions(EVERY_CUT).incidents for f in incident.findings]
    assert findings
    for finding in findings:
        assert (finding.value > finding.expected) == finding.metric.startswith("no_")
        assert "nan" not in str(finding)


def test_a_floor_gives_one_incident_from_its_crossing_to_its_recovery():
    shop = Shop.simulate(5)
    shop.click_rate[:] = np.array([0.70, 0.70, 0.55, 0.55, 0.70])[:, None]
    regressions = shop.regressions(limits={"metric": "click_rate", "floor": 0.65})
    assert story(regressions, since=0) == [(day(2), day(4), "all queries")]
    assert str(regressions.incidents[0].findings[0]).endswith("below its floor of 0.65.")


def test_a_ceiling_and_a_fall_on_the_same_day_are_one_incident():
    shop = Shop.simulate(64)
    shop.empty_share[60:62, MOBILE] = 0.3
    limit = {"metric": "no_result_share", "ceiling": "10%", "segment": {"device": "mobile"}}
    regressions = shop.regressions(EVERY_CUT, limits=[limit])
    assert story(regressions) == [(day(60), day(62), "device=mobile")]
    assert "above its ceiling of 10.00%" in str(regressions.incidents[-1].findings[0])


def test_a_limit_on_a_misspelt_segment_fails_a_check():
    limit = {"metric": "click_rate", "floor": 0.9, "segment": {"device": "moblie"}}
    (check,) = Shop.simulate(2).regressions(EVERY_CUT, limits=[limit]).checks
    assert not check.passed
    assert "device=moblie applies to no traffic" in str(check)


def test_a_limit_needs_exactly_one_level():
    with pytest.raises(ConfigError, match="either a floor or a ceiling"):
        MonitoringSettings.parse({"limits": [{"metric": "click_rate"}]})


@pytest.mark.parametrize("n_days", [1, 2, 7])
def test_inflation_matches_the_covariance_matrix(n_days):
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(n_days), np.arange(n_days)))
    assert inflation(np.array(0.6), np.array(n_days)) == pytest.approx(covariance.sum() / n_days)
