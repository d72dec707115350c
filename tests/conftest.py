import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from ranklens_pipeline.cli import main

os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Tests run side by side, and OpenMP threads that spin while they wait starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("RANKLENS_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; RANKLENS_PUBLIC_DATA names their folder")
    return folder


@dataclass
class Printed:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ranklens(capsys):
    """Run a command in this process."""

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Printed(code, *capsys.readouterr())

    return run


@pytest.fixture
def gate(ranklens):
    """Run `ranklens gate` on a configuration file."""
    return lambda config, *more: ranklens("gate", "--config", config, "--format", "json", *more)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `ranklens demo` leaves, made once for all workers. Copy it to change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            assert main(["demo", str(folder)]) == 0
    return folder
