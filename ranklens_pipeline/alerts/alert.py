"""One message, before it is shaped for a channel."""

import dataclasses
import datetime as dt
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from ranklens_pipeline.alerts.redaction import redact
from ranklens_pipeline.config.alerts import AlertKind

MAX_LINES = 8
MAX_LINE_LENGTH = 600


def _new_id() -> str:
    return uuid.uuid4().hex


class Link(NamedTuple):
    label: str
    target: str
    """A web address if one is configured; otherwise a path or an id."""

    @property
    def is_web(self) -> bool:
        return self.target.startswith(("http://", "https://"))


@dataclass(frozen=True, kw_only=True)
class Alert:
    """All of its text is plain: each channel escapes it as that channel needs."""

    id: str = field(default_factory=_new_id)
    """What receivers know it by. Two gates may have the same news for one receiver."""
    key: str = field(default_factory=_new_id)
    """The same news has the same key, and is sent once."""
    kind: AlertKind | Literal["test"]
    title: str
    lines: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """The figures as JSON values, for programs."""
    resolves: str | None = None
    """In an all-clear, the id of the alert that opened the incident."""
    created_at: str = field(
        default_factory=lambda: dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
    )

    @property
    def body(self) -> str:
        return "\n".join([*self.lines, *(f"{link.label}: {link.target}" for link in self.links)])

    def fit_to_send(self, secret_variables: Sequence[str]) -> Self:
        """Return it without secrets, and short enough for a chat. Its links lead to the rest."""

        def fitted(text: str) -> str:
            text = redact(text, secret_variables)
            return text if len(text) <= MAX_LINE_LENGTH else f"{text[: MAX_LINE_LENGTH - 1]}…"

        lines = [fitted(line) for line in self.lines[:MAX_LINES]]
        if cut := self.lines[MAX_LINES:]:
            lines.append(f"… and {len(cut)} more.")
        return dataclasses.replace(self, title=fitted(self.title), lines=tuple(lines))

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        # NaN is not JSON, and strict receivers refuse it.
        fields = json.loads(text, parse_constant=lambda _: None)
        fields["lines"] = tuple(fields["lines"])
        fields["links"] = tuple(Link(*link) for link in fields["links"])
        return cls(**fields)
