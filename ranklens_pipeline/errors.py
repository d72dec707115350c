"""Errors that a user can act on. Anything else that is raised is a bug."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class RanklensError(Exception):
    """A problem whose message names the cause and the remedy."""

    exit_code = 1


class ConfigError(RanklensError):
    """The configuration, the installation or the store cannot be used."""


class UsageError(RanklensError, ValueError):
    """An argument makes no sense."""

    exit_code = 2


class DataError(RanklensError):
    """An input is missing, malformed or failed a blocking check."""

    exit_code = 3


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or nothing."""
    import difflib

    closest = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {closest[0]!r}?" if closest else ""


def import_optional(module: str, *, install: str) -> ModuleType:
    """Import a module that the core does not need; `install` is what pip should be given."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(f"{module} is not installed. Run: pip install '{install}'") from error
