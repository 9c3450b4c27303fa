"""Runs one TensorRT engine, with an execution context for each batch size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from occasion.runtime.backends.stream_runner import INPUT, BatchState, StreamRunner
from occasion.runtime.backends.trt.build import Library
from occasion.runtime.errors import DeviceError


class UnusableEngineError(DeviceError):
    """The engine is damaged, was built by another version, or does not suit this GPU."""


class EngineRunner(StreamRunner):
    """`kernels` are what TensorRT-RTX compiled at an earlier start."""

    def __init__(
        self, library: Library, plan: bytes, sizes: Sequence[int], kernels: bytes | None = None
    ) -> None:
        self.has_new_kernels = False
        self._library, self._plan, self._stored_kernels = library, plan, kernels
        super().__init__(sizes, capture=not library.is_rtx)  # RTX captures by itself.

    def _load_network(self) -> None:
        trt, require = self._library.api, self._library.require_success
        self._runtime: Any = self._library.create_component("Runtime")
        self._engine: Any = self._require_usable(
            self._runtime.deserialize_cuda_engine(self._plan), "load the engine"
        )
        self._plan = b""
        # The contexts never run at the same time, so they share one block of scratch memory.
        size = max(1, self._engine.device_memory_size_v2)
        self._scratch = self._stream.allocate_device_memory(size), size
        self._config: Any = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if not self._library.is_rtx:
            return
        strategy = self._config
        self._config = self._require_usable(
            self._engine.create_runtime_config(), "configure its runtime"
        )
        self._config.set_execution_context_allocation_strategy(strategy)
        self._config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        # Otherwise it would compile in the background, after the cache was saved.
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        self._config.dynamic_shapes_kernel_specialization_strategy = eager
        self._kernels: Any = require(self._config.create_runtime_cache(), "create a cache")
        stored = self._stored_kernels
        self.has_new_kernels = not (stored and self._kernels.deserialize(stored))
        require(self._config.set_runtime_cache(self._kernels), "use its cache")

    def _require_usable(self, outcome: Any, action: str) -> Any:
        try:
            return self._library.require_success(outcome, action)
        except DeviceError as error:
            raise UnusableEngineError(str(error)) from error

    def _bind_context(self, state: BatchState, size: int) -> None:
        # No local variable holds the context: a traceback would keep it beyond its engine.
        require = self._library.require_success
        state.context = self._require_usable(
            self._engine.create_execution_context(self._config), "create a context"
        )
        state.context.set_device_memory(*self._scratch)
        shape = (size, *tuple(self._engine.get_tensor_shape(INPUT))[1:])
        require(state.context.set_input_shape(INPUT, shape), f"accept batch size {size}")
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            shape = tuple(state.context.get_tensor_shape(name))
            require(min(shape) > 0, f"infer the shape of {name}")
            dtype = np.dtype(self._library.api.nptype(self._engine.get_tensor_dtype(name)))
            address = self._reserve_buffer(state, name, shape, dtype)
            require(state.context.set_tensor_address(name, address), f"bind {name}")

    def _enqueue_network(self, context: Any) -> None:
        succeeded = context.execute_async_v3(self._stream.handle)
        del context
        self._library.require_success(succeeded, "run the engine")

    def _release_network(self) -> None:
        # Each is released before the object that created it.
        self._config = self._kernels = self._engine = self._runtime = None

    def serialize_kernels(self) -> bytes:
        with self._stream.activate():
            return bytes(self._library.require_success(self._kernels.serialize(), "save its cache"))
