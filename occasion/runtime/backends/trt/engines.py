"""Finds the engine for this machine in the model directory or the cache, or builds it."""

from contextlib import suppress
from pathlib import Path

from occasion.runtime.backends import gpu
from occasion.runtime.backends.batching import BATCH_SIZES, create_gpu_backend
from occasion.runtime.backends.interface import Backend
from occasion.runtime.backends.trt import build
from occasion.runtime.backends.trt.runner import EngineRunner, UnusableEngineError
from occasion.runtime.errors import DeviceError, OccasionError
from occasion.runtime.model.directory import Model, compute_digest, get_graph_filename
from occasion.runtime.model.manifest import EngineFacts, Precision
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.files import (
    get_cache_directory,
    translate_write_errors,
    write_atomically,
)
from occasion.runtime.support.progress import print_message


def get_model_cache(model: Model) -> Path:
    return get_cache_directory("engines") / model.compute_identity()


def get_exported_precision(model: Model) -> Precision | None:
    """The precision of the latest `occasion export --trt` of this model, if there was one."""
    if model.manifest.engines:
        return model.manifest.engines[-1].precision
    with suppress(OSError):
        return "int8" if (get_model_cache(model) / "exported").read_bytes() == b"int8" else "fp16"
    return None


def mark_exported(model: Model, precision: Precision) -> None:
    write_atomically(get_model_cache(model) / "exported", precision)


def store_with_digest(path: Path, content: bytes) -> None:
    """The hash goes beside the file, which stays a plain one that `trtexec` opens."""
    write_atomically(path, content)
    write_atomically(path.with_suffix(".sha256"), compute_digest(content))


def _read_verified(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if compute_digest(content).encode() == path.with_suffix(".sha256").read_bytes():
            return content
    return None


def describe_engine(
    library: build.Library, graph: str, precision: Precision, sm: int, name: str | None
) -> EngineFacts:
    return EngineFacts(
        graph=graph,
        library=library.name,
        version=library.version,
        sm=sm,
        gpu=None if library.is_rtx else name,
        precision=precision,
    )


def _read_tensorrt_graph(model: Model, facts: EngineFacts) -> bytes:
    name = get_graph_filename(facts.graph, facts.precision, for_tensorrt=True)
    content = model.read(name) if model.has(name) else _read_verified(get_model_cache(model) / name)
    if content is None:
        raise DeviceError(
            f"The graph {name} is missing or damaged. "
            f"Run `occasion export --trt --precision {facts.precision}` again."
        )
    return content


class _EngineLoader:
    """Loads the engines of one model, library and GPU."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self._card = gpu.find_gpu()  # First, because TensorRT can crash without a driver.
        self._library = build.find_library()
        self._model = model
        self._precision = precision

    def load(self, graph: str) -> EngineRunner:
        from filelock import FileLock

        facts = describe_engine(
            self._library, graph, self._precision, self._card.sm, self._card.name
        )
        machine = f"{facts.library}-{facts.version}-{compute_digest(str(facts.gpu).encode())[:8]}"
        path = get_model_cache(self._model) / machine / facts.file
        if facts in self._model.manifest.engines:
            with suppress(OccasionError):  # A damaged one is rebuilt below.
                return self._start_engine(self._model.read(facts.file), graph, path)
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                return self._load_or_build(facts, path)

    def _load_or_build(self, facts: EngineFacts, path: Path) -> EngineRunner:
        # A new engine that the card refused would be refused again, until the driver changes.
        refusal = path.with_suffix(f".refused-by-cuda-{self._card.cuda}")
        if plan := _read_verified(path):
            try:
                return self._start_engine(plan, facts.graph, path)
            except UnusableEngineError as error:
                if refusal.exists():
                    raise self._create_refusal_error(error) from error
        print_message(
            f"Building the {facts.graph}'s TensorRT engine for this GPU. This happens once."
        )
        content = _read_tensorrt_graph(self._model, facts)
        store_with_digest(
            path, plan := build.build_for_card(self._library, facts.graph, content, facts.sm)
        )
        try:
            return self._start_engine(plan, facts.graph, path)
        except UnusableEngineError as error:
            refusal.touch()
            raise self._create_refusal_error(error) from error

    def _create_refusal_error(self, error: UnusableEngineError) -> DeviceError:
        advice = self._library.get_refusal_advice(self._card.sm)
        return DeviceError(f"{error} It was built for this {self._card.name}. {advice}")

    def _start_engine(self, plan: bytes, graph: str, path: Path) -> EngineRunner:
        """TensorRT-RTX compiles an engine's kernels as it starts, so those are kept too."""
        kernels = path.with_name(f"{path.stem}.{compute_digest(plan)[:8]}.kernels")
        runner = EngineRunner(self._library, plan, BATCH_SIZES[graph], _read_verified(kernels))
        if runner.has_new_kernels:
            with suppress(OccasionError):  # Without a cache to write to, each start is just slower.
                store_with_digest(kernels, runner.serialize_kernels())
        return runner


def create_tensorrt_backend(model: Model, precision: Precision | None = None) -> Backend:
    chosen = precision or get_exported_precision(model) or "fp16"
    return create_gpu_backend(
        model, BackendInfo("tensorrt", "cuda", chosen), _EngineLoader(model, chosen).load
    )
