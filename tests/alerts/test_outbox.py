from concurrent.futures import ThreadPoolExecutor

import pytest

from ranklens_pipeline.alerts import Alert, Outbox
from ranklens_pipeline.config.alerts import AlertSettings
from ranklens_pipeline.errors import ConfigError

WEBHOOK = {"webhook": {"url_env": "HOOK"}}


def alert(name, kind="block", **more):
    return Alert(key=name, kind=kind, title=name, **more)


def send(outbox, *alerts):
    for each in alerts:
        outbox.post(each)
    return outbox.deliver()


def test_the_same_news_is_sent_once_however_many_processes_post_it(open_outbox, http, smtp):
    http.delay = 0.05
    with ThreadPoolExecutor(4) as threads:
        list(
            threads.map(lambda _: send(open_outbox(WEBHOOK, smtp.settings()), alert("a")), range(4))
        )
    assert send(open_outbox(WEBHOOK, smtp.settings()), alert("a")) == []
    assert (len(http.received), len(smtp.received)) == (1, 1)


def test_a_brief_outage_is_ridden_out(open_outbox, http):
    http.statuses = [503, 429]
    assert send(open_outbox(WEBHOOK), alert("a")) == []
    assert http.titles == ["a"]


def test_a_receiver_that_was_down_gets_everything_in_order_and_others_nothing_twice(
    open_outbox, http, smtp
):
    http.stop()
    waiting = send(open_outbox(WEBHOOK, smtp.settings()), alert("a"), alert("b"))
    assert [(each.channel, each.alert.key) for each in waiting] == [
        ("webhook-1", "a"),
        ("webhook-1", "b"),
    ]
    assert "ConnectionRefusedError" in waiting[0].error
    http.start()
    assert open_outbox(WEBHOOK, smtp.settings()).deliver() == []
    assert http.titles == ["a", "b"]
    assert len(smtp.received) == 2


def test_a_receiver_that_hangs_is_given_up_on_and_can_tell_the_repeat(open_outbox, http):
    outbox = open_outbox({"webhook": {"url_env": "HOOK", "timeout": 0.2}})
    http.delay = 1
    assert "did not answer in time" in send(outbox, alert("a"))[0].error
    http.delay = 0
    open_outbox(WEBHOOK).deliver()
    first, second = (headers["Idempotency-Key"] for headers in http.headers)
    assert first == second == http.received[0]["id"]


@pytest.mark.parametrize("status", [302, 307, 400, 404])
def test_a_refused_alert_is_kept_and_holds_up_no_other(open_outbox, http, status):
    http.statuses = [status]
    (waiting,) = send(open_outbox(WEBHOOK), alert("a"), alert("b"))
    assert (waiting.alert.key, waiting.error) == ("a", f"the receiver answered HTTP {status}")
    assert http.titles == ["b"]


def test_what_waits_survives_the_correction_of_a_setting(open_outbox, http):
    (waiting,) = send(open_outbox({"webhook": {"url_env": "HOOOK"}}), alert("a"))
    assert waiting.error == "the environment variable HOOOK is not set"
    open_outbox(WEBHOOK).deliver()
    assert http.titles == ["a"]


def test_only_the_recipient_who_was_refused_gets_the_mail_later(open_outbox, smtp):
    outbox = open_outbox(smtp.settings(to=["a@example.com", "B <b@example.com>"]))
    smtp.full = {"b@example.com"}
    assert send(outbox, alert("a"))
    assert outbox.deliver()
    smtp.full = set()
    assert outbox.deliver() == []
    assert smtp.recipients == [["a@example.com"], ["b@example.com"]]


def test_an_incident_has_one_alert_and_one_all_clear_for_those_who_asked(open_outbox, http, smtp):
    outbox = open_outbox({**WEBHOOK, "only": "stale"}, {**smtp.settings(), "only": ["block"]})
    outbox.close("events", "nothing was open")
    for day in ("monday", "tuesday"):
        outbox.open("events", alert(day, "stale"))
    for _ in range(2):
        outbox.close("events", "back")
    outbox.open("events", alert("friday", "stale"))
    outbox.deliver()
    assert http.titles == ["monday", "back", "friday"]
    assert [message["resolves"] for message in http.received] == [
        None,
        http.received[0]["id"],
        None,
    ]
    assert not smtp.received


def test_a_topic_speaks_again_when_its_state_changes(open_outbox, http):
    outbox = open_outbox(WEBHOOK)
    for number, state in enumerate(["block", "block", "ship", "block"]):
        outbox.open("candidate", alert(str(number)), state=state)
    outbox.deliver()
    assert http.titles == ["0", "2", "3"]


def test_two_gates_with_the_same_news_can_be_told_apart(tmp_path, http):
    for label in ("search", "ads"):
        send(
            Outbox(tmp_path / label, [AlertSettings.parse({**WEBHOOK, "label": label})]), alert("a")
        )
    assert http.titles == ["[search] a", "[ads] a"]
    assert http.received[0]["id"] != http.received[1]["id"]


def test_a_new_channel_gets_no_old_news(open_outbox, http, smtp):
    send(open_outbox(WEBHOOK), alert("a"))
    send(open_outbox(WEBHOOK, smtp.settings()), alert("a"))
    assert not smtp.received


def test_a_damaged_outbox_is_a_clear_error(open_outbox, tmp_path):
    open_outbox(WEBHOOK).post(alert("a"))
    (tmp_path / "alerts" / "outbox.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ConfigError, match=r"outbox\.sqlite cannot be used"):
        open_outbox(WEBHOOK).deliver()
