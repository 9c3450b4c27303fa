"""`where` on attribute columns, without a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occasion import OccasionError
from occasion.runtime.catalog.filters import Filters
from occasion.runtime.catalog.numbers import parse_number
from occasion.runtime.model.manifest import Labels

CATEGORIES = ("top", "shoes", "bag", "bottom", "all-body")
TRAITS = {"kind": ("t-shirt", "jeans", "joggers", "trainers"), "colour": ("grey", "navy", "blue")}
LABELS = Labels(occasions=(), categories=CATEGORIES, traits=TRAITS)
PRODUCTS = {
    "shirt": {"size": "S|M", "price": "30", "size_prices": "S=30|M=45", "colour": "Red|Blue"},
    "tunic": {
        "size": "One Size",
        "price": "$1,299",
        "department": "men",
        "shop_category": "Men > Sale",
    },
    "blouse": {"size": "L", "price": "19,90 €", "in_stock": "yes"},
    "gone": {"size": "M", "in_stock": "no"},
    "bib": {"age_group": "kids"},
    "pumps": {"category": "shoes", "size": "38.5|40"},
    "boots": {"category": "shoes", "size": "41"},
    "tote": {"category": "bag"},
}


def create_filters(products):
    names = {name for cells in products.values() for name in cells} - {"category"}
    attributes = {name: [cells.get(name, "") for cells in products.values()] for name in names}
    indices = [CATEGORIES.index(cells.get("category", "top")) for cells in products.values()]
    return Filters(
        attributes,
        np.array(indices, int),
        LABELS,
        lambda trait: [cells.get(f"resolved_{trait}") for cells in products.values()],
    )


def select_ids(where, products=PRODUCTS, **options):
    mask = create_filters(products).compute_mask(where, **options)
    return " ".join(name for name, passes in zip(products, mask, strict=True) if passes)


@pytest.mark.parametrize(
    "where, expected",
    [
        (None, "shirt tunic blouse pumps boots tote"),
        ("available=0", "gone"),
        ({"in_stock": True}, "blouse"),
        ("age_group=Kids", "bib"),
        ("Color=blue", "shirt"),
        ("gender=male", "tunic"),
        ("category=shoes|bag", "pumps boots tote"),
        ("category=sale", "tunic"),
        ("category=top", "shirt tunic blouse"),
        ("price<30", "blouse"),
        ("price<=30", "shirt blouse"),
        (["price>19.9", "price<1299"], "shirt"),
        ("price>=1299", "tunic"),
        ("price=19.9", "blouse"),
        ("size=M", "shirt tunic pumps boots tote"),
        ("size=XXL", "tunic pumps boots tote"),
        ("size=41", "shirt tunic blouse boots tote"),
        ("size=L|41", "tunic blouse boots tote"),
        ("shoe_size=38,5", "shirt tunic blouse pumps tote"),
        ("shoe_size=45", "shirt tunic blouse tote"),
        (["size=L|41", "shoe_size=40"], "tunic blouse pumps tote"),
        (["size=S", "price<40"], "shirt"),
        (["size=M", "price<40"], ""),
        (["size=S|M", "price<40"], "shirt"),
    ],
)
def test_a_filter_selects_the_matching_products(where, expected):
    assert select_ids(where) == expected


SIZED = {
    "tee": {"size": "S|M", "price": "10", "size_prices": "S=10|M=15", "resolved_kind": "t-shirt"},
    "dress": {"category": "all-body", "size": "10|12", "colour": "Charcoal"},
    "jeans": {"category": "bottom", "size": "W30 L32|W32 L32", "resolved_kind": "jeans"},
    "joggers": {"category": "bottom", "size": "L", "resolved_kind": "joggers", "price": "20"},
    "eu": {"category": "shoes", "size": "42", "resolved_colour": "grey"},
    "uk": {"category": "shoes", "size": "UK 8", "resolved_kind": "trainers"},
}


@pytest.mark.parametrize(
    "where, expected",
    [
        ("size=M", "tee dress jeans eu uk"),
        ("size=34", "tee dress joggers eu uk"),
        ("size=L|14|32", "jeans joggers eu uk"),
        ("size=gibberish", "eu uk"),
        ("size=4", "tee jeans eu uk"),
        ("top_size=XL", "jeans joggers eu uk"),
        (["top_size=M", "bottom_size=L|34", "shoe_size=43"], "tee dress joggers uk"),
        (["size=M", "bottom_size=L", "dress_size=8", "shoe_size=9|42"], "tee jeans joggers eu"),
        (["top_size=M", "price<12"], ""),
        (["top_size=S", "price<12"], "tee"),
        ("kind=Jeans|sneakers", "jeans uk"),
        ("kind=shoes", "eu uk"),
        ("kind != jeans|joggers", "tee dress eu uk"),
        ({"category": "bottom", "kind": "!=joggers"}, "jeans"),
        ("category!=shoes|bottom", "tee dress"),
        ("bottom_size!=L", "tee dress jeans eu uk"),
        ("color=gray", "eu"),
        ("colour=charcoal", "dress"),
        ("colour!=grey", "tee dress jeans joggers uk"),
    ],
)
def test_slot_sizes_resolved_labels_and_negation_select_the_matching_products(where, expected):
    assert select_ids(where, SIZED) == expected


def test_a_price_is_that_of_the_requested_size():
    filters = create_filters(SIZED)
    for where, price in ((None, 10), ("size=M", 15), ("top_size=M|S", 10), ("shoe_size=M", 10)):
        np.testing.assert_equal(filters.compute_prices(where)[:4], [price, np.nan, np.nan, 20])


def test_sold_out_and_childrens_products_pass_without_hide():
    assert select_ids(None, hide=False) == " ".join(PRODUCTS)


def test_a_shoe_size_column_is_preferred_and_codes_with_units_stay_apart():
    products = {"a": {"shoe_size": "38", "cup": "32A"}, "b": {"shoe_size": "39", "cup": "32B"}}
    assert select_ids("shoe_size=38", products) == select_ids("cup=32A", products) == "a"


def test_size_and_price_combine_when_no_product_has_size_prices():
    products = {"shirt": {"size": "M", "price": "5", "size_prices": ""}}
    assert select_ids(["size=M", "price<9"], products) == "shirt"


@pytest.mark.parametrize(
    "where, message",
    [
        ("size", "should look like"),
        ("aisle=4", "no attribute 'aisle'"),
        ("kind!=vase", "Unknown kind 'vase'"),
        ("price<low", "not a plain"),
    ],
)
def test_a_malformed_filter_is_an_error(where, message):
    with pytest.raises(OccasionError, match=message):
        select_ids(where)


@pytest.mark.parametrize(
    "cell, matching, other",
    [
        ("Medium (10/12)", ["M", "medium", "12"], ["L", "11"]),
        ("XX-Large", ["2XL", "xxl"], ["XL", "L"]),
        ("2X", ["XXL"], ["XL"]),
        ("S-L", ["S", "M", "Large"], ["XS", "XL"]),
        ("X-Small - Medium", ["XS", "S", "M"], ["L"]),
        ("36-40", ["36", "37", "39", "40"], ["35", "41"]),
        ("8 to 12", ["10"], ["14"]),
        ("2-90", ["2", "90"], ["40"]),
        ("38,5, 40", ["38.5", "38,5", "40"], ["38"]),
        ("4,5,6", ["4", "5", "6"], ["4.5"]),
        ("4,5", ["4.5"], ["5"]),
        ("EU 38 2/3", ["38 2/3"], ["38"]),
        ("UK 8", ["8", "uk 8"], ["US 8"]),
        ("00/2", ["00", "2.0"], ["0"]),
        ("W32 L34|30x32", ["32", "W32", "32/34", "32x34", "30"], ["34", "32/32", "W31"]),
        ("Taille unique", ["M"], []),
    ],
)
def test_a_size_matches_its_other_spellings_only(cell, matching, other):
    products = {"a": {"size": cell}}
    assert [size for size in matching + other if select_ids({"size": size}, products)] == matching


@given(
    st.integers(1, 10**9),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    st.sampled_from(["{}", "${}", "{} €", "EUR {}", "{} zł", "Rs. {}"]),
)
def test_a_price_reads_alike_in_every_locale(cents, marks, template):
    digits = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(template.format(digits), money=True) == cents / 100


@pytest.mark.parametrize(
    "text, number, price",
    [
        ("1,250", None, 1250),
        ("1.2005E+03", 1200.5, 1200.5),
        ("₹1,20,000", 120000, 120000),
        ("19.990 KWD", 19.99, 19.99),
        ("49,-", 49, 49),
        ("-4,5", -4.5, -4.5),
        ("5 kg", 5, None),
        ("12.5k", 12.5, None),
        *((text, None, None) for text in ("nan", "inf", "10-20", "1.200.50", "12 34", "Free")),
    ],
)
def test_only_one_unambiguous_number_is_parsed(text, number, price):
    assert (parse_number(text), parse_number(text, money=True)) == (number, price)
