"""Finding and opening files: paths, globs, folders and object-store URLs."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from ranklens_pipeline.errors import ConfigError, DataError, RanklensError

PathLike = str | os.PathLike[str]

MAX_WHOLE_BYTES = 1 << 30
"""The most text that a format which cannot be read in chunks may hold, once decompressed."""

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_FORMAT_SUFFIX = re.compile(
    r"\.(trec|run|res|qrels?|txt|[ct]sv|tab|(nd)?json|jsonl|parquet|pq|feather|arrow|xlsx"
    r"|onnx|lgb|model|ubj|cbm|pkl|pickle|joblib|pt2?)$",
    re.IGNORECASE,
)
_SECRET = re.compile(r"(?<=://)[^/]*@|[^/\s:]*:[^/\s]*@|\?\w+=.*")
# Editors' backups, unfinished downloads, and markers such as Spark's _SUCCESS.
_NOT_DATA = re.compile(
    r"[._~].*|.*(~|\.(tmp|temp|part|partial|crdownload|swp|bak|crc))|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


def is_paths(source: object) -> bool:
    """Tell a path, or a list of them, from data in memory."""
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(item, str | os.PathLike) for item in source)
    return isinstance(source, str | os.PathLike)


def is_url(path: str) -> bool:
    return "://" in path


def expand(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """Return the files that paths, globs, folders and URLs name, sorted.

    Hidden and temporary files are left out unless they are named in full.
    """
    files: set[str] = set()
    for path in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        with reading(path):
            found = [file for match in matches(path) for file in _files_under(match)]
        if not found:
            raise DataError(f"{shown(path)}: no such file, or nothing matches. Check the path.")
        files.update(found)
    return sorted(files)


def matches(pattern: PathLike) -> list[str]:
    """Return the files and folders that one path, glob or URL names, sorted; maybe none."""
    pattern = os.fspath(pattern)
    with reading(pattern):
        if is_url(pattern):
            system, path = _file_system(pattern)
            if system.exists(path):
                return [pattern]
            return sorted(map(system.unstrip_protocol, _data_among(system.glob(path), path)))
        pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path raises on `~$book.xlsx`)
        if pattern and Path(pattern).exists():
            return [str(Path(pattern))]
        found = glob.glob(pattern, recursive=True)  # noqa: PTH207 (may be absolute)
        return sorted(_data_among(found, pattern))


def stem(path: PathLike) -> str:
    """Return the name that a file or folder gives to its ranker or batch."""
    name = PurePath(path)
    return _FORMAT_SUFFIX.sub("", name.stem if name.suffix.lower() in _COMPRESSIONS else name.name)


def open_binary(path: str) -> pa.NativeFile:
    """Open a file for reading, decompressed."""
    return File(path).open()


class File:
    """A file that can be read more than once, even if it is a pipe."""

    def __init__(self, path: str) -> None:
        self.path = path
        is_pipe = not is_url(path) and not Path(path).is_file()
        self._piped = Path(path).read_bytes() if is_pipe else None

    def open(self) -> pa.NativeFile:
        raw = self._open_raw()
        is_gzip = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        codec = "gzip" if is_gzip else _COMPRESSIONS.get(PurePath(self.path).suffix.lower())
        # Browsers unpack a download and keep its .gz, so only the content counts for gzip.
        return pa.CompressedInputStream(raw, codec) if is_gzip or codec in ("bz2", "zstd") else raw

    def open_seekable(self) -> pa.NativeFile:
        stream = self.open()
        if stream.seekable():
            return stream
        with stream:
            return pa.BufferReader(stream.read())

    def _open_raw(self) -> pa.NativeFile:
        if self._piped is not None:
            return pa.BufferReader(self._piped)
        if is_url(self.path):
            system, inner = _file_system(self.path)
            return pa.PythonFile(system.open(inner, "rb"), mode="r")
        return pa.OSFile(self.path)


def whole(chunks: Iterable[bytes | bytearray], name: str) -> bytearray:
    """Join chunks of a file, up to the limit on its size."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_WHOLE_BYTES:
            raise DataError(
                f"{name} must be read whole, and holds over {MAX_WHOLE_BYTES:,} bytes. "
                "Save it as Parquet, or split it into several files."
            )
    return data


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report whatever stops a file from being read as a `DataError` that names the file."""
    try:
        yield
    except UnicodeError:
        raise DataError(f"{shown(name)}: this is not UTF-8 text. Save it as UTF-8.") from None
    except MemoryError:
        raise DataError(f"{shown(name)} does not fit in memory. Save it as Parquet.") from None
    except RanklensError:
        raise
    except Exception as error:
        # Each object store has errors of its own, and they may quote the whole URL.
        if not (is_url(name) or isinstance(error, OSError | pa.ArrowException)):
            raise
        said = str(error).strip().partition("\n")[0].rstrip(".")
        cause = _SECRET.sub("", said) or type(error).__name__
        raise DataError(
            f"{shown(name)} cannot be read: {cause}. Check that it is complete and readable."
        ) from None


def shown(path: str) -> str:
    """Return a path for messages, without the password or signature that a URL may hold."""
    return _SECRET.sub("", path) if is_url(path) else path


def _files_under(path: str) -> list[str]:
    if is_url(path):
        system, inner = _file_system(path)
        if not system.isdir(inner):
            return [path]
        listed = (entry.rstrip("/") for entry in system.ls(inner, detail=False))
        entries = [system.unstrip_protocol(entry) for entry in listed if entry != inner.rstrip("/")]
    elif Path(path).is_dir():
        entries = list(map(str, Path(path).iterdir()))
    else:
        return [path]
    return [
        file for entry in entries if _is_data(PurePath(entry).name) for file in _files_under(entry)
    ]


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{shown(url)} cannot be opened: {error}") from error
    return system, path


def _data_among(found: Iterable[str], pattern: str) -> Iterator[str]:
    """Leave out what a wildcard found in a folder such as Spark's `_temporary`, too."""
    named = set(PurePath(pattern).parts)
    for match in found:
        parts = PurePath(match).parts
        if all(part in named or _is_data(part) or glob.escape(part) in named for part in parts):
            yield match


def _is_data(name: str) -> bool:
    return not _NOT_DATA.fullmatch(name)
