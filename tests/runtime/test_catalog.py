import json
import os
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from conftest import ROOT, get_probabilities, run_cli
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from occasion import Catalog, OccasionError
from occasion.runtime.catalog.column import Column
from occasion.runtime.catalog.suggestions import NoLookError
from occasion.runtime.model.directory import Model


@pytest.fixture(scope="module")
def catalog(scorer, shop):
    return Catalog.build(scorer, shop / "items.csv")


def test_ids_score_like_their_photos_after_the_photos_are_gone(scorer, shop, tmp_path):
    directory = shutil.copytree(shop / "images", tmp_path / "photos")
    Catalog.build(scorer, directory).save(tmp_path / "catalog")
    ids = ["red-shirt", "navy-trousers", "black-pumps"]
    expected = scorer.score([directory / f"{name}.jpg" for name in ids])
    shutil.rmtree(directory)
    loaded = Catalog.load(scorer, tmp_path / "catalog")
    assert np.allclose(get_probabilities(loaded.score(ids)), get_probabilities(expected), atol=1e-3)
    assert loaded["red-shirt"].source == str(directory / "red-shirt.jpg")
    with pytest.raises(OccasionError, match="no item 'red-hat'"):
        loaded.score(["red-hat"])


def test_an_update_encodes_only_what_changed_and_skips_bad_photos(shop, tmp_path):
    directory = shutil.copytree(shop / "images", tmp_path / "photos")
    command = ["index", directory, "--out", tmp_path / "catalog"]
    assert "54 items: 54 encoded" in run_cli(*command).stdout
    os.utime(directory / "red-bag.jpg")
    Image.open(directory / "red-dress.jpg").rotate(3, fillcolor="white").save(
        directory / "red-dress.jpg"
    )
    (directory / "red-shorts.jpg").unlink()
    (directory / "broken.jpg").write_text("oops")
    Image.new("RGB", (99, 99), "white").save(directory / "wall.png")
    done = run_cli(*command)
    assert "53 items: 1 encoded, 52 unchanged, 1 removed, 2 skipped" in done.stdout
    assert "broken.jpg" in done.stderr and "wall.png" in done.stderr


def test_another_models_catalogue_is_encoded_again_from_its_own_pictures(
    scorer, shop, tmp_path, monkeypatch
):
    directory = shutil.copytree(shop, tmp_path / "shop")
    (catalog := Catalog.build(scorer, directory)).save(tmp_path / "catalog")
    stored = (tmp_path / "catalog").read_bytes()
    shutil.rmtree(directory)
    monkeypatch.setattr(Model, "compute_identity", lambda *_: "another")
    again = Catalog.load(scorer, tmp_path / "catalog")
    assert [again[item].attributes for item in again] == [catalog[i].attributes for i in catalog]
    assert again.search("red dress")[0].id == "red-dress"
    assert (tmp_path / "catalog").read_bytes() == stored


def test_index_never_overwrites_a_file_that_is_no_catalogue(shop, tmp_path):
    (tmp_path / "items.csv").write_text("mine")
    assert (
        "not a catalogue" in run_cli("index", shop, "--out", tmp_path / "items.csv", code=1).stderr
    )
    assert (tmp_path / "items.csv").read_text() == "mine"


@given(st.data())
def test_a_damaged_file_is_refused_or_reads_the_same(scorer, catalog, tmp_path_factory, data):
    catalog.save(path := tmp_path_factory.mktemp("damaged") / "catalog")
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(-len(content), 0))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        loaded = Catalog.load(scorer, path)
    except OccasionError as error:
        assert "damaged" in str(error)
    else:
        assert loaded.score(["red-bag", "red-dress"]) == catalog.score(["red-bag", "red-dress"])


@pytest.mark.parametrize("part", ["listing", "embeddings"])
def test_a_change_that_only_the_checksum_reveals_is_refused(part, scorer, catalog, tmp_path):
    catalog.save(path := tmp_path / "catalog")
    with closing(sqlite3.connect(path)) as database, database:
        (content,) = database.execute("SELECT content FROM parts WHERE name = ?", [part]).fetchone()
        changed = bytearray(content.replace(b"29.90", b"19.90"))
        changed[-4] ^= part == "embeddings"  # the lowest bit of a float32
        database.execute("UPDATE parts SET content = ? WHERE name = ?", [changed, part])
    with pytest.raises(OccasionError, match="damaged"):
        Catalog.load(scorer, path)


def test_a_file_that_is_truncated_is_refused(scorer, catalog, tmp_path):
    catalog.save(path := tmp_path / "catalog")
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(OccasionError, match="damaged"):
        Catalog.load(scorer, path)


