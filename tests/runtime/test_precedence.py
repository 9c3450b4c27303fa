"""A label comes from the correction, else the feed's columns, else the title, else the photo."""

import shutil

import numpy as np
import pytest
from conftest import ROOT, get_probabilities, run_cli
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from occasion import Catalog, Item, OccasionError, Scorer
from occasion.runtime.catalog.feeds.products import read_feed
from occasion.runtime.catalog.store import read_contents
from occasion.runtime.model.garment_words import CATEGORY_BY_KIND
from occasion.runtime.model.labels import CATEGORIES, DEPARTMENTS
from occasion.runtime.model.statements import Statement
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.scorer import get_pipeline
from occasion.runtime.support.table import write_table

IMAGES = ROOT / "examples" / "images"
ROWS = [
    "a,shirt.jpg,White shirt,,women",
    "b,trousers.jpg,Black joggers,Bottoms,women",
    "c,pumps.jpg,Black heels,Shoes,women",
    "d,trousers.jpg,Navy trousers,Bottoms,women",
]


@pytest.fixture(scope="module")
def create_decoder(scorer):
    def create(kinds=CATEGORY_BY_KIND):
        traits = {
            "kind": tuple(kinds),
            "colour": ("red", "blue", "navy", "gold"),
            "department": DEPARTMENTS,
        }
        labels = {"traits": traits, "kind_categories": kinds, "categories": CATEGORIES}
        return AttributeDecoder(get_pipeline(scorer).manifest.replace(**labels))

    return create


def draw_traits(decoder, kind, men=0.6):
    """A blue garment that the photo shows, with certainty, to be of `kind`."""
    traits = decoder.build_selector("category", CATEGORY_BY_KIND[kind])
    traits += decoder.build_selector("kind", kind) + decoder.build_selector("colour", "blue")
    decoder.get_trait(traits[None], "department")[:] = men, 1 - men
    return traits[None]


def describe_product(decoder, directory, cells, photo_kind, men=0.6):
    write_table(directory / "feed.csv", ["image", *cells], [["a.jpg", *cells.values()]])
    (product,) = read_feed(directory / "feed.csv", CATEGORIES).products
    statement = Statement.parse(product.statement.serialize())
    resolved = decoder.apply_statements(draw_traits(decoder, photo_kind, men), [statement])
    return decoder.describe_items(*resolved)[0]


@pytest.mark.parametrize(
    "cells, photo_kind, expected",
    [
        ({"title": "Denim skirt"}, "shorts", "bottom: blue skirt"),
        ({"title": "Navy blue skirt"}, "boots", "bottom: navy skirt"),
        ({"title": "Red skirt", "category": "Shorts"}, "skirt", "bottom: red shorts"),
        ({"title": "Red skirt", "colour": "Dark blue"}, "skirt", "bottom: navy skirt"),
        ({"title": "Red skirt", "colour": "Poppy"}, "skirt", "bottom: red skirt"),
        ({"title": "Red skirt", "category": "Tops"}, "blouse", "top: red blouse"),
        ({"colour": "Red|Blue"}, "skirt", "bottom: blue skirt"),
        ({"title": "Jogger pants", "category": "Men > Trousers"}, "jeans", "bottom: blue joggers"),
        ({"title": "Joggers", "kind": "Trousers"}, "joggers", "bottom: blue trousers"),
        ({"category": "Bottoms", "type": "Skirts"}, "shorts", "bottom: blue skirt"),
        ({"category": "Tops", "title": "Cardigan"}, "sweater", "top: blue cardigan"),
        ({"category": "Sweaters", "title": "Ribbed top"}, "hoodie", "top: blue sweater"),
        ({"title": "Jacket"}, "blazer", "outerwear: blue blazer"),
        ({"title": "Jacket"}, "cardigan", "outerwear: blue jacket"),
        ({"kind": "jacket"}, "blazer", "outerwear: blue jacket"),
        ({"title": "Shoes"}, "loafers", "shoes: blue loafers"),
        ({"category": "Coats & Jackets"}, "puffer jacket", "outerwear: blue puffer jacket"),
        ({"title": "Shirt dress with red belt"}, "shirt", "all-body: blue dress"),
        ({"title": "Jeans boot cut"}, "boots", "bottom: blue jeans"),
        ({"title": "Gold button cap sleeve"}, "blouse", "top: blue blouse"),
        ({"title": "Navy button-down"}, "blouse", "top: navy shirt"),
        ({"title": "Red collar navy dress button up"}, "shirt", "all-body: navy dress"),
        ({"title": "Polo - Acme Jeans"}, "shirt", "top: blue polo shirt"),
        ({"title": "Red Tape loafers", "brand": "Red Tape"}, "flats", "shoes: blue loafers"),
        ({"description": "Denim skirt. Try red boots."}, "shorts", "bottom: blue skirt"),
        ({"description": "It loves your boots."}, "shorts", "bottom: blue shorts"),
        ({"category": "Swimwear", "title": "Nora top"}, "vest top", "top: blue bikini top"),
        ({"category": "Swimwear"}, "shorts", "bottom: blue swim bottoms"),
        ({"category": "Swimwear", "title": "Kaftan"}, "swimsuit", "all-body: blue dress"),
        ({"title": "Pyjama trousers"}, "trousers", "bottom: blue pyjamas"),
    ],
)
def test_each_source_outranks_the_next(create_decoder, tmp_path, cells, photo_kind, expected):
    item = describe_product(create_decoder(), tmp_path, cells, photo_kind)
    assert f"{item['category']}: {item['name']}" == expected


