"""The one interface in front of ONNX Runtime, TensorRT and the PyTorch reference."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from occasion.runtime.errors import DeviceError, OccasionError
from occasion.runtime.model.directory import MANIFEST, Model
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.forks import register_fork_reset

# The largest root-mean-square error of an output, as a fraction of its spread on real inputs.
TOLERANCE = {"fp32": 0.02, "fp16": 0.05, "int8": 0.35}
_INT8_HEAD_TOLERANCE = 0.1  # Its few layers err by under 0.04, and half a logit is about 0.2.


class SelfCheckError(DeviceError):
    """A backend's outputs differ from the stored probe outputs."""


class ScorerClosedError(OccasionError):
    def __init__(self) -> None:
        super().__init__("This scorer is closed. Make a new Scorer.")


class Runner(Protocol):
    """One loaded graph. If it has `batch_sizes`, the self-check covers each of them."""

    def __call__(self, inputs: Arrays) -> Arrays: ...

    def close(self) -> None: ...


def find_worst_error(
    outputs: Arrays, expected: Arrays, spreads: Mapping[str, float]
) -> tuple[float, str]:
    """The worst error among the outputs, in the units of `TOLERANCE`, and that output's name."""
    errors = []
    for name, reference in expected.items():
        actual = outputs.get(name)
        if actual is None or actual.shape != reference.shape or not np.isfinite(actual).all():
            return np.inf, name
        error = np.sqrt(np.mean(np.square(actual - reference, dtype=np.float64)))
        errors.append((float(error) / spreads.get(name, 1.0), name))
    return max(errors)


def load_probes(model: Model, graph: str) -> list[tuple[Arrays, Arrays]]:
    """Inputs of several sizes, each with the outputs that PyTorch gave for it."""
    cases: dict[str, dict[str, Arrays]] = {}
    for key, array in model.read_arrays(f"{graph}.probe.npz").items():
        case, role, name = key.split(".")
        cases.setdefault(case, {}).setdefault(role, {})[name] = array
    return [(case["in"], case["out"]) for case in cases.values()]


def _check_labels(model: Model, graph: str, outputs: Arrays) -> None:
    """A label added to the manifest, or taken from it, would misname every answer after it."""
    manifest = model.manifest
    expected: tuple[tuple[str, tuple[str, ...]], ...] = (
        ("category", manifest.categories),
        ("occasions", manifest.occasions),
        ("worn", manifest.worn.categories if manifest.worn else ()),
        *(manifest.traits.items() if graph == "encoder" else ()),
    )
    for name, labels in expected:
        is_missing = graph == "encoder" and name in manifest.traits and name not in outputs
        if is_missing or (name in outputs and outputs[name].shape[1] != max(1, len(labels))):
            raise OccasionError(
                f"{model.directory / MANIFEST} is damaged: its labels do not match the {graph}."
            )


def get_tolerance(model: Model, graph: str, precision: str) -> float:
    if graph != "head" or precision != "int8":
        return TOLERANCE[precision]
    # A head without ranges, as the default one is, runs in float beside the INT8 graphs.
    return TOLERANCE["fp16"] if model.read("head.ranges.json") == b"{}" else _INT8_HEAD_TOLERANCE


def _repeat_rows(arrays: Arrays, count: int) -> Arrays:
    return {name: np.resize(rows, (count, *rows.shape[1:])) for name, rows in arrays.items()}


def run_self_check(runner: Runner, model: Model, graph: str, info: BackendInfo) -> None:
    cases = load_probes(model, graph)
    _check_labels(model, graph, cases[0][1])
    if sizes := getattr(runner, "batch_sizes", ()):
        cases = [(_repeat_rows(cases[-1][0], n), _repeat_rows(cases[-1][1], n)) for n in sizes]
    # Beside a GPU, the head runs on the CPU.
    is_beside_gpu = graph == "head" and info.device != "cpu"
    tolerance = get_tolerance(
        model, graph, model.manifest.cpu_precision if is_beside_gpu else info.precision
    )
    for inputs, expected in cases:
        error, output = find_worst_error(runner(inputs), expected, model.manifest.spreads)
        if error > tolerance:
            shape = next(iter(inputs.values())).shape
            raise SelfCheckError(
                f"{info} failed its self-check: the {graph}'s output {output!r} is off by "
                f"{error:.2f} of its spread for an input of shape {shape}. "
                "Use another device or precision."
            )


class Backend:
    """Loads each graph at its first use, and lets none run before it passes its self-check."""

    def __init__(
        self,
        model: Model,
        info: BackendInfo,
        load: Callable[[str], Runner],
        load_single: Callable[[str], Runner] | None = None,
    ) -> None:
        """`load_single` creates a single-threaded runner, for `run_in_thread`."""
        self.model = model
        self.info = info
        self.closed = False
        self._load = load
        self._load_single = load_single
        self._runners: dict[tuple[str, bool], Runner] = {}
        self._lock = threading.Lock()
        register_fork_reset(self)

    def reset_after_fork(self) -> None:
        # Freeing a runner would wait for its threads, so a leaked reference keeps it alive.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._runners))
        self._runners = {}
        self._lock = threading.Lock()

    def run(self, graph: str, inputs: Arrays) -> Arrays:
        return self.prepare(graph)(inputs)

    def run_in_thread(self, graph: str, inputs: Arrays) -> Arrays:
        """For a caller that keeps every core busy by itself."""
        return self.prepare(graph, single=self._load_single is not None)(inputs)

    def prepare(self, graph: str, single: bool = False) -> Runner:
        if runner := self._runners.get((graph, single)):
            return runner
        with self._lock:
            if self.closed:
                raise ScorerClosedError
            if (graph, single) not in self._runners:
                runner = (self._load_single if single and self._load_single else self._load)(graph)
                try:
                    run_self_check(runner, self.model, graph, self.info)
                except BaseException:
                    runner.close()
                    raise
                self._runners[graph, single] = runner
            return self._runners[graph, single]

    def prepare_all(self) -> None:
        for graph in self.model.manifest.graphs:
            self.prepare(graph)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            while self._runners:
                self._runners.popitem()[1].close()
