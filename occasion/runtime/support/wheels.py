"""Packages that come in several builds which overwrite each other, and commands that repair them.

This imports nothing but the standard library, so that it works when other packages are broken.
"""

import platform
import shlex
import subprocess
import sys
from collections.abc import Sequence

OPENCV = (
    "opencv-python",
    "opencv-python-headless",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
ONNXRUNTIME = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml")
TENSORRT = ("tensorrt", "tensorrt-cu12", "tensorrt-rtx", "tensorrt-rtx-cu12")


def list_installed(*prefixes: str) -> dict[str, str]:
    """Names and versions, from the list of packages and without importing any."""
    from importlib import metadata

    versions = {
        str(package.metadata["Name"]).lower().replace("_", "-"): package.version
        for package in metadata.distributions()
    }
    return {name: versions[name] for name in sorted(versions) if name.startswith(prefixes)}


def list_builds(family: Sequence[str]) -> dict[str, str]:
    return {name: version for name, version in list_installed(*family).items() if name in family}


def get_pip_command(*arguments: str) -> str:
    """A command for the running interpreter, which may not be the one on the user's PATH."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([sys.executable, "-m", "pip", *arguments])


def _build_reinstall_command(family: Sequence[str], package: str) -> str:
    """Builds share files, so the command uninstalls all of them before it installs `package`."""
    installed = list_builds(family)
    # The installed version is known to be compatible with the installed NumPy.
    version = installed.get(package) or next(iter(installed.values()), None)
    if version and package in (*installed, *OPENCV):
        package += f"=={version}"
    install = get_pip_command("install", "--force-reinstall", "--no-deps", package)
    return (
        f"{get_pip_command('uninstall', '-y', *installed)} && {install}" if installed else install
    )


def get_opencv_repair_command(cause: str = "") -> str:
    """The build with windows, unless the machine lacks the libraries that it needs."""
    lacks_display = "cannot open shared object" in cause
    package = next(iter(list_builds(OPENCV)), OPENCV[0])
    if lacks_display and not package.endswith("-headless"):
        package += "-headless"
    return _build_reinstall_command(OPENCV, package)


def get_onnxruntime_repair_command(cuda: bool = False) -> str:
    has_gpu_build = platform.machine() in ("x86_64", "AMD64") and sys.platform != "darwin"
    return _build_reinstall_command(
        ONNXRUNTIME, "onnxruntime-gpu" if cuda or has_gpu_build else "onnxruntime"
    )
