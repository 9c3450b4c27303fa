"""Asks the NVIDIA driver what GPU there is, before any library that would crash without one."""

import ctypes
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from occasion.runtime.errors import DeviceError
from occasion.runtime.support.wheels import list_installed

_JETSON = Path("/etc/nv_tegra_release")
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int
    cuda: str  # the newest CUDA that the driver supports


def find_gpu() -> Gpu:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves visible."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError("No NVIDIA driver is installed. Install one, or use the CPU.") from error

    def call_driver(function: str, *arguments: object) -> None:
        if code := getattr(driver, function)(*arguments):
            raise DeviceError(
                f"The NVIDIA driver offers no usable GPU ({function} gave error {code}). "
                "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the CPU."
            )

    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    call_driver("cuInit", 0)
    call_driver("cuDeviceGet", ctypes.byref(device), 0)
    call_driver("cuDeviceGetName", name, len(name), device)
    call_driver("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, device)
    call_driver("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, device)
    call_driver("cuDriverGetVersion", ctypes.byref(version))
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return Gpu(name.value.decode(), 10 * major.value + minor.value, cuda)


def get_install_advice(extra: str) -> str:
    """Which form of the extra suits the driver. The plain ones bring CUDA 13."""
    if _JETSON.exists():  # PyPI's TensorRT is not for it.
        return (
            "On a Jetson, use JetPack's own TensorRT: make the virtual environment with "
            "--system-site-packages, and install the cuda-bindings of JetPack's CUDA version."
        )
    cuda = ""
    with suppress(DeviceError):
        cuda = find_gpu().cuda
    if not cuda.startswith("12."):
        return f'In the project\'s folder, run: pip install ".[{extra}]"'
    # TensorRT's builds for the two versions have the same module, and overwrite each other.
    clashing = [] if extra == "cuda" else list(list_installed("tensorrt"))
    removal = f"pip uninstall -y {' '.join(clashing)} && " if clashing else ""
    return (
        f"This driver supports only CUDA {cuda}. Upgrade it, or in the project's folder run: "
        f'{removal}pip install ".[{extra}-cu12]"'
    )
