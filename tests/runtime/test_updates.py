"""`index` never loses products or pictures, and never keeps a draft on sale."""

import copy
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import pytest
from conftest import ROOT, get_probabilities, run_cli
from PIL import Image, ImageDraw

from occasion import Catalog, OccasionError
from occasion.runtime.catalog import store
from occasion.runtime.outfit.encoded import NO_GARMENT
from occasion.runtime.outfit.encoding import PhotoEncoder
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.support.files import lock_file

NAMES = ["shirt", "trousers", "pumps", "blazer", "bag"]
CATEGORIES = ["Tops", "Bottoms", "Shoes", "Coats", "Bags"]
HEADER = "SKU,Photo,Category,Price,Status"
ROWS = [f"{n},{n}.jpg,{category},10,active" for n, category in zip(NAMES, CATEGORIES, strict=True)]


class Shop:
    """Five photos, a feed and a catalogue, updated through the command."""

    def __init__(self, scorer, directory):
        self.scorer = scorer
        self.photos = shutil.copytree(ROOT / "examples" / "images", directory / "photos")
        self.feed = self.photos / "feed.csv"
        self.path = directory / "catalog"
        self.backup = directory / "catalog.previous"

    def run_index(self, rows=ROWS, *options, header=HEADER, code=0):
        self.feed.write_text("\n".join([header, *rows, ""]))
        return run_cli("index", self.feed, "--out", self.path, *options, code=code)

    def load_catalog(self):
        return Catalog.load(self.scorer, self.path)

    def read_pictures(self):
        contents = store.read_contents(self.path)
        pictures = map(contents.pictures.get, contents.listing.digests)
        return dict(zip(contents.listing.ids, pictures, strict=True))


@pytest.fixture
def indexed(scorer, tmp_path):
    shop = Shop(scorer, tmp_path)
    shop.feed.write_text("\n".join([HEADER, *ROWS, ""]))
    Catalog.build(scorer, shop.feed).save(shop.path)
    return shop


def test_removing_over_a_fifth_needs_allow_removal_and_keeps_a_backup(indexed):
    stored = indexed.path.read_bytes()
    message = indexed.run_index(ROWS[:3], code=1).stderr
    assert "2 of the catalogue's 5" in message and "--allow-removal" in message
    assert indexed.path.read_bytes() == stored and not indexed.backup.exists()
    assert "2 removed" in indexed.run_index(ROWS[:3], "--allow-removal").stdout
    assert indexed.backup.read_bytes() == stored
    assert "1 removed" in indexed.run_index(ROWS[:2]).stdout


@pytest.mark.parametrize(("remaining", "is_refused"), [(8, False), (7, True)])
def test_the_removal_limit_is_a_fifth(remaining, is_refused, indexed):
    rows = [f"copy-{row}" for row in ROWS] + ROWS
    indexed.run_index(rows)
    indexed.run_index(rows[:remaining], code=int(is_refused))


def test_a_wrong_directory_removes_nothing(indexed, tmp_path):
    (tmp_path / "other").mkdir()
    for _ in ("empty", "with another photo"):
        run_cli("index", tmp_path / "other", "--out", indexed.path, code=1)
        shutil.copy(indexed.photos / "bag.jpg", tmp_path / "other" / "tote.jpg")
    assert list(indexed.load_catalog()) == NAMES


def test_a_feed_of_drafts_alone_empties_the_catalogue_until_they_return(indexed):
    done = indexed.run_index([row.replace("active", "draft") for row in ROWS], code=3)
    assert "0 items" in done.stdout and "catalog.previous" in done.stderr
    catalog = indexed.load_catalog().for_shoppers("price<50")
    assert len(catalog) == 0 and catalog.search("red shirt", "work") == []
    assert catalog.search(indexed.photos / "bag.jpg") == []
    with pytest.raises(OccasionError):
        catalog.complete([], "work")
    assert "5 items" in indexed.run_index().stdout


def test_an_unknown_value_withholds_the_product_until_it_is_mapped(indexed):
    rows = [ROWS[0].replace("active", "flurb"), *ROWS[1:]]
    message = indexed.run_index(rows, code=3).stderr
    assert all(text in message for text in ("row 2", "Status", "flurb"))
    assert list(indexed.load_catalog()) == NAMES[1:]
    indexed.run_index(rows, "--value", "status:flurb=yes")
    assert "5 items" in indexed.run_index(rows).stdout


def test_the_catalogue_remembers_columns_and_images_after_a_move(scorer, tmp_path):
    shutil.copytree(ROOT / "examples" / "images", tmp_path / "old" / "photos")
    (feed := tmp_path / "feed.csv").write_text("Nro,Kuva,Summa\na,shirt.jpg,12\n")
    options = ["--column=id=Nro", "--column=image=Kuva", "--column=price=Summa"]
    options += ["--images", tmp_path / "old/photos"]
    assert "price=Summa" in run_cli("index", feed, "--out", tmp_path / "old/c", *options).stderr
    path = (tmp_path / "old").rename(tmp_path / "new") / "c"
    feed.write_text("Nro,Kuva,Summa\na,shirt.jpg,14\nb,bag.jpg,9\n")
    assert "2 items" in run_cli("index", feed, "--out", path).stdout
    assert Catalog.load(scorer, path)["a"].attributes["price"] == "14"
    assert "2 kept" in run_cli("index", feed, "--out", path, "--images", "", code=3).stdout