@pytest.mark.parametrize("occasion", [None, *Model().manifest.occasions])
@pytest.mark.parametrize(
    "pieces, top",
    [
        ("", 8),
        ("shirt", 5),
        ("shorts pumps", 1),
        ("dress", 2),
        ("bag blazer", 3),
        ("dress trainers", 1),
    ],
)
def test_completed_outfits_are_wearable_and_different(catalog, pieces, occasion, top):
    given_ids = [f"red-{piece}" for piece in pieces.split()]
    try:
        looks = catalog.complete(given_ids, occasion, top)
    except NoLookError as error:
        assert given_ids or occasion
        assert re.search(
            f"no look that works|nothing in the category .* for .*{occasion}", str(error)
        )
        return
    assert (
        1 <= len({frozenset(item.id for item in look.items) for look in looks}) == len(looks) <= top
    )
    assert [look.score for look in looks] == sorted((look.score for look in looks), reverse=True)
    for look in looks:
        worn = Counter([*(item.category for item in look.items), *look.missing_categories])
        assert [item.id for item in look.items[: len(given_ids)]] == given_ids
        assert max(worn.values()) == worn["shoes"] == 1
        assert (worn["top"], worn["bottom"], worn["all-body"]) in ((1, 1, 0), (0, 0, 1))
        alone = catalog.score([item.id for item in look.items], occasion)
        assert look.result.verdict == "works" and not look.result.answer.startswith("No")
        assert look.score == pytest.approx(alone.score, abs=1e-3)


def test_filters_select_items_and_invalid_ones_raise(catalog, outfit):
    def find_colours(where):
        return {match.id.split("-")[0] for match in catalog.search("shirt", top=100, where=where)}

    assert find_colours({"Size": "l"}) == {"navy", "green", "pink"}
    assert find_colours({"size": ["S", "XL"], "price": [">=19.9", "<45"]}) == {"red"}
    assert find_colours({"price": 9.9}) == {"black"}
    looks = catalog.complete([outfit[3]], where={"size": "S"})
    assert all(item.attributes["size"] == "S|M" for look in looks for item in look.items[1:])
    for where, message in (
        ({"aisle": 4}, "no attribute 'aisle'"),
        ({"size": "<M"}, "not a plain number"),
        ({"category": "top"}, "category bottom or shoes that passes the filter"),
    ):
        with pytest.raises(OccasionError, match=message):
            catalog.complete(["red-shirt"], where=where)


def test_prices_are_parsed_in_any_notation_and_invalid_cells_pass_no_bound():
    same = ["1200.5", "1,200.50", "1.200,50 €", "1\xa0200,5", "$1'200.50", "1.2005E+03"]
    assert Column("price", [*same, "EUR 1200.50", "1200.50 USD"]).matches([">1200", "<1201"]).all()
    assert not Column("price", ["1.200.50", "N/A", ""]).matches([">0"]).any()
    assert Column("size", ["0/2", "00", "S, M"]).matches(["0", "m"]).tolist() == [True, False, True]


def test_swaps_work_improve_the_outfit_and_come_best_first(catalog):
    ids = ["beige-shirt", "pink-shorts", "beige-pumps"]
    swaps = catalog.swap(ids, "work", top=20)
    scores = [swap.score for swap in swaps]
    assert scores == sorted(scores, reverse=True) and scores[-1] > catalog.score(ids, "work").score
    assert swaps[0].remove.id == "pink-shorts" and "pink shorts" in swaps[0].why
    for swap in swaps:
        after = catalog.score([swap.add.id if i == swap.remove.id else i for i in ids], "work")
        assert after.verdict == "works" and after.score == pytest.approx(swap.score, abs=1e-3)
        assert swap.add.category == swap.remove.category


def test_no_piece_is_swapped_for_another_copy_of_its_own_photo(catalog, shop):
    for colour in ("black", "navy", "beige"):
        ids = [f"{colour}-{piece}" for piece in ("shirt", "trousers", "pumps", "bag")]
        copies = [Image.open(shop / f"images/{name}.jpg").reduce(2) for name in ids]
        assert not {swap.add.id for swap in catalog.swap(copies, "work", top=50)} & set(ids)


def test_search_by_words_and_by_photo(catalog, shop):
    assert catalog.search("Red dresses")[0].id == "red-dress"
    assert catalog.search(shop / "images/green-bag.jpg")[0].id == "green-bag"
    assert "zorbly" in catalog.search("zorbly navy trousers").notes[0].text


@pytest.mark.parametrize(
    "command",
    [
        ["complete", "red-shirt"],
        ["swap", "pink-shorts", "beige-pumps", "beige-shirt"],
        ["search", "red", "bag"],
    ],
)
def test_each_command_prints_and_draws(command, catalog, tmp_path):
    catalog.save(tmp_path / "catalog")
    options = [
        "--catalog",
        tmp_path / "catalog",
        "--where",
        "size=S|L",
        "--where",
        "price<99",
        "--top",
        1,
        "--for",
        "work",
    ]
    assert "-" in run_cli(*command, *options, "--save", tmp_path / "look.jpg").stdout
    assert Image.open(tmp_path / "look.jpg").format == "JPEG"
    assert (
        len(list(map(json.loads, run_cli(*command, *options, "--json").stdout.splitlines()))) == 1
    )


