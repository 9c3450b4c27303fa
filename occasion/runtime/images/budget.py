"""A process-wide limit on the pixels that are decoded concurrently."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from occasion.runtime.support.forks import register_fork_reset


class PixelBudget:
    """A weighted semaphore. An image with more than `capacity` pixels is decoded alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.reset_after_fork()
        register_fork_reset(self)

    def reset_after_fork(self) -> None:
        self._available = self._capacity
        self._released = threading.Condition()
        self._queue_lock = threading.Lock()  # It keeps small images from starving a large one.

    @contextmanager
    def reserve_pixels(self, size: tuple[int, int]) -> Iterator[None]:
        pixel_count = min(size[0] * size[1], self._capacity)
        with self._queue_lock, self._released:
            self._released.wait_for(lambda: self._available >= pixel_count)
            self._available -= pixel_count
        try:
            yield
        finally:
            with self._released:
                self._available += pixel_count
                self._released.notify()
