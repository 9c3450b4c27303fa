"""Runs a graph on one CUDA stream, with pinned buffers and a CUDA graph for each batch size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from occasion.runtime.backends.cuda import Buffer, Stream
from occasion.runtime.errors import DeviceError
from occasion.runtime.support.arrays import Arrays

INPUT = "pixels"


@dataclass
class BatchState:
    """The resources of one batch size."""

    context: Any = None  # TensorRT's execution context, or ONNX Runtime's binding
    views: Arrays = field(default_factory=dict)  # of the pinned buffers, in this size's shapes
    cuda_graph: Any = None  # the copies and the run


class StreamRunner(ABC):
    """For one thread. All batch sizes share the buffers, which are allocated once."""

    def __init__(self, sizes: Sequence[int], capture: bool) -> None:
        self.batch_sizes = sizes
        self._states: dict[int, BatchState] = {}
        self._buffers: dict[str, Buffer] = {}
        self._stream = Stream()
        try:
            with self._stream.activate():
                self._load_network()
                for size in sorted(sizes, reverse=True):  # The largest decides the buffers.
                    state = self._states[size] = BatchState()
                    self._bind_context(state, size)
                    state.views[INPUT].fill(0)
                    self._run_batch(state)  # The first run of a shape cannot be captured.
                    if capture:
                        self._capture_graph(state)
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _load_network(self) -> None: ...

    @abstractmethod
    def _bind_context(self, state: BatchState, size: int) -> None:
        """Set `state.context`, and give it the address from `_reserve_buffer` of each tensor."""

    @abstractmethod
    def _enqueue_network(self, context: Any) -> None: ...

    @abstractmethod
    def _release_network(self) -> None: ...

    def _reserve_buffer(
        self, state: BatchState, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> int:
        """Return the device address of the tensor `name`."""
        if name not in self._buffers:
            self._buffers[name] = self._stream.allocate_buffer(math.prod(shape), dtype)
        state.views[name] = self._buffers[name].get_view(shape)
        return self._buffers[name].device

    def _capture_graph(self, state: BatchState) -> None:
        """Keep a CUDA graph, if it reproduces the outputs of the previous run."""
        expected = self._copy_outputs(state)
        for name in expected:
            state.views[name].fill(np.nan)
        try:
            state.cuda_graph = self._stream.capture_graph(lambda: self._enqueue_batch(state))
            self._run_batch(state)
        except DeviceError:
            state.cuda_graph = None
        if not all(np.allclose(state.views[name], expected[name], atol=1e-3) for name in expected):
            state.cuda_graph = None

    def _enqueue_batch(self, state: BatchState) -> None:
        self._stream.upload(self._buffers[INPUT], state.views[INPUT].nbytes)
        self._enqueue_network(state.context)
        for name, view in state.views.items():
            if name != INPUT:
                self._stream.download(self._buffers[name], view.nbytes)

    def _run_batch(self, state: BatchState) -> None:
        try:
            if state.cuda_graph is None:
                self._enqueue_batch(state)
            else:
                self._stream.launch_graph(state.cuda_graph)
        finally:
            self._stream.synchronize()

    def _copy_outputs(self, state: BatchState) -> Arrays:
        return {name: view.copy() for name, view in state.views.items() if name != INPUT}

    def __call__(self, inputs: Arrays) -> Arrays:
        state = self._states[len(inputs[INPUT])]
        state.views[INPUT][...] = inputs[INPUT]
        with self._stream.activate():
            self._run_batch(state)
        return self._copy_outputs(state)

    def close(self) -> None:
        try:
            with self._stream.activate():
                for state in self._states.values():  # A context must not outlive its network.
                    state.context = None
                    state.views.clear()
                self._release_network()
        finally:
            self._buffers.clear()
            self._stream.close()
