"""The few CUDA driver calls that a runner needs, each checked."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from occasion.runtime.backends import gpu
from occasion.runtime.errors import DeviceError


def load_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError("The GPU needs cuda-bindings: pip install cuda-bindings") from error
    return driver


@dataclass(frozen=True)
class Buffer:
    """Pinned host memory, and device memory of the same size."""

    host: NDArray[Any]
    device: int

    def get_view(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self.host[: np.prod(shape)].reshape(shape)


class Stream:
    """A stream on the first GPU. It owns what was allocated through it until `close`."""

    def __init__(self) -> None:
        self._driver = load_driver()
        self._owned = ExitStack()
        self._call_driver("cuInit", 0)
        self._device = self._call_driver("cuDeviceGet", 0)
        # The primary context is the one that TensorRT and the host application use.
        self._context = self._call_driver("cuDevicePrimaryCtxRetain", self._device)
        try:
            with self.activate():
                flags = int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
                self._stream = self._register_release(
                    self._call_driver("cuStreamCreate", flags), "cuStreamDestroy"
                )
        except DeviceError:
            self.close()
            raise

    @property
    def handle(self) -> int:
        return int(self._stream)

    def _call_driver(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self._driver, function)(*arguments)
        except RuntimeError as error:  # The bindings are for a newer driver, which has the call.
            raise DeviceError(f"{error} {gpu.get_install_advice('trt')}") from error
        if int(status):
            raise DeviceError(f"CUDA's {function} failed with {status.name}.")
        return results[0] if results else None

    def _register_release(self, resource: Any, release: str) -> Any:
        self._owned.callback(self._call_driver, release, resource)
        return resource

    @contextmanager
    def activate(self) -> Iterator[None]:
        """A context is current for one thread, so every use starts by making it so."""
        self._call_driver("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call_driver("cuCtxPopCurrent")

    def allocate_device_memory(self, size: int) -> int:
        return int(self._register_release(self._call_driver("cuMemAlloc", size), "cuMemFree"))

    def allocate_buffer(self, count: int, dtype: np.dtype[Any]) -> Buffer:
        size = count * dtype.itemsize
        host = self._register_release(self._call_driver("cuMemHostAlloc", size, 0), "cuMemFreeHost")
        return Buffer(
            np.frombuffer(memoryview((ctypes.c_byte * size).from_address(int(host))), dtype),
            self.allocate_device_memory(size),
        )

    def upload(self, buffer: Buffer, size: int) -> None:
        self._call_driver(
            "cuMemcpyHtoDAsync", buffer.device, buffer.host.ctypes.data, size, self._stream
        )

    def download(self, buffer: Buffer, size: int) -> None:
        self._call_driver(
            "cuMemcpyDtoHAsync", buffer.host.ctypes.data, buffer.device, size, self._stream
        )

    def synchronize(self) -> None:
        self._call_driver("cuStreamSynchronize", self._stream)

    def capture_graph(self, enqueue: Callable[[], None]) -> Any:
        """Record what `enqueue` puts on the stream as a CUDA graph, for `launch_graph`."""
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call_driver("cuStreamBeginCapture", self._stream, mode)
        try:
            enqueue()
        finally:
            graph = self._register_release(
                self._call_driver("cuStreamEndCapture", self._stream), "cuGraphDestroy"
            )
        return self._register_release(
            self._call_driver("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy"
        )

    def launch_graph(self, graph: Any) -> None:
        self._call_driver("cuGraphLaunch", graph, self._stream)

    def close(self) -> None:
        try:
            with self.activate():
                self._owned.close()
        finally:
            self._call_driver("cuDevicePrimaryCtxRelease", self._device)
