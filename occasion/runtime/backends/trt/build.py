"""From a TensorRT-ready graph to an engine. One path for TensorRT 10.3 and later, and RTX."""

import importlib
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

from occasion.runtime.backends import gpu
from occasion.runtime.backends.batching import BATCH_SIZES
from occasion.runtime.errors import DeviceError

T = TypeVar("T")
LIBRARIES: tuple[Literal["tensorrt", "tensorrt_rtx"], ...] = ("tensorrt", "tensorrt_rtx")
_HOPPER = 90


@dataclass(frozen=True)
class Library:
    name: Literal["tensorrt", "tensorrt_rtx"]
    api: Any
    logger: Any
    logged_errors: list[str]

    @property
    def version(self) -> str:
        return str(self.api.__version__).split("+")[0]

    @property
    def is_rtx(self) -> bool:
        return self.name == "tensorrt_rtx"

    @property
    def extra(self) -> str:
        return "trt-rtx" if self.is_rtx else "trt"

    def get_refusal_advice(self, sm: int) -> str:
        """What to use where this library refuses the card."""
        standard = gpu.get_install_advice("trt")
        if self.is_rtx and sm == _HOPPER:
            return f'Install "tensorrt-rtx<1.7", or standard TensorRT. {standard}'
        if self.is_rtx and not self.supports_target(sm):
            return f"TensorRT-RTX does not know sm{sm}; use standard TensorRT. {standard}"
        return "Install a TensorRT whose support matrix lists this GPU, or use --device cuda."

    def supports_target(self, sm: int) -> bool:
        return self.is_rtx and f"SM{sm}" in self.api.ComputeCapability.__members__

    def create_component(self, part: Literal["Builder", "Runtime"]) -> Any:
        """The bindings raise `TypeError` where the driver is too old for the library's CUDA."""
        try:
            return getattr(self.api, part)(self.logger)
        except TypeError as error:
            raise DeviceError(
                f"TensorRT {self.version} could not start. {' '.join(self.logged_errors[-1:])} "
                f"{gpu.get_install_advice(self.extra)}"
            ) from error

    def require_success(self, outcome: T, action: str) -> T:
        """TensorRT reports failure by returning None or False, and the cause only to its logger."""
        if outcome is None or outcome is False:
            cause = " ".join(self.logged_errors[-3:]) or "It gave no reason."
            self.logged_errors.clear()
            raise DeviceError(f"TensorRT {self.version} could not {action}. {cause}")
        return outcome


@cache
def _load_library(name: Literal["tensorrt", "tensorrt_rtx"]) -> Library:
    try:
        api = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise DeviceError(f"{name} is installed but does not load: {error}") from error
    if name == "tensorrt" and tuple(map(int, api.__version__.split(".")[:2])) < (10, 3):
        raise DeviceError(f"TensorRT {api.__version__} is too old. Install 10.3 or later.")
    logged_errors: list[str] = []

    class Logger(api.ILogger):  # type: ignore[name-defined]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                logged_errors[:] = [*logged_errors[-2:], message]

    # TensorRT keeps the first logger that it is given, so this one lives as long as the process.
    return Library(name, api, Logger(), logged_errors)


def find_library(cross_build: bool = False) -> Library:
    """Standard TensorRT if it is installed, but only RTX can build for another machine."""
    for name in LIBRARIES[1:] if cross_build else LIBRARIES:
        if find_spec(name):
            return _load_library(name)
    if cross_build:
        raise DeviceError(
            '--target needs TensorRT-RTX: pip install ".[trt-rtx]". '
            "Standard TensorRT builds only for the GPU that it runs on."
        )
    raise DeviceError(f"TensorRT is not installed. {gpu.get_install_advice('trt')}")


def build_engine(
    library: Library, graph: str, onnx_bytes: bytes, target: int | None = None
) -> bytes:
    """Precision is written in the graph: TensorRT 11 has no builder flags for it."""
    trt = library.api
    require = library.require_success
    builder = library.create_component("Builder")
    strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(strongly_typed), "create a network")
    parser = trt.OnnxParser(network, library.logger)
    require(parser.parse(onnx_bytes), f"parse the {graph}")
    config = require(builder.create_builder_config(), "configure a build")
    if target is not None:
        _set_target(library, config, target)
    profile = require(builder.create_optimization_profile(), "create a profile")
    sizes = BATCH_SIZES[graph]
    pixels = network.get_input(0)
    optimal_size = sizes[(len(sizes) - 1) // 2]
    profile.set_shape(
        pixels.name, *[(n, *tuple(pixels.shape)[1:]) for n in (1, optimal_size, sizes[-1])]
    )
    require(config.add_optimization_profile(profile) >= 0, f"accept the {graph}'s profile")
    return bytes(require(builder.build_serialized_network(network, config), f"build the {graph}"))


def build_for_card(library: Library, graph: str, onnx_bytes: bytes, sm: int) -> bytes:
    """Left to itself, TensorRT-RTX builds an engine that Turing cards cannot run."""
    return build_engine(library, graph, onnx_bytes, sm if library.supports_target(sm) else None)


def _set_target(library: Library, config: Any, target: int) -> None:
    known = library.api.ComputeCapability.__members__
    if f"SM{target}" not in known:
        raise DeviceError(
            f"TensorRT-RTX {library.version} cannot build for sm{target}, only for "
            f"{', '.join(name.lower() for name in known if name.startswith('SM'))}. "
            "Run `occasion export --trt` on that machine, with standard TensorRT."
        )
    config.num_compute_capabilities = 1
    library.require_success(
        config.set_compute_capability(known[f"SM{target}"], 0), f"target sm{target}"
    )
