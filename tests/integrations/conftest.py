import os
import sys
from pathlib import Path

import pytest

from tests.alerts.conftest import http, smtp  # noqa: F401


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Commands of this Python environment come first on the path, and report to nobody."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    home = tmp_path / "dagster_home"
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    return monkeypatch
