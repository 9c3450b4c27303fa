import json

import cv2
import numpy as np
import pytest
from conftest import compose_frame, run_cli
from PIL import Image

from occasion import Catalog
from occasion.runtime.images.pixels import compute_iou
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.scorer import get_pipeline
from occasion.runtime.worn.frames import WornFrame, brighten_frame


def compute_extent(result):
    boxes = np.array([item.box for item in result.items])
    return (*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0))


def test_an_empty_room_and_product_photos_show_nobody(scorer, outfit):
    assert [scorer.score_worn(frame) for frame in (compose_frame(), *outfit)] == [None] * 6
    assert "leave out --worn" in run_cli("score", "--worn", outfit[0], code=1).stderr


def test_people_are_found_small_large_mirrored_dim_and_half_length(scorer, people):
    for person in people:
        box, width = np.array(compute_extent(scorer.score_worn(person))), person.shape[1]
        for frame, expected in (
            (compose_frame((person, 800)), box + (800, 252, 800, 252)),
            (cv2.resize(person, None, fx=7, fy=7), box * 7),
            (person[:, ::-1], (width - box[2], box[1], width - box[0], box[3])),
            (person // 4, box),
        ):
            assert compute_iou(compute_extent(scorer.score_worn(frame)), expected) > 0.6
        half = scorer.score_worn(person[: len(person) // 2])
        assert "shoes" not in {item.category for item in half.items}


def test_the_largest_person_is_detected(scorer, people):
    small = cv2.resize(people[1], None, fx=0.55, fy=0.55)
    assert compute_extent(scorer.score_worn(compose_frame((small, 100), (people[0], 800))))[0] > 700
    assert (
        compute_extent(scorer.score_worn(compose_frame((small, 1000), (people[0], 100))))[2] < 500
    )


def test_a_single_full_length_photo_suggests_the_worn_option(people, outfit, tmp_path):
    cv2.imwrite(str(path := tmp_path / "me.jpg"), people[0])
    assert "--worn" in run_cli("score", path, code=None).output
    assert "--worn" not in run_cli("score", outfit[1]).output
    result = json.loads(
        run_cli("score", "--worn", path, "--json", "--save", tmp_path / "look.png").stdout
    )
    assert all(len(item["box"]) == 4 and item["outline"] for item in result["items"])


def test_underexposure_is_corrected():
    lit = Image.linear_gradient("L").point(lambda level: level * 0.75).convert("RGB")
    restored = brighten_frame(np.asarray(lit) // 3)
    assert np.abs(np.asarray(restored, int) - np.asarray(lit)).mean() < 6


def test_a_format_1_adapter_shifts_worn_embeddings(scorer, people, monkeypatch):
    worn = get_pipeline(scorer).worn
    person = worn.detector.detect(people[0][..., ::-1].copy())
    plain = worn.encode_person(person)
    width = plain.embeddings.shape[1]
    adapter = np.zeros((width + plain.semantic.shape[1] + len(person.outputs["style"]) + 1, width))
    adapter[-1] = 0.25
    monkeypatch.setitem(vars(worn), "_adapter", adapter)
    assert np.allclose(worn.encode_person(person).embeddings, plain.embeddings + 0.25)


def test_a_worn_outfit_has_one_score_everywhere(scorer, people, shop, tmp_path):
    cv2.imwrite(str(path := tmp_path / "me.png"), people[0])
    expected = scorer.score_worn(path, "casual")
    catalog = Catalog.build(scorer, shop)
    garments = catalog.worn_in(path)
    rejoined = Encoded.join([garments.take([0]), garments.take(list(range(1, len(garments))))])
    assert catalog.score(rejoined, "casual") == expected
    assert scorer.explain(path, "casual", worn=True).result.score == pytest.approx(expected.score)
    catalog.save(tmp_path / "catalog")
    for command in ("swap", "complete"):
        run_cli(
            command, "--worn", path, "--catalog", tmp_path / "catalog", "--save", tmp_path / "a.jpg"
        )


def test_head_and_shoulders_are_asked_to_step_back(scorer, people):
    def asks_to_step_back(frame):
        result = scorer.score_worn(frame)
        return bool(result) and result.answer.startswith("Step back")

    assert not any(map(asks_to_step_back, people))
    close_ups = []
    for person in people:
        left, top, right, bottom = compute_extent(scorer.score_worn(person))
        close_ups.append(person[: top + (bottom - top) // 8, max(0, left - 30) : right + 30])
    assert sum(map(asks_to_step_back, close_ups)) >= len(people) / 2


@pytest.mark.parametrize(
    "shape", [(480, 640), (720, 1280), (1920, 1080), (2160, 3840), (721, 1280)]
)
def test_a_cameras_frame_gives_the_pixels_of_any_other_photo(shape):
    frame = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    fast, plain = (
        WornFrame.from_photo(frame),
        WornFrame.from_photo(Image.fromarray(frame[..., ::-1])),
    )
    assert fast.shrink == plain.shrink and np.array_equal(fast.image, plain.image)
