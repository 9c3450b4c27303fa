"""`large`, with a tiny random tower in place of the real one."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
import torch
from conftest import get_probabilities, parse_json_lines, run_cli, run_python
from PIL import Image
from tiny_teacher import create_readouts, save_tiny_tower

from occasion import Catalog, Item, OccasionError, Scorer
from occasion.augment.sketches import sketch_garments
from occasion.export.fp16 import run_in_fp16
from occasion.export.graphs import convert_precision
from occasion.export.large import LargeGraph
from occasion.export.writer import create_model, derive_graph
from occasion.runtime.backends.ort import OrtRunner
from occasion.runtime.model import directory
from occasion.runtime.model.directory import MANIFEST, READOUTS, Model
from occasion.runtime.outfit.encoding import PhotoEncoder
from occasion.runtime.scorer import get_pipeline
from occasion.train.models.teacher import load_teacher
from occasion.train.network import load_model_network

GARMENT_FROM = -100.0  # The random tower must accept every photo.


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    return save_tiny_tower(tmp_path_factory.mktemp("tower"))


@pytest.fixture(scope="module")
def base(tower, tmp_path_factory):
    """The bundled model, with read-outs for the tiny tower."""
    bundled, path = Model(), tmp_path_factory.mktemp("base")
    width = load_model_network(bundled).encoder.width
    readouts = create_readouts(bundled.manifest, tower, width, garment_from=GARMENT_FROM)
    with create_model(path, bundled.manifest) as writer:
        writer.copy_graphs(bundled, bundled.manifest.graphs)
        writer.add(READOUTS, readouts.serialize())
    return path


@pytest.fixture(scope="module")
def built(tower, base, tmp_path_factory):
    """The directory that `export large` wrote into a cache."""
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCCASION_CACHE", str(cache))
        patch.setattr(directory, "BUNDLED", base)
        run_cli("export", "large", "--tower", tower)
    return cache / "models" / "large"


@pytest.fixture
def installed(base, built, monkeypatch):
    monkeypatch.setenv("OCCASION_CACHE", str(built.parents[1]))
    monkeypatch.setattr(directory, "BUNDLED", base)


@pytest.fixture(scope="module")
def large(built):
    with Scorer(built, "cpu") as opened:
        yield opened


@pytest.fixture
def encoded_counts(monkeypatch):
    """The number of photos in each call of the photo encoder."""
    counts, encode = [], PhotoEncoder.encode

    def count_and_encode(self, items, *callbacks, **options):
        counts.append(len(items))
        return encode(self, items, *callbacks, **options)

    monkeypatch.setattr(PhotoEncoder, "encode", count_and_encode)
    return counts


def test_name_opens_the_cached_model_with_its_own_garment_threshold(installed, large, outfit):
    (printed,) = parse_json_lines(
        run_cli("score", *outfit, "--model", "large", "--device", "cpu", "--json")
    )
    assert get_probabilities(printed) == pytest.approx(get_probabilities(large.score(outfit)))
    assert Model("large").manifest.garment_from == GARMENT_FROM


def test_scoring_imports_neither_torch_nor_onnx(built, outfit):
    code = (
        "import sys; from occasion import Scorer; Scorer(sys.argv[1]).score(sys.argv[2:]); "
        "print({'torch', 'onnx', 'transformers'} & set(sys.modules))"
    )
    assert run_python("-c", code, built, *outfit).strip() == "set()"


def test_unbuilt_model_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("OCCASION_CACHE", str(tmp_path))
    with pytest.raises(OccasionError, match=r"has not been built.*occasion export large"):
        Scorer("large")


def test_model_of_another_bundle_is_stale(built, monkeypatch):
    monkeypatch.setenv("OCCASION_CACHE", str(built.parents[1]))
    with pytest.raises(OccasionError, match=r"another release.*occasion export large"):
        Scorer("large")


def test_model_directory_named_large_takes_precedence(installed, base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("large")
    assert Model("large").is_large
    shutil.copy(base / MANIFEST, "large")
    assert not Model("large").is_large


@torch.no_grad()
def test_the_head_reads_a_blend_of_both_encoders(tower, base):
    model = Model(base)
    network, teacher = (
        load_model_network(model),
        load_teacher(base / READOUTS, model.manifest, tower),
    )
    small = torch.from_numpy(sketch_garments(96, 96))
    pixels = small.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)
    features = 0.7 * teacher(pixels)["features"] + 0.3 * network.encoder(small)["features"]
    embedding = LargeGraph(teacher, network).eval()(pixels)[0]
    torch.testing.assert_close(embedding, network.head.embed_features(features), atol=1e-3, rtol=0)


def test_int8_outputs_do_not_depend_on_the_batch(built):
    content = Model(built).read("encoder.int8.onnx")
    operators = [node.op_type for node in onnx.load_from_string(content).graph.node]
    assert operators.count("MatMulInteger") == 2 * 5  # All but `fc2`, in both blocks.
    pixels = np.random.default_rng(0).integers(256, size=(3, 192, 192, 3), dtype=np.uint8)
    pixels[0] //= 4
    runner = OrtRunner(content)
    alone, batched = (runner({"pixels": pixels[:count]})["kind"][0] for count in (1, 3))
    np.testing.assert_allclose(alone, batched, atol=1e-4)


def test_layer_norm_computes_in_fp32_inside_an_fp16_graph():
    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 20]>
        norm (float[1, 2] x) => (float[1, 2] y) <float[2] gain = {1, 1}> {
            y = LayerNormalization(x, gain)
        }""")
    stored = convert_precision(graph, "fp16")
    values = onnx.shape_inference.infer_shapes(stored, strict_mode=True).graph.value_info
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    (norm,) = [node for node in stored.graph.node if node.op_type == "LayerNormalization"]
    assert {types[name] for name in norm.input} == {onnx.TensorProto.FLOAT}
    outputs = run_in_fp16(stored, {"x": np.array([[700, -700]], np.float32)})
    assert outputs["y"].tolist() == [[1, -1]]
    assert convert_precision(stored, "fp32").graph.node == graph.graph.node


