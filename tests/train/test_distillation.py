from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY
from PIL import Image, ImageDraw
from tiny_teacher import create_readouts, save_tiny_tower

from occasion import OccasionError
from occasion.augment import edits
from occasion.augment.examples import UNKNOWN_TURN, Example, ViewGenerator
from occasion.augment.views import TrimmedPhoto
from occasion.data.dataset import load_dataset
from occasion.data.photo_sets import LabelledPhoto, read_mask_labels, read_photo_set
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.labels import FRAMINGS
from occasion.runtime.model.manifest import Labels
from occasion.train.checkpoint import Plan, read_safetensors
from occasion.train.encoder import targets
from occasion.train.encoder.distillation import DistillationObjective, distil_encoder
from occasion.train.encoder.pool import PhotoPool
from occasion.train.encoder.targets import Labeller, SourceLabels, add_teacher_labels, find_readouts
from occasion.train.models.encoder import Encoder
from occasion.train.settings import get_preset

KINDS = {"jacket": "outerwear", "leather jacket": "outerwear", "coat": "outerwear"}
KINDS |= {"shirt": "top", "trousers": "bottom"}
TRAITS = {"colour": ("red", "blue"), "pattern": ("plain", "dots"), "department": ("men", "women")}
TEACHER_LABELS = Labels(
    occasions=(),
    categories=("outerwear", "top", "bottom"),
    traits={"kind": tuple(KINDS), **TRAITS},
    kind_categories=KINDS,
)
# The teacher knows neither the category `robe` nor the kind `kimono`.
LABELS = Labels(
    occasions=(),
    categories=(*TEACHER_LABELS.categories, "robe"),
    traits={"kind": (*KINDS, "kimono"), **TRAITS, "framing": FRAMINGS},
    kind_categories=KINDS | {"kimono": "robe"},
)
RED, SKIN, WHITE = (190, 30, 40), (214, 166, 138), (255, 255, 255)


