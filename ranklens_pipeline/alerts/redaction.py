"""Keeping secrets out of alerts, which may quote the error of any step."""

import os
import re
from collections.abc import Iterable

HIDDEN = "[hidden]"
MIN_LENGTH = 6
"""Hiding a shorter value would garble ordinary words."""
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIAL|WEBHOOK|_KEY\b", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/@]+(?=@)")
_URL_SIGNATURE = re.compile(
    r"([?&][\w-]*(?:token|key|sig|signature|password)=)[^\s&]+", re.IGNORECASE
)


def redact(text: str, variables: Iterable[str] = ()) -> str:
    """Hide the values of `variables` and of those named like secrets, and logins in addresses."""
    names = {*variables, *filter(_SECRET_NAME.search, os.environ)}
    values = (os.environ.get(name, "").strip() for name in names)
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= MIN_LENGTH:
            text = text.replace(value, HIDDEN)
    return _URL_SIGNATURE.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))