def test_photo_on_its_side_is_rotated_upright(large, outfit):
    upright = Image.open(outfit[0])
    photos = [upright, upright.rotate(90, expand=True), Image.open(outfit[1])]
    first, rotated, other = get_pipeline(large).photos.encode(list(map(Item, photos))).embeddings
    assert np.linalg.norm(rotated - first) < 0.1 * np.linalg.norm(other - first)


def test_worn_outfit_and_looks_worn_note_match_the_bundled_model(large, scorer, people):
    expected, actual = (model.score_worn(people[0]) for model in (scorer, large))
    assert [item.box for item in actual.items] == [item.box for item in expected.items]
    assert actual.compatibility != expected.compatibility
    assert "looks-worn" in [note.code for note in large.score([people[0]]).notes]


@pytest.mark.parametrize("indexed_with_large", [True, False])
def test_catalogue_is_shared_with_the_bundled_model(
    indexed_with_large, large, scorer, shop, tmp_path, encoded_counts
):
    indexer, kiosk = (large, scorer) if indexed_with_large else (scorer, large)
    (photos := tmp_path / "photos").mkdir()
    for name in ("red-shirt", "navy-trousers"):
        shutil.copy(shop / f"images/{name}.jpg", photos)
    Catalog.build(indexer, photos).save(tmp_path / "shop.catalog")
    encoded_counts.clear()
    catalog = Catalog.load(kiosk, tmp_path / "shop.catalog")
    assert encoded_counts == []
    shutil.copy(shop / "images/black-pumps.jpg", photos)
    catalog.update(photos)
    assert encoded_counts == [1]
    assert len(catalog) == 3
    result = catalog.score(["red-shirt", photos / "red-shirt.jpg"])
    assert "repeated" in [note.code for note in result.notes]


def test_catalogue_of_an_unrelated_model_is_encoded_again(
    large, base, shop, tmp_path, encoded_counts
):
    other = shutil.copytree(base, tmp_path / "other")
    fields = json.loads((other / MANIFEST).read_text())
    fields["files"]["head.fp16.onnx"] = "0" * 64
    (other / MANIFEST).write_text(json.dumps(fields))
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(shop / "images/red-shirt.jpg", photos)
    with Scorer(other, "cpu") as unrelated:
        Catalog.build(unrelated, photos).save(tmp_path / "shop.catalog")
    encoded_counts.clear()
    Catalog.load(large, tmp_path / "shop.catalog")
    assert encoded_counts == [1]


def test_another_precision_keeps_the_base_and_the_readouts(base, built, tmp_path):
    for source, name in ((base, READOUTS), (built, "base.json")):
        run_cli("export", source, "--precision", "int8", "--out", tmp_path / "copy")
        assert Model(tmp_path / "copy").read(name) == Model(source).read(name)


def test_target_builds_engines_from_the_cached_model(installed, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    run_cli("export", "large", "--target", "sm86", "--out", tmp_path / "kiosk")
    model = Model(tmp_path / "kiosk")
    assert model.is_large and model.read("encoder.fp16.sm86.engine")


def test_int8_engine_is_refused(built):
    with pytest.raises(OccasionError, match="no INT8 engine"):
        derive_graph(Model(built), "encoder", "int8", for_tensorrt=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--tower . --out model", "apply only to"),
        ("large --base .", "--out"),
        ("large --trt --precision int8", "no INT8 engine"),
        ("large --tower . --out model", "Cannot load the image tower"),
    ],
)
def test_invalid_arguments_write_nothing(arguments, message, base, tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "BUNDLED", base)
    monkeypatch.chdir(tmp_path)
    assert message in run_cli("export", *arguments.split(), code=1).stderr
    assert list(tmp_path.iterdir()) == []
