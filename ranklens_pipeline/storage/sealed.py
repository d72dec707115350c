"""JSON files that carry their own checksum, so that damage is never read as data."""

import json
from pathlib import Path
from typing import Any

from ranklens_pipeline.files import write_text
from ranklens_pipeline.storage.fingerprints import fingerprint


def write_sealed(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({**content, "checksum": fingerprint(content)}, default=str))


def read_sealed(path: Path) -> dict[str, Any] | None:
    """Return the content, or None if the file is absent or damaged."""
    try:
        content = dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    checksum = content.pop("checksum", None)
    return content if checksum == fingerprint(content) else None
