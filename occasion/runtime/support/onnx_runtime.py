"""Loads ONNX Runtime, which prepares photos as well as running the networks."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from occasion.runtime.errors import DeviceError
from occasion.runtime.support.wheels import get_onnxruntime_repair_command

CPU_PROVIDER = "CPUExecutionProvider"
_LOG_LEVEL_FATAL = 4
_OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")
_PROBE_SCRIPT = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


@cache
def load_onnxruntime() -> Any:
    # Official builds send telemetry unless this is set before the library loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if platform.machine() == "aarch64":
        _check_offline_cores()
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for a host application that loaded it first
    except Exception as error:  # A mixture of two builds fails in many ways.
        raise DeviceError(
            f"ONNX Runtime does not load ({error}). "
            f"To repair it, run: {get_onnxruntime_repair_command()}"
        ) from error
    return onnxruntime


def _check_offline_cores() -> None:
    """On ARM, many versions abort the process if a core is switched off, as a Jetson's often are.

    On such a machine, a subprocess therefore opens a session first.
    """
    offline = ""
    with suppress(OSError):
        offline = _OFFLINE_CORES.read_text().strip()
    if not offline:
        return
    graph = Path(__file__).parents[1] / "images" / "graphs" / "resize.onnx"
    probe = subprocess.run([sys.executable, "-c", _PROBE_SCRIPT, graph], capture_output=True)
    if probe.returncode < 0:
        raise DeviceError(
            f"This ONNX Runtime crashes while the cores {offline} are switched off. Switch them "
            "on: on a Jetson, choose a power mode with all cores, using `sudo nvpmodel -m`."
        )


def create_session_options(threads: int) -> Any:
    options = load_onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_LEVEL_FATAL
    return options
