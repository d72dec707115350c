import re
import shutil
import ssl
import subprocess

import pytest
from aiosmtpd.smtp import AuthResult
from hypothesis import given, settings
from hypothesis import strategies as st

from ranklens_pipeline.alerts import Alert, Link
from ranklens_pipeline.alerts.formats import mail_message, slack_payload
from ranklens_pipeline.config.alerts import AlertSettings, EmailSettings
from ranklens_pipeline.errors import ConfigError
from tests.alerts.receivers import SmtpReceiver
from tests.alerts.test_outbox import WEBHOOK, alert, send

REPORT = Link("Report", "https://reports.example.com/a%20b/report.html")
MAIL = {"host": "mail.example.com", "from": "gate@example.com", "to": "search@example.com"}
LOGIN = {"username_env": "MAIL_USER", "password_env": "MAIL_PASS"}
PIECES = ["<!channel>", "<@U1>", "&amp;", "*", "\r\nBcc: x@example.com", "=?utf-8?q?=0D=0AX:_y?="]
users_text = st.lists(st.sampled_from(PIECES) | st.text() | st.just("&" * 700), max_size=6).map(
    "".join
)


def test_every_channel_gets_the_words_and_the_link(open_outbox, http, smtp, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", "open-sesame\n")
    hooks = (
        {"slack": {"url_env": "HOOK"}},
        {"webhook": {"url_env": "HOOK", "token_env": "HOOK_KEY"}},
    )
    news = alert(
        "Größe", lines=("ndcg@10 fell 0.05",), links=(REPORT,), details={"p": float("nan")}
    )
    assert send(open_outbox(*hooks, smtp.settings()), news) == []

    slack, webhook = sorted(http.received, key=lambda message: "title" in message)
    assert [block["text"]["text"] for block in slack["blocks"]] == [
        "Größe",
        "ndcg@10 fell 0.05",
        f"<{REPORT.target}|Report>",
    ]
    assert webhook["message"] == "ndcg@10 fell 0.05"
    assert (webhook["links"], webhook["details"]) == ({"report": REPORT.target}, {"p": None})
    assert {headers["Authorization"] for headers in http.headers} == {None, "Bearer open-sesame"}
    (mail,) = smtp.received
    assert mail["Subject"] == "[ranklens] Größe"
    assert mail.get_content().splitlines()[2:] == ["ndcg@10 fell 0.05", f"Report: {REPORT.target}"]


@settings(max_examples=60)
@given(users_text)
def test_users_text_is_never_slack_markup(text):
    payload = slack_payload(alert(f"x{text}", lines=(text,), links=(Link("Report", f"/{text}"),)))
    texts = [block["text"] for block in payload["blocks"]]
    assert {each["type"] for each in texts} == {"plain_text"}
    assert len(texts[0]["text"]) <= 150
    for sent in (payload["text"], *(each["text"] for each in texts)):
        assert 0 < len(sent) <= 3000
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", sent)


@settings(max_examples=60)
@given(users_text)
def test_users_text_adds_no_mail_header(text):
    message = mail_message(alert(text, lines=(text,)), EmailSettings.parse(MAIL))
    head = message.as_bytes().split(b"\r\n\r\n")[0].decode("ascii")
    names = [line.split(":")[0] for line in head.splitlines() if not line.startswith(" ")]
    assert names[:6] == ["Subject", "From", "To", "Date", "Message-ID", "Auto-Submitted"]
    assert set(names[6:]) == {"Content-Type", "Content-Transfer-Encoding", "MIME-Version"}


def test_an_all_clear_joins_the_thread_of_its_alert(open_outbox, smtp):
    outbox = open_outbox(smtp.settings())
    outbox.open("events", alert("stopped"))
    outbox.close("events", "back")
    outbox.deliver()
    assert smtp.received[1]["In-Reply-To"] == smtp.received[0]["Message-ID"]


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:{port}/s3cr3t path",
        "http://127.0.0.1:s3cr3t/",
        "http://127.0.0.1:{port}/s3cr3t-é",
        "127.0.0.1:{port}/s3cr3t",
        "file:///s3cr3t",
        "https://127.0.0.1:{port}/s3cr3t",
    ],
)
def test_a_bad_address_is_never_quoted(open_outbox, http, monkeypatch, caplog, tmp_path, url):
    monkeypatch.setenv("HOOK", url.format(port=http.port))
    (waiting,) = send(open_outbox({"webhook": {"url_env": "HOOK", "timeout": 0.5}}), alert("a"))
    assert waiting.error in caplog.text
    assert "s3cr3t" not in caplog.text
    assert b"s3cr3t" not in (tmp_path / "alerts" / "outbox.sqlite").read_bytes()


