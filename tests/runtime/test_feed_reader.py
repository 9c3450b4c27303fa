"""`read_feed` on made-up exports: what is on sale, at which price, and what is withheld."""

import datetime
import gzip
from types import SimpleNamespace

import pytest

from occasion import OccasionError
from occasion.runtime.catalog.feeds import source
from occasion.runtime.catalog.feeds.mapping import FeedMapping
from occasion.runtime.catalog.feeds.products import read_feed

CATEGORIES = ["top", "bottom", "all-body", "outerwear", "shoes", "bag", "jewellery", "accessory"]
TODAY = datetime.date.today()
SHOPIFY = {"Handle": "a", "Title": "Aria", "Image Src": "a.jpg", "Variant Price": "40.00"}
WOO = {"ID": "1", "Type": "simple", "SKU": "a", "Regular price": "40", "Images": "a.jpg"}
MAGENTO = {"sku": "a", "base_image": "/a.jpg", "price": "40.000000"}
GOOGLE = {"id": "a", "title": "Aria", "image_link": "a.jpg", "price": "40.00 EUR"}
META = GOOGLE | {"fb_product_category": "Clothing & Accessories > Clothing > Tops"}
SHEET = {"SKU": "a", "Photo": "a.jpg", "Price": "40"}


def format_csv(*rows):
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    quoted = ([f'"{c}"' if "," in c or "\n" in c else c for c in line] for line in lines)
    return "".join(",".join(line) + "\n" for line in quoted)


@pytest.fixture
def read(tmp_path):
    def read_content(*rows, name="feed.csv", columns=(), values=(), previous=None, images=None):
        content = format_csv(*rows) if isinstance(rows[0], dict) else rows[0]
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        mapping = FeedMapping.parse_options(columns, values)
        return read_feed(tmp_path / name, CATEGORIES, images, mapping, previous)

    return read_content


def get_attributes(feed, *names):
    (product,) = feed.products
    found = tuple(product.attributes.get(name) for name in names)
    return found if len(names) > 1 else found[0]


def list_ids(feed):
    return [product.id for product in feed.products]


def create_listing(feed):
    names = {name for product in feed.products for name in product.attributes}
    attributes = {name: [p.attributes.get(name, "") for p in feed.products] for name in names}
    return SimpleNamespace(ids=list_ids(feed), attributes=attributes)


@pytest.mark.parametrize(
    "row, heading, on_sale, not_on_sale",
    [
        (SHEET, "Status", ["active", "In stock", ""], ["pending", "disabled", "sold", "Draft"]),
        (SHEET, "Published", ["ja", "1.0", "TRUE"], ["draft", "nein", "0.0"]),
        (SHEET, "Active (0/1)", ["1"], ["FALSE"]),
        (SHEET, "Hidden", ["no", ""], ["yes"]),
        (SHOPIFY, "Status", ["active"], ["archived", "unlisted"]),
        (SHOPIFY, "Gift Card", ["false"], ["true"]),
        (WOO, "Published", ["1"], ["2", "0", "'-1"]),
        (WOO, "Visibility in catalogue", ["search", "catalog"], ["hidden"]),
        (WOO, "Type", ["external"], ["grouped", "simple, virtual"]),
        (MAGENTO, "product_online", ["1"], ["2"]),
        (MAGENTO, "visibility", ["Catalog, Search", "4"], ["Not Visible Individually", "1"]),
        (META, "visibility", ["published"], ["hidden", "staging"]),
        (META, "status", ["active"], ["archived"]),
        (
            GOOGLE,
            "google_product_category",
            ["204", "Luggage & Bags"],
            ["536", "Home & Garden > Pumps"],
        ),
        (
            SHOPIFY,
            "Product Category",
            ["Sporting Goods > Golf > Golf Shoes"],
            ["Sporting Goods > Tents"],
        ),
    ],
)
def test_only_what_the_feed_publishes_is_on_sale(read, row, heading, on_sale, not_on_sale):
    for word in on_sale:
        assert list_ids(read(row | {heading: word})) == ["a"], word
    for word in not_on_sale:
        feed = read(row | {heading: word})
        assert (feed.products, feed.withheld, feed.draft_ids) == ([], {}, {"a"}), word
        assert feed.messages[0].startswith("Left out a: ")


@pytest.mark.parametrize(
    "heading, cell, field, meaning",
    [
        ("Status", "in the wash", "status", "yes"),
        ("Published", "2", "published", "yes"),
        ("Stock", "none", "stock", "0"),
        ("Stock", "#N/A", "stock", "no"),
        ("Stock", "0 left", "stock", "sold out"),
        ("Available", "soon", "in_stock", "no"),
        ("Price", "10-20", "price", "10"),
        ("Price", "2 for 30", "price", "none"),
        ("Price", "-5", "price", "5"),
        ("Sale price", "20%", "sale_price", "32"),
        ("Sale price", "20 off", "sale_price", "20"),
        ("Sale ends", "Easter", "sale_until", "2020-04-12"),
    ],
)
def test_an_unknown_value_withholds_its_product_until_it_is_mapped(
    read, heading, cell, field, meaning
):
    rows = (
        SHEET | {"SKU": "b", "Published": "yes"},
        SHEET | {"Sale price": "30", "Published": "yes"} | {heading: cell},
    )
    feed = read(*rows)
    assert list_ids(feed) == ["b"] and not feed.draft_ids
    assert f"row 3, column {heading!r}: {cell!r}" in feed.withheld["a"]
    assert f'--value "{field}:{cell}=MEANING"' in feed.withheld["a"]
    assert "a" in list_ids(read(*rows, values=[f"{field}:{cell.upper()}={meaning}"]))