def draw_photo(colour=RED, size=(80, 100)):
    """A rectangle whose top fifth is skin, on white."""
    image, mask = Image.new("RGB", size, WHITE), Image.new("L", size)
    box = (10, 10, size[0] - 10, size[1] - 10)
    mask.paste(255, box)
    image.paste(colour, box)
    image.paste(SKIN, (*box[:3], 10 + (size[1] - 20) // 5))
    return TrimmedPhoto(image, box, mask)


def create_example(category=None, kinds=(), photo=None, **traits):
    labels = LabelledPhoto(Path(), category, traits=traits, kinds=kinds)
    return Example(photo or draw_photo(), labels, source=1)


@pytest.fixture(scope="module")
def plan(shop, masks, tmp_path_factory):
    directory = save_tiny_tower(tmp_path_factory.mktemp("tower"))
    readouts = create_readouts(TEACHER_LABELS, directory, kind_categories=KINDS)
    (path := directory / "readouts.safetensors").write_bytes(readouts.serialize())
    changes = TINY | {"teacher": str(directory), "distil_steps": 3, "distil_batch": 12}
    settings = get_preset("default").apply_changes(changes | {"labelled_views": 4})
    return Plan(settings=settings, data=shop, photos=(masks,), readouts=path)


def confine_kinds(example, probabilities=(0.1, 0.3, 0.1, 0.5, 0, 0), is_changed=False):
    predicted = {} if probabilities is None else {"kind": torch.tensor([probabilities])}
    changed = {"kind": torch.tensor([[is_changed]])}
    actual = SourceLabels([example], LABELS).confine_targets(predicted, torch.tensor([0]), changed)
    return actual["kind"][0].tolist()


@pytest.mark.parametrize(
    "labels, expected",
    [
        ({}, [0.1, 0.3, 0.1, 0.5, 0, 0]),
        ({"category": "outerwear"}, [0.2, 0.6, 0.2, 0, 0, 0]),
        ({"category": "outerwear", "kind": "unlisted"}, [0.2, 0.6, 0.2, 0, 0, 0]),
        ({"kind": "jacket"}, [0.27, 0.73, 0, 0, 0, 0]),
        ({"kind": "leather jacket"}, [0, 1, 0, 0, 0, 0]),
        ({"kinds": ("jacket", "coat")}, [0.5, 0, 0.5, 0, 0, 0]),
        ({"kind": "kimono"}, [0, 0, 0, 0, 0, 1]),
        ({"category": "robe"}, [0] * 6),
    ],
)
def test_teacher_probabilities_are_confined_to_the_source_label(labels, expected):
    assert confine_kinds(create_example(**labels)) == pytest.approx(expected, abs=0.02)


def test_only_the_category_confines_a_kind_that_an_edit_changed():
    actual = confine_kinds(create_example(kind="coat"), is_changed=True)
    assert actual == pytest.approx([0.2, 0.6, 0.2, 0, 0, 0])


def test_without_teacher_probabilities_only_a_stated_kind_is_a_label():
    assert confine_kinds(create_example(kind="jacket"), None) == [1, 0, 0, 0, 0, 0]
    assert confine_kinds(create_example("outerwear"), None) == [0] * 6


def test_teacher_decides_whether_a_photo_is_a_garment_only_if_it_has_no_label():
    sources = SourceLabels([create_example(), create_example(kinds=("shirt", "coat"))], LABELS)
    actual = sources.confine_targets({"garment": torch.full((2, 1), 0.25)}, torch.arange(2), {})
    assert actual["garment"].tolist() == [[0.25], [1]]


def test_kinds_column_is_read_as_alternatives(tmp_path):
    (tmp_path / "items.csv").write_text("image,kinds\na.jpg,Shirt | polo shirt\nb.jpg,\n")
    photos = read_photo_set(tmp_path, "train")
    assert [photo.kinds for photo in photos] == [("shirt", "polo shirt"), ()]


def test_teacher_labels_are_added_to_the_users_own(plan, monkeypatch):
    own = Labels(
        occasions=(),
        categories=("top", "robe"),
        traits={"kind": ("kimono", "shirt")},
        kind_categories={"kimono": "robe", "shirt": "top"},
    )
    other_teacher = plan.model_copy(update={"readouts": None})
    assert add_teacher_labels(own, other_teacher) == own
    monkeypatch.setattr(targets, "READOUTS", plan.readouts)  # stands in for the bundled file
    default = Plan(settings=get_preset("default"), data=plan.data)
    traits = add_teacher_labels(own, default).traits
    assert (traits["kind"], set(traits["colour"])) == (("shirt", "kimono"), {"red", "blue"})
    assert add_teacher_labels(own, default.model_copy(update={"format": 2})) == own


def test_explicit_readouts_allow_only_the_teachers_labels(plan):
    with pytest.raises(OccasionError, match="robe"):
        add_teacher_labels(LABELS, plan)
    labels = LABELS.replace(categories=TEACHER_LABELS.categories)
    assert set(add_teacher_labels(labels, plan).traits["kind"]) == set(KINDS)


def test_labelled_views_get_new_targets_and_the_rest_inherit_what_holds(plan):
    labeller = Labeller(find_readouts(plan), LABELS, plan.settings)
    pool = PhotoPool([create_example("top", colour="red")])
    originals = labeller.label_examples(pool.examples)
    encoder = Encoder(plan.settings, LABELS)
    objective = DistillationObjective(
        encoder, pool, PhotoPool(), LABELS, plan.settings, originals, labeller
    )
    [(_, _, subjects, pixels, *_)] = objective.render_batch(np.random.default_rng(0))
    assert (len(subjects), len(pixels)) == (4, 12)

    blue = torch.tensor([20, 30, 200], dtype=torch.uint8).expand(1, 192, 192, 3)
    recoloured = [True, True, False, False]
    changed = torch.tensor([recoloured, recoloured, [False] * 4])
    actual = objective.compute_targets(torch.zeros(3, dtype=torch.long), changed, blue)
    expected = labeller.label_views(blue)
    assert torch.equal(actual["style"][0], expected["style"][0])
    assert actual["style"][1].isnan().all()
    assert torch.equal(actual["style"][2], originals["style"][0])
    assert actual["colour"].tolist() == [expected["colour"][0].tolist(), [0, 0], [1, 0]]


def test_distillation_trains_every_readout_and_stores_its_labels(plan, tmp_path):
    encoder = Encoder(plan.settings, LABELS)
    before = {name: value.clone() for name, value in encoder.state_dict().items()}
    distil_encoder(encoder, load_dataset(plan.data), LABELS, plan, tmp_path)
    weights, header = read_safetensors(tmp_path / "encoder.safetensors")
    for name in ("category", "style", "garment", "box", "turn", *LABELS.traits):
        assert not torch.equal(weights[f"{name}.bias"], before[f"{name}.bias"]), name
    assert weights["style.bias"].shape == (165,)
    assert header["kind_categories"] == LABELS.kind_categories
    assert {name: tuple(header[name]) for name in LABELS.traits} == LABELS.traits


def test_labelled_views_without_readouts_is_an_error(plan, tmp_path):
    plan = plan.model_copy(update={"readouts": None})
    with pytest.raises(OccasionError, match="labelled_views"):
        distil_encoder(None, None, LABELS, plan, tmp_path)


def test_recolouring_changes_the_cloth_but_not_skin_or_backdrop():
    for photo in (draw_photo(), replace(draw_photo(), mask=None)):
        image = edits.recolour_garment(photo, np.random.default_rng(0)).image
        assert np.abs(np.subtract(image.getpixel((40, 60)), RED)).max() > 30
        assert (image.getpixel((40, 15)), image.getpixel((2, 60))) == (SKIN, WHITE)


def test_a_garment_with_the_backdrops_colour_is_not_recoloured():
    assert edits.recolour_garment(draw_photo(WHITE), np.random.default_rng(0)) is None


def test_replaced_cloth_has_the_donors_colours():
    donor = draw_photo((0, 0, 200))
    ImageDraw.Draw(donor.image).rectangle((36, 30, 42, 80), (0, 200, 0))
    cloth = edits.replace_cloth(draw_photo(), donor).image.crop((15, 35, 65, 85))
    assert {colour for _, colour in cloth.getcolors()} == {(0, 0, 200), (0, 200, 0)}


def draw_samples(example, others=(), count=60):
    generator = ViewGenerator([example, *others], Preprocessing(size=48), seed=0)
    rng = np.random.default_rng(0)
    return [generator.draw_sample(example, rng) for _ in range(count)]


def test_turn_counts_the_rotation_of_the_view():
    photo = draw_photo((0, 0, 120))
    photo.image.paste((255, 255, 0), (10, 10, 70, 38))  # marks the top
    samples = draw_samples(create_example(photo=replace(photo, mask=None)))
    assert {sample.view.turn for sample in samples} == {0, 1, 2, 3}
    for sample in (sample for sample in samples if not sample.changed):
        upright = np.rot90(sample.view.pixels, -sample.view.turn).astype(int)
        yellowness = upright[..., :2].min(axis=2) - upright[..., 2]
        assert yellowness[:24].mean() > yellowness[24:].mean()


def test_a_rotated_pair_of_shoes_has_no_turn_label():
    shoe = create_example("shoes", photo=draw_photo(size=(120, 60)))
    pairs = [s.subject for s in draw_samples(shoe) if s.view.turn == UNKNOWN_TURN]
    assert pairs
    assert all(np.count_nonzero(p.mask) > 1.3 * np.count_nonzero(shoe.photo.mask) for p in pairs)


def test_a_worn_garment_is_shown_both_cut_out_and_in_its_scene(masks):
    pool = PhotoPool()
    pool.add_people(read_photo_set(masks, "train")[:1], read_mask_labels(masks), source=1)
    assert [example.labels.category for example in pool.examples] == ["bottom", "top"]
    assert {sample.subject.mask is None for sample in draw_samples(pool.examples[0])} == {
        True,
        False,
    }


def test_only_a_person_with_visible_shoes_is_labelled_whole(masks):
    pool = PhotoPool()
    pool.add_people(read_photo_set(masks, "train")[:1], {1: "top", 2: "shoes"}, source=1)
    framings = SourceLabels(pool.examples, LABELS).stated["framing"]
    assert framings.tolist() == [[0, 1], [1, 0], [1, 0]]


def test_a_bag_is_laid_over_a_person_but_the_teacher_sees_it_alone():
    def is_green(sample):
        red, green, blue = np.moveaxis(sample.view.pixels.astype(int), 2, 0)
        return ((green > 150) & (red < 25) & (blue < 25)).mean() > 0.15

    worn = replace(create_example("top"), scene=draw_photo((0, 255, 0)))
    bag = create_example("bag")
    samples = [sample for sample in draw_samples(bag, [worn]) if not sample.changed]
    assert {sample.subject is bag.photo for sample in samples if is_green(sample)} == {True}
