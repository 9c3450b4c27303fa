"""The TensorRT backend. The `machine` tests run on a test double, and on a GPU if there is one."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fake_tensorrt
import numpy as np
import onnx
import pytest
from conftest import get_probabilities, run_cli, run_python

from occasion import OccasionError, Scorer, doctor
from occasion.export.writer import derive_graph
from occasion.runtime.backends import cuda, gpu, ort_cuda
from occasion.runtime.backends.batching import BATCH_SIZES
from occasion.runtime.backends.interface import run_self_check
from occasion.runtime.backends.ort import OrtRunner, open_session
from occasion.runtime.backends.trt import build, engines
from occasion.runtime.errors import DeviceError
from occasion.runtime.model.directory import Model
from occasion.runtime.result import BackendInfo
from occasion.runtime.scorer import create_scorer
from occasion.runtime.support.onnx_runtime import (
    CPU_PROVIDER,
    create_session_options,
    load_onnxruntime,
)

GRAPHS = ("encoder", "parser")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCCASION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def double(monkeypatch):
    machine = fake_tensorrt.Machine()
    machine.name = "tensorrt"
    monkeypatch.setattr(cuda, "load_driver", lambda: machine.driver)
    monkeypatch.setattr(gpu, "find_gpu", lambda: gpu.Gpu(machine.card, machine.sm, machine.cuda))
    monkeypatch.setitem(BATCH_SIZES, "encoder", (2, 6))  # The double is as slow as a CPU.
    monkeypatch.setattr(
        build, "find_library", lambda: build.Library(machine.name, machine.api, None, [])
    )
    monkeypatch.setattr("occasion.runtime.backends.devices.create_cuda_backend", refuse_cuda)
    yield machine
    assert machine.driver.count_leaks() == 0
    assert not machine.faults


def refuse_cuda(model):
    raise DeviceError("CUDA is absent.")


def refuse_gpu():
    raise DeviceError("No NVIDIA driver is installed.")


@pytest.fixture(params=["double", "gpu"])
def machine(request):
    if request.param == "double":
        return request.getfixturevalue("double")
    try:
        return gpu.find_gpu(), build.find_library()
    except DeviceError:
        pytest.skip("needs an NVIDIA GPU with TensorRT")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_after_an_export_auto_scores_on_tensorrt(machine, precision, scorer, outfit):
    is_rtx_on_hopper = isinstance(machine, tuple) and machine[0].sm == 90 and machine[1].is_rtx
    if precision == "int8" and is_rtx_on_hopper:
        pytest.skip("TensorRT-RTX 1.4 to 1.6 cannot build INT8 for an H100")
    run_cli("export", "--trt", "--precision", precision)
    with Scorer() as fast:
        result = fast.score(outfit)
    assert (result.backend.engine, result.backend.precision) == ("tensorrt", precision)
    assert (
        np.abs(
            np.subtract(get_probabilities(result), get_probabilities(scorer.score(outfit)))
        ).mean()
        < 0.02
    )


def test_large_batches_and_threads_give_the_answers_of_single_calls(machine, outfit):
    outfits = [outfit[:length] for length in (2, 3, 5)] * 4
    with Scorer(device="tensorrt") as fast, ThreadPoolExecutor(4) as threads:
        alone = [get_probabilities(fast.score(each)) for each in outfits[:3]]
        together = [get_probabilities(result) for result in threads.map(fast.score, outfits)]
        many = fast.score_many([outfit[:2]] * 600)
    assert np.allclose(together, alone * 4, atol=1e-3)
    assert np.allclose([get_probabilities(result) for result in many], alone[0], atol=1e-3)


def test_a_damaged_engine_is_rebuilt(machine, cache, outfit):
    Scorer(device="tensorrt").close()
    (path,) = cache.rglob("encoder*.engine")
    path.write_bytes(path.read_bytes()[:1000])
    with Scorer(device="tensorrt") as fast:
        assert fast.score(outfit).compatibility is not None
    assert path.stat().st_size > 1000


@pytest.mark.parametrize("library, replays", [("tensorrt", True), ("tensorrt_rtx", False)])
def test_no_call_allocates_compiles_or_meets_a_new_shape(double, library, replays, outfit, people):
    double.name = library
    with Scorer(device="tensorrt") as fast:
        before = double.driver.allocations, double.compilations, double.stalls
        for length in (5, 1, 3, 2, 4):
            fast.score(outfit[:length])
        assert fast.score_worn(people[0]).items
        assert (double.driver.allocations, double.compilations, double.stalls) == before
    assert set(double.batches) == {1, 2, 6} and bool(double.driver.replays) == replays
    with pytest.raises(OccasionError, match="closed"):
        fast.score(outfit)


@pytest.mark.parametrize("library", ["tensorrt", "tensorrt_rtx"])
def test_the_contexts_of_an_engine_share_one_scratch_block(double, library):
    double.name = library
    with Scorer(device="tensorrt"):
        assert len(double.scratch_blocks) == 4 and len(set(double.scratch_blocks)) == len(GRAPHS)


@pytest.mark.parametrize("has_bindings", [True, False])
def test_the_cuda_backend_gives_the_cpus_answers(has_bindings, double, scorer, outfit, monkeypatch):
    """The CPU provider stands in for CUDA's, and its runs wait on the double's stream."""

    def open_fake_session(graph, user_compute_stream=None):
        session = open_session(graph, create_session_options(1), [CPU_PROVIDER], fp16=True)
        if user_compute_stream:
            run = session.run_with_iobinding
            session.run_with_iobinding = lambda binding, _: double.driver.enqueue(
                int(user_compute_stream), lambda: run(binding)
            )
        return session

    if not has_bindings:
        monkeypatch.setattr(cuda, "load_driver", refuse_gpu)
    monkeypatch.setattr(ort_cuda, "CUDA_PROVIDER", CPU_PROVIDER)
    monkeypatch.setattr(ort_cuda, "_DEVICE", "cpu")
    monkeypatch.setattr(ort_cuda, "open_cuda_session", open_fake_session)
    monkeypatch.setattr(load_onnxruntime(), "preload_dlls", list, raising=False)
    with create_scorer(ort_cuda.create_cuda_backend(Model())) as on_cuda:
        actual, expected = on_cuda.score(outfit), scorer.score(outfit)
    assert str(actual.backend) == "onnxruntime on cuda, FP16"
    assert bool(double.driver.replays) == has_bindings
    assert np.abs(np.subtract(get_probabilities(actual), get_probabilities(expected))).mean() < 0.02


def test_an_engine_that_cannot_be_recorded_runs_plainly(double, outfit):
    double.can_capture = False
    with Scorer(device="tensorrt") as fast:
        assert fast.score(outfit).verdict == "works" and not double.driver.replays


def test_rtx_compiles_its_kernels_only_at_the_first_start(double, cache):
    double.name = "tensorrt_rtx"
    Scorer(device="tensorrt").close()
    Scorer(device="tensorrt").close()
    assert double.compilations == 4
    next(cache.rglob("parser*.kernels")).write_bytes(b"damaged")
    Scorer(device="tensorrt").close()
    assert double.compilations == 6


def test_a_version_that_refuses_the_card_is_named_and_not_built_for_again(double):
    double.name, double.sm, double.refuses = "tensorrt_rtx", 90, True
    for _ in range(2):
        with pytest.raises(OccasionError, match=r"Pretend GPU.*tensorrt-rtx<1\.7"):
            Scorer(device="tensorrt")
    assert double.builds == 1
    double.refuses = False
    Scorer(device="tensorrt").close()
    assert double.builds == len(GRAPHS)


def test_engines_are_built_once_for_each_version_and_gpu(double):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: Scorer(device="tensorrt").close(), range(2)))
    assert double.builds == len(GRAPHS)
    double.api.__version__ = "11.4.0"
    Scorer(device="tensorrt").close()
    double.card = "Another GPU"
    Scorer(device="tensorrt").close()
    assert double.builds == 3 * len(GRAPHS)


def test_engines_in_a_model_folder_are_used_until_they_no_longer_fit(double, tmp_path):
    run_cli("export", "--trt", "--precision", "int8", "--out", tmp_path / "model")
    Scorer(tmp_path / "model").close()
    assert double.builds == len(GRAPHS)
    double.api.__version__ = "10.16.0"
    with Scorer(tmp_path / "model") as fast:
        assert str(fast.backend) == "tensorrt on cuda, INT8"
    assert double.builds == 2 * len(GRAPHS)


def test_an_engine_that_is_wrong_only_for_large_batches_is_refused(double, outfit):
    engines.mark_exported(Model(), "fp16")
    double.distort = lambda values, inputs: values + (len(inputs["pixels"]) > 5)
    with pytest.raises(OccasionError, match="failed its self-check"):
        Scorer(device="tensorrt")
    with Scorer() as fallback:
        result = fallback.score(outfit)
    assert result.backend.device == "cpu"
    assert [note.code for note in result.notes] == ["backend-skipped"] * 2


def test_a_failed_allocation_is_named_and_frees_the_rest(double):
    double.driver.allocations_left = 3
    with pytest.raises(OccasionError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        Scorer(device="tensorrt")


def test_without_a_driver_nothing_falls_back_silently(monkeypatch, outfit):
    monkeypatch.setattr(gpu, "find_gpu", refuse_gpu)
    for device in ("cuda", "tensorrt"):
        assert "NVIDIA driver" in run_cli("score", *outfit, "--device", device, code=1).stderr
    assert "--target" in run_cli("export", "--trt", code=1).stderr
    assert re.search(r"no +device tensorrt +No NVIDIA", run_cli("doctor").stdout)


@pytest.mark.parametrize("into_folder", [False, True])
def test_rtx_engines_are_aimed_at_the_card(double, into_folder, tmp_path):
    double.name = "tensorrt_rtx"
    run_cli("export", "--trt", *(["--out", tmp_path / "model"] if into_folder else []))
    assert double.targets == {86}


def test_a_driver_that_is_too_old_is_named_and_auto_falls_back(double, outfit, capsys):
    run_cli("export", "--trt")

    def refuse(logger):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    double.api.Runtime = double.api.Builder = refuse
    double.cuda = "12.6"
    with Scorer() as scorer:
        result = scorer.score(outfit)
    assert result.backend.device == "cpu" and ".[trt-cu12]" in capsys.readouterr().err
    assert result.notes[0].text == "Not using tensorrt. Run `occasion doctor` for the cause."
    doctor._run_checks(list(doctor._list_checks(None)).index("device tensorrt"), None)
    assert re.search(
        r'false, "detail": "TensorRT .*CUDA 12.6.*\s+.*true.*on cpu', capsys.readouterr().out
    )


@pytest.mark.parametrize("folder", [None, Path(__file__).parents[1] / "formats" / "1" / "model"])
def test_a_head_that_is_off_by_half_a_logit_is_refused(folder):
    model = Model(folder)
    head = OrtRunner(model.read(model.get_cpu_filename("head")), 1)

    def shifted(inputs):
        return (outputs := head(inputs)) | {"compatibility": outputs["compatibility"] + 0.5}

    with pytest.raises(DeviceError, match="compatibility"):
        run_self_check(shifted, model, "head", BackendInfo("onnxruntime", "cpu", "int8"))


def test_a_jetson_is_not_told_to_replace_its_own_tensorrt(double, monkeypatch, tmp_path):
    double.cuda = "12.6"
    assert "trt-cu12" in gpu.get_install_advice("trt")
    monkeypatch.setattr(gpu, "_JETSON", tmp_path)
    assert "JetPack" in (advice := gpu.get_install_advice("trt")) and "uninstall" not in advice


def test_the_double_has_the_names_of_the_real_bindings():
    trt, driver = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("cuda.bindings.driver")
    for name, method in inspect.getmembers(fake_tensorrt.Driver(), inspect.ismethod):
        if name.startswith("cu"):
            real = inspect.signature(getattr(driver, name))
            assert list(real.parameters) == list(inspect.signature(method).parameters)
    for fake, real in (
        (fake_tensorrt.Context, trt.IExecutionContext),
        (fake_tensorrt.Engine, trt.ICudaEngine),
        (fake_tensorrt.RuntimeConfig, trt.IRuntimeConfig),
        (fake_tensorrt.RuntimeCache, trt.IRuntimeCache),
    ):
        assert {name for name in vars(fake) if name[0] != "_"} <= set(dir(real))
    assert set(vars(fake_tensorrt.Machine().api)) <= set(dir(trt))
    assert hasattr(trt.DynamicShapesKernelSpecializationStrategy, "EAGER")
    assert hasattr(trt.CudaGraphStrategy, "WHOLE_GRAPH_CAPTURE")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_real_tensorrt_rtx_builds_every_engine(precision):
    pytest.importorskip("tensorrt_rtx")
    library = build.find_library(cross_build=True)
    for graph in GRAPHS:
        content = derive_graph(Model(), graph, precision, for_tensorrt=True)
        plans = {build.build_engine(library, graph, content, sm) for sm in (75, 86, 89)}
        assert len(plans) == 3 and min(map(len, plans)) > 10_000


def test_a_cross_build_needs_no_torch_and_lists_its_engines(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    code = (
        "import sys; sys.modules['torch'] = sys.modules['sklearn'] = None; import occasion.__main__"
    )
    run_python("-c", code, "export", "--trt", "--target", "sm86", "--out", tmp_path / "model")
    model = Model(tmp_path / "model")
    assert [(facts.graph, facts.sm) for facts in model.manifest.engines] == [
        (g, 86) for g in GRAPHS
    ]
    assert all(model.read(facts.file) for facts in model.manifest.engines)
    assert (
        "sm86"
        in run_cli("export", "--trt", "--target", "sm87", "--out", tmp_path / "orin", code=1).stderr
    )
    assert not (tmp_path / "orin").exists()


def test_the_int8_graph_for_tensorrt_is_signed_symmetric_and_keeps_float_biases():
    graph = onnx.load_from_string(derive_graph(Model(), "encoder", "int8", for_tensorrt=True)).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert all(stored[n.input[2]].dtype == np.float16 for n in graph.node if n.op_type == "Conv")