def test_a_draft_is_not_withheld_for_its_other_cells(read):
    feed = read(SHEET | {"Status": "what", "Published": "no", "Stock": "#N/A"})
    assert not feed.withheld and list(feed.unpublished) == ["a"]


def test_the_option_that_a_message_shows_includes_the_product(read):
    row = MAGENTO | {"product_online": "2"}
    assert '--value "published:2=yes"' in read(row).messages[0]
    assert list_ids(read(row, values=["published:2=yes"])) == ["a"]


def test_an_empty_checkbox_is_withheld_if_the_column_never_says_no(read):
    rows = SHEET | {"Active": "yes"}, SHEET | {"SKU": "b"}
    assert "row 3, column 'Active' is empty" in read(*rows).withheld["b"]
    assert list(read(*rows, values=["published:=no"]).unpublished) == ["b"]
    assert list_ids(read(*rows, SHEET | {"SKU": "c", "Active": "no"})) == ["a", "b"]


def test_a_sheets_status_holds_for_the_rows_below_but_a_variants_does_not(read):
    assert not read(SHEET | {"Size": "S", "Status": "draft"}, SHEET | {"Size": "M"}).products
    group = META | {"item_group_id": "g"}
    feed = read(group | {"size": "S", "status": "archived"}, group | {"id": "b", "size": "M"})
    assert get_attributes(feed, "size") == "M" and not feed.unpublished and not feed.draft_ids


@pytest.mark.parametrize(
    "row, in_stock, quantity",
    [
        (SHEET, None, None),
        (SHEET | {"Stock": "1,200"}, "yes", "1200"),
        (SHEET | {"Stock": "1"}, "yes", "1"),
        (SHEET | {"Stock": "10+"}, "yes", "10"),
        (SHEET | {"Stock": "-2"}, "no", "0"),
        (SHEET | {"Stock": "InStock"}, "yes", None),
        (SHEET | {"Stock": "0", "In stock": "yes"}, "no", "0"),
        (SHEET | {"Stock": "3", "In stock": "FALSCH"}, "no", "3"),
        (SHOPIFY | {"Variant Inventory Qty": "0", "Variant Inventory Tracker": ""}, "yes", None),
        (
            SHOPIFY | {"Variant Inventory Qty": "0", "Variant Inventory Tracker": "shopify"},
            "no",
            "0",
        ),
        (
            SHOPIFY | {"Variant Inventory Qty": "0", "Variant Inventory Policy": "continue"},
            "yes",
            "0",
        ),
        (SHOPIFY | {"Variant Inventory Qty": "0", "Variant Inventory Policy": "deny"}, "no", "0"),
        (WOO | {"In stock?": "1", "Stock": "parent"}, "yes", None),
        (WOO | {"In stock?": "backorder"}, "no", None),
        (MAGENTO | {"qty": "0.0000", "is_in_stock": "0", "manage_stock": "0"}, "yes", None),
        (MAGENTO | {"qty": "0", "manage_stock": "0", "use_config_manage_stock": "1"}, "no", "0"),
        (MAGENTO | {"qty": "0", "allow_backorders": "2"}, "yes", "0"),
        (MAGENTO | {"qty": "0", "allow_backorders": "1", "use_config_backorders": "1"}, "no", "0"),
        (META | {"availability": "available for order"}, "no", None),
    ],
)
def test_stock_follows_the_platforms_rules(read, row, in_stock, quantity):
    feed = read(row)
    assert get_attributes(feed, "in_stock", "stock") == (in_stock, quantity)
    assert any("gives no stock" in message for message in feed.messages) == (in_stock is None)


def format_day(offset, pattern="%Y-%m-%d"):
    return (TODAY + datetime.timedelta(offset)).strftime(pattern)