@given(*[st.sampled_from(list(CATEGORY_BY_KIND))] * 3)
@example("belt", "bra", "blazer")
@example("top", "bikini top", "blazer")
def test_a_kind_column_holds_against_any_title_and_photo(
    create_decoder, tmp_path_factory, kind, titled_kind, photo_kind
):
    cells = {"kind": kind.upper(), "title": titled_kind}
    item = describe_product(create_decoder(), tmp_path_factory.getbasetemp(), cells, photo_kind)
    assert (item["category"], item["kind"]) == (CATEGORY_BY_KIND[kind], kind)


def test_a_title_that_is_a_kind_holds_against_the_photo(create_decoder, tmp_path):
    decoder = create_decoder()
    for kind in CATEGORY_BY_KIND:
        assert describe_product(decoder, tmp_path, {"title": kind}, "belt")["kind"] == kind


@pytest.mark.parametrize(
    "stated, men, expected",
    [("women", 1, "women"), ("unisex", 0.85, "unisex"), ("unisex", 0.999, "men"), ("", 0.6, None)],
)
def test_only_unisex_yields_to_a_confident_photo(create_decoder, tmp_path, stated, men, expected):
    item = describe_product(create_decoder(), tmp_path, {"gender": stated}, "shirt", men)
    assert item["department"] == expected


def test_a_model_without_the_stated_kind_uses_a_broader_one_or_none(create_decoder, tmp_path):
    decoder = create_decoder({"coat": "outerwear", "blazer": "outerwear", "shirt": "top"})
    names = [
        describe_product(decoder, tmp_path, {"title": title}, "blazer")["name"]
        for title in ("Trench coat", "Cardigan")
    ]
    assert names == ["blue coat", "blue outer layer"]


def write_feed(directory, rows=ROWS):
    (feed := directory / "feed.csv").write_text(
        "\n".join(["id,image,title,type,gender", *rows, ""])
    )
    return feed


@pytest.fixture
def feed(tmp_path):
    return write_feed(shutil.copytree(IMAGES, tmp_path / "photos"))


@pytest.fixture
def catalog(scorer, feed):
    return Catalog.build(scorer, feed)


def test_titled_joggers_are_joggers_in_names_filters_search_and_looks(catalog):
    assert (catalog["b"].name, catalog["b"].colour) == ("black joggers", "black")
    assert [match.id for match in catalog.search("black", where="kind=joggers")] == ["b"]
    assert catalog.search("joggers")[0].id == "b"
    offered = {item.id for look in catalog.complete(["a"], "work") for item in look.items}
    assert "d" in offered and "b" not in offered


def test_an_item_outranks_its_photo_and_its_catalogue_row(scorer, catalog):
    stated = {"kind": "Skirts", "colour": "Gray", "department": "unisex"}
    photo = IMAGES / "trousers.jpg"
    results = scorer.score_many([[Item(photo, **stated)], [Item(photo, kind="jeans")]])
    for result in (results[0], catalog.score([Item("b", **stated)])):
        item = result.items[0]
        assert (item.name, item.colour, item.department) == ("grey skirt", "grey", "unisex")
    assert results[1].items[0].kind == "jeans"
    assert catalog.score([Item("b", colour="red")]).items[0].name == "red joggers"
    assert catalog.score(["b"]).items[0].name == "black joggers"
    assert catalog.score([Item("a", kind="jeans"), "b"]).reasons[0].code == "too-many"


@pytest.mark.parametrize(
    "stated, message",
    [
        ({"kind": "vase"}, "Unknown kind 'vase'"),
        ({"colour": 3}, "Unknown colour 3"),
        ({"department": "pets"}, "Unknown department 'pets'"),
        ({"kind": "skirt", "category": "top"}, "in the category bottom, not top"),
    ],
)
def test_an_unknown_label_is_an_error_in_an_item_and_a_correction(catalog, feed, stated, message):
    for image in ("a", IMAGES / "shirt.jpg"):
        with pytest.raises(OccasionError, match=message):
            catalog.score([Item(image, **stated)])
    with pytest.raises(OccasionError, match=message.replace("3", "'3'")):
        catalog.update(feed, corrections={"a": stated})


