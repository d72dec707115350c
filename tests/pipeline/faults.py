"""Killing a gate at a random moment, for the tests and for the stress script."""

import json
import signal
import subprocess
import sys
import time

from ranklens_pipeline.storage.decisions import read_decisions
from ranklens_pipeline.storage.store import Address, Store

GATE = [sys.executable, "-m", "ranklens_pipeline", "gate", "--format", "json", "--config"]


def start_gate(config, **options):
    return subprocess.Popen(
        [*GATE, config], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def decisions_of(gate):
    """Wait for a gate, and return what must not differ between two runs."""
    out, err = gate.communicate(timeout=300)
    assert "Traceback" not in err, err
    return [
        {k: row[k] for k in ("id", "verdict", "reasons", "look")} for row in json.loads(out)["rows"]
    ]


def kill_gate(config, *, after_tables, delay):
    """Kill a gate once it has published some tables. Return whether it was still running."""
    store = config.parent / ".ranklens"
    with start_gate(config) as gate:
        while gate.poll() is None and len(list(store.glob("tables/*/*/*/"))) < after_tables:
            time.sleep(0.005)
        time.sleep(delay)
        gate.kill()
    return gate.returncode == -signal.SIGKILL


def assert_nothing_partial(config):
    store = Store(config.parent / ".ranklens")
    for folder in store.folder.glob("tables/*/*/*/"):
        assert store.find(Address(*folder.parts[-3:])).value.table is not None
    records, damaged = read_decisions(store)
    assert not damaged
    assert all(record.report.read_text().rstrip().endswith("</html>") for record in records)