@pytest.mark.parametrize(
    "row, price",
    [
        *((SHEET | {"Sale price": sale}, "40") for sale in ("0", "-", "0.00", "50", "40.0")),
        (SHEET | {"Price": "", "Sale price": "30"}, "30"),
        (SHEET | {"Price": "N/A"}, None),
        (SHEET | {"Price": "1.2005E+03"}, "1200.50"),
        (SHOPIFY | {"Variant Price": "19.990"}, "19.99"),
        (
            SHEET | {"Sale price": "30", "Sale from": format_day(0), "Sale until": format_day(0)},
            "30",
        ),
        (SHEET | {"Sale price": "30", "Sale from": format_day(1)}, "40"),
        (SHEET | {"Sale price": "30", "Sale until": format_day(-1, "%d.%m.%Y")}, "40"),
        (SHEET | {"Sale price": "30", "Sale until": format_day(-1, "%b %d, %Y")}, "40"),
        (WOO | {"Sale price": "30", "Date sale price ends": format_day(1) + " 23:59:59"}, "30"),
        (MAGENTO | {"special_price": "30", "special_price_to_date": "1/5/20"}, "40.00"),
        (
            GOOGLE
            | {
                "sale_price": "9 EUR",
                "sale_price_effective_date": "2020-01-01T00:00Z/2020-02-01T00:00Z",
            },
            "40.00 EUR",
        ),
        (
            GOOGLE | {"sale_price": "9 EUR", "sale_price_effective_date": "2020-01-01/2099-02-01"},
            "9 EUR",
        ),
    ],
)
def test_the_price_is_what_is_charged_today(read, row, price):
    assert get_attributes(read(row), "price") == price


def test_a_point_before_three_digits_is_reported_as_thousands(read):
    assert "Prices such as 1.200 are read as 1200." in read(SHEET | {"Price": "1.200"}).messages


def test_ambiguous_sale_dates_withhold_a_product_unless_other_dates_settle_them(read, monkeypatch):
    today = SimpleNamespace(date=SimpleNamespace(today=lambda: datetime.date(2030, 3, 1)))
    monkeypatch.setattr("occasion.runtime.catalog.feeds.records.datetime", today)
    row = SHEET | {"Sale price": "30", "Sale until": "2/4/2030"}
    assert "'2/4/2030' are ambiguous" in read(row).withheld["a"]
    assert get_attributes(read(row | {"Sale from": "25/1/2030"}), "price") == "30"
    assert get_attributes(read(row | {"Sale from": "1/25/2030"}), "price") == "40"


def test_each_size_has_the_lowest_price_of_its_colours_in_stock(read):
    variants = [("M", "Red", "30", "1"), ("M", "Blue", "55", "1"), ("M", "Tan", "5", "0")]
    variants += [("L", "Red", "60", "1"), ("L", "Blue", "50", "1"), ("S", "Red", "1", "0")]
    headings = ("Option1 Value", "Option2 Value", "Variant Price", "Variant Inventory Qty")
    rows = [{"Handle": "a"} | dict(zip(headings, variant, strict=True)) for variant in variants]
    rows[0] = SHOPIFY | {"Option1 Name": "Schuhgröße", "Option2 Name": "Couleur"} | rows[0]
    feed = read(*rows, {"Handle": "a", "Image Src": "back.jpg"})
    names = ("price", "size_prices", "sold_out_sizes", "colour")
    assert get_attributes(feed, *names) == ("30", "M=30|L=50", "S", "Red|Blue|Tan")
    assert feed.products[0].image.endswith("a.jpg")


def test_colours_with_photos_are_products_and_the_parents_sku_finds_one_in_stock(read):
    variations = "sku=r,size=S,color=Red|sku=b,size=S,color=Dark Blue|sku=t,size=S,color=Tan"
    child = MAGENTO | {"visibility": "Not Visible Individually"}
    feed = read(
        child | {"sku": "r", "base_image": "/r.jpg", "qty": "0"},
        child | {"sku": "b", "base_image": "no_selection", "qty": "1"},
        child | {"sku": "t", "product_online": "2"},
        MAGENTO | {"sku": "MH01", "store_view_code": "de", "name": "Hemd"},
        MAGENTO
        | {"sku": "MH01", "name": "Shirt", "configurable_variations": variations}
        | {"additional_attributes": "material=Wool,cost=7,pattern=Solid, bold"},
    )
    assert list_ids(feed) == ["MH01-red", "MH01-dark-blue"] and not feed.unpublished
    assert feed.draft_ids == {"MH01", "MH01-tan"}
    red, blue = feed.products
    assert red.image.endswith("r.jpg") and blue.image.endswith("a.jpg")
    assert (red.attributes["skus"], blue.attributes["skus"]) == ("r", "b|MH01")
    assert [blue.attributes[n] for n in ("title", "material", "pattern")] == [
        "Shirt",
        "Wool",
        "Solid, bold",
    ]


def test_magentos_photo_paths_start_at_the_images_option(read):
    feed = read(MAGENTO, images="https://a.example/catalog/product")
    assert feed.products[0].image == "https://a.example/catalog/product/a.jpg"


def test_a_grouped_product_takes_only_its_hidden_members_and_its_own_stock_status(read):
    rows = [
        MAGENTO | {"sku": "s", "visibility": "Not Visible Individually", "qty": "3"},
        MAGENTO | {"sku": "alone", "visibility": "Catalog"},
        MAGENTO | {"product_type": "grouped", "associated_skus": "s=0.0000,alone=0.0000"},
    ]
    feed = read(*rows)
    assert list_ids(feed) == ["alone", "a"] and feed.products[1].attributes["skus"] == "s"
    rows[2]["is_in_stock"] = "0"
    assert read(*rows).products[1].attributes["in_stock"] == "no"