def draw_placeholder():
    image = Image.new("RGB", (400, 400), "#eeeeee")
    ImageDraw.Draw(image).text((200, 200), "Image coming soon", "gray", anchor="mm", font_size=36)
    return image


@pytest.mark.parametrize("fault", ["empty cell", "blank", "no garment", "one photo for all"])
def test_a_known_product_keeps_its_picture_and_gets_its_new_price(fault, indexed):
    pictures = indexed.read_pictures()
    probabilities = get_probabilities(indexed.load_catalog().score(NAMES))
    rows = [row.replace(",10,", ",12,") for row in ROWS]
    if fault == "empty cell":
        rows[0] = rows[0].replace("shirt.jpg", "")
    elif fault == "blank":
        Image.new("P", (1, 1)).save(indexed.photos / "shirt.jpg", "GIF")
    elif fault == "no garment":
        draw_placeholder().save(indexed.photos / "shirt.jpg")
    else:
        placeholder = Image.open(indexed.photos / "bag.jpg").reduce(2)
        for name in NAMES:
            placeholder.save(indexed.photos / f"{name}.jpg")
    for _ in range(2):
        assert "Kept its picture" in indexed.run_index(rows, code=3).stderr
    catalog = indexed.load_catalog()
    assert indexed.read_pictures() == pictures and catalog["shirt"].attributes["price"] == "12"
    assert get_probabilities(catalog.score(NAMES)) == probabilities


def test_a_placeholder_that_resembles_a_person_is_still_refused(indexed, monkeypatch):
    monkeypatch.setattr(OutfitScorer, "shows_person", lambda _, encoded: ~encoded.worn)
    encode = PhotoEncoder.encode

    def encode_without_garments(*arguments):
        encoded = encode(*arguments)
        encoded.categories[:] = NO_GARMENT
        return encoded

    monkeypatch.setattr(PhotoEncoder, "encode", encode_without_garments)
    draw_placeholder().save(indexed.photos / "shirt.jpg")
    assert "placeholder" in indexed.run_index(code=3).stderr


def test_a_recompressed_photo_is_no_placeholder_even_if_no_garment_is_seen(indexed):
    draw_placeholder().save(indexed.photos / "shirt.jpg", quality=95)
    assert "1 encoded" in indexed.run_index(ROWS, "--allow-removal").stdout
    draw_placeholder().save(indexed.photos / "shirt.jpg", quality=80)
    assert "1 encoded" in indexed.run_index().stdout


def test_a_clear_photo_of_any_garment_replaces_a_products_photo(indexed):
    Image.open(indexed.photos / "pumps.jpg").reduce(2).save(indexed.photos / "shirt.jpg")
    assert "1 encoded" in indexed.run_index().stdout


def test_allow_removal_accepts_a_photo_that_products_now_share(indexed):
    indexed.run_index([f"{name},bag.jpg,Bags,10,active" for name in NAMES], "--allow-removal")
    assert len(set(indexed.read_pictures().values())) == 1


@pytest.mark.parametrize("leftover", [".DS_Store", "Thumbs.db", "NOT_MOUNTED.txt"])
def test_a_mount_point_with_no_photos_keeps_its_products(leftover, indexed, tmp_path):
    share = shutil.copytree(
        ROOT / "examples" / "images", indexed.photos / "share" / "spring"
    ).parent
    command = ["index", indexed.photos, "--out", indexed.path]
    run_cli(*command)
    shutil.rmtree(share / "spring")
    (share / leftover).write_text("x")
    assert "10 items" in run_cli(*command, code=3).stdout
    shutil.rmtree(share)
    assert "5 removed" in run_cli(*command, "--allow-removal").stdout


@pytest.mark.parametrize("is_windows", [False, True])
def test_a_loaded_catalogue_keeps_its_pictures_when_its_file_is_replaced(
    is_windows, indexed, monkeypatch
):
    monkeypatch.setattr(store, "_OPEN_FILES_ARE_LOCKED", is_windows)
    pictures, catalog = indexed.read_pictures(), indexed.load_catalog()
    indexed.run_index(ROWS[:1], "--allow-removal")
    shutil.rmtree(indexed.photos)
    catalog.save(indexed.path)
    assert indexed.read_pictures() == pictures


@pytest.mark.parametrize(
    "damage", ["DELETE FROM pictures", "UPDATE pictures SET jpeg = zeroblob(length(jpeg))"]
)
def test_index_repairs_missing_and_damaged_pictures(damage, indexed):
    pictures = indexed.read_pictures()
    with closing(sqlite3.connect(indexed.path)) as database, database:
        database.execute(f"{damage} WHERE rowid < 3")
    assert "2 encoded, 3 unchanged" in indexed.run_index().stdout
    assert indexed.read_pictures() == pictures


