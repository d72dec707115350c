"""Sending one alert to one destination.

Libraries quote addresses and headers in their errors, so none of their text is passed on.
"""

import http.client
import json
import os
import smtplib
import ssl
import urllib.error
import urllib.request
from collections.abc import Sequence
from contextlib import closing, suppress
from email.utils import parseaddr
from typing import Any

from ranklens_pipeline import __version__
from ranklens_pipeline.alerts.alert import Alert
from ranklens_pipeline.alerts.formats import mail_message, slack_payload, webhook_payload
from ranklens_pipeline.config.alerts import (
    Destination,
    EmailSettings,
    SlackSettings,
    WebhookSettings,
)


class DeliveryError(Exception):
    """Why an alert did not arrive, in words that hold no secret."""

    def __init__(self, reason: str, *, is_outage: bool, recipients: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.is_outage = is_outage
        """The receiver may take it in a moment, and would refuse other alerts now as well."""
        self.recipients = recipients
        """Those still without a mail that others got."""


def send(alert: Alert, destination: Destination, recipients: Sequence[str] = ()) -> None:
    """Make one attempt. A mail goes to `recipients` alone, if there are any."""
    try:
        match destination:
            case SlackSettings():
                _post(destination, slack_payload(alert), {})
            case WebhookSettings():
                headers = {"Idempotency-Key": alert.id}
                if destination.token_env:
                    headers["Authorization"] = f"Bearer {_secret(destination.token_env)}"
                _post(destination, webhook_payload(alert), headers)
            case EmailSettings():
                _mail(destination, alert, recipients)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explained(error) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the message, report success, and hand the token to another host."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


def _post(
    settings: SlackSettings | WebhookSettings, payload: dict[str, Any], headers: dict[str, str]
) -> None:
    url = _secret(settings.url_env).strip()
    if not url.lower().startswith(("http://", "https://")):
        raise DeliveryError(f"{settings.url_env} holds no http or https address", is_outage=False)
    standard = {"Content-Type": "application/json", "User-Agent": f"ranklens/{__version__}"}
    request = urllib.request.Request(url, json.dumps(payload).encode(), standard | headers)
    urllib.request.build_opener(_NoRedirects).open(request, timeout=settings.timeout).close()


def _mail(settings: EmailSettings, alert: Alert, only: Sequence[str]) -> None:
    everyone = [parseaddr(address)[1] for address in settings.to]
    recipients = [address for address in everyone if address in only or not only]
    if not recipients:
        return
    with closing(_connect(settings)) as server:
        if settings.encryption == "starttls":
            server.starttls(context=ssl.create_default_context())
        if settings.username_env and settings.password_env:
            server.login(_secret(settings.username_env), _secret(settings.password_env))
        refused = server.send_message(mail_message(alert, settings), to_addrs=recipients)
        with suppress(OSError):  # The mail is accepted: a failed goodbye must not send it again.
            server.quit()
    if refused:
        reason = f"the server refused {', '.join(refused)}"
        raise DeliveryError(reason, is_outage=False, recipients=list(refused))


def _connect(settings: EmailSettings) -> smtplib.SMTP:
    if settings.encryption == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(
            settings.host, settings.port, timeout=settings.timeout, context=context
        )
    return smtplib.SMTP(settings.host, settings.port, timeout=settings.timeout)


def _secret(variable: str) -> str:
    # A value read from a file often ends with a line break.
    if value := os.environ.get(variable, "").rstrip("\r\n"):
        return value
    raise DeliveryError(f"the environment variable {variable} is not set", is_outage=False)


def _explained(error: BaseException) -> DeliveryError:
    is_outage = False
    match error:
        case urllib.error.HTTPError(code=code):
            error.close()
            reason = f"the receiver answered HTTP {code}"
            is_outage = code in (408, 429) or code >= 500
        case urllib.error.URLError(reason=BaseException() as cause):
            return _explained(cause)
        case smtplib.SMTPAuthenticationError():
            reason = "the server refused the user name or password"
        case smtplib.SMTPResponseException(smtp_code=code):
            reason, is_outage = f"the server answered SMTP {code}", code < 500
        case smtplib.SMTPRecipientsRefused():
            reason = "the server refused every recipient"
        case smtplib.SMTPNotSupportedError():
            reason = "the server offers no STARTTLS or no login; check `security` and `port`"
        case ssl.SSLCertVerificationError():
            reason = "the server's certificate is not trusted; SSL_CERT_FILE can name its issuer"
        case ValueError() | http.client.InvalidURL():
            reason = "an address or a secret holds characters that cannot be sent"
        case TimeoutError() | smtplib.SMTPServerDisconnected(__context__=TimeoutError()):
            reason, is_outage = "the receiver did not answer in time", True
        case _:
            reason, is_outage = f"the connection failed ({type(error).__name__})", True
    return DeliveryError(reason, is_outage=is_outage)
