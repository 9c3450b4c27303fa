"""The ONNX Runtime backend on CUDA."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np

from occasion.runtime.backends import gpu
from occasion.runtime.backends.batching import BATCH_SIZES, create_gpu_backend
from occasion.runtime.backends.interface import Backend, Runner, run_self_check
from occasion.runtime.backends.ort import SessionRunner, open_session, translate_run_errors
from occasion.runtime.backends.stream_runner import INPUT, BatchState, StreamRunner
from occasion.runtime.errors import DeviceError
from occasion.runtime.model.directory import Model, get_graph_filename
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.onnx_runtime import (
    CPU_PROVIDER,
    create_session_options,
    load_onnxruntime,
)
from occasion.runtime.support.wheels import get_onnxruntime_repair_command

CUDA_PROVIDER = "CUDAExecutionProvider"
_DEVICE = "cuda"


class CapturingRunner(StreamRunner):
    """Captures the session's kernels on its own stream, in thread-local mode.

    The provider's `enable_cuda_graph` captures in global mode, during which the host application's
    CUDA calls fail.
    """

    def __init__(self, graph: bytes, sizes: Sequence[int]) -> None:
        self._graph = graph
        self._options = load_onnxruntime().RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        super().__init__(sizes, capture=True)

    def _load_network(self) -> None:
        self._session = open_cuda_session(self._graph, user_compute_stream=str(self._stream.handle))
        self._graph = b""

    def _bind_context(self, state: BatchState, size: int) -> None:
        blank = np.zeros((size, *self._session.get_inputs()[0].shape[1:]), np.uint8)
        names = [output.name for output in self._session.get_outputs()]
        with translate_run_errors():
            outputs = self._session.run(names, {INPUT: blank})  # gives the outputs' shapes
            state.context = self._session.io_binding()
            for name, array in zip([INPUT, *names], [blank, *outputs], strict=True):
                address = self._reserve_buffer(state, name, array.shape, array.dtype)
                bind = state.context.bind_input if name == INPUT else state.context.bind_output
                bind(name, _DEVICE, 0, array.dtype.type, array.shape, address)

    def _enqueue_network(self, context: Any) -> None:
        with translate_run_errors():
            self._session.run_with_iobinding(context, self._options)

    def _release_network(self) -> None:
        self._session = None


def open_cuda_session(graph: bytes, **provider_options: str) -> Any:
    # cuDNN's exhaustive search would add seconds to every start.
    provider = CUDA_PROVIDER, {"cudnn_conv_algo_search": "HEURISTIC", **provider_options}
    session = open_session(graph, create_session_options(1), [provider, CPU_PROVIDER], fp16=True)
    if session.get_providers()[0] != CUDA_PROVIDER:
        raise DeviceError(
            f"ONNX Runtime could not load CUDA or cuDNN. {gpu.get_install_advice('cuda')}"
        )
    return session


def create_cuda_backend(model: Model) -> Backend:
    gpu.find_gpu()
    onnxruntime = load_onnxruntime()
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise DeviceError(
            "This build of ONNX Runtime has no CUDA provider. "
            f"To replace it, run: {get_onnxruntime_repair_command(cuda=True)}"
        )
    if hasattr(onnxruntime, "preload_dlls"):  # finds the wheels of the [cuda] extra
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
    info = BackendInfo("onnxruntime", "cuda", "fp16")

    def load_runner(graph: str) -> Runner:
        content = model.read(get_graph_filename(graph, "fp16"))
        runner = None
        with suppress(DeviceError):  # cuda-bindings is missing, or the replay is wrong.
            runner = CapturingRunner(content, BATCH_SIZES[graph])
            run_self_check(runner, model, graph, info)
            return runner
        if runner:
            runner.close()
        return SessionRunner(open_cuda_session(content))

    return create_gpu_backend(model, info, load_runner)
