import json
import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import get_probabilities, run_cli, run_python
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from occasion import Item, OccasionError, Scorer
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.encoding import compute_garment_scores, encode_prepared, prepare_photo
from occasion.runtime.scorer import get_pipeline

BLANK = np.full((200, 150, 3), 240, np.uint8)
DARK = np.random.default_rng(0).integers(12, size=(200, 150, 3), dtype=np.uint8)


def list_note_codes(result):
    return [note.code for note in result.notes]


def test_the_example_outfit_is_classified_and_suits_work(scorer, outfit):
    result = scorer.score(outfit, "Work")
    assert [item.category for item in result.items] == [
        "bag",
        "outerwear",
        "shoes",
        "top",
        "bottom",
    ]
    assert [item.source for item in result.items] == outfit
    assert result.occasion == "work" and result.suitability > 0.8
    assert sum(result.occasions.values()) == pytest.approx(1)
    assert result.notes == []
    assert scorer.score(outfit, "WEDDING_guest").suitability < 0.5


@given(st.data())
def test_item_order_and_batching_do_not_change_probabilities(scorer, shop, data):
    outfits = st.lists(
        st.sampled_from(sorted(shop.glob("images/*"))), min_size=2, max_size=7, unique=True
    )
    first, other = data.draw(outfits), data.draw(outfits)
    together = scorer.score_many([other, data.draw(st.permutations(first)), other[::-1]])
    assert np.allclose(
        get_probabilities(together[1]), get_probabilities(scorer.score(first)), atol=1e-3
    )


def test_every_kind_of_image_gives_the_same_result(scorer, outfit):
    expected = get_probabilities(scorer.score(outfit))
    for convert in (
        Path,
        Item,
        Image.open,
        lambda p: Path(p).read_bytes(),
        lambda p: np.asarray(Image.open(p))[..., ::-1],
    ):
        assert np.allclose(
            get_probabilities(scorer.score(map(convert, outfit))), expected, atol=1e-3
        )
    assert np.allclose(
        get_probabilities(json.loads(run_cli("score", *outfit, "--json", "--device=cpu").stdout)),
        expected,
        atol=1e-3,
    )


def test_concurrent_calls_equal_sequential_calls(scorer, outfit):
    outfits = [outfit[: 2 + index % 4] for index in range(24)]
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(scorer.score, outfits)) == list(map(scorer.score, outfits))


def test_a_stated_category_and_id_override_the_photo(scorer, outfit):
    item = scorer.score([Item(outfit[0], "All_Body", "sku-1"), outfit[1]]).items[0]
    assert (item.category, item.id) == ("all-body", "sku-1")
    with pytest.raises(OccasionError, match="Unknown category 'hat'"):
        scorer.score([Item(outfit[0], "hat")])


def test_a_photo_without_a_garment_has_no_part_in_the_score(scorer, outfit):
    result = scorer.score([BLANK, *outfit, DARK])
    assert result.items[0].category is result.items[-1].category is None
    assert list_note_codes(result) == ["no-garment"] * 2
    assert np.allclose(
        get_probabilities(result), get_probabilities(scorer.score(outfit)), atol=1e-3
    )


def test_missing_and_extra_items_get_notes(scorer, outfit, shop):
    bag, _, _, shirt, _ = outfit
    shoes = shop / "images/red-trainers.jpg"
    assert list_note_codes(scorer.score([bag, shirt])) == ["missing-bottom", "missing-shoes"]
    assert list_note_codes(scorer.score([*outfit, shoes])) == ["extra-shoes"]
    alone = scorer.score([shirt, BLANK])
    assert alone.compatibility is alone.verdict is None and len(alone.occasions) == 9


def test_invalid_outfits_and_options_raise(scorer, outfit):
    assert scorer.score((outfit * 7)[:32]).verdict
    assert scorer.score_many([]) == []
    for images, message in (
        ([], "empty"),
        ([BLANK], "No garment"),
        (["absent.jpg"] * 33, "at most 32"),
    ):
        with pytest.raises(OccasionError, match=message):
            scorer.score(images)
    with pytest.raises(OccasionError, match="Choose from: casual"):
        scorer.score(outfit, "brunch")
    for options in ({"device": "tpu"}, {"threads": 0}, {"model": "absent"}):
        with pytest.raises(OccasionError):
            Scorer(**options)


def test_fill_ranks_by_the_outfit_score_for_the_occasion(scorer, outfit, shop):
    choices = [BLANK, shop / "images/navy-trousers.jpg", shop / "images/pink-shorts.jpg"]
    ranking = scorer.fill(outfit[2:4], choices)
    assert ranking[-1].index == 0 and ranking[0].score >= ranking[1].score
    best = scorer.score([*outfit[2:4], choices[ranking[0].index]])
    assert ranking[0].score == pytest.approx(best.score, abs=1e-3)
    assert scorer.fill(outfit[2:4], choices, "work")[0].index == 1


def test_an_items_effect_is_the_difference_from_the_outfit_without_it(scorer, outfit, tmp_path):
    explanation = scorer.explain([BLANK, *outfit], "work")
    first, without = explanation.items[0], scorer.score(outfit[1:])
    assert first.index == 1 and len(explanation.pairs) == 10
    assert first.effect == pytest.approx(
        explanation.result.compatibility - without.compatibility, abs=1e-3
    )
    assert explanation.items[1].pulls_toward == "work"
    assert json.loads(json.dumps(explanation.to_dict()))["result"]["occasion"] == "work"
    explanation.draw(tmp_path / "why.png")
    assert Image.open(tmp_path / "why.png").width > 800
    assert scorer.explain(outfit[:1]).pairs == []


