import json
import shutil

import numpy as np
import onnx
import pytest
from conftest import get_probabilities, run_cli
from onnx import parser

from occasion import OccasionError, Scorer
from occasion.export import quantize, writer
from occasion.export.fp16 import run_in_fp16
from occasion.export.graphs import convert_precision
from occasion.runtime.backends.interface import TOLERANCE
from occasion.runtime.backends.ort import OrtRunner
from occasion.runtime.model.directory import BUNDLED, Model
from occasion.runtime.scorer import create_scorer
from occasion.train.torch_backend import create_torch_backend


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "model")


def edit_manifest(model, **fields):
    path = model / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_the_bundle_fits_and_holds_only_what_its_manifest_lists():
    files = list(BUNDLED.iterdir())
    assert sum(path.stat().st_size for path in files) < 40 * 2**20
    assert {path.name for path in files} == {"manifest.json", *Model().manifest.files}


def test_each_precision_agrees_with_pytorch(shop, tmp_path):
    photos = sorted(shop.glob("images/*"))
    outfits = [photos[start::step][:7] for start, step in enumerate(range(7, 21))]
    expected = [
        get_probabilities(r)
        for r in create_scorer(create_torch_backend(Model())).score_many(outfits)
    ]
    for precision, tolerance in (("fp32", 1e-4), ("fp16", 2e-3), ("int8", 0.02)):
        run_cli("export", "--precision", precision, "--out", tmp_path / "model")
        with Scorer(tmp_path / "model", "cpu") as scorer:
            results = scorer.score_many(outfits)
        assert results[0].backend.precision == precision
        assert (
            np.abs(np.subtract(list(map(get_probabilities, results)), expected)).mean() < tolerance
        )


def test_a_failed_comparison_leaves_no_model_and_keeps_an_earlier_one(
    model_copy, tmp_path, monkeypatch
):
    monkeypatch.setitem(TOLERANCE, "fp32", 0)
    for output_directory in (tmp_path / "new", model_copy):
        assert (
            "disagrees with PyTorch"
            in run_cli("export", "--precision", "fp32", "--out", output_directory, code=1).stderr
        )
    assert list(tmp_path.iterdir()) == [model_copy]
    assert Model(model_copy).manifest == Model().manifest


def test_export_refuses_a_directory_with_other_files(model_copy):
    (model_copy / "notes.txt").write_text("mine")
    assert "holds other files" in run_cli("export", "--out", model_copy, code=1).stderr
    assert (model_copy / "notes.txt").read_text() == "mine"


def test_fp16_overflow_is_found_even_where_the_output_is_finite():
    text = """<ir_version: 9, opset_import: ["" : 19]>
        g (float[1, 4] x) => (float[1, 4] y) { square = Mul(x, x)  y = Div(x, square) }"""
    fp16_model = convert_precision(parser.parse_model(text), "fp16")
    assert run_in_fp16(fp16_model, {"x": np.full((1, 4), 2, np.float32)})["y"][0, 0] == 0.5
    with pytest.raises(OccasionError, match="overflows in FP16 at square"):
        run_in_fp16(fp16_model, {"x": np.full((1, 4), 300, np.float32)})


def test_fp16_export_rejects_a_model_that_overflows(model_copy, tmp_path):
    # Scaling up and back down is harmless in FP32, in which ONNX Runtime computes on a CPU.
    source = Model(model_copy)
    head = onnx.load_from_string(source.read("head.fp16.onnx"))
    fp32_head = convert_precision(head, "fp32")
    graph = fp32_head.graph
    producer = next(node for node in graph.node if graph.output[0].name in node.output)
    producer.output[list(producer.output).index(graph.output[0].name)] = "unscaled"
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(60000, np.float32), "factor"))
    graph.node.extend(
        [
            onnx.helper.make_node("Mul", ["unscaled", "factor"], ["large"]),
            onnx.helper.make_node("Mul", ["large", "factor"], ["huge"]),
            onnx.helper.make_node("Div", ["huge", "factor"], ["reduced"]),
            onnx.helper.make_node("Div", ["reduced", "factor"], [graph.output[0].name]),
        ]
    )
    with writer.create_model(tmp_path / "overflowing", source.manifest) as model_writer:
        model_writer.copy_graphs(source, source.manifest.graphs)
        model_writer.add("head.fp16.onnx", convert_precision(fp32_head, "fp16").SerializeToString())
    overflowing = Model(tmp_path / "overflowing")
    assert writer.derive_graph(overflowing, "head", "fp32")
    with pytest.raises(OccasionError, match="overflows in FP16 at (large|huge)"):
        writer.derive_graph(overflowing, "head", "fp16")


def test_pytorch_weights_are_recoverable_from_every_graph():
    backend = create_torch_backend(Model())
    assert all(map(backend.prepare, ("encoder", "head", "parser")))  # each passes its self-check


@pytest.mark.parametrize("step", ["fold_stem", "join_small_maps"])
def test_layout_optimizations_preserve_outputs_exactly(step, monkeypatch):
    # Even levels, since the mean is 114.5 and the plain graph rounds the odd ones down.
    pixels = {"pixels": 2 * np.random.default_rng(0).integers(0, 128, (3, 96, 96, 3), np.uint8)}
    optimized = writer.derive_graph(Model(), "encoder", "int8")
    monkeypatch.setattr(quantize, step, lambda graph: None)
    baseline = writer.derive_graph(Model(), "encoder", "int8")
    assert optimized != baseline
    np.testing.assert_equal(OrtRunner(optimized)(pixels), OrtRunner(baseline)(pixels))


def test_cpu_weights_have_seven_bits():
    for graph in ("encoder", "parser"):
        stored = onnx.load(BUNDLED / f"{graph}.int8.onnx").graph.initializer
        weights = [
            onnx.numpy_helper.to_array(t) for t in stored if t.data_type == onnx.TensorProto.INT8
        ]
        assert max(np.abs(weight.astype(int)).max() for weight in weights) == 63


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"format": 99}, "newer release"),
        ({"files": {"../secret": "0"}}, "damaged"),
        ({"occasions": ["only"]}, "damaged"),
        ({"preprocessing": {"size": 10**6}}, "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(model_copy, fields, message):
    edit_manifest(model_copy, **fields)
    with pytest.raises(OccasionError, match=message):
        Scorer(model_copy)


def test_a_damaged_graph_is_refused(model_copy):
    with (model_copy / "head.fp32.onnx").open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    with pytest.raises(OccasionError, match="head.fp32.onnx is damaged"):
        Scorer(model_copy, "cpu")