def test_products_with_unreadable_photos_stay_with_status_3(scorer, shop, tmp_path):
    directory = shutil.copytree(shop, tmp_path / "shop")
    command = ["index", directory, "--out", tmp_path / "catalog"]
    run_cli(*command)
    ids = ["red-shirt", "navy-trousers"]
    before = get_probabilities(Catalog.load(scorer, tmp_path / "catalog").score(ids))
    (directory / "images").rename(tmp_path / "away")
    (directory / "images").mkdir()
    (directory / "images/red-shirt.jpg").write_text("half copied")
    (directory / "items.csv").write_text(
        (directory / "items.csv").read_text().replace("29.90", "5")
    )
    assert "0 removed, 0 skipped, 54 kept" in run_cli(*command, code=3).stdout
    kept = Catalog.load(scorer, tmp_path / "catalog")
    assert (
        get_probabilities(kept.score(ids)) == before
        and kept["red-shirt"].attributes["price"] == "5"
    )
    shutil.rmtree(directory / "images")
    (tmp_path / "away").rename(directory / "images")
    assert "0 encoded, 54 unchanged" in run_cli(*command).stdout


def test_a_directory_keeps_the_products_of_an_unmounted_share(shop, outfit, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(outfit[0], tmp_path / "photos")
    shutil.copytree(shop / "images", tmp_path / "nas")
    (tmp_path / "photos/share").symlink_to(tmp_path / "nas")
    command = ["index", tmp_path / "photos", "--out", tmp_path / "catalog"]
    assert "55 items" in run_cli(*command).stdout
    shutil.rmtree(tmp_path / "nas")
    assert "55 items" in run_cli(*command, code=3).stdout
    (tmp_path / "nas").mkdir()
    assert "55 items" in run_cli(*command, code=3).stdout
    (tmp_path / "photos/share").unlink()
    assert "54 removed" in run_cli(*command, "--allow-removal").stdout


def test_numpy_integers_and_filters_as_text_are_accepted(catalog):
    expected = catalog.search("shirt", top=3, where={"size": "L"})
    assert catalog.search("shirt", top=np.int64(3), where="size=L") == expected
    with pytest.raises(OccasionError, match="should look like size=M"):
        catalog.search("shirt", where=5)


def test_the_feeds_category_overrides_the_models(scorer, outfit, tmp_path):
    (tmp_path / "items.csv").write_text(f"image,category\n{outfit[1]},top\n")
    assert scorer.score(outfit[1]).items[0].category == "outerwear"
    assert Catalog.build(scorer, tmp_path)["blazer"].category == "top"


def test_an_occasion_ranks_suitable_items_higher_in_a_search(catalog):
    def get_rank(item, occasion):
        return [match.id for match in catalog.search("navy", occasion, top=54)].index(item)

    assert get_rank("navy-pumps", "work") < get_rank("navy-pumps", "sport")
    assert get_rank("navy-shorts", "sport") < get_rank("navy-shorts", "work")


@pytest.fixture(scope="module")
def private_catalog(scorer, tmp_path_factory):
    (feed := tmp_path_factory.mktemp("private") / "feed.csv").write_text(
        "SKU,Photo,Title,Name,Link,URL,Stock,Age group,Internal\n"
        "a,shirt.jpg,Shirt,consignor,https://shop.example/a,https://mill.example,1,,no\n"
        "b,trousers.jpg,Trousers,,,,1,,no\n"
        "hidden,blazer.jpg,Embargoed blazer,,,,1,,yes\n"
        "child,pumps.jpg,Pumps,,,,1,kids,no\n"
        "sold,bag.jpg,Bag,,,,0,,no\n"
    )
    return Catalog.build(scorer, feed, ROOT / "examples" / "images")


def test_a_hidden_product_does_not_exist_for_shoppers(private_catalog):
    public = private_catalog.for_shoppers("internal=no")
    assert list(public) == ["a", "b", "child", "sold"] and "hidden" not in public
    for call in (
        lambda: public["hidden"],
        lambda: public.picture("hidden"),
        lambda: public.score(["a", "hidden"]),
        lambda: public.fill(["a"], ["hidden"]),
        lambda: public.complete(["hidden"]),
        lambda: public.get_advice(["a", "hidden"]),
    ):
        with pytest.raises(OccasionError, match="no item 'hidden'"):
            call()
    for query in ("embargoed", "embargoad"):
        assert [note.code for note in public.search(query).notes] == ["unknown-words", "no-match"]
    with pytest.raises(OccasionError, match="call for_shoppers again"):
        public.update(ROOT / "examples" / "images")
    assert public.picture("sold") == private_catalog.picture("sold")
    assert public["sold"].name == private_catalog["sold"].name


def test_shoppers_see_no_path_and_no_unmapped_column(private_catalog):
    served = json.dumps(private_catalog.for_shoppers().score(["a", "a", "b"]).to_dict())
    assert "repeated" in served and "shop.example" in served
    assert not any(text in served for text in ("examples", ".jpg", "consignor", "mill.example"))


@pytest.mark.parametrize(
    ("where", "expected"),
    [("internal=no", {"a", "b"}), ("age_group=kids", {"child"}), ("in_stock=no", {"sold"})],
)
def test_a_shoppers_filter_offers_what_is_otherwise_not_offered(where, expected, private_catalog):
    assert {match.id for match in private_catalog.for_shoppers(where).search("plain")} == expected
