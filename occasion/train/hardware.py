"""The device, precision and processes that training uses."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.utils.data import DataLoader, Dataset

from occasion.runtime.errors import OccasionError

T = TypeVar("T")


def get_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def use_mixed_precision() -> torch.autocast:
    """Use BF16 only where it is native: emulated, it is about 25 times slower than FP32."""
    if torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.autocast(get_device().type, torch.bfloat16, enabled=bool(is_native))


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_batch_indices() -> range:
    """This process's part of the batches whose gradients each step averages."""
    text = os.environ.get("OCCASION_ACCUMULATE", "1")
    if not text.isdecimal() or not (count := int(text)):
        raise OccasionError(f"OCCASION_ACCUMULATE must be a positive integer, not {text!r}.")
    return range(get_rank() * count, (get_rank() + 1) * count)


def is_first_process() -> bool:
    return get_rank() == 0


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join the other processes if `torchrun` started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # The first barrier comes after each process has read its photos, which can take hours.
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def wait_for_processes() -> None:
    if distributed.is_initialized():
        distributed.barrier()


class _Jobs(Dataset[Any]):
    def __init__(self, job: Callable[[int], Any]) -> None:
        self._job = job

    def __getitem__(self, index: int) -> Any:
        try:
            return self._job(index)
        except OccasionError as error:  # The loader would put a traceback into its message.
            return error


def map_in_workers(job: Callable[[int], T], indices: range) -> Iterator[T]:
    """Yield `job(index)` in order, from processes: threads would share the GIL and stall a GPU."""
    # Forked workers share the photos in memory. Elsewhere each would need a copy.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(len(indices), cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))) - 1
    loader = DataLoader(
        _Jobs(job),
        batch_size=None,
        sampler=indices,
        num_workers=max(0, workers),
        collate_fn=lambda result: result,
        multiprocessing_context="fork" if workers > 0 else None,
        generator=torch.Generator(),  # Otherwise starting it would draw from the step's own seed.
    )
    for result in loader:
        if isinstance(result, OccasionError):
            raise result
        yield result
