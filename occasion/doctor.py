"""`occasion doctor`: which backends this machine can run, and why the others fail.

The checks run in a subprocess and import their dependencies lazily, so that the report is complete
even if a library fails to load or crashes the interpreter.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from platform import python_version, system

from occasion import __version__
from occasion.runtime.errors import OccasionError
from occasion.runtime.support import wheels

# Package name: its module, and an attribute that a working installation has.
_LIBRARIES = {
    "numpy": ("numpy", "ndarray"),
    "pillow": ("PIL.Image", "open"),
    "pillow-heif": ("pillow_heif", "register_heif_opener"),
    "simplejpeg": ("simplejpeg", "decode_jpeg"),
    "msgspec": ("msgspec", "Struct"),
    "pydantic": ("pydantic", "BaseModel"),
    "rich": ("rich.console", "Console"),
    "requests": ("requests", "Session"),
    "filelock": ("filelock", "FileLock"),
    "platformdirs": ("platformdirs", "user_cache_dir"),
    "charset-normalizer": ("charset_normalizer", "from_bytes"),
    "python-calamine": ("python_calamine", "CalamineWorkbook"),
}
_REPAIR_COMMANDS: dict[str, Callable[[], str]] = {
    "ONNX Runtime": wheels.get_onnxruntime_repair_command,
    "OpenCV": wheels.get_opencv_repair_command,
}
_OUTPUT_PREFIX = "finding: "  # distinguishes findings from a library's own output


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str


def _format_versions(packages: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages.items())


def _check_libraries() -> str:
    broken = []
    for package, (module, name) in _LIBRARIES.items():
        try:
            getattr(import_module(module), name)
        except Exception:
            broken.append(package)
    if broken:
        raise OccasionError(
            f"Missing or broken: {', '.join(broken)}. "
            f"To mend it, run: {wheels.get_pip_command('install', '--force-reinstall', *broken)}"
        )
    return "all load"


def _require_single_build(family: tuple[str, ...], subject: str) -> str:
    builds = wheels.list_builds(family)
    if len(builds) > 1:
        remedy = f"To mend it, run: {_REPAIR_COMMANDS[subject]()}"
        raise OccasionError(f"{_format_versions(builds)} overwrite each other. {remedy}")
    return _format_versions(builds) or "installed without pip"


def _check_onnxruntime() -> str:
    from occasion.runtime.support.onnx_runtime import load_onnxruntime

    load_onnxruntime()
    return _require_single_build(wheels.ONNXRUNTIME, "ONNX Runtime")


def _check_opencv() -> str:
    from occasion.runtime.images.opencv import load_opencv

    load_opencv("Video and worn outfits")
    return _require_single_build(wheels.OPENCV, "OpenCV")


def _check_cpu() -> str:
    from occasion.runtime.support.processor import describe_cpu

    return describe_cpu()


def _check_driver() -> str:
    from occasion.runtime.backends.gpu import find_gpu

    gpu = find_gpu()
    return f"{gpu.name}, sm{gpu.sm}, supports CUDA {gpu.cuda}"


def _check_cuda_libraries() -> str:
    installed = wheels.list_installed("nvidia-cudnn", "nvidia-cuda-runtime")
    return _format_versions(installed) or "no wheels; system libraries are used if present"


def _check_tensorrt() -> str:
    from occasion.runtime.backends.gpu import get_install_advice

    # Read from the package list: importing TensorRT without a driver can crash.
    if not (builds := wheels.list_builds(wheels.TENSORRT)):
        raise OccasionError(f"Not installed. {get_install_advice('trt')}")
    return _format_versions(builds | wheels.list_installed("cuda-bindings"))


def _check_model(directory: Path | None) -> str:
    from occasion.runtime.model.directory import Model

    model = Model(directory)
    for name in model.manifest.files:
        model.read(name)
    return f"{model.directory}, format {model.manifest.format}, all files intact"


def _check_large() -> str:
    from occasion.runtime.model.directory import LARGE, Model

    return f"{Model(LARGE).directory}; `occasion doctor --model large` checks it"


def _check_device(directory: Path | None, device: str) -> str:
    from occasion.runtime.backends.devices import open_backend
    from occasion.runtime.model.directory import Model
    from occasion.runtime.support.processor import resolve_thread_count

    backend, _ = open_backend(Model(directory), device, resolve_thread_count())
    with closing(backend):
        backend.prepare_all()
    return f"{backend.info}: self-check passed"


def _list_checks(model: Path | None) -> dict[str, Callable[[], str]]:
    devices = ("cpu", "cuda", "tensorrt", "auto")
    return {
        "occasion": lambda: f"{__version__}, Python {python_version()}, {system()}",
        "libraries": _check_libraries,
        "ONNX Runtime": _check_onnxruntime,
        "OpenCV": _check_opencv,
        "model": partial(_check_model, model),
        "model large": _check_large,
        "CPU": _check_cpu,
        "NVIDIA driver": _check_driver,
        "CUDA libraries": _check_cuda_libraries,
        "TensorRT": _check_tensorrt,
        **{f"device {device}": partial(_check_device, model, device) for device in devices},
    }


def _run_checks(start_index: int, model: Path | None) -> None:
    for subject, check in list(_list_checks(model).items())[start_index:]:
        try:
            finding = Finding(subject, True, check())
        except Exception as error:
            cause = str(error) if isinstance(error, OccasionError) else repr(error)
            finding = Finding(subject, False, cause)
        print(f"\n{_OUTPUT_PREFIX}{json.dumps(asdict(finding))}", flush=True)


def run_diagnostics(model: Path | None) -> Iterator[Finding]:
    """Yield each finding. After a crash, a new subprocess resumes with the next check."""
    subjects = list(_list_checks(model))
    finished_count = 0
    while finished_count < len(subjects):
        command = [
            sys.executable,
            "-m",
            __name__,
            str(finished_count),
            *([str(model)] if model else []),
        ]
        child = subprocess.run(command, capture_output=True, text=True, errors="replace")
        for line in child.stdout.splitlines():
            if line.startswith(_OUTPUT_PREFIX):
                yield Finding(**json.loads(line.removeprefix(_OUTPUT_PREFIX)))
                finished_count += 1
        if finished_count < len(subjects):
            detail = f"Python crashed during this check, with status {child.returncode}."
            if (subject := subjects[finished_count]) in _REPAIR_COMMANDS:
                detail += f" To mend it, run: {_REPAIR_COMMANDS[subject]()}"
            yield Finding(subject, False, detail)
            finished_count += 1


if __name__ == "__main__":
    _run_checks(int(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
