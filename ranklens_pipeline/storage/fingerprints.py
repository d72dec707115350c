"""Digests of values, of files and of this package's code."""

import functools
import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.files import write_text

_LENGTH = 32
# A file system's clock ticks coarsely: a file this new could change again and keep its times.
_SETTLED_NS = 2 * 10**9


def fingerprint(value: Any) -> str:
    """Return the digest of JSON-like data."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


@functools.cache
def code_version() -> str:
    """Return the digest of the installed package, so that no table outlives the code behind it."""
    package = Path(__file__).parent.parent
    sources = sorted(path for path in package.rglob("*") if path.suffix in {".py", ".sql"})
    return fingerprint([content_digest(path) for path in sources])


def signature(path: str) -> str:
    """Return text that changes whenever a file is written or replaced, without reading it."""
    try:
        if "://" in path:
            import fsspec

            filesystem, inner = fsspec.url_to_fs(path)
            filesystem.invalidate_cache()
            return str(filesystem.ukey(inner))
        status = Path(path).stat()
    except FileNotFoundError:
        from ranklens_pipeline.inputs.sources import shown

        raise DataError(f"{shown(path)} is missing. Restore it, then run again.") from None
    return f"{status.st_size}:{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class FileDigests:
    """Digests of files' contents, remembered between runs for as long as a signature holds."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._known: dict[str, list[str]] = {}
        self._has_news = False
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(cache.read_bytes()))

    def digest(self, path: str | os.PathLike[str]) -> str:
        name = os.fspath(path)
        current = signature(name)
        if "://" in name:
            return fingerprint(current)
        match self._known.get(name):
            case [known, str(digest)] if known == current:
                return digest
        is_settled = time.time_ns() - Path(name).stat().st_ctime_ns > _SETTLED_NS
        digest = content_digest(Path(name))
        if is_settled:
            self._known[name] = [current, digest]
            self._has_news = True
        return digest

    def save(self) -> None:
        if self._has_news:
            present = {name: known for name, known in self._known.items() if Path(name).exists()}
            with suppress(OSError):  # Losing the cache costs time and nothing else.
                write_text(self._cache, json.dumps(present))
            self._has_news = False


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