def test_scoring_loads_nothing_heavy_and_opens_no_socket(outfit):
    code = """if True:
        import os, sys
        sys.addaudithook(lambda event, _: event.startswith("socket.c") and os._exit(3))
        from occasion import Scorer
        Scorer(device="cpu").score(sys.argv[1:])
        heavy = {"torch", "onnx", "cv2", "scipy", "sklearn", "pydantic"} & set(sys.modules)
        print(heavy, os.environ["ORT_DISABLE_TELEMETRY"])
    """
    assert run_python("-c", code, *outfit).strip() == "set() 1"


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("valgrind"),
    reason="needs valgrind on x86-64",
)
def test_a_cpu_without_vnni_gives_the_same_result(scorer, outfit):
    """Valgrind's virtual CPU has AVX2 and neither AVX-512 nor VNNI."""
    code = """if True:
        import json, sys
        from numpy._core._multiarray_umath import __cpu_features__ as features
        from occasion import Scorer
        assert features["AVX2"] and not features["AVX512VNNI"]
        print(json.dumps(Scorer(device="cpu", threads=1).score(sys.argv[1:]).to_dict()))
    """
    emulated = json.loads(run_python("-c", code, *outfit, under=["valgrind", "-q", "--tool=none"]))
    assert emulated["backend"]["precision"] == "int8"
    assert np.allclose(
        get_probabilities(emulated), get_probabilities(scorer.score(outfit)), atol=0.002
    )


def test_a_generator_may_reuse_its_buffer(scorer, outfit):
    frames = [np.asarray(Image.open(path))[..., ::-1] for path in outfit]
    buffer, pair = frames[0].copy(), [frames[0].copy(), frames[1].copy()]

    def generate_frames():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    def generate_pairs():
        for first in (0, 2):
            pair[0][:], pair[1][:] = frames[first : first + 2]
            yield pair

    assert scorer.score(generate_frames()) == scorer.score(frames)
    assert scorer.score_many(generate_pairs()) == scorer.score_many([frames[:2], frames[2:4]])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("cleanup", ["scorer.close()", "del scorer", "pass"])
def test_a_forked_child_scores_and_exits(cleanup, outfit):
    code = f"""if True:
        import os, signal, sys
        from occasion import Scorer
        scorer = Scorer(device="cpu", threads=2)
        expected = scorer.score(sys.argv[1:])
        if os.fork() == 0:
            signal.alarm(60)
            assert scorer.score(sys.argv[1:]) == expected
            {cleanup}
        else:
            print(os.wait()[1], scorer.score(sys.argv[1:]) == expected)
    """
    assert run_python("-c", code, *outfit).split() == ["0", "True"]


def test_a_small_garment_is_cropped_and_encoded_again(outfit):
    settings = Preprocessing(size=96)
    floor = Image.fromarray(
        np.random.default_rng(0).integers(99, size=(300, 300, 3), dtype=np.uint8)
    )
    floor.paste("white", (0, 0, 100, 100))

    def run_encoder(inputs):
        box = np.tile(np.float32([0, 0, 1 / 3, 1 / 3]), (len(inputs["pixels"]), 1))
        return {"box": box, "light": inputs["pixels"].mean(axis=(1, 2, 3))}

    photo = prepare_photo(floor, settings)
    assert (
        photo.pixels.mean()
        < 100
        < 190
        < encode_prepared(run_encoder, [photo], settings)["light"][0]
    )


def test_a_plain_backdrop_raises_the_garment_score_and_a_scene_does_not(outfit):
    scene = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    photos = [prepare_photo(photo, Preprocessing(size=96)) for photo in (outfit[0], scene)]
    thresholds = Thresholds(garment_backdrop_bias=2)
    scores = compute_garment_scores({"garment": np.ones((2, 1))}, photos, thresholds)
    assert scores.tolist() == [3, 1]


def test_probabilities_are_the_heads_logits_under_the_models_calibration(scorer, outfit):
    pipeline = get_pipeline(scorer)
    encoded = pipeline.photos.encode([Item(photo) for photo in outfit])
    (logit,) = pipeline.outfit_scorer.compute_logits(encoded, [range(5)]).compatibility
    calibration = pipeline.manifest.calibration
    odds = np.exp(calibration.compatibility_slope * logit + calibration.compatibility_bias)
    assert scorer.score(outfit).compatibility == pytest.approx(odds / (1 + odds))


def test_the_scorer_exposes_only_its_documented_names(scorer):
    assert {name for name in dir(scorer) if name[0] != "_"} == {
        *("score", "score_many", "score_worn", "fill", "explain", "close"),
        *("backend", "occasions", "categories", "dress_codes"),
    }


def test_an_explained_effect_is_the_result_minus_the_result_without_the_item(scorer, outfit, shop):
    photos = [*outfit[1:4], shop / "images" / "pink-shorts.jpg"]
    explanation = scorer.explain(photos)
    remainders = scorer.score_many([photos[:n] + photos[n + 1 :] for n in range(len(photos))])
    expected = [explanation.result.compatibility - each.compatibility for each in remainders]
    assert max(map(abs, expected)) > 0.05
    assert [part.effect for part in explanation.items] == pytest.approx(expected, abs=1e-3)
