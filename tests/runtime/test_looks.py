"""Looks and search in a catalogue."""

import datetime

import pytest
from conftest import ROOT

from occasion import Catalog
from occasion.data.products import read_products
from occasion.runtime.catalog.text_index import build_key
from occasion.runtime.support.table import write_table

DAY = datetime.date(2027, 1, 4)


@pytest.fixture(scope="module")
def products(real_data):
    valid = [p for p in read_products(real_data / "shops") if p.attributes["split"] == "valid"]
    return {product.id: product for product in valid[::2]}


def build_catalog(scorer, products, directory):
    rows = [
        [p.id, str(p.image.resolve()), p.attributes["department"], str(10 + len(p.description))]
        for p in products
    ]
    write_table(directory / "items.csv", ["sku", "photo", "gender", "price"], rows)
    return Catalog.build(scorer, directory)


@pytest.fixture(scope="module")
def catalog(scorer, products, tmp_path_factory):
    return build_catalog(scorer, products.values(), tmp_path_factory.mktemp("shops"))


def list_ids(looks):
    return [[item.id for item in look.items] for look in looks]


def test_looks_match_the_department_the_occasion_and_the_weather(catalog, products):
    trousers = catalog.search("black trousers", where="department=men")[0].id
    for look in catalog.complete([trousers], "work", weather=3):
        labels = [products[item.id].attributes for item in look.items]
        assert look.result.verdict == "works"
        assert {each["department"] for each in labels} <= {"men", "unisex"}
        assert not {each["kind"] for each in labels} & {"sandals", "flip-flops", "running shoes"}
        assert "outerwear" in [item.category for item in look.items]


def test_looks_vary_with_the_day_and_not_with_the_files_order(scorer, catalog, products, tmp_path):
    today = list_ids(catalog.complete([], "casual", day=DAY))
    reversed_catalog = build_catalog(scorer, reversed(products.values()), tmp_path)
    assert list_ids(reversed_catalog.complete([], "casual", day=DAY))[0] == today[0]
    week = [
        list_ids(catalog.complete([], "casual", day=DAY.replace(day=n)))[0] for n in range(1, 8)
    ]
    assert len(set(map(tuple, week))) >= 4
    with_exclusions = list_ids(catalog.complete([], "casual", day=DAY, exclude=today[0]))
    assert not set(today[0]) & set(sum(with_exclusions, []))


def test_a_category_that_the_filter_leaves_out_is_named_in_each_look(catalog):
    for look in catalog.complete([], "work", where={"category": ["top", "bottom"]}):
        assert [item.category for item in look.items] == ["top", "bottom"]
        assert look.missing_categories == ["shoes"]


def test_a_swap_keeps_the_category_and_gives_a_reason(catalog):
    queries = ("men white shirt", "men tailored trousers", "men running shoes")
    outfit = [catalog.search(query)[0].id for query in queries]
    swap = catalog.swap(outfit, "work")[0]
    assert swap.remove.id == outfit[-1] and swap.add.category == "shoes" and "shoes" in swap.why


def test_search_applies_department_negation_synonyms_and_price(catalog, products):
    def search_labels(query, column):
        return [products[match.id].attributes.get(column) for match in catalog.search(query, top=5)]

    assert set(search_labels("men white shirts", "department")) <= {"men", "unisex"}
    assert "black" not in search_labels("dress not black", "colour")
    assert set(search_labels("sneakers", "kind")) <= {"trainers", "running shoes", "casual shoes"}
    cheap = catalog.search("jeans under 50")
    assert cheap and all(float(match.attributes["price"]) < 50 for match in cheap)


@pytest.mark.parametrize("product_type", ["Swimwear", "Underwear", "Nightwear"])
def test_swimwear_underwear_and_nightwear_are_found_but_never_offered(
    product_type, scorer, tmp_path
):
    names = ("shirt", "trousers", "pumps")
    photos = {name: str(ROOT / "examples" / "images" / f"{name}.jpg") for name in names}
    rows = [[name, photos[name], product_type if name == "trousers" else ""] for name in names]
    write_table(tmp_path / "items.csv", ["id", "image", "product_type"], rows)
    catalog = Catalog.build(scorer, tmp_path)
    assert "trousers" in [match.id for match in catalog.search(photos["trousers"])]
    for each in (catalog, catalog.for_shoppers()):
        (look,) = each.complete(["shirt"])
        assert look.missing_categories == ["bottom"] and len(look.items) == 2
    for options in ({"include": product_type}, {"where": {"wear": [product_type, ""]}}):
        assert "trousers" in list_ids(catalog.complete(["pumps"], **options))[0]


def test_a_note_names_a_catalogue_item_by_its_id_and_not_its_path(scorer, outfit, tmp_path):
    write_table(tmp_path / "items.csv", ["id", "image"], [["sku-1", outfit[2]]])
    note = Catalog.build(scorer, tmp_path).score(["sku-1", "sku-1"]).notes[0]
    assert note.text == "sku-1 is a repeat, and counts once."


def test_stems_match_plurals_and_keep_different_garments_apart():
    singular = build_key("dress tshirt hoodie accessory watch legging")
    assert build_key("Dresses T-Shirts hoodies accessories watches leggings") == singular
    assert not set(build_key("shorts leggings coated")) & set(build_key("short leg coat"))
