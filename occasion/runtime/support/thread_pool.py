"""A thread pool in which the calling thread runs jobs too."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

from occasion.runtime.support.forks import register_fork_reset

T = TypeVar("T")


class _Batch(Generic[T]):
    """The calls `job(0)` to `job(count - 1)`, which idle threads take in order."""

    def __init__(self, job: Callable[[int], T], count: int) -> None:
        self._job = job
        self._pending = iter(range(count))
        self._lock = threading.Lock()
        self._worker_count = 0
        self._finished: SimpleQueue[None] = SimpleQueue()
        self._results: dict[int, T] = {}
        self._errors: dict[int, BaseException] = {}

    def _run_pending(self) -> None:
        for index in self._pending:
            try:
                self._results[index] = self._job(index)
            except BaseException as error:
                self._errors[index] = error
            if self._errors:
                return

    def run_as_worker(self) -> None:
        with self._lock:
            self._worker_count += 1
        if not self._errors:
            self._run_pending()
        self._finished.put(None)

    def collect_results(self) -> list[T]:
        """Run jobs, then wait for the workers that have started. A later one finds no job."""
        self._run_pending()
        with self._lock:
            worker_count = self._worker_count
        for _ in range(worker_count):
            self._finished.get()
        if self._errors:  # Every earlier job has ended, so this is the same error each time.
            raise self._errors[min(self._errors)]
        return [self._results[index] for index in range(len(self._results))]


class ThreadPool:
    """Saves the thread wake-ups of `ThreadPoolExecutor.map`.

    That takes up to 11% longer to prepare five photos on two threads (benchmarks/plumbing.py).
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.reset_after_fork()
        register_fork_reset(self)

    def reset_after_fork(self) -> None:
        self._executor = ThreadPoolExecutor(max(1, self.size - 1), "occasion")

    def map(self, job: Callable[[int], T], count: int) -> list[T]:
        batch = _Batch(job, count)
        with suppress(RuntimeError):  # After shutdown, the calling thread runs every job.
            for _ in range(min(self.size, count) - 1):
                self._executor.submit(batch.run_as_worker)
        return batch.collect_results()

    def close(self) -> None:
        self._executor.shutdown()