def test_rebuild_encodes_unchanged_photos_too(indexed):
    assert "5 encoded, 0 unchanged" in indexed.run_index(ROWS, "--rebuild").stdout


def test_a_parents_sku_is_an_id_for_its_colours(scorer, tmp_path):
    (feed := tmp_path / "feed.csv").write_text(
        "id,item_group_id,title,color,image_link,availability\n"
        "MH01-B,MH01,Top,Black,blazer.jpg,out_of_stock\nMH01-W,MH01,Top,White,shirt.jpg,in_stock\n"
    )
    catalog = Catalog.build(scorer, feed, ROOT / "examples" / "images")
    assert catalog["MH01"].id == catalog["MH01-W"].id == "MH01-white"
    assert catalog.for_shoppers("colour=black")["MH01"].id == "MH01-black"


def test_a_second_index_waits_for_the_lock_and_reads_the_first_ones_result(indexed, scorer):
    command = [sys.executable, "-m", "occasion", "index", indexed.feed, "--out", indexed.path]
    with lock_file(indexed.path):
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert "Waiting" in process.stderr.readline()
        (indexed.photos / "one.csv").write_text(f"{HEADER}\n{ROWS[0]}\n")
        Catalog.build(scorer, indexed.photos / "one.csv").save(indexed.path)
    assert "4 encoded, 1 unchanged" in process.communicate(timeout=300)[0]


def test_the_uri_of_a_windows_share_has_no_authority():
    share, drive = PureWindowsPath(r"\\nas\shop\a #1?"), PureWindowsPath(r"C:\shop\é")
    assert store.format_sqlite_uri(share) == "file:////nas/shop/a%20%231%3F"
    assert store.format_sqlite_uri(drive) == "file:///C:/shop/%C3%A9"


def test_a_directory_includes_photos_by_content_and_counts_the_other_files(scorer, tmp_path):
    shirt = Image.open(ROOT / "examples" / "images" / "shirt.jpg")
    (photos := tmp_path / "photos").mkdir()
    formats = {"a.HIF": "HEIF", "b.DNG": "JPEG", "c": "PNG", "d.jpg": "JPEG"}
    formats |= {"d.jpg.bak": "JPEG", "raw.DNG": "TIFF", "notes.pdf": "PDF"}
    for name, image_format in formats.items():
        shirt.reduce(2).save(photos / name, image_format)
    done = run_cli("index", photos, "--out", tmp_path / "catalog")
    assert list(Catalog.load(scorer, tmp_path / "catalog")) == ["a", "b", "c", "d"]
    assert "Passed over 3 files" in done.stderr


def generate_feed(layout, rng):
    """Six products in random order, two of them drafts. Each has one price, in two sizes."""
    statuses = rng.sample(["active"] * 4 + ["draft"] * 2, 6)
    header, *templates = layout
    lines = [header]
    for number, status in enumerate(statuses):
        fields = {"id": f"p{number}", "photo": f"{rng.choice(NAMES)}.jpg", "status": status}
        fields |= {"price": f"{rng.randrange(100, 999)}.50", "sale": f"{rng.randrange(10, 99)}.25"}
        fields["published"] = {"active": "1", "draft": "-1"}[status]
        lines += [template.format(**fields) for template in templates]
    return "\n".join([*lines, ""]).encode()


LAYOUTS = {
    "price last": ["SKU,Photo,Status,Price", "{id},{photo},{status},{price}"],
    "status last": ["SKU,Photo,Price,Status", "{id},{photo},{price},{status}"],
    "quoted": ['"SKU";"Photo";"Status";"Price"', '"{id}";"{photo}";"{status}";"{price}"'],
    "shopify": [
        "Handle,Title,Option1 Name,Option1 Value,Variant Price,Image Src,Status",
        "{id},Né {id},Size,S,{price},{photo},{status}",
        "{id},,,M,{price},,",
    ],
    "sale price last": [
        "ID,Type,SKU,Name,Published,Images,In stock?,Regular price,Sale price",
        ",simple,{id},{id},{published},{photo},1,{price},{sale}",
    ],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_truncation_changes_a_price_publishes_a_draft_or_exceeds_the_limit(
    layout, seed, scorer, tmp_path
):
    content = generate_feed(LAYOUTS[layout], random.Random(seed))
    (feed := tmp_path / "feed.csv").write_bytes(content)
    complete = Catalog.build(scorer, feed, ROOT / "examples" / "images")
    prices = {(item_id, complete[item_id].attributes["price"]) for item_id in complete}
    assert len(prices) == 4
    accepted_count = 0
    for length in range(len(content) + 1):
        feed.write_bytes(content[:length])
        catalog = copy.copy(complete)
        try:
            catalog.update(feed)
        except OccasionError:
            continue
        accepted_count += 1
        remaining = {(item_id, catalog[item_id].attributes.get("price")) for item_id in catalog}
        assert remaining <= prices and len(remaining) >= 3, content[:length]
    assert accepted_count >= 2  # The complete feed passes, with and without its last newline.