def test_secrets_in_a_quoted_error_are_neither_sent_nor_stored(
    open_outbox, http, monkeypatch, tmp_path
):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "s3cr3t-one")
    error = f"s3cr3t-one, {http.url}, s3://me:s3cr3t-two@bucket/a?X-Amz-Signature=s3cr3t-three&b=1"
    send(open_outbox(WEBHOOK), alert("a", lines=(error,)))
    assert http.received[0]["message"] == (
        "[hidden], [hidden], s3://[hidden]@bucket/a?X-Amz-Signature=[hidden]&b=1"
    )
    assert b"s3cr3t" not in (tmp_path / "alerts" / "outbox.sqlite").read_bytes()


def test_a_long_alert_is_cut_and_says_so():
    fitted = Alert(key="a", kind="block", title="a", lines=("x" * 5000,) * 20).fit_to_send([])
    assert fitted.lines[-1] == "… and 12 more."
    assert len(fitted.body) < 5000


def test_mail_is_not_sent_in_the_clear_when_encryption_was_asked_for(open_outbox, smtp):
    (waiting,) = send(open_outbox(smtp.settings(security="starttls")), alert("a"))
    assert "no STARTTLS" in waiting.error
    assert not smtp.received


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_encrypted_mail_needs_a_trusted_server_and_the_right_login(
    open_outbox, tmp_path, monkeypatch, security
):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    server = SmtpReceiver(
        **{"tls_context" if security == "starttls" else "ssl_context": context},
        authenticator=lambda *call: AuthResult(
            success=call[-1].password == b"right", handled=False
        ),
        auth_require_tls=security == "starttls",
    ).start()
    outbox = open_outbox(server.settings(security=security, **LOGIN))
    monkeypatch.setenv("MAIL_USER", "gate")
    monkeypatch.setenv("MAIL_PASS", "wrong")
    try:
        assert "certificate is not trusted" in send(outbox, alert("a"))[0].error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
        assert "refused the user name or password" in outbox.deliver()[0].error
        monkeypatch.setenv("MAIL_PASS", "right")
        assert outbox.deliver() == []
    finally:
        server.stop()
    assert len(server.received) == 1


def test_mail_that_leaves_the_machine_is_encrypted_by_default():
    assert EmailSettings.parse(MAIL).encryption == "starttls"
    assert EmailSettings.parse(MAIL | {"port": 465}).encryption == "tls"


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"slack": {"url": "https://example.com/s3cr3t"}}, "name that variable in url_env"),
        ({"slack": {"url_env": "https://example.com/s3cr3t"}}, "not its value"),
        ({"slack": "https://example.com/s3cr3t"}, "slack"),
        ({"email": MAIL | {"password": "s3cr3t"}}, "password_env"),
        ({"email": MAIL | LOGIN | {"security": "none"}}, "unencrypted"),
        ({"email": MAIL | {"username_env": "A"}}, "both"),
        ({"email": MAIL | {"to": "a@example.com, b@example.com"}}, "several go in a list"),
        ({"email": MAIL | {"from": "a@example.com\nX: y"}}, "one address"),
        ({"email": MAIL, **WEBHOOK}, "exactly one"),
        ({**WEBHOOK, "only": ["blocked"]}, "'block'"),
    ],
)
def test_a_wrong_setting_is_explained_without_its_value(entry, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        AlertSettings.parse(entry)
    assert "s3cr3t" not in str(raised.value)
