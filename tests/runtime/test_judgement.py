"""The bundled model's results on the drawn garments."""

import io
from itertools import combinations

import pytest
from conftest import run_cli
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from occasion import Item, OccasionError


@pytest.fixture(scope="module")
def get_photos(shop):
    return lambda *names: [shop / "images" / f"{name}.jpg" for name in names]


def test_a_repeated_photo_counts_once(scorer, outfit):
    assert scorer.score([outfit[4]] * 5).verdict is None
    twice = scorer.score([*outfit, outfit[2]])
    assert twice.compatibility == pytest.approx(scorer.score(outfit).compatibility, abs=1e-3)
    assert "repeated" in [note.code for note in twice.notes]


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: image,
        lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
        lambda image: image.crop((10, 4, image.width - 3, image.height - 12)),
        lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    ],
    ids=["saved again", "resized", "cropped", "brightened"],
)
def test_an_edited_copy_counts_once_in_any_order(edit, scorer, outfit):
    edit(Image.open(outfit[2])).save(file := io.BytesIO(), "JPEG", quality=70)
    last, first = scorer.score_many([[*outfit, file.getvalue()], [file.getvalue(), *outfit]])
    assert [note.code for note in last.notes] == ["repeated"] and last.verdict == "works"
    assert first.score == pytest.approx(last.score, abs=1e-3)


def test_one_product_in_two_colours_counts_twice(scorer, shop):
    results = scorer.score_many(combinations(sorted(shop.glob("images/*-pumps.jpg")), 2))
    assert {result.reasons[0].code for result in results} == {"too-many"}


@pytest.mark.parametrize("garment", ["trousers", "pumps", "dress", "blazer"])
def test_three_of_one_garment_clash(garment, scorer, get_photos):
    result = scorer.score(
        get_photos(*(f"{colour}-{garment}" for colour in ("black", "navy", "beige")))
    )
    assert result.verdict == "clashes" and "Nobody can wear" in result.reasons[0].text


def test_stated_categories_count_toward_wearing_limits(scorer, outfit):
    assert scorer.score([Item(outfit[0], "shoes"), *outfit[2:]]).verdict == "clashes"


def test_items_are_named_and_the_answer_starts_with_yes_or_no(scorer, outfit):
    work = scorer.score(outfit, "office")
    assert work.verdict == "works" and work.suitability == work.suits["work"] > 0.5
    assert work.items[1].name == "beige blazer" and work.answer.startswith("Yes")
    gym = scorer.score(outfit, "gym")
    assert gym.suitability < 0.1 and gym.answer.startswith("No") and gym.score < work.score
    assert gym.answer in " ".join(run_cli("score", *outfit, "--for", "gym").stdout.split())


def test_a_bag_is_not_blamed_for_the_cold(scorer, outfit):
    assert all(reason.items != [0] for reason in scorer.score(outfit, weather=-5).reasons)


def test_weather_is_a_word_or_degrees(scorer, get_photos):
    summer = get_photos("red-t-shirt", "beige-shorts", "navy-trainers")
    assert scorer.score(summer, weather=2) == scorer.score(summer, weather="cold")
    assert scorer.score(summer, weather="cold").score < scorer.score(summer, weather=30).score
    with pytest.raises(OccasionError, match="weather"):
        scorer.score(summer, weather="purple")


@given(st.lists(st.sampled_from([0, 90, 180, 270]), min_size=5, max_size=5), st.booleans())
def test_rotation_and_black_bars_do_not_change_the_verdict(scorer, outfit, angles, bars):
    images = [Image.open(p).rotate(a, expand=True) for p, a in zip(outfit, angles, strict=True)]
    images = [ImageOps.expand(image, (80 * bars, 0), "black") for image in images]
    assert scorer.score(images).verdict == "works"


def test_a_whole_person_gets_a_note_in_any_outfit(scorer, outfit, people):
    note_lists = [scorer.score([outfit[0], person]).notes for person in people]
    assert sum(any(note.code == "looks-worn" for note in notes) for notes in note_lists) >= 10
