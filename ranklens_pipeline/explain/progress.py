"""Saying how far long work has come, and nothing about short work."""

import sys
import time
from collections.abc import Callable

Listener = Callable[[str], object]

QUIET_SECONDS = 5.0


def to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, task: str, total: int, listener: Listener | None) -> None:
        self._task, self._total, self._listener = task, total, listener
        self._done = 0
        self._started = self._spoke = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        if self._listener and self._done < self._total and now - self._spoke >= QUIET_SECONDS:
            self._spoke = now
            share = self._done / self._total
            seconds_left = (now - self._started) * (1 - share) / share
            self._listener(f"{self._task}: {share:.0%}, about {seconds_left:,.0f} s to go")
