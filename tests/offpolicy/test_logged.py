import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ranklens_pipeline as rl
from ranklens_pipeline.offpolicy import estimate_logged
from tests.offpolicy.worlds import row

LOG = {
    "doc_id": [*"aabc"],
    "position": [1] * 4,
    "reward": [1] * 4,
    "probability": [0.4, 0.4, 0.4, 0.1],
}
POLICY = {"doc_id": [*"abc"], "position": [1] * 3, "probability": [0.2, 0.4, 0.4]}


def estimated(log=(), policy=(), **options):
    return estimate_logged(
        pa.table({**LOG, **dict(log)}), pa.table({**POLICY, **dict(policy)}), **options
    )


def test_self_normalising_constant_rewards_leaves_no_spread():
    result = estimated()
    snips, ips = row(result, "snips"), row(result, "ips")
    assert (snips["value"], snips["ci_low"], snips["ci_high"]) == pytest.approx((1, 1, 1))
    assert snips["ess"] == pytest.approx(2.06, abs=0.005)
    assert ips["value"] == pytest.approx(1.5)
    assert ips["ci_high"] == pytest.approx(
        1.5 + stats.norm.ppf(0.975) * stats.sem([0.5, 0.5, 1, 4])
    )


def test_baseline_clip_and_segments():
    result = estimated({"device": [*"xyyy"]}, baseline="uniform", clip=2, by="device")
    assert row(result, "ips")["value"] == pytest.approx((0.5 + 0.5 + 1 + 2) / 4)
    uniform = (2 * (1 / 3 / 0.4) + 2) / 3
    assert row(result, "ips", device="y")["delta"] == pytest.approx((0.5 + 1 + 2) / 3 - uniform)
    assert row(result, "ips", device="y")["n_clipped"] == 1


def test_rows_of_one_impression_are_one_draw():
    ips = row(estimated({"impression_id": [1, 1, 2, 2]}), "ips")
    assert ips["ci_high"] == pytest.approx(1.5 + stats.norm.ppf(0.975) * stats.sem([0.5, 2.5]))


def test_a_policy_that_shows_other_documents_is_not_estimable():
    ips = row(estimated(policy={"doc_id": [*"axy"]}), "ips")
    assert (ips["value"], ips["support"]) == (None, pytest.approx(0.2))


@pytest.mark.parametrize(
    ("log", "policy", "message"),
    [
        ({"probability": [0.4, 0, 0.4, 0.1]}, {}, "row 2: 0.0 must be above 0"),
        ({"reward": [1, 1, np.nan, 1]}, {}, "row 3"),
        ({"doc_id": ["a", "a", "b", " "]}, {}, "row 4"),
        ({}, {"probability": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({}, {"doc_id": [*"aab"]}, "listed once"),
        ({}, {"query_id": [*"qqq"]}, "varies by query_id"),
    ],
)
def test_bad_input(log, policy, message):
    with pytest.raises(rl.DataError, match=message):
        estimated(log, policy)


@settings(max_examples=40)
@given(
    st.sampled_from(list(LOG)),
    st.integers(0, 3),
    st.sampled_from(["", "x", "-1", "1e999", "nan", "0", "0,5"]) | st.text(max_size=3),
)
def test_a_damaged_cell_gives_numbers_or_a_clear_error(column, place, text):
    cells = [*map(str, LOG[column])]
    cells[place] = text
    try:
        ips = row(estimated({column: cells}), "ips")
    except rl.DataError:
        return
    assert np.isfinite(ips["value"]) if ips["support"] >= 0.8 else ips["value"] is None


def test_open_bandit(public_data):
    result = estimate_logged(public_data / "open-bandit/bts/all/all.csv.gz", "uniform")
    assert row(result, "ips")["value"] == pytest.approx(0.0023596, abs=5e-8)
    assert row(result, "snips")["value"] == pytest.approx(0.0023337, abs=5e-8)
    assert row(result, "ips")["ess"] == pytest.approx(340.4, abs=0.05)
    women = public_data / "open-bandit/bts/women/women.csv.gz"
    with pytest.raises(rl.DataError, match="effective sample size"):
        estimate_logged(women, "uniform")
    seen = estimate_logged(women, "uniform", allow_degenerate=True)
    assert row(seen, "ips")["ess"] == pytest.approx(2.08, abs=0.005)


def test_each_segment_has_its_own_support():
    result = estimated({"device": [*"xyyy"]}, by="device")
    only_a, all_three = (row(result, "ips", device=device) for device in "xy")
    assert (only_a["value"], only_a["support"]) == (None, pytest.approx(0.2))
    assert (all_three["value"], all_three["support"]) == pytest.approx((5.5 / 3, 1))
    assert "2 of 6 rows are not estimable" in result.notes[1]


def test_a_log_without_rewards_claims_no_certainty():
    ips = row(estimated({"reward": [0] * 4}, baseline="uniform"), "ips")
    assert (ips["value"], ips["ci_high"], ips["delta_ci_high"]) == (0, None, None)


def test_a_misspelt_option_is_refused():
    with pytest.raises(rl.UsageError, match="no option 'basline'"):
        estimated(basline="uniform")
