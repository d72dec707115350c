"""The `alerts` and `links` sections. They name secrets' environment variables, never secrets."""

import re
from collections.abc import Mapping
from email.utils import parseaddr
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ranklens_pipeline.config.base import Section, as_list

AlertKind = Literal["ship", "block", "inconclusive", "invalid", "regression", "failure", "stale"]


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("give the name of an environment variable, not its value")
    return name


def _mail_address(address: str) -> str:
    is_one = re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(address)[1]) and address.count("@") == 1
    if not is_one or not address.isprintable():
        raise ValueError("give one address, such as search@example.com; several go in a list")
    return address


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("give an http or https address without a user name or password")
    return url.rstrip("/")


VariableName = Annotated[str, AfterValidator(_variable_name)]
MailAddress = Annotated[str, AfterValidator(_mail_address)]
WebAddress = Annotated[str, AfterValidator(_web_address)]


class _Receiver(Section):
    timeout: float = Field(default=10, gt=0, le=120)
    """Seconds to wait for each answer of the receiver."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_secrets(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if f"{key}_env" in cls.model_fields:
                raise ValueError(
                    f"{key} is a secret: put it in an environment variable, and name that "
                    f"variable in {key}_env"
                )
        return given


class SlackSettings(_Receiver):
    """An incoming webhook of Slack."""

    url_env: VariableName


class WebhookSettings(_Receiver):
    """Any address that takes JSON by POST."""

    url_env: VariableName
    token_env: VariableName | None = None
    """Sent as a bearer token."""


class EmailSettings(_Receiver):
    """An SMTP server and the people to write to."""

    host: str = Field(min_length=1)
    port: int = Field(default=587, ge=1, le=65535)
    sender: MailAddress = Field(alias="from")
    to: Annotated[tuple[MailAddress, ...], BeforeValidator(as_list), Field(min_length=1)]
    security: Literal["starttls", "tls", "none"] | None = None
    username_env: VariableName | None = None
    password_env: VariableName | None = None

    @property
    def is_local(self) -> bool:
        return self.host.lower() in ("localhost", "127.0.0.1", "::1")

    @property
    def encryption(self) -> str:
        """`security` if given. Otherwise mail is encrypted whenever it leaves this machine."""
        return self.security or (
            "tls" if self.port == 465 else "none" if self.is_local else "starttls"
        )

    @model_validator(mode="after")
    def _login_is_complete_and_private(self) -> Self:
        if (self.username_env is None) != (self.password_env is None):
            raise ValueError("give both username_env and password_env, or neither")
        if self.password_env and self.encryption == "none" and not self.is_local:
            raise ValueError("a password would travel unencrypted: use security starttls or tls")
        return self


Destination = SlackSettings | WebhookSettings | EmailSettings


class AlertSettings(Section):
    """One entry of `alerts`: a destination, and the kinds of alert that it gets."""

    slack: SlackSettings | None = None
    webhook: WebhookSettings | None = None
    email: EmailSettings | None = None
    label: str | None = Field(default=None, max_length=60)
    """Goes before each title, to tell gates that share a destination apart."""
    only: Annotated[tuple[AlertKind, ...], BeforeValidator(as_list), Field(min_length=1)] = (
        get_args(AlertKind)
    )

    @property
    def kind(self) -> str:
        return "slack" if self.slack else "webhook" if self.webhook else "email"

    @property
    def destination(self) -> Destination:
        destination: Destination = getattr(self, self.kind)
        return destination

    @property
    def secret_variables(self) -> list[str]:
        names = ("url_env", "token_env", "password_env")
        return [variable for name in names if (variable := getattr(self.destination, name, None))]

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if [self.slack, self.webhook, self.email].count(None) != 2:
            raise ValueError("give exactly one of slack, webhook and email in each entry")
        return self


class LinkSettings(Section):
    """Where the people who get an alert can open what it refers to."""

    dagster: WebAddress | None = None
    """The Dagster UI."""
    store: WebAddress | None = None
    """A web server that shows the store's folder. Without it, an alert gives a report's path."""
