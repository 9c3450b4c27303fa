"""The ONNX Runtime backend on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from occasion.runtime.backends.interface import Backend
from occasion.runtime.errors import DeviceError
from occasion.runtime.model.directory import Model
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.onnx_runtime import (
    CPU_PROVIDER,
    create_session_options,
    load_onnxruntime,
)

_MAX_THREADS = 8  # One outfit is too little work for more.


def open_session(graph: bytes, options: Any, providers: Sequence[object], fp16: bool) -> Any:
    # On ARM, version 1.23 rewrites an FP16 pooling into one for which it has no kernel.
    disabled = ["NhwcTransformer"] if fp16 else []
    try:
        session = load_onnxruntime().InferenceSession(
            graph, options, providers, enable_fallback=0, disabled_optimizers=disabled
        )
    except Exception as error:  # The library's errors share no narrower base class.
        raise DeviceError(f"ONNX Runtime cannot load the model: {error}") from error
    session._model_bytes = None  # a second copy of the weights, needed only to change providers
    return session


@contextmanager
def translate_run_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DeviceError(f"ONNX Runtime failed to run the model: {error}") from error


class SessionRunner:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        with translate_run_errors():
            outputs = self._session.run(
                self._outputs, {name: inputs[name] for name in self._inputs}
            )
        return dict(zip(self._outputs, outputs, strict=True))

    def close(self) -> None:
        """The session is freed with the last reference, so a call in flight can finish."""


class OrtRunner(SessionRunner):
    """Runs `graph` on the CPU."""

    def __init__(
        self, graph: bytes, threads: int = 1, optimise: bool = True, fp16: bool = False
    ) -> None:
        options = create_session_options(threads)
        if not optimise:
            levels = load_onnxruntime().GraphOptimizationLevel
            options.graph_optimization_level = levels.ORT_DISABLE_ALL
        # Between runs the cores decode photos; a spinning worker would take one of them away.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        super().__init__(open_session(graph, options, [CPU_PROVIDER], fp16))


def create_cpu_runner(model: Model, graph: str, threads: int = 1) -> OrtRunner:
    precision = model.manifest.cpu_precision
    return OrtRunner(model.read(model.get_cpu_filename(graph)), threads, fp16=precision == "fp16")


def create_cpu_backend(model: Model, threads: int) -> Backend:
    def load_runner(graph: str) -> OrtRunner:
        # The head is too small to gain from a second thread.
        return create_cpu_runner(model, graph, 1 if graph == "head" else min(threads, _MAX_THREADS))

    info = BackendInfo("onnxruntime", "cpu", model.manifest.cpu_precision)
    return Backend(
        model, info, load_runner, partial(create_cpu_runner, model) if threads > 1 else None
    )