def test_woocommerce_is_read_in_french_and_with_its_escapes(read):
    parent = {"ID": "7", "Type": "variable", "Nom": "Sac &amp; co&trade;", "Images": "a.jpg, b.jpg"}
    parent["Catégories"] = r"Sacs\, cuir"
    parent |= {"Nom de l’attribut 1": "Pointure", "Valeur(s) de l’attribut 1": r"38\,5, 40"}
    feed = read(parent, {"ID": "8", "Parent": "id:7", "Tarif régulier": "39,90"})
    assert get_attributes(feed, "title", "size", "price") == ("Sac & co™", "38.5|40", "39,90")
    assert feed.products[0].image.endswith("a.jpg") and list_ids(feed) == ["7"]
    assert get_attributes(feed, "shop_category") == "Sacs, cuir"


@pytest.mark.parametrize(
    "rows, message",
    [
        ([SHEET, SHEET | {"Photo": "b.jpg", "Size": "38"}], "has the id 'a', which row 2"),
        ([SHEET, SHEET | {"Price": "9"}], "has the id 'a'"),
        ([SHEET | {"Name": "x"}, SHEET | {"Name": "y", "Size": "M"}], "has the id 'a'"),
        ([SHEET, SHEET | {"Sale price": "9"}], "has the id 'a'"),
        ([SHEET | {"Type": "x"}, SHEET | {"Type": "y", "Size": "M"}], "has the id 'a'"),
        ([MAGENTO, {"sku": "v", "product_type": "configurable"}], "has no price"),
        ([WOO, WOO | {"Regular price": "9"}], "has the id 'a', which row 2"),
        ([MAGENTO, MAGENTO | {"price": "9"}], "has the id 'a'"),
        ([MAGENTO, MAGENTO | {"sku": ""}], "has no sku"),
        ([SHOPIFY, SHOPIFY | {"Handle": ""}], "has no handle"),
        ([WOO, WOO | {"SKU": "", "ID": ""}], "has neither"),
        ([WOO, WOO | {"SKU": "v", "Parent": "gone"}], "names the parent 'gone'"),
        ([WOO, WOO | {"SKU": "v", "Type": "variable", "Regular price": ""}], "has no price"),
    ],
)
def test_a_contradictory_row_is_named_and_changes_no_other_product(read, rows, message):
    feed = read(*rows)
    (problem,) = feed.withheld.values()
    assert f"row 3 {message}" in problem and get_attributes(feed, "price").startswith("40")


def test_a_repeated_row_and_a_further_photo_are_no_conflict(read):
    feed = read(SHEET, SHEET, {"SKU": "a", "Photo": "back.jpg"})
    assert list_ids(feed) == ["a"] and not feed.withheld


@pytest.mark.parametrize(
    "cells, department, age_group",
    [
        ({"Tags": "it girls, gifts for kids, man-made"}, None, None),
        ({"Tags": "girls, women"}, "women", None),
        ({"Tags": "Boys' shirts"}, None, "kids"),
        ({"Tags": "man"}, "men", None),
        ({"Name": "Iron Man and Mad Men tee"}, None, None),
        ({"Name": "Girls Night Out Dress", "Category": "Baby Tee"}, None, None),
        ({"Name": "Slim men’s shirt"}, "men", None),
        ({"Name": "Shirt for girls in blue"}, None, "kids"),
        ({"Name": "Boys shirt"}, None, "kids"),
        ({"Name": "Men's shirt", "Gender": "F"}, "women", None),
        ({"Category": "Men > Shirts, Women > Shirts"}, "unisex", None),
        ({"Category": "Kids > Shirts", "Gender": "female"}, "women", "kids"),
        ({"Category": "Kids", "Age group": "Adults; kids"}, None, "adult"),
        ({"Age group": "Toddler"}, None, "kids"),
        ({"Size": "12M"}, None, "kids"),
        ({"Size": "9M", "Category": "Shoes"}, None, None),
        ({"Google product category": "5410"}, None, "kids"),
    ],
)
def test_the_audience_comes_from_labels_and_not_from_phrases(read, cells, department, age_group):
    assert get_attributes(read(SHEET | cells), "department", "age_group") == (department, age_group)


@pytest.mark.parametrize(
    "cells, categories, wear",
    [
        (
            {"Type": "New in", "Product Category": "Apparel & Accessories > Clothing > Pants"},
            ("bottom",),
            None,
        ),
        ({"Type": "Accessories", "Product Category": "3032"}, ("bag",), None),
        ({"Type": "Shirts", "Product Category": "204 - Clothing > Pants"}, ("top",), None),
        ({"Product Category": "Apparel & Accessories"}, (), None),
        ({"Type": "Swimwear > Tops"}, ("top",), "swimwear"),
        ({"Type": "Underwear & Socks"}, ("bottom", "top"), "underwear"),
        ({"Type": "Underwear & Socks > Socks"}, ("accessory",), None),
        ({"Type": "Nightwear", "Title": "Felt slippers"}, ("shoes",), None),
        ({"Title": "Silk pyjamas"}, ("all-body",), "nightwear"),
        ({"Title": "Dress with built-in bra"}, ("all-body",), None),
    ],
)
def test_category_and_wear_come_from_type_and_taxonomy(read, cells, categories, wear):
    feed = read(SHOPIFY | cells)
    assert feed.products[0].statement.categories == categories
    assert get_attributes(feed, "wear") == wear


