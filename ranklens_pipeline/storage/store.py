"""Tables on disk, each found by the fingerprint of what it was made from.

A reader asks for a fingerprint, so a stale or an older table cannot stand in for the right one.
A table is written under `drafts/`, then renamed into `tables/`, or into `rejected/` if it failed.
"""

import dataclasses
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from ranklens_pipeline.checks import Check, blocking_failures
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.files import write_text
from ranklens_pipeline.storage.fingerprints import FileDigests
from ranklens_pipeline.storage.sealed import read_sealed, write_sealed

FORMAT = 1
WHOLE = "_"
"""The partition of a table that has none."""
LOG_FILE = "log.parquet"
"""A table too large to hold in memory is written to this file, beside its summary."""
_MANIFEST = "manifest.json"
_CURRENT = "current"


@dataclass(frozen=True)
class Address:
    table: str
    partition: str
    fingerprint: str

    def __str__(self) -> str:
        return self.table if self.partition == WHOLE else f"{self.table} ({self.partition})"


@dataclass(frozen=True)
class Entry:
    """A stored table with the checks that it faced."""

    address: Address
    folder: Path
    suites: Mapping[str, Sequence[Check]]
    description: Any
    """What `codec.decode` needs, or None if the table could not be made."""

    @property
    def checks(self) -> list[Check]:
        return [check for suite in self.suites.values() for check in suite]

    @property
    def failures(self) -> list[str]:
        return [f"{self.address}: {check}" for check in blocking_failures(self.checks)]

    @cached_property
    def value(self) -> Any:
        from ranklens_pipeline.storage.codec import decode

        return decode(self.description, self.folder)

    @property
    def counts(self) -> Any:
        """The value's `counts`, without reading its tables."""
        from ranklens_pipeline.storage.codec import decode

        return decode(self.description["fields"]["counts"], self.folder)


class Store:
    """One folder of tables and decisions."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._check_format()
        self.digests = FileDigests(self.folder / "digests.json")

    def lock(self, purpose: str) -> FileLock:
        """Return a lock between processes, which the system frees if its holder dies."""
        return FileLock(self.folder / "locks" / purpose)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield an empty folder that nobody reads, and that is deleted unless it was moved."""
        folder = self.folder / "drafts" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(
        self, address: Address, draft: Path, description: Any, suites: Mapping[str, Sequence[Check]]
    ) -> Entry:
        """Move a draft to its address, among the rejected tables if a blocking check failed."""
        is_rejected = any(blocking_failures(suite) for suite in suites.values())
        files = [path for path in draft.rglob("*") if path.is_file()]
        manifest = {
            "files": {str(path.relative_to(draft)): self.digests.digest(path) for path in files},
            "suites": {
                name: list(map(dataclasses.asdict, suite)) for name, suite in suites.items()
            },
            "description": description,
        }
        write_sealed(draft / _MANIFEST, manifest)
        target = self._folder("rejected" if is_rejected else "tables", address)
        with self.lock("publish"):
            # Another run may have published the same table, and be reading it.
            existing = self.find(address)
            if existing is not None and existing.description is not None:
                return existing
            for area in ("tables", "rejected"):
                self._discard(self._folder(area, address))
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(target)
        return Entry(address, target, suites, description)

    def find(self, address: Address) -> Entry | None:
        """Return the entry at an address, passed or failed. A damaged one counts as absent."""
        for area in ("tables", "rejected"):
            folder = self._folder(area, address)
            manifest = read_sealed(folder / _MANIFEST)
            if manifest is not None and all(
                (folder / name).is_file() and self.digests.digest(folder / name) == digest
                for name, digest in manifest["files"].items()
            ):
                suites = {
                    name: [
                        Check(**{**check, "samples": tuple(check["samples"])}) for check in suite
                    ]
                    for name, suite in manifest["suites"].items()
                }
                return Entry(address, folder, suites, manifest["description"])
        return None

    def is_unmade(self, address: Address) -> bool:
        """Tell whether the last attempt at a table gave none. This reads no table."""
        manifest = read_sealed(self._folder("rejected", address) / _MANIFEST)
        return manifest is not None and manifest["description"] is None

    def mark_current(self, address: Address) -> None:
        """Record the latest version of a table, for browsing and pruning; never for a verdict."""
        marker = self._folder("tables", address).with_name(_CURRENT)
        if _read_marker(marker) != address.fingerprint:
            write_text(marker, address.fingerprint)

    def current(self, table: str = "*") -> list[Address]:
        """Return the latest version of each partition, in order of table and partition."""
        return [
            Address(marker.parent.parent.name, marker.parent.name, _read_marker(marker))
            for marker in sorted(self.folder.glob(f"tables/{table}/*/{_CURRENT}"))
        ]

    def retire(self, address: Address) -> None:
        """Leave a partition without a latest version, so that `prune` may delete them all."""
        self._folder("tables", address).with_name(_CURRENT).unlink(missing_ok=True)

    def prune(self, *, older_than_days: float) -> list[tuple[Path, int]]:
        """Delete superseded tables and abandoned drafts. Return each folder with its bytes."""
        current = set(self.current())
        versions = [*self.folder.glob("tables/*/*/*/"), *self.folder.glob("rejected/*/*/*/")]
        ages = {
            path: older_than_days for path in versions if Address(*path.parts[-3:]) not in current
        }
        # A younger draft may belong to a run that is still going.
        ages |= dict.fromkeys(self.folder.glob("drafts/*/"), max(older_than_days, 1))
        deleted = []
        with self.lock("publish"):
            for path, days in ages.items():
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime >= days * 86_400:
                        size = sum(file.stat().st_size for file in path.rglob("*"))
                        self._discard(path)
                        deleted.append((path, size))
        return deleted

    def _folder(self, area: str, address: Address) -> Path:
        return self.folder / area / address.table / address.partition / address.fingerprint

    def _discard(self, folder: Path) -> None:
        if folder.exists():
            with self.draft() as bin_:
                folder.rename(bin_ / "discarded")

    def _check_format(self) -> None:
        marker = self.folder / "store.json"
        if not marker.exists():
            write_text(marker, json.dumps({"format": FORMAT}))
        try:
            found = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, TypeError, KeyError):
            raise ConfigError(
                f"{marker} is damaged, so the store's format is unknown. Restore it from a backup, "
                "or delete it if no newer ranklens-pipeline has used this store."
            ) from None
        if found != FORMAT:
            raise ConfigError(
                f"{self.folder} has store format {found}, and this version reads format {FORMAT}. "
                "Upgrade ranklens-pipeline, or set `store` to another folder."
            )


def main_file(folder: Path) -> Path:
    """Return the Parquet file that holds the rows of a stored table."""
    return folder / (LOG_FILE if (folder / LOG_FILE).exists() else "table.parquet")


def _read_marker(marker: Path) -> str:
    try:
        return bytes.fromhex(marker.read_text()).hex()
    except (FileNotFoundError, ValueError):
        return ""
