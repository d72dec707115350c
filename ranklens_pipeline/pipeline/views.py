"""What people open at the top of the store: the catalog, and the page that ranks candidates."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from ranklens_pipeline.files import write_text
from ranklens_pipeline.pipeline.core import Pipeline
from ranklens_pipeline.pipeline.decision import standing_decisions
from ranklens_pipeline.pipeline.step import Scope
from ranklens_pipeline.pipeline.steps import STEPS
from ranklens_pipeline.storage.catalog import CATALOG_FILE, write_catalog
from ranklens_pipeline.storage.fingerprints import fingerprint
from ranklens_pipeline.storage.store import Store


def refresh_views(pipeline: Pipeline) -> Path | None:
    """Bring both up to date, and return the overview if there are several candidates."""
    with pipeline.store.lock("views"), pipeline.afresh() as present:
        _refresh_catalog(present.store)
        return _refresh_overview(present)


def retire_removed_candidates(pipeline: Pipeline) -> None:
    """Take the tables of candidates that are gone out of the catalog, for `prune` to delete."""
    store = pipeline.store
    tables = {step.name for step in STEPS if step.scope is Scope.CANDIDATE}
    with store.lock("views"):
        for address in store.current():
            if address.table in tables and address.partition not in pipeline.files.candidates:
                store.retire(address)
        _refresh_catalog(store)


def _refresh_catalog(store: Store) -> None:
    listing = [str(dataclasses.astuple(address)) for address in store.current()]
    _rewrite(store.folder / CATALOG_FILE, listing, lambda: write_catalog(store))


def _refresh_overview(pipeline: Pipeline) -> Path | None:
    """List the decisions on the present inputs. A `ship` on older ones would mislead."""
    latest = standing_decisions(pipeline)
    page = pipeline.store.folder / "overview.html"
    if len(latest) < 2:
        page.unlink(missing_ok=True)
        return None

    def write() -> None:
        from ranklens_pipeline.pipeline.reporting import write_overview

        write_overview(page, list(latest.values()))

    _rewrite(page, [record.folder.name for record in latest.values()], write)
    return page


def _rewrite(path: Path, contents: list[str], write: Callable[[], None]) -> None:
    """Write a file unless it already shows these contents, from where it is now."""
    marker, digest = path.with_name(f".{path.name}.digest"), fingerprint([str(path), contents])
    if not (path.exists() and marker.exists() and marker.read_bytes() == digest.encode()):
        write()
        write_text(marker, digest)