def test_shopifys_metafields_vendor_and_long_body_are_read(read):
    body = f"<style>p{{color:red}}</style><p>So<b>ft</b>&trade;.</p><img src=data:{'A' * 140000}>"
    row = SHOPIFY | {"Body (HTML)": body, "Vendor": "\x1b[32mAcme\x07", "Variant SKU": "'1001"}
    feed = read(row | {"Farbe (product.metafields.shopify.color-pattern)": "black"})
    names = ("description", "brand", "skus", "colour")
    assert get_attributes(feed, *names) == ("Soft™.", "Acme", "1001", "black")


def test_unmapped_columns_and_options_never_take_a_public_name(read):
    row = SHEET | {"Title": "Shirt", "Name": "consignor", "Link": "https://u:p@a.example/?v=1"}
    row |= {
        "URL": "https://u:p/w@b.example/x?token=t",
        "Option 1 name": "Wear",
        "Option 1 value": "Low",
    }
    assert read(row).products[0].attributes == {
        "title": "Shirt",
        "link": "https://a.example/?v=1",
        "price": "40",
        "column_name": "consignor",
        "column_url": "https://b.example/x",
        "column_wear": "Low",
    }


def test_messages_never_hold_a_urls_secrets(read):
    url = "https://user:SECRET@[host]/a.jpg?token=SECRET"
    feed = read(SHEET | {"Photo": url}, SHEET | {"SKU": "b", "Stock": url})
    assert len(feed.withheld) == 2 and "SECRET" not in str(feed.withheld)
    for rows, images in (([f"1,{url}\n"], None), ([SHEET], url.replace("https", "ftp"))):
        with pytest.raises(OccasionError, match=r"\[host\]") as error:
            read(*rows, images=images)
        assert "SECRET" not in str(error.value)


@pytest.mark.parametrize(
    "cell, images, expected",
    [
        ("//nas/a.jpg", None, "//nas/a.jpg"),
        ("\\\\nas.local\\a.jpg", "https://a.example", "//nas.local/a.jpg"),
        ("//cdn.example.com/a.jpg", None, "https://cdn.example.com/a.jpg"),
        ("x/a.jpg;b.jpg", "https://a.example/p", "https://a.example/p/x/a.jpg"),
        ("https://a.example/w_1,h_2/a,https://a.example/b", None, "https://a.example/w_1,h_2/a"),
        ("", None, ""),
    ],
)
def test_a_photo_cell_gives_one_path_or_url(read, cell, images, expected):
    assert (
        read(SHEET | {"Photo": cell}, images=images).products[0].image.replace("\\", "/")
        == expected
    )


def test_any_export_is_read_once_its_columns_and_words_are_named(read):
    row = {
        "Kod": "a",
        "Zdjęcie": "a.jpg",
        "Cena": "40 zł",
        "Stan": "tak",
        "Price": "7",
        "Typ": "photo",
    }
    rows = row, row | {"Kod": "b", "Stan": "nie"}
    with pytest.raises(
        OccasionError, match="headings are: 'Kod', 'Zdjęcie'.*--column FIELD=HEADING"
    ):
        read(*rows)
    columns = ["id=kod", "photo=Zdjęcie", "price=Cena", "published=Stan"]
    feed = read(*rows, columns=columns, values=["published:tak=yes", "published:nie=no"])
    assert get_attributes(feed, "price", "column_price") == ("40 zł", "7")
    assert feed.columns == {"id": "Kod", "image": "Zdjęcie", "price": "Cena", "published": "Stan"}
    with pytest.raises(OccasionError, match="'Koszt', which was named for price"):
        read(*rows, columns=[*columns, "price=Koszt"])
    assert "marks no drafts" not in str(feed.messages)
    feed = read(SHEET, columns=["price="])
    assert get_attributes(feed, "price") is None and "marks no drafts" in feed.messages[0]


def test_an_options_name_and_values_can_be_mapped(read):
    row = SHOPIFY | {"Option1 Name": "Numero", "Option1 Value": "Mediano"}
    assert get_attributes(read(row, values=["option:numero=size", "size:mediano=M"]), "size") == "M"


@pytest.mark.parametrize(
    "columns, values, message",
    [
        (["price"], [], "FIELD=HEADING"),
        (["cost=x"], [], "no field 'cost'"),
        ([], ["stock=no"], "FIELD:WORD=MEANING"),
        *(
            ([], [f"{field}:x=maybe"], "not 'maybe'")
            for field in ("published", "hidden", "stock", "sale_price", "sale_until")
        ),
    ],
)
def test_a_malformed_mapping_is_an_error(columns, values, message):
    with pytest.raises(OccasionError, match=message):
        FeedMapping.parse_options(columns, values)


