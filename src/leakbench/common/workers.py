"""Threads whose results come back in order, and that Ctrl-C does not have to wait for."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from leakbench.common.errors import InputError

MAX_JOBS = 1024
Item = TypeVar("Item")
Result = TypeVar("Result")

# Once glibc has freed a block this large, it keeps smaller ones (mallopt(3), M_MMAP_THRESHOLD).
# Until then, every job would fault its arrays in again. Only the first such block costs nothing.
bytes(16 << 20)


def job_count(jobs: int | None) -> int:
    if jobs is None:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs should be from 1 to {MAX_JOBS}, not {jobs}")
    return jobs


class Workers:
    """The engine releases the interpreter's lock, but cannot see a signal; so it never runs in
    the main thread, which only waits."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def call(self, function: Callable[[], Result]) -> Result:
        return self._pool.submit(function).result()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """Lazy, so that memory does not grow with the number of items."""
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._pool.submit(function, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
