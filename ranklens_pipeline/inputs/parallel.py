"""Running array work on every core. Arrow and NumPy release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Value = TypeVar("Value")

# Beyond this, threads mostly wait for the interpreter's lock.
MAX_THREADS = 8


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Yield results in order, working only a few items ahead so that memory stays bounded."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return

    from concurrent.futures import Future, ThreadPoolExecutor

    n_threads = min(pa.cpu_count(), MAX_THREADS)
    pending: deque[Future[Value]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