def test_a_newer_mapping_overrides_and_extends_the_remembered_one():
    old = FeedMapping.parse_options(["id=A", "price=B"], ["stock:x=no", "stock:y=no"])
    merged = old.merge(FeedMapping.parse_options(["id=C"], ["stock:x=yes"]))
    assert FeedMapping.model_validate_json(merged.model_dump_json()) == FeedMapping(
        columns={"id": "C", "price": "B"}, values={"stock": {"x": "yes", "y": "no"}}
    )


def test_metas_template_is_read_below_its_comment_row(read):
    rows = [
        META | {"id": size, "item_group_id": "g", "title": f"Tee - {size}", "size": size}
        for size in "SM"
    ]
    feed = read(",".join(["# Required"] * 7) + "\n" + format_csv(*rows))
    assert (feed.format, feed.products[0].statement.categories) == ("Meta", ("top",))
    assert get_attributes(feed, "title", "size") == ("Tee", "S|M")


def test_the_first_of_googles_repeated_elements_counts_but_a_second_price_column_is_an_error(read):
    xml = '<feed xmlns:g="http://base.google.com/ns/1.0"><entry><id>urn:1</id><g:id>a</g:id>'
    xml += "<title>T</title><g:image_link>1.jpg</g:image_link><g:image_link>2.jpg</g:image_link>"
    content = gzip.compress(f"{xml}</entry></feed>".encode())
    for feed in (
        read(content, name="feed.xml.gz"),
        read("id,title,image_link,image_link,x,x\na,T,1.jpg,2.jpg,3,4\n"),
    ):
        assert list_ids(feed) == ["a"] and feed.products[0].image.endswith("1.jpg")
    with pytest.raises(OccasionError, match="truncated gzip"):
        read(content[:-9], name="feed.xml.gz")
    with pytest.raises(OccasionError, match="two columns named 'price'"):
        read("photo,Price,price\na.jpg,1,2\n")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_feed_over_the_size_limit_is_refused(read, monkeypatch, compress):
    content = format_csv(SHEET | {"Note": "x" * 1000}).encode()
    monkeypatch.setattr(source, "MAX_FEED_BYTES", len(content))
    assert read(compress(content)).products
    with pytest.raises(OccasionError, match="MiB, the limit for a feed"):
        read(compress(content + b"\n"))


def test_a_feed_over_the_row_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_COUNT", 1)
    assert read(SHEET).products
    with pytest.raises(OccasionError, match="more than 1 rows"):
        read(SHEET, SHEET)


@pytest.mark.parametrize("last_heading", ["Price", "Sale price", "Status", "Stock", "Name"])
def test_no_truncation_changes_a_price_or_offers_a_draft_or_a_sold_out_product(read, last_heading):
    cells = [
        ("129.00", "99.50", "active", "0"),
        ("129.00", "", "draft", "4"),
        ("1,250.75", "", "active", "12"),
    ]
    headings = ("Price", "Sale price", "Status", "Stock")
    rows = [
        SHEET | {"SKU": f"p{index}", "Name": "Shirt"} | dict(zip(headings, row, strict=True))
        for index, row in enumerate(cells)
    ]
    for row in rows:
        row[last_heading] = row.pop(last_heading)
    text = format_csv(*rows)

    def list_offers(feed):
        return {
            (p.id, p.attributes.get("price"), p.attributes.get("in_stock")) for p in feed.products
        }

    complete = read(text)
    previous = create_listing(complete)
    assert list_offers(read(text.rstrip(), previous=previous)) == list_offers(complete)
    for length in range(len(text)):
        try:
            feed = read(text[:length], previous=previous)
        except OccasionError:
            continue
        assert list_offers(feed) <= list_offers(complete), text[:length]


def test_a_first_import_compares_an_unterminated_last_cell_with_the_rows_above(read):
    rows = [SHEET | {"SKU": name, "Price": "129.00"} for name in "abc"]
    drafts = format_csv(*(row | {"Status": "draft"} for row in rows))
    assert len(read(format_csv(*rows).rstrip()).products) == 3
    for text in (format_csv(*rows)[:-6], format_csv(*rows)[:-7], drafts[:-6], drafts[:-12]):
        with pytest.raises(OccasionError, match="row 4: the last row .* cut short"):
            read(text)


def test_ordinary_files_without_a_final_line_break_are_read(read):
    previous = create_listing(read(SHEET))
    assert get_attributes(read("SKU,Photo,Price\na,a.jpg,35", previous=previous), "price") == "35"
    assert len(read("SKU,Photo,Status\na,a.jpg,\nb,b.jpg,sold\nc,c.jpg,").products) == 2
    assert len(read("SKU,Photo,Price\na,a.jpg,9.99\nb,b.jpg,20\nc,c.jpg,30").products) == 3
    variants = format_csv(SHOPIFY | {"Status": "active"}, {"Handle": "a", "Variant Price": "9"})
    assert get_attributes(read(variants.rstrip()), "price") == "9"


