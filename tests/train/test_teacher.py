import pytest
import torch
from tiny_teacher import create_readouts, save_tiny_tower

from occasion import OccasionError
from occasion.runtime.model.manifest import Labels
from occasion.train.models.teacher import Teacher, load_teacher, load_tower

LABELS = Labels(
    occasions=(),
    categories=("top", "shoes"),
    traits={
        "kind": ("shirt", "boots", "hoodie"),
        "colour": ("red", "blue", "green"),
        "pattern": ("plain", "dots"),
        "department": ("men", "women"),
    },
    kind_categories={"shirt": "top", "boots": "shoes", "hoodie": "top"},
)
PIXELS = torch.randint(256, (3, 192, 192, 3), generator=torch.Generator().manual_seed(0)).byte()


@pytest.fixture(scope="module")
def tower_directory(tmp_path_factory):
    return save_tiny_tower(tmp_path_factory.mktemp("tower"))


@pytest.fixture(scope="module")
def readouts(tower_directory):
    return create_readouts(LABELS, tower_directory)


def test_pooled_vector_equals_the_library_output_at_192_pixels(tower_directory, readouts):
    from transformers import SiglipVisionModel

    reference = SiglipVisionModel.from_pretrained(tower_directory).float()
    output = reference(PIXELS.permute(0, 3, 1, 2) / 127.5 - 1, interpolate_pos_encoding=True)
    actual = Teacher(load_tower(tower_directory), readouts, LABELS)(PIXELS)["pooled"]
    expected = torch.nn.functional.normalize(output.pooler_output)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_outputs_sum_the_phrases_in_the_order_of_the_labels(tower_directory, readouts, tmp_path):
    (path := tmp_path / "large.safetensors").write_bytes(readouts.serialize())
    outputs = load_teacher(path, LABELS, tower_directory)(PIXELS)

    def apply_layer(name):
        weight, bias = (readouts.weights[f"{name}.{p}"].half().float() for p in ("weight", "bias"))
        return outputs["pooled"] @ weight.T + bias

    hoodie, boots, shirt, other = apply_layer("kind").softmax(1).view(3, 2, 4).sum(1).split(1, 1)
    expected = {
        "kind": (torch.cat([shirt, boots, hoodie], 1) / (1 - other)).log(),
        "category": (torch.cat([shirt + hoodie, boots], 1) / (1 - other)).log(),
        "garment": ((1 - other) / other).log(),
        "colour": apply_layer("colour").flip(1),
    }
    torch.testing.assert_close({n: outputs[n] for n in expected}, expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(outputs["style"][:, 128:], apply_layer("style")[:, 128:])
    assert outputs["style"][:, :128].norm(dim=1).tolist() == pytest.approx([128**0.5] * 3, 1e-4)


def test_another_tower_of_the_same_width_is_rejected(readouts, tmp_path):
    with pytest.raises(OccasionError, match="another tower"):
        Teacher(load_tower(save_tiny_tower(tmp_path, seed=1)), readouts, LABELS)


def test_directory_without_a_tower_is_rejected(tmp_path):
    with pytest.raises(OccasionError, match="Cannot load the image tower"):
        load_tower(tmp_path)


def test_kind_without_a_phrase_is_named_in_the_error(tower_directory, readouts):
    labels = LABELS.replace(traits=LABELS.traits | {"kind": ("shirt", "kilt")})
    with pytest.raises(OccasionError, match="'kilt'"):
        Teacher(load_tower(tower_directory), readouts, labels)
