import pytest

from ranklens_pipeline.alerts import Outbox, outbox
from ranklens_pipeline.config.alerts import AlertSettings
from tests.alerts.receivers import HttpReceiver, SmtpReceiver


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_PAUSES", (0, 0))


@pytest.fixture
def http(monkeypatch):
    receiver = HttpReceiver().start()
    monkeypatch.setenv("HOOK", receiver.url)
    yield receiver
    receiver.stop()


@pytest.fixture
def smtp():
    receiver = SmtpReceiver().start()
    yield receiver
    receiver.stop()


@pytest.fixture
def open_outbox(tmp_path):
    return lambda *entries: Outbox(tmp_path / "alerts", list(map(AlertSettings.parse, entries)))