def test_a_short_last_row_is_an_error_unless_other_rows_omit_empty_cells_too(read):
    assert len(read("SKU,Photo,Price\na,a.jpg\nb,b.jpg\n").products) == 2
    for text in ("a,a.jpg,4\nb,b.jpg\n", "a,a.jpg\nb,b.jpg"):
        with pytest.raises(OccasionError, match="row 3: the last row is cut short"):
            read("SKU,Photo,Price\n" + text)


@pytest.mark.parametrize("heading", ["Size", "Colour", "Variant SKU", "Option 1 value"])
def test_a_sheets_rows_with_one_id_are_variants_if_a_variant_column_differs(read, heading):
    feed = read(SHEET | {"Name": "Shirt", heading: "x"}, SHEET | {"Price": "30", heading: "y"})
    assert get_attributes(feed, "title", "price") == ("Shirt", "30") and not feed.withheld


def test_a_shopify_row_is_a_variant_unless_it_only_adds_a_photo(read):
    first = SHOPIFY | {"Option1 Name": "Size", "Option1 Value": "S", "Variant Inventory Qty": "0"}
    rows = [{"Handle": "a", "Image Src": "b.jpg"}, first]
    assert get_attributes(read(*rows), "in_stock", "size") == ("no", "S")
    assert get_attributes(read(*rows, {"Handle": "a", "Option1 Value": "M"}), "size") == "M"


def test_xml_with_a_default_namespace_and_atom_links_is_read(read):
    entry = (
        '<entry><id>a</id><image_link>a.jpg</image_link><link href="https://a.example"/></entry>'
    )
    xml = f'<feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>'
    assert get_attributes(read(xml, name="feed.atom"), "link") == "https://a.example"
    with pytest.raises(OccasionError, match="not valid XML"):
        read(xml[:-3], name="feed.atom")


def test_an_unterminated_last_cell_is_compared_with_the_products_previous_variants(read):
    text = "SKU,Photo,Size,Stock,Price\na,a.jpg,S,1,30\na,a.jpg,M,1,299\n"
    with pytest.raises(OccasionError, match="seems cut short in the column 'Price'"):
        read(text[:-2], previous=create_listing(read(text)))
    text = "SKU,Photo,Size,Status\na,a.jpg,S,active\na,a.jpg,M,draft\n"
    with pytest.raises(OccasionError, match="seems cut short in the column 'Status'"):
        read(text[:-6], previous=create_listing(read(text)))
    text = "SKU,Photo,Price,Stock\na,a.jpg,30,\n"
    assert read(text[:-1].replace("30", "25"), previous=create_listing(read(text))).products


def test_shopifys_variant_images_split_a_product_by_colour(read):
    red = SHOPIFY | {"Option1 Name": "Color", "Option1 Value": "Red", "Variant Image": "r.jpg"}
    feed = read(red, {"Handle": "a", "Option1 Value": "Blue", "Variant Image": "é.jpg"})
    assert [(p.id, p.image[-5:]) for p in feed.products] == [
        ("a-red", "r.jpg"),
        ("a-blue", "é.jpg"),
    ]


def test_a_variation_inherits_its_parents_price_and_colour(read):
    parent = WOO | {"Name": "Pumps", "Attribute 1 name": "Colour", "Attribute 1 value(s)": "Red"}
    feed = read(parent, {"ID": "2", "Parent": "a"})
    assert get_attributes(feed, "price", "colour") == ("40", "Red")
    assert (feed.products[0].statement.suggested, feed.products[0].line) == (("shoes",), 2)


def test_a_sheets_text_keeps_its_angle_brackets_unless_it_is_html(read):
    feed = read(SHEET | {"Name": "<new> shirt", "Description": "Fits <M>"})
    assert get_attributes(feed, "title", "description") == ("<new> shirt", "Fits <M>")
    assert get_attributes(read(SHEET | {"Description": "<p>Soft</p>"}), "description") == "Soft"


