"""Letting another process be the first to read a file, for libraries that crash on damage."""

import subprocess
import sys
from pathlib import Path

TIME_LIMIT_SECONDS = 600
_PLAIN_ERRORS = "import sys; sys.excepthook = lambda _, error, __: print(error, file=sys.stderr)\n"


def try_apart(script: str, file: Path) -> bytes:
    """Run a script on `sys.argv[1]` and return its output, or raise `ValueError` if it fails."""
    command = [sys.executable, "-P", "-W", "ignore", "-c", _PLAIN_ERRORS + script, str(file)]
    done = subprocess.run(command, capture_output=True, timeout=TIME_LIMIT_SECONDS, check=False)
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace") or "its library crashes on it")
    return done.stdout
