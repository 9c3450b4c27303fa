"""The CPU: how many threads it offers this process, and its description."""

import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from occasion.runtime.errors import OccasionError

_MAX_THREADS = 32  # With more, they would only queue for the interpreter.
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")


def _read_cpu_quotas() -> Iterator[int]:
    """The CPU quota, in whole cores, of this process's cgroup and of each one above it."""
    group = Path()
    with suppress(OSError):
        if match := re.search(r"^0::/(.*)", _PROCESS_CGROUPS.read_text(), re.MULTILINE):
            group = Path(match[1])
    version_2 = [[directory / "cpu.max"] for directory in (group, *group.parents)]
    for files in [*version_2, [Path("cpu/cpu.cfs_quota_us"), Path("cpu/cpu.cfs_period_us")]]:
        with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
            text = " ".join((_CGROUP_ROOT / file).read_text() for file in files)
            quota, period = map(int, text.split())
            if quota > 0:
                yield math.ceil(quota / period)


def resolve_thread_count(threads: int | None = None) -> int:
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)
        core_count = len(affinity(0)) if affinity else os.cpu_count() or 1
        return min(_MAX_THREADS, core_count, *_read_cpu_quotas())
    if not isinstance(threads, Integral) or not 1 <= threads <= 256:
        raise OccasionError(f"threads must be a whole number from 1 to 256, not {threads!r}.")
    return int(threads)


def describe_cpu() -> str:
    """Its name, the threads in use, and the features that decide INT8 and training speed."""
    cpu_info = ""
    with suppress(OSError):
        cpu_info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu_info)
    flags = set(cpu_info.split())
    features = [
        f for f in ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "asimddp") if f in flags
    ]
    return ", ".join(
        [name[1] if name else platform.machine(), f"{resolve_thread_count()} threads", *features]
    )
