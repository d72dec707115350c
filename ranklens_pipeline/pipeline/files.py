"""The input files of a configuration, as they were when first seen."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from ranklens_pipeline.config.project import Config, Rankers
from ranklens_pipeline.errors import ConfigError, DataError, did_you_mean
from ranklens_pipeline.inputs.sources import expand, matches, reading, shown, stem
from ranklens_pipeline.storage.fingerprints import FileDigests, signature
from ranklens_pipeline.storage.store import WHOLE

MAX_NAME_BYTES = 120


@dataclass(frozen=True)
class Ranker:
    """A run or a model, with one file for each seed."""

    name: str
    is_model: bool
    files: tuple[str, ...]
    exported_from: tuple[str, ...] = ()
    """For ONNX files, the source model of each."""


class InputFiles:
    """Lists and digests each input once, so that every table of a run sees the same ones."""

    def __init__(self, config: Config, digests: FileDigests) -> None:
        self._config = config
        self._digests = digests
        self._listed: dict[tuple[str, ...], list[str]] = {}
        self._seen: dict[str, tuple[str, str]] = {}

    def listed(self, patterns: Sequence[str]) -> list[str]:
        key = tuple(patterns)
        if key not in self._listed:
            self._listed[key] = expand(key) if key else []
        return self._listed[key]

    def digests(self, paths: Iterable[str]) -> list[str]:
        return [self._see(path)[1] for path in paths]

    def confirm_unchanged(self, paths: Iterable[str]) -> None:
        """Raise if a file was written after its digest was taken."""
        for path in paths:
            if signature(path) != self._see(path)[0]:
                raise DataError(
                    f"{shown(path)} changed while it was in use. Run again once it is whole."
                )

    @cached_property
    def baseline(self) -> Ranker:
        given = self._config.baseline
        patterns = given.model or given.run
        files = self.listed(patterns)
        name = stem(files[0] if len(files) == 1 else os.path.commonpath(files))
        return Ranker(name, bool(given.model), tuple(files), tuple(self.listed(given.source)))

    @property
    def baseline_name(self) -> str:
        """A name even for a baseline that is missing."""
        try:
            return self.baseline.name
        except DataError:
            return "baseline"

    @cached_property
    def candidates(self) -> dict[str, Ranker]:
        """The candidates that exist now, by name. There may be none."""
        found: dict[str, Ranker] = {}
        for ranker in _rankers(self._config.candidates):
            if found.setdefault(check_name(ranker.name), ranker) != ranker:
                both = " and ".join(shown(each.files[0]) for each in (found[ranker.name], ranker))
                raise ConfigError(
                    f"{both} would both be the candidate {ranker.name!r}. Rename one."
                )
        return dict(sorted(found.items()))

    def ranker(self, name: str) -> Ranker:
        """Return a candidate, or the baseline for a table without partitions."""
        if name == WHOLE:
            return self.baseline
        if name not in self.candidates:
            raise DataError(f"There is no candidate {name!r}.{did_you_mean(name, self.candidates)}")
        return self.candidates[name]

    def _see(self, path: str) -> tuple[str, str]:
        if path not in self._seen:
            with reading(path):
                self._seen[path] = (signature(path), self._digests.digest(path))
        return self._seen[path]


def check_name(name: str) -> str:
    """Return a name that is safe as a folder and as a Dagster partition key."""
    is_plain = name.isprintable() and not any(part in name for part in ("/", "\\", "..."))
    if (
        not is_plain
        or name.startswith((".", WHOLE))
        or not 0 < len(name.encode()) <= MAX_NAME_BYTES
    ):
        raise ConfigError(
            f"{name!r} cannot name a ranker. Rename its file: at most {MAX_NAME_BYTES} printable "
            "characters, without slashes, '...' or a leading dot or underscore."
        )
    return name


def telling_parts(path: str) -> list[str]:
    """Return a file's name, and any folder such as `device=mobile`, which adds a column."""
    *folders, name = PurePath(path).parts
    return [*(folder for folder in folders if "=" in folder), name]


def _rankers(given: Rankers) -> Iterator[Ranker]:
    sources = {stem(path): path for pattern in given.source for path in matches(pattern)}
    for is_model, patterns in ((False, given.run), (True, given.model)):
        for path in (path for pattern in patterns for path in matches(pattern)):
            with suppress(DataError):  # A folder that is still empty is not a ranker yet.
                source = expand(sources[stem(path)]) if stem(path) in sources else ()
                yield Ranker(stem(path), is_model, tuple(expand(path)), tuple(source))
