"""Dynamic batching for a GPU: a few fixed batch sizes, which all callers share.

A size that a GPU has not seen costs up to 0.4 s, and one that differs from the last call's several
times the work itself. So each size is prepared at the start, and a batch is padded up to one.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from occasion.runtime.backends.interface import Backend, Runner, ScorerClosedError
from occasion.runtime.backends.ort import create_cpu_runner
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.directory import Model
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.arrays import Arrays

# The head is not among them: it takes a fifth of the time on a CPU, and has too many shapes.
BATCH_SIZES = {"encoder": (2, 6, 16, 64), "parser": (1, 2)}


class _Request(NamedTuple):
    pixels: Pixels
    future: Future[Arrays]


def list_gpu_graphs(model: Model) -> list[str]:
    return [graph for graph in model.manifest.graphs if graph in BATCH_SIZES]


def create_gpu_backend(
    model: Model, info: BackendInfo, load_fixed: Callable[[str], Runner]
) -> Backend:
    """`load_fixed` gives a runner for one thread, which takes only the graph's `BATCH_SIZES`."""

    def load_runner(graph: str) -> Runner:
        if graph not in BATCH_SIZES:
            return create_cpu_runner(model, graph)
        return BatchingRunner(lambda: load_fixed(graph), BATCH_SIZES[graph])

    return Backend(model, info, load_runner)


class BatchingRunner:
    """One thread owns the device, and runs all that has come in since its last run as one batch.

    A single thread is required, because all batch sizes share their buffers.
    """

    def __init__(self, load: Callable[[], Runner], sizes: Sequence[int]) -> None:
        self.batch_sizes = sizes
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        self._lock = threading.Lock()
        loaded: Future[None] = Future()
        arguments = load, sizes, self._requests, loaded
        thread = threading.Thread(None, _serve_requests, "occasion-gpu", arguments, daemon=True)
        thread.start()
        self._stop = weakref.finalize(self, _stop_thread, self._requests, thread)
        loaded.result()

    def __call__(self, inputs: Arrays) -> Arrays:
        pixels, step = inputs["pixels"], self.batch_sizes[-1]
        requests = [_Request(pixels[i : i + step], Future()) for i in range(0, len(pixels), step)]
        with self._lock:
            if not self._stop.alive:
                raise ScorerClosedError
            for request in requests:
                self._requests.put(request)
        parts = [request.future.result() for request in requests]
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def close(self) -> None:
        """Calls that are under way are answered first."""
        with self._lock:
            self._stop()


def _stop_thread(requests: "SimpleQueue[_Request | None]", thread: threading.Thread) -> None:
    requests.put(None)
    if thread is not threading.current_thread():  # The garbage collector runs in any thread.
        thread.join()


def _serve_requests(
    load: Callable[[], Runner],
    sizes: Sequence[int],
    requests: "SimpleQueue[_Request | None]",
    loaded: Future[None],
) -> None:
    try:
        runner = load()
    except BaseException as error:
        loaded.set_exception(error)
        return
    loaded.set_result(None)
    waiting: list[_Request] = []
    is_open = True
    while is_open or waiting:
        while is_open and not (waiting and requests.empty()):
            if request := requests.get():
                waiting.append(request)
            else:
                is_open = False
        if waiting:
            _run_batch(runner, sizes, _pop_batch(waiting, sizes[-1]))
    runner.close()


def _pop_batch(waiting: list[_Request], capacity: int) -> list[_Request]:
    batch = []
    while waiting and len(waiting[0].pixels) <= capacity:
        batch.append(waiting.pop(0))
        capacity -= len(batch[-1].pixels)
    return batch


def _run_batch(runner: Runner, sizes: Sequence[int], batch: Sequence[_Request]) -> None:
    try:
        parts = [request.pixels for request in batch]
        count = sum(map(len, parts))
        size = next(size for size in sizes if size >= count)
        padding = np.zeros((size - count, *parts[0].shape[1:]), np.uint8)
        outputs = runner({"pixels": np.concatenate([*parts, padding])})
    except Exception as error:
        for request in batch:
            request.future.set_exception(error)
        return
    start = 0
    for request in batch:
        rows = slice(start, start + len(request.pixels))
        request.future.set_result({name: values[rows] for name, values in outputs.items()})
        start = rows.stop
