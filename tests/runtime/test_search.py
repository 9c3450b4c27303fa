"""Search in a shopper's words, in a catalogue whose feed states what each product is."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from occasion import Catalog, OccasionError, Scorer
from occasion.runtime.catalog.text_index import TextIndex, build_key
from occasion.runtime.support.table import write_table

# The photo, which is also the id, then the title, department, size and price.
PRODUCTS = [
    ("black-dress", "Black dress", "women", "S", 80),
    ("navy-dress", "Black dress", "women", "M|L", 120),
    ("red-dress", "Red shirt dress", "women", "M", 40),
    ("pink-dress", "Pink linen dress", "women", "XL", 1250),
    ("navy-shirt", "White dress shirt", "men", "M", 50),
    ("red-shirt", "Red blouse", "women", "M", 30),
    ("navy-blazer", "Navy blazer", "men", "M", 100),
    ("black-blazer", "Navy blazer", "men", "L", 150),
    ("black-trousers", "Black jeans", "men", "32", 60),
    ("navy-trousers", "Blue boyfriend jeans", "women", "28", 45),
    ("black-trainers", "Black trainers by Zephyr", "men", "42", 70),
    ("red-pumps", "Red heels", "women", "38", 90),
]
DRESSES = {"black-dress", "navy-dress", "red-dress", "pink-dress"}


@pytest.fixture(scope="module")
def catalog(scorer, shop, tmp_path_factory):
    feed = tmp_path_factory.mktemp("search") / "items.csv"
    rows = [(name, f"{shop}/images/{name}.jpg", *map(str, cells)) for name, *cells in PRODUCTS]
    write_table(feed, ["item_id", "image", "title", "department", "size", "price"], rows)
    return Catalog.build(scorer, feed)


def get_notes(matches):
    return {note.code: note.text for note in matches.notes}


@pytest.mark.parametrize(
    "query, expected",
    [
        ("dresses", DRESSES),
        ("black dress size M", {"navy-dress"}),
        ("dress in a small", {"black-dress"}),
        ("XL dress", {"pink-dress"}),
        ("shoes, size EU 42", {"black-trainers"}),
        ("navy blazer between 50 and 100", {"navy-blazer"}),
        ("blazer under $100", set()),
        ("blazer for no more than 100 euros", {"navy-blazer"}),
        ("dress £70-£130", {"black-dress", "navy-dress"}),
        ("dress over 1,000", {"pink-dress"}),
        ("dress around 75", {"black-dress"}),
        ("cheap blazer", {"navy-blazer"}),
        ("shoes for my husband", {"black-trainers"}),
        ("I'm looking for ladies' footwear", {"red-pumps"}),
        ("jeans for my boyfriend", {"black-trousers"}),
        ("dress for kids", set()),
        ("dress not black or red", {"pink-dress"}),
        ("dress without linen", DRESSES - {"pink-dress"}),
        ("shoes without heels", {"black-trainers"}),
        ("red or pink dress", {"red-dress", "pink-dress"}),
        ("heels or sneakers", {"red-pumps", "black-trainers"}),
        ("dress with a red belt", DRESSES),
        ("cap sleeve dress", DRESSES),
        ("zephyr", {"black-trainers"}),
        ("green dress", set()),
        ("handbag", set()),
        ("clogs", set()),
        ("black tie", set()),
        ("red lipstick", set()),
        ("dres", DRESSES),
        ("pimk dress", {"pink-dress"}),
        ("heal", set()),
        ("W32 jeans", {"black-trousers"}),
        ("the", set()),
    ],
)
def test_a_query_finds_exactly_the_relevant_products(query, expected, catalog):
    matches = catalog.search(query, top=20)
    assert {match.id for match in matches} == expected
    assert ("no-match" in get_notes(matches)) == (not expected)


@pytest.mark.parametrize(
    "query, expected",
    [
        ("dress shirt", "navy-shirt"),
        ("shirt dress", "red-dress"),
        ("linen dress", "pink-dress"),
        ("boyfriend jeans", "navy-trousers"),
        ("shoes for the gym", "black-trainers"),
        ("shoes for a cocktail party", "red-pumps"),
    ],
)
def test_the_first_result_is_the_closest(query, expected, catalog):
    assert catalog.search(query)[0].id == expected


def test_an_occasion_and_weather_in_the_query_equal_the_arguments(catalog):
    matches = catalog.search("a dress to wear to a summer wedding")
    expected = catalog.search("dress", "wedding", weather="hot")
    assert [m.id for m in matches] == [m.id for m in expected] and not matches.notes
    assert [m.score for m in expected] != [m.score for m in catalog.search("dress", "wedding")]


def test_a_dress_code_in_the_query_excludes_its_forbidden_kinds(catalog):
    assert [match.id for match in catalog.search("black tie shoes")] == ["red-pumps"]


@pytest.mark.parametrize(
    "query, corrected",
    [("blak jeans", "black jeans"), ("wite shrit", "white shirt"), ("zepyhr", "zephyr")],
)
def test_misspelt_words_are_corrected_and_reported(query, corrected, catalog):
    matches = catalog.search(query)
    assert matches and matches == catalog.search(corrected)
    assert corrected.split()[0] in get_notes(matches)["corrected-words"]
    assert not catalog.search(corrected).notes


def test_ignored_words_are_reported(catalog, scorer, shop):
    matches = catalog.search("zorbly shoes to go with black jeans")
    assert {match.id for match in matches} == {"black-trainers", "red-pumps"}
    assert "zorbly" in get_notes(matches)["unknown-words"]
    assert "jeans" in get_notes(matches)["ignored-words"]
    unpriced = Catalog.build(scorer, shop / "images").search("dress under 50")
    assert unpriced and "under 50" in get_notes(unpriced)["ignored-words"]


def test_the_note_of_an_empty_result_ends_with_the_requirement_that_failed(catalog):
    assert get_notes(catalog.search("red dress size XS under 50")) == {
        "no-match": "Nothing matches: dress, red, size xs."
    }


def test_a_bra_is_found_as_underwear_and_ranks_last_among_tops(scorer, shop, tmp_path):
    titles = {"red-t-shirt": "Bralette", "navy-t-shirt": "Tee", "red-shirt": "Shirt"}
    rows = [(name, f"{shop}/images/{name}.jpg", title) for name, title in titles.items()]
    write_table(tmp_path / "items.csv", ["item_id", "image", "title"], rows)
    catalog = Catalog.build(scorer, tmp_path)
    assert [match.id for match in catalog.search("lingerie")] == ["red-t-shirt"]
    assert catalog.search("top")[-1].id == "red-t-shirt"


def test_a_boost_reorders_only_the_relevant_products(shop):
    with Scorer(device="cpu", rules={"boost": [{"products": ["pink-dress", "red-bag"]}]}) as scorer:
        matches = Catalog.build(scorer, shop).search("dress")
    assert matches[0].id == "pink-dress" and "red-bag" not in {match.id for match in matches}


def test_a_query_past_the_length_limit_raises(catalog):
    with pytest.raises(OccasionError, match="301 characters. The limit is 300"):
        catalog.search_words("a" * 301)


WORDS = "red dress wallet not or size m 42 under between and - 1,5. $ for kids cheap black tie with"


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=4), max_size=7))
def test_any_text_gives_ranked_matches_or_a_note(catalog, words):
    matches = catalog.search_words(" ".join(words))
    scores = [match.score for match in matches]
    assert scores == sorted(scores, reverse=True) and all(0 <= s <= 1.001 for s in scores)
    assert bool(matches) != ("no-match" in get_notes(matches))


def test_a_phrase_is_found_in_order_and_within_one_row():
    index = TextIndex(["Wide-leg", "leg, wide", "legs", "", "Crêpe WIDE legs"])
    assert index.find_rows(build_key("wide leg")).tolist() == [True, False, False, False, True]
    assert index.find_rows(build_key("crepe")).tolist() == [False] * 4 + [True]
