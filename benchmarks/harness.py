"""What every benchmark shares: measuring a process, and printing a figure beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = ROOT / "benchmarks" / "data"
RANKLENS = [sys.executable, "-m", "ranklens_pipeline"]

# A child inherits its parent's peak memory across fork, so a small process launches and measures.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - started, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    stdout: str


def process(*command, repeats: int = 1, exit_codes=(0,)) -> Measured:
    """Run a whole process and return the quickest of its repeats."""
    return min((_once(command, exit_codes) for _ in range(repeats)), key=lambda run: run.seconds)


def _once(command, exit_codes) -> Measured:
    with tempfile.NamedTemporaryFile("r") as report:
        words = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, check=False)
        if done.returncode not in exit_codes:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
        seconds, peak = map(float, report.read().split())
    return Measured(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, done.stdout)


def call(function: Callable, repeats: int = 1):
    """Return the quickest time of a call in this process, and its value."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - started)
    return min(times), value


def report(name: str, value: float, *, at_least=None, at_most=None, detail: str = "") -> None:
    """Print one figure, and whether it meets its target."""
    bounds = {">=": at_least, "<=": at_most}
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    status = ("met" if met else "MISSED") if target else ""
    print(f"{name:<66} {value:>9.4g}  {target:<16} {status:<7} {detail}".rstrip(), flush=True)


def public_data() -> Path:
    """Return the folder of public data sets, or stop with a reason."""
    folder = Path(os.environ.get("RANKLENS_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        sys.exit("The public data sets are absent; RANKLENS_PUBLIC_DATA names their folder.")
    return folder
