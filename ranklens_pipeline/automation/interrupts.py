"""Ctrl+C and SIGTERM mean stop. They say nothing about a run's inputs."""

import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

_STOPS = {signal.SIGINT, signal.SIGTERM}
_SIGNALS_READ = 4096


@contextmanager
def heeding_stops() -> Iterator[None]:
    """Raise `KeyboardInterrupt` afterwards if either signal came, whoever handled it.

    Dagster turns one into a failed step, and forgets one that comes after the last step.
    """
    if threading.current_thread() is not threading.main_thread():  # No other gets signals.
        yield
        return
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
        writer.shutdown(socket.SHUT_WR)
        if _STOPS.intersection(reader.recv(_SIGNALS_READ)):
            raise KeyboardInterrupt


def was_interrupted(events: Sequence[dg.DagsterEvent]) -> bool:
    """Tell whether a signal ended a run of another process."""
    errors = (getattr(event.event_specific_data, "error", None) for event in events)
    names = {each.cls_name for error in errors if error for each in (error, error.cause) if each}
    return not names.isdisjoint({"DagsterExecutionInterruptedError", "KeyboardInterrupt"})
