"""Shops' exports, as their systems write them."""

import shutil

import pytest
from conftest import ROOT, run_cli

from occasion import Catalog, OccasionError

SHOPIFY = """\
Handle,Title,Body (HTML),Type,Published,Option1 Name,Option1 Value,Variant SKU,\
Variant Inventory Qty,Variant Price,Image Src,Google Shopping / Gender,Cost per item,Status
oxford,Oxford Shirt,<p>Soft &amp; new</p>,Shirts,TRUE,Size,S,O-S,3,30.00,shirt.jpg,male,7.77,active
oxford,,,,,,M,O-M,0,30.00,bag.jpg,,7.77,
oxford,,,,,,XL,O-XL,1,34.00,,,7.77,
navy,Navy Blazer,,Jackets,FALSE,Title,Default Title,N,2,99.00,blazer.jpg,male,7.77,draft
"""
GOOGLE_ROWS = [
    {"id": f"O-{size}", "item_group_id": "oxford", "title": "Oxford Shirt", "size": size}
    | {"image_link": "shirt.jpg", "price": f"{price} EUR", "availability": f"{stock}_stock"}
    | {"gender": "male", "product_type": "Men > Shirts", "cost_of_goods_sold": "7.77 EUR"}
    for size, price, stock in (("S", "30.00", "in"), ("M", "30.00", "out_of"), ("XL", "34", "in"))
]
GOOGLE_TSV = "\n".join("\t".join(row) for row in [GOOGLE_ROWS[0], *map(dict.values, GOOGLE_ROWS)])
GOOGLE_XML = (
    '<?xml version="1.0"?><rss xmlns:g="http://base.google.com/ns/1.0" version="2.0"><channel>'
    + "".join(
        "<item>" + "".join(f"<g:{key}>{cell}</g:{key}>" for key, cell in row.items()) + "</item>"
        for row in GOOGLE_ROWS
    )
    + "</channel></rss>"
)
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Images,Parent,\
Attribute 1 name,Attribute 1 value(s),Meta: cost
1,variable,oxford,Oxford Shirt,1,1,,Men > Shirts,"shirt.jpg, bag.jpg",,Size,"S, M, XL",7.77
2,variation,o-s,Oxford Shirt - S,1,1,30,,,oxford,Size,S,7.77
3,variation,o-m,Oxford Shirt - M,1,0,30,,,id:1,Size,M,7.77
4,variation,o-xl,Oxford Shirt - XL,1,1,34,,,oxford,Size,XL,7.77
5,simple,navy,Navy Blazer,-1,1,99,Men > Jackets,blazer.jpg,,,,7.77
"""
MAGENTO = """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price,base_image,\
additional_attributes,qty,is_in_stock,configurable_variations,cost
o-s,,simple,,Oxford Shirt-S,1,Not Visible Individually,30,/shirt.jpg,size=S,3,1,,7.77
o-m,,simple,,Oxford Shirt-M,1,Not Visible Individually,30,/shirt.jpg,size=M,0,0,,7.77
o-xl,,simple,,Oxford Shirt-XL,1,Not Visible Individually,34,/shirt.jpg,size=XL,1,1,,7.77
oxford,,configurable,Default Category/Men/Shirts,Oxford Shirt,1,"Catalog, Search",,/shirt.jpg,,0,1,\
"sku=o-s,size=S|sku=o-m,size=M|sku=o-xl,size=XL",7.77
oxford,de,configurable,,Oxfordhemd,,,,,,,,,
"""
FEEDS = {
    "shopify.csv": SHOPIFY,
    "google.tsv": GOOGLE_TSV,
    "google.xml": GOOGLE_XML,
    "woocommerce.csv": WOOCOMMERCE,
    "magento.csv": MAGENTO,
}


@pytest.fixture
def build(scorer, tmp_path):
    def build_catalog(name, text):
        (tmp_path / name).write_text(text.replace("http://127.0.0.1:8765/", ""), encoding="utf-8")
        return Catalog.build(scorer, tmp_path / name, ROOT / "examples" / "images")

    return build_catalog


def search_ids(catalog, where=None):
    return {match.id for match in catalog.search("plain", top=100, where=where)}


@pytest.mark.parametrize("name", FEEDS)
def test_variants_become_one_product_and_its_cost_stays_private(name, build):
    catalog = build(name, FEEDS[name])
    assert list(catalog) == ["oxford"] and not catalog.report.skipped
    shirt = catalog.for_shoppers()["oxford"]
    assert (shirt.category, shirt.department) == ("top", "men")
    assert (shirt.attributes["title"], shirt.attributes["size"]) == ("Oxford Shirt", "S|XL")
    assert "7.77" not in str(shirt.to_dict())
    assert search_ids(catalog, ["size=S", "price<31"]) == {"oxford"}
    assert not search_ids(catalog, ["size=XL", "price<31"]) and not search_ids(catalog, "size=M")
    assert search_ids(catalog, "shop_category=shirts") == {"oxford"}


def test_sold_out_products_and_childrens_wear_are_kept_but_not_offered(build):
    text = "SKU,Photo,Stock,Age group\na,shirt.jpg,2,\nb,blazer.jpg,0,\nc,bag.jpg,5,kids\n"
    catalog = build("sheet.csv", text)
    assert list(catalog) == ["a", "b", "c"] and search_ids(catalog) == {"a"}
    assert search_ids(catalog, "age_group=kids") == {"c"}


def test_the_owner_may_show_more_columns(build):
    catalog = build("sheet.csv", "SKU,Photo,Aisle,Supplier\na,shirt.jpg,4,Mill\n")
    assert catalog.for_shoppers(show=["Aisle"])["a"].attributes == {"aisle": "4"}
    with pytest.raises(OccasionError, match="no attribute 'supplier'"):
        search_ids(catalog.for_shoppers(), "supplier=Mill")


def test_index_draws_its_guesses_and_disputes(outfit, tmp_path):
    shutil.copytree(ROOT / "examples" / "images", tmp_path / "photos")
    (tmp_path / "feed.csv").write_text("SKU,Photo,Category\na,pumps.jpg,Tops\nb,bag.jpg,\n")
    options = ["--images", tmp_path / "photos", "--out", tmp_path / "shop"]
    stderr = run_cli("index", tmp_path / "feed.csv", *options).stderr
    assert (
        "a is top in the feed, and looks like shoes" in stderr
        and "category for 1 product," in stderr
    )
    assert (tmp_path / "shop.review.jpg").exists()


def test_filters_find_the_documented_products_of_the_sample_exports(build, real_data):
    def build_case(name):
        return build(name, (real_data / "cases" / name).read_text().replace("?view=back", ""))

    shopify = build_case("shopify.csv")
    assert len(shopify) == 2 and shopify["poplin-shirt"].attributes["size"] == "S|L"
    google = build_case("google.tsv")
    assert search_ids(google) == {"PS", "CP"} and search_ids(google, "price=49") == {"CP"}
    assert (google["PS"].department, google["PS"].attributes["size"]) == ("men", "S")
    woo = build_case("woocommerce.csv")
    assert len(woo) == 2 and search_ids(woo, "price=35") == {"ps"}
    assert woo["ps"].attributes["size"] == "S|L"
    own = build_case("own-sheet.csv")
    assert [own[item].category for item in own] == ["top", "bottom", "shoes", "outerwear"]
    assert search_ids(own, "size=M") == {"a1", "a3", "a4"} and search_ids(own, "price<50") == {"a1"}
    assert search_ids(own, "price>400") == {"a2", "a3"}
