"""A log that lost too much is refused, with the likely cause."""

import pytest

from ranklens_pipeline.errors import DataError
from tests.events.samples import event, join, show

SHOWS = [show(f"s{n}", "ab") for n in range(200)]


def clicks(n_bad, total=200, **changes):
    return [event(f"s{n}", "a") | (changes if n < n_bad else {}) for n in range(total)]


def failures(shows, feedback):
    log = join(shows, feedback, {"click": 1, "purchase": 10}, window="5min", strict=False)
    return {check.name: check for check in log.checks if not check.passed}


@pytest.mark.parametrize(
    ("n_bad", "changes", "name", "words"),
    [
        (11, {"request_id": "S-1"}, "dropped_feedback", ["5.5%", "5.0%", "request ids", "'S-1'"]),
        (11, {"doc_id": "sku-a"}, "dropped_feedback", ["document ids", "'sku-a'"]),
        (11, {"event": None}, "dropped_feedback", ["event is empty"]),
        (41, {"ts": event("", "", -7200)["ts"]}, "outside_window", ["zones", "2:00:00 before"]),
        (41, {"ts": event("", "", 301)["ts"]}, "outside_window", ["20.5%", "0:05:01 after"]),
    ],
)
def test_one_event_past_the_limit_fails(n_bad, changes, name, words):
    failed = failures(SHOWS, clicks(n_bad, **changes))
    assert list(failed) == [name]
    assert failed[name].samples
    assert [word for word in words if word not in str(failed[name])] == []


def test_the_limits_themselves_pass():
    feedback = clicks(10, request_id="unknown")
    feedback[-40:] = [event("s0", "a", 999)] * 40
    assert failures(SHOWS[:180] + SHOWS[:20], feedback) == {}


def test_shares_are_checked_from_200_events():
    assert failures(SHOWS, clicks(100, total=199, request_id="unknown")) == {}


def test_late_purchases_are_normal():
    assert failures(SHOWS, clicks(0) + [event("s0", "a", 9999, "purchase")] * 199) == {}


def test_duplicate_and_malformed_shows():
    assert list(failures(SHOWS + SHOWS[:23], clicks(0))) == ["duplicate_shows"]
    assert list(failures(SHOWS + [show(None, "a")] * 11, clicks(0))) == ["malformed_shows"]


def test_rewards_for_types_that_never_occur():
    with pytest.raises(DataError, match=r"0 events matched 200 impressions.*The types are: tap"):
        join(SHOWS, clicks(200, event="tap"))
