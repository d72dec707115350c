"""An alert as Slack, a webhook and a mail reader take it."""

import datetime as dt
import html
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any
from urllib.parse import quote

from ranklens_pipeline.alerts.alert import Alert
from ranklens_pipeline.config.alerts import EmailSettings

SLACK_HEADER_LIMIT = 150
SLACK_SECTION_LIMIT = 3_000
SUBJECT_LIMIT = 200


def webhook_payload(alert: Alert) -> dict[str, Any]:
    """Return the JSON that a generic webhook gets."""
    return {
        "id": alert.id,
        "kind": alert.kind,
        "resolves": alert.resolves,
        "created_at": alert.created_at,
        "title": alert.title,
        "message": "\n".join(alert.lines),
        "links": {link.label.lower(): link.target for link in alert.links},
        "details": alert.details,
    }


def slack_payload(alert: Alert) -> dict[str, Any]:
    """Return blocks in which only our own links are markup, so no query can mention a channel."""

    def plain(text: str, limit: int) -> dict[str, Any]:
        return {"type": "plain_text", "text": _slack_text(text, limit), "emoji": False}

    title = _one_line(alert.title)
    paths = [f"{link.label}: {link.target}" for link in alert.links if not link.is_web]
    links = "  ".join(
        f"<{_slack_text(quote(link.target, safe='%/:?#&='))}|{link.label}>"
        for link in alert.links
        if link.is_web
    )
    blocks = [{"type": "header", "text": plain(title, SLACK_HEADER_LIMIT)}]
    blocks += [
        {"type": "section", "text": plain("\n".join(lines), SLACK_SECTION_LIMIT)}
        for lines in (alert.lines, paths)
        if any(lines)
    ]
    if links:
        blocks.append(
            {"type": "section", "text": {"type": "mrkdwn", "text": links, "verbatim": True}}
        )
    # `text` is what a notification shows.
    return {"text": _slack_text(f"{title}\n{alert.body}"), "mrkdwn": False, "blocks": blocks}


def mail_message(alert: Alert, settings: EmailSettings) -> EmailMessage:
    """Return a plain-text mail. An all-clear joins the thread of its alert."""
    message = EmailMessage(policy=SMTP.clone(cte_type="7bit"))
    # The library would decode an "=?...?=" word in a name, and such a word can hold a line break.
    subject = _one_line(f"[ranklens] {alert.title}").replace("=?", "= ?")
    message["Subject"] = subject[:SUBJECT_LIMIT]
    message["From"] = settings.sender
    message["To"] = ", ".join(settings.to)
    message["Date"] = format_datetime(dt.datetime.fromisoformat(alert.created_at))
    message["Message-ID"] = f"<{alert.id}@ranklens>"
    message["Auto-Submitted"] = "auto-generated"
    if alert.resolves:
        message["In-Reply-To"] = message["References"] = f"<{alert.resolves}@ranklens>"
    message.set_content(f"{alert.title}\n\n{alert.body}\n".encode(errors="replace").decode())
    return message


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _slack_text(text: str, limit: int = SLACK_SECTION_LIMIT) -> str:
    escaped = html.escape(text, quote=False)
    if len(escaped) <= limit:
        return escaped
    kept = escaped[: limit - 1]
    has_cut_entity = kept.rfind("&") > kept.rfind(";")
    return (kept[: kept.rfind("&")] if has_cut_entity else kept) + "…"
