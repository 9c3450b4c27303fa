"""Work that is distributed over threads, or batched for a GPU."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import get_probabilities
from hypothesis import given
from hypothesis import strategies as st

from occasion import OccasionError, Scorer
from occasion.runtime.backends.batching import BatchingRunner
from occasion.runtime.errors import DeviceError
from occasion.runtime.support import onnx_runtime, processor
from occasion.runtime.support.thread_pool import ThreadPool


@given(st.integers(1, 5), st.integers(0, 40), st.sets(st.integers(0, 60), max_size=3))
def test_a_thread_pool_gives_each_result_in_order_or_the_first_error(size, count, failing):
    def run_job(number):
        if number in failing:
            raise KeyError(number)
        return -number

    thread_pool = ThreadPool(size)
    if min(failing, default=count) < count:
        with pytest.raises(KeyError, match=f"^{min(failing)}$"):
            thread_pool.map(run_job, count)
    else:
        assert thread_pool.map(run_job, count) == [-number for number in range(count)]
    thread_pool.close()


def test_many_photos_get_the_answers_of_single_calls_on_any_number_of_threads(scorer, shop):
    photos = sorted(shop.glob("images/*"))
    outfits = [photos[start::20] for start in range(20)]
    assert len(photos) > 32
    expected = [get_probabilities(scorer.score(outfit)) for outfit in outfits]
    for threads in (1, 5):
        with Scorer(device="cpu", threads=threads) as other:
            actual = list(map(get_probabilities, other.score_many(outfits)))
        assert np.allclose(actual, expected, atol=1e-3)


class Device:
    """Gives each picture's first byte back."""

    def __init__(self):
        self.batches, self.threads, self.closed = [], set(), False
        self.busy, self.resumed = threading.Event(), threading.Event()
        self.resumed.set()

    def __call__(self, inputs):
        self.batches.append(len(inputs["pixels"]))
        self.threads.add(threading.get_ident())
        self.busy.set()
        self.resumed.wait()
        if (inputs["pixels"] == 255).any():
            raise DeviceError("The GPU fell off the bus.")
        return {"first": inputs["pixels"][:, 0]}

    def close(self):
        self.closed = True


def run_rows(shared, numbers):
    return shared({"pixels": np.array(numbers, np.uint8)[:, None]})["first"].tolist()


@given(st.lists(st.lists(st.integers(0, 254), min_size=1, max_size=20), min_size=1, max_size=8))
def test_each_caller_gets_its_own_rows_from_batches_of_the_fixed_sizes(calls):
    device = Device()
    shared = BatchingRunner(lambda: device, (2, 6))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda numbers: run_rows(shared, numbers), calls)) == calls
    shared.close()
    assert set(device.batches) <= {2, 6} and len(device.threads) == 1 and device.closed


def test_callers_who_wait_share_one_batch():
    device = Device()
    device.resumed.clear()
    shared = BatchingRunner(lambda: device, (2, 6))
    with ThreadPoolExecutor(4) as threads:
        answers = [threads.submit(run_rows, shared, [0])]
        device.busy.wait()
        answers += [threads.submit(run_rows, shared, [n, n]) for n in (1, 2, 3)]
        while shared._requests.qsize() < 3:
            device.resumed.wait(0.001)
        device.resumed.set()
    assert [answer.result() for answer in answers] == [[0], [1, 1], [2, 2], [3, 3]]
    assert device.batches == [2, 6]


def test_a_failed_batch_is_an_error_and_a_forgotten_device_is_freed():
    device = Device()
    shared = BatchingRunner(lambda: device, (2,))
    with pytest.raises(OccasionError, match="fell off"):
        run_rows(shared, [255])
    assert run_rows(shared, [7]) == [7]
    del shared
    gc.collect()
    assert device.closed


@pytest.mark.parametrize(
    "files, expected",
    [
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "150000 100000"}, 2),
        ({"shop/cpu.max": "300000 100000", "shop/kiosk/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_thread_count_follows_a_cpu_quota(files, expected, tmp_path, monkeypatch):
    for name, text in {**files, "cgroup": "0::/shop/kiosk"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(processor, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(processor, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert processor.resolve_thread_count() == expected


def test_a_crash_with_cores_offline_becomes_a_message(monkeypatch, tmp_path):
    monkeypatch.setattr(onnx_runtime, "_OFFLINE_CORES", offline := tmp_path / "offline")
    offline.write_text("4-7\n")
    onnx_runtime._check_offline_cores()  # This one does not crash.
    monkeypatch.setattr(onnx_runtime, "_PROBE_SCRIPT", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(OccasionError, match="cores 4-7.*nvpmodel"):
        onnx_runtime._check_offline_cores()
