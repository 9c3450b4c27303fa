"""Chooses the backend."""

from occasion.runtime.backends import gpu
from occasion.runtime.backends.interface import Backend
from occasion.runtime.backends.ort import create_cpu_backend
from occasion.runtime.backends.ort_cuda import create_cuda_backend
from occasion.runtime.backends.trt.engines import create_tensorrt_backend, get_exported_precision
from occasion.runtime.errors import DeviceError, OccasionError
from occasion.runtime.model.directory import Model
from occasion.runtime.result import Note
from occasion.runtime.support.progress import print_message

DEVICES = ("auto", "cpu", "cuda", "tensorrt")


def open_backend(model: Model, device: str, threads: int) -> tuple[Backend, list[Note]]:
    """A checked backend, with a note for each one that `auto` passed over."""
    device = str(device).casefold()
    if device not in DEVICES:
        raise OccasionError(f"Unknown device {device!r}. Choose from: {', '.join(DEVICES)}.")
    notes: list[Note] = []
    for candidate in _list_accelerators(model) if device == "auto" else []:
        try:
            return _open_device(model, candidate, threads), notes
        except OccasionError as error:
            # The cause may hold local paths, and notes are served over HTTP.
            print_message(f"Not using {candidate}: {error}")
            text = f"Not using {candidate}. Run `occasion doctor` for the cause."
            notes.append(Note("backend-skipped", text))
    return _open_device(model, "cpu" if device == "auto" else device, threads), notes


def _list_accelerators(model: Model) -> list[str]:
    devices = ["tensorrt"] if get_exported_precision(model) else []
    try:
        gpu.find_gpu()
    except DeviceError:
        return devices  # Having no GPU is worth a note only to someone who exported for one.
    return [*devices, "cuda"]


def _open_device(model: Model, device: str, threads: int) -> Backend:
    if device == "cpu":
        backend = create_cpu_backend(model, threads)
    else:
        backend = create_cuda_backend(model) if device == "cuda" else create_tensorrt_backend(model)
    try:
        # An accelerator must prove every graph now, while there is still another to fall back on.
        for graph in ("encoder", "head") if device == "cpu" else model.manifest.graphs:
            backend.prepare(graph)
    except BaseException:
        backend.close()
        raise
    return backend