def test_corrections_change_only_their_rows_and_can_be_withdrawn(scorer, catalog, feed, tmp_path):
    catalog.save(path := tmp_path / "catalog")
    original = read_contents(path)

    def run_index(text):
        (tmp_path / "fixes.csv").write_text(text)
        done = run_cli("index", feed, "--out", path, "--corrections", tmp_path / "fixes.csv")
        arrays = read_contents(path).arrays
        changed = [
            item_id
            for row, item_id in enumerate(original.listing.ids)
            if not all(np.array_equal(arrays[k][row], v[row]) for k, v in original.arrays.items())
        ]
        return done.stdout, changed, Catalog.load(scorer, path)["b"]

    stdout, changed, item = run_index("Fixes\nSKU;Kind;Color;Gender\nb;Jeans;Blue;men\nc;;;\n")
    assert "0 encoded" in stdout and "1 corrected" in stdout and changed == ["b"]
    assert (item.name, item.department, item.attributes["department"]) == (
        "blue jeans",
        "men",
        "men",
    )
    assert run_index("id,kind\nb,auto\n")[2].name == "blue joggers"
    assert run_index("id,colour,department\nb,auto,AUTO\n")[1:] == ([], catalog["b"])


def test_a_correction_outlives_a_new_photo_an_absence_and_another_model(catalog, feed, tmp_path):
    catalog.update(feed, corrections={"b": {"kind": "dress", "colour": "red"}})
    catalog.update(write_feed(feed.parent, [ROWS[0], *ROWS[2:]]))
    Image.open(IMAGES / "trousers.jpg").reduce(2).save(feed.parent / "trousers.jpg")
    catalog.update(write_feed(feed.parent), rebuild=True, allow_removal=True)
    assert (catalog["b"].category, catalog["b"].name) == ("all-body", "red dress")
    catalog.save(tmp_path / "catalog")
    with Scorer(ROOT / "tests" / "formats" / "1" / "model", "cpu") as other:
        reencoded = Catalog.load(other, tmp_path / "catalog")
        assert reencoded["b"].category == "all-body"
        reencoded.save(tmp_path / "catalog")
    assert read_contents(tmp_path / "catalog").listing.corrections["b"]["kind"] == "dress"


def test_a_corrected_category_holds_without_the_photo_and_is_scored_as_such(scorer, catalog, feed):
    (feed.parent / "shirt.jpg").unlink()
    catalog.update(feed, corrections={"a": {"category": "outerwear"}})
    expected = scorer.score([Item(IMAGES / "shirt.jpg", "outerwear"), IMAGES / "pumps.jpg"])
    assert get_probabilities(catalog.score(["a", "c"])) == pytest.approx(
        get_probabilities(expected), abs=0.001
    )
    catalog.save(feed.parent / "catalog")
    alone = scorer.score(Item(IMAGES / "shirt.jpg", "outerwear")).suits.values()
    stored = read_contents(feed.parent / "catalog").arrays["suits"][0]
    assert stored.tolist() == pytest.approx(list(alone), abs=0.001)
    catalog.update(feed, corrections={"a": {"kind": "dress"}})
    assert catalog["a"].category == "all-body"
    catalog.update(feed, corrections={"a": None})
    assert catalog["a"].name == "white shirt"


def test_a_parents_sku_corrects_all_its_colours_and_the_latest_correction_wins(scorer, tmp_path):
    (feed := tmp_path / "feed.csv").write_text(
        "id,item_group_id,title,color,image_link\n"
        "B,P,Swim top,Black,blazer.jpg\nW,P,Swim top,White,shirt.jpg\n"
    )
    corrections = {"P": {"kind": "blouse"}, "W": {"colour": "red"}}
    catalog = Catalog.build(scorer, feed, IMAGES, corrections=corrections)
    assert [catalog[sku].name for sku in "BW"] == ["black blouse", "red blouse"]
    assert "wear" not in catalog["B"].attributes
    assert catalog.search("blouse", where="colour=white") == []
    catalog.update(feed, corrections={"P-white": {"kind": "shirt"}})
    assert [catalog[sku].kind for sku in "BW"] == ["blouse", "shirt"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,kind\na,skirt\nzz,skirt\n", "row 3: No product has the id 'zz'"),
        ("id,kind\na,skrit\n", "row 2: Unknown kind 'skrit'"),
        ("id,colur\na,red\n", "'colur' cannot be corrected"),
        ("id,kind\na,skirt\na,dress\n", "row 3: An earlier row gives a another kind"),
        ("product,kind\na,skirt\n", "header row that names: id"),
    ],
)
def test_a_bad_corrections_file_changes_nothing(catalog, feed, tmp_path, text, message):
    (tmp_path / "fixes.csv").write_text(text)
    with pytest.raises(OccasionError, match=message):
        catalog.update(feed, corrections=tmp_path / "fixes.csv")
    assert catalog["a"].name == "white shirt"


def test_a_corrected_product_needs_no_review(scorer, feed):
    write_feed(feed.parent, ["a,pumps.jpg,Skirt,,", "b,bag.jpg,,,"])
    catalog = Catalog.build(scorer, feed)
    assert (catalog.report.disputed, catalog.report.guessed) == ({"a": "shoes"}, ["b"])
    report = catalog.update(feed, corrections={"a": {"kind": "skirt"}, "b": {"kind": "handbag"}})
    assert (report.disputed, report.guessed, report.corrected) == ({}, [], ["a", "b"])