# For each file, the products that it must give, and attributes that they must have.
CASES = {
    "shopify.csv": {"poplin-shirt": {"size": "S|L"}, "wool-trousers": {}},
    "google.tsv": {
        "PS": {"department": "men", "size": "S"},
        "CP": {"price": "49.00 EUR"},
        "KB": {"age_group": "kids"},
    },
    "woocommerce.csv": {"ps": {"size": "S|L", "price": "35"}, "tb": {}},
    "own-sheet.csv": {
        "a1": {"category": "top"},
        "a2": {"category": "bottom"},
        "a3": {"category": "shoes"},
        "a4": {"category": "outerwear", "price": None},
    },
    "feeds/shopify-metafields.csv": {
        "oxford": {"price": "30.00", "size": "M", "brand": "Acme", "skus": "1001|1002|1003"},
        "mini": {"age_group": "kids", "colour": "black"},
        "lodge": {"category": "bottom", "size": "Medium"},
    },
    "feeds/shopify-tags.csv": dict.fromkeys(
        ["dress", "tee", "jeans"], {"age_group": None, "department": "women"}
    )
    | dict.fromkeys(["blazer", "bag", "pumps"], {"age_group": None, "department": None}),
    "feeds/shopify-no-stock.csv": {"oxford": {"in_stock": None}},
    "feeds/shopify-es-pt.csv": {
        "camisa": {"size": "P|G"},
        "pantalon": {"size": "36|38"},
        "saco": {"age_group": "kids"},
    },
    "feeds/shopify-swimwear.csv": {
        "nora-top": {"wear": "swimwear"},
        "trousers": {"wear": None},
        "pumps": {},
    },
    "feeds/shopify-not-clothes.csv": {"shirt": {}},
    "feeds/magento.csv": {
        "expired-sale": {"price": "80"},
        "unmanaged": {"in_stock": "yes", "material": "Leather"},
        "blazer": {"image": "blazer.jpg"},
        "pumps": {"in_stock": "no"},
    },
    "feeds/woocommerce-en-gb.csv": {"pumps": {"size": "38.5|40"}, "5": {}},
    "feeds/woocommerce-fr.csv": {
        "chemise": {"size": "S", "price": "39,90"},
        "escarpins": {"in_stock": "no"},
    },
    "feeds/google.tsv": {
        "numeric": {"shop_category": "Pants"},
        "shadowed": {"category": "outerwear"},
        "bra": {"wear": "underwear"},
    },
    "feeds/medusa.csv": {"p1": {"size": "S|M", "price": "40"}},
    "feeds/prestashop.csv": {"1": {"title": "Office shirt", "price": "40", "image": "shirt.jpg"}},
    "feeds/wardrobe-camelcase.csv": {"w1": {}, "w2": {}, "w3": {}},
    "feeds/sheet-stock.csv": {
        f"a{number}": {"in_stock": "no"} for number in (1, 2, 3, 4, 5, 10, 11)
    },
    "feeds/zero-sale.csv": {"a1": {"price": "120"}, "a2": {"price": "80"}, "a3": {"price": "200"}},
    "feeds/same-sku.csv": {"a1": {"price": "10"}, "a2": {}},
    "feeds/bad-url.csv": {"shirt": {}},
    "feeds/magento-no-sku.csv": {"c": {}},
    "feeds/two-names.csv": {"a1": {"title": "Silk shirt", "name": None, "url": None}},
    "feeds/private.csv": {"a1": {"internal": "no"}, "a2": {}, "a3": {}, "a4": {"internal": "yes"}},
    "feeds/kids.csv": dict.fromkeys(["k1", "k2", "k3"], {"age_group": "kids"})
    | {"a1": {"age_group": None}},
    "feeds/woo-pending.csv": {"S1": {}},
    "feeds/woo-escapes.csv": {
        "P1": {"title": "Court shoe & strap", "size": "38.5|40"},
        "B1": {"shop_category": "Coats & Jackets"},
    },
    "feeds/magento-grouped.csv": {"S1": {"size": "M", "price": "42.00"}},
    "feeds/shopify-size-words.csv": {"poplin-shirt": {"size": "Small|Medium"}, "oxford-shirt": {}},
    "feeds/shopify-type-hides-category.csv": {
        "nino": {"category": "top", "age_group": "kids", "brand": "Northmill"}
    },
    "feeds/shopify-not-online.csv": {"shirt": {"description": "Soft."}},
    "feeds/shopify-long-body.csv": {"shirt": {}},
    "feeds/google-repeat-column.tsv": {"S1": {}},
    "feeds/google.xml.gz": {"S1": {}},
    "feeds/google-two-image-links.xml": {"S1": {"image": "shirt.jpg"}},
    "feeds/google-category-number.tsv": {
        "S1": {"category": "top"},
        "P1": {"category": "shoes"},
        "K1": {"age_group": "kids"},
    },
}
CASE_COLUMNS = {
    "feeds/medusa.csv": {"image": "Product Thumbnail", "price": "Variant Price EUR"},
    "feeds/prestashop.csv": {"image": "Image URLs (x,y,z...)", "price": "Price tax excluded"},
}


@pytest.mark.parametrize("name", CASES)
def test_each_sample_export_gives_its_documented_products(real_data, name):
    mapping = FeedMapping.create(CASE_COLUMNS.get(name))
    feed = read_feed(real_data / "cases" / name, CATEGORIES, mapping=mapping)
    assert list_ids(feed) == list(CASES[name])
    assert len(feed.withheld) == name.endswith(("same-sku.csv", "bad-url.csv", "no-sku.csv"))
    for product in feed.products:
        actual = product.attributes | {"category": "|".join(product.statement.categories)}
        actual["image"] = product.image.replace("\\", "/").rpartition("/")[2]
        expected = CASES[name][product.id]
        assert {key: actual.get(key) for key in expected} == expected
