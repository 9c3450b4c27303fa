"""Converts a model directory to other precisions and to TensorRT engines, without torch."""

from contextlib import closing
from pathlib import Path

from occasion.export.writer import create_model, derive_graph
from occasion.runtime.backends import gpu
from occasion.runtime.backends.batching import list_gpu_graphs
from occasion.runtime.backends.trt import build, engines
from occasion.runtime.errors import DeviceError, OccasionError
from occasion.runtime.model.directory import Model, get_graph_filename
from occasion.runtime.model.manifest import Precision
from occasion.runtime.support.progress import print_message


def convert_model(source: Model, output_directory: Path, precision: Precision) -> None:
    """Write a copy of `source` whose CPU backend runs in `precision`."""
    manifest = source.manifest.replace(cpu_precision=precision)
    with create_model(output_directory, manifest) as writer:
        writer.copy_graphs(source, source.manifest.graphs)


def resolve_engine_target(
    precision: Precision, target: int | None
) -> tuple[build.Library, int, str | None]:
    """Return the TensorRT library, the SM version, and the GPU name (None if `target` is set)."""
    if precision == "fp32":
        raise OccasionError("Engines are built in fp16 or int8. Choose one with --precision.")
    if target is not None:
        return build.find_library(cross_build=True), target, None
    try:
        device = gpu.find_gpu()
    except DeviceError as error:
        raise DeviceError(
            f"{error} To build for another machine, name its GPU: --target sm86 --out FOLDER."
        ) from error
    return build.find_library(), device.sm, device.name


def cache_graphs(model: Model, precision: Precision) -> None:
    """Check the graphs for TensorRT, and cache them so that a kiosk without onnx can rebuild."""
    for graph in list_gpu_graphs(model):
        name = get_graph_filename(graph, precision, for_tensorrt=True)
        content = derive_graph(model, graph, precision, for_tensorrt=True)
        if not model.has(name):
            engines.store_with_digest(engines.get_model_cache(model) / name, content)


def build_into_cache(model: Model, precision: Precision) -> Path:
    """Build and verify engines for this GPU, so that device `auto` selects them."""
    cache_graphs(model, precision)
    _verify_engines(model, precision)
    engines.mark_exported(model, precision)
    return engines.get_model_cache(model)


def build_into_directory(
    source: Model, output_directory: Path, precision: Precision, target: int | None
) -> None:
    """Write a copy of `source` with engines for this GPU, or for the SM version `target`."""
    library, sm, device = resolve_engine_target(precision, target)
    with create_model(output_directory, source.manifest) as writer:
        writer.copy_graphs(source, source.manifest.graphs)
        for graph in list_gpu_graphs(source):
            print_message(f"Building the {graph}'s {precision.upper()} engine for sm{sm}")
            content = derive_graph(source, graph, precision, for_tensorrt=True)
            writer.add(get_graph_filename(graph, precision, for_tensorrt=True), content)
            engine_info = engines.describe_engine(library, graph, precision, sm, device)
            build_engine = build.build_for_card if target is None else build.build_engine
            writer.add(engine_info.file, build_engine(library, graph, content, sm))
            writer.update(engines=(*writer.manifest.engines, engine_info))
        if target is None:
            _verify_engines(writer.model(), precision)


def _verify_engines(model: Model, precision: Precision) -> None:
    with closing(engines.create_tensorrt_backend(model, precision)) as backend:
        backend.prepare_all()
