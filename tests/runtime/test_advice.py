"""Advice, budgets, rules, recommendations and plans, on drawn garments."""

import csv
import json
from collections import Counter
from html.parser import HTMLParser
from itertools import product

import pytest
from conftest import parse_json_lines, run_cli
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from occasion import Catalog, NoLookError, OccasionError, Scorer
from occasion.runtime.support.table import write_table

COLOURS = ("black", "navy", "red", "green", "beige", "pink")
CATEGORIES = {
    **dict.fromkeys(("shirt", "t-shirt"), "top"),
    **dict.fromkeys(("trousers", "shorts"), "bottom"),
    **dict.fromkeys(("pumps", "trainers"), "shoes"),
    **{"dress": "all-body", "blazer": "outerwear", "bag": "bag"},
}
ALL_IDS = [f"{colour}-{garment}" for colour in COLOURS for garment in CATEGORIES]
MARKUP = '=1+1<script>alert("a")</script>'


def get_garment(item_id):
    return item_id.split("-", 1)[1]


def get_price(item_id):
    return 10 * COLOURS.index(item_id.split("-")[0]) + 9.9


def list_ids(look):
    return [item.id for item in look.items]


@pytest.fixture(scope="module")
def build(scorer, shop, tmp_path_factory):
    """Each keyword is a column, as a function of the id."""

    def build_catalog(ids=ALL_IDS, **columns):
        path = tmp_path_factory.mktemp("feed") / "items.csv"
        rows = [
            [item, str(shop / f"images/{item}.jpg"), CATEGORIES[get_garment(item)]]
            + [get_garment(item)]
            + [str(get_cell(item)) for get_cell in columns.values()]
            for item in ids
        ]
        write_table(path, ["id", "image", "category", "kind", *columns], rows)
        return Catalog.build(scorer, path)

    return build_catalog


@pytest.fixture(scope="module")
def wardrobe(build):
    return build()


@pytest.fixture(scope="module")
def catalog(build):
    return build(
        price=get_price,
        department=lambda item: "women",
        title=lambda item: MARKUP if item == "black-trousers" else "",
        supplier=lambda item: "secret mill",
    )


@pytest.fixture(scope="module")
def catalog_path(catalog, tmp_path_factory):
    catalog.save(path := tmp_path_factory.mktemp("catalog") / "catalog")
    return path


@pytest.fixture(scope="module")
def two_departments(build):
    def get_department(item):
        if get_garment(item) in ("dress", "pumps", "bag"):
            return "women"
        return "men" if item.startswith(("black", "navy", "beige")) else "women"

    return build(department=get_department)


@pytest.fixture(scope="module")
def separates(wardrobe):
    """The ids of a top, a bottom and shoes that work together."""
    return list_ids(wardrobe.complete(["navy-t-shirt"], top=1)[0])[:3]


def list_offered(advice):
    added = [item for look in advice.looks for item in look.items]
    return [*(swap.add for swap in advice.swaps), *advice.additions, *added]


@pytest.mark.parametrize("occasion", [None, "work", "sport", "party"])
@pytest.mark.parametrize(("colour", "department"), [("black", "men"), ("red", "women")])
def test_every_step_keeps_to_the_outfits_department(two_departments, colour, department, occasion):
    advice = two_departments.get_advice([f"{colour}-t-shirt", f"{colour}-trousers"], occasion)
    assert advice.department == department and not advice.notes
    assert {item.attributes["department"] for item in list_offered(advice)} <= {department}
    assert list_offered(advice) or advice.missing_categories


def test_an_unknown_department_is_reported_and_can_be_chosen(two_departments):
    outfit = ["black-shirt", "red-shorts"]  # one piece of each department
    advice = two_departments.get_advice(outfit, "work")
    assert advice.department is None and not list_offered(advice)
    assert [note.code for note in advice.notes] == ["unknown-department"]
    assert two_departments.swap(outfit, "work").notes == advice.notes
    chosen = two_departments.get_advice(outfit, "work", department="women")
    assert {item.attributes["department"] for item in list_offered(chosen)} == {"women"}


def test_worn_clothes_rarely_imply_the_opposite_department(two_departments, real_data):
    with (real_data / "people" / "photos.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "valid"]
    for department in ("men", "women"):
        photos = [row["photo"] for row in rows if row["department"] == department][:25]
        outfits = [two_departments.worn_in(real_data / "people" / photo) for photo in photos]
        counts = Counter(two_departments.get_advice(each, top=1).department for each in outfits)
        assert counts[department] >= 18 and counts[department] + counts[None] >= 24


def test_a_wardrobe_is_not_split_by_department(wardrobe):
    for department in ("men", "women"):
        (look,) = wardrobe.complete(["black-dress"], top=1, department=department)
        assert look.department is None and not look.missing_categories
    assert not wardrobe.get_advice(["black-shirt", "black-trousers"]).notes


@given(
    st.tuples(*[st.sampled_from(COLOURS)] * 3),
    st.sampled_from(
        list(product(("shirt", "t-shirt"), ("trousers", "shorts"), ("pumps", "trainers")))
    ),
    st.sampled_from(["work", "sport", "party", "casual", "business casual"]),
)
def test_advice_is_the_smallest_step_and_its_reasons_name_the_removed_piece(
    wardrobe, colours, garments, occasion
):
    ids = list(map("-".join, zip(colours, garments, strict=True)))
    advice = wardrobe.get_advice(ids, occasion)
    json.dumps(advice.to_dict(), allow_nan=False)
    assert (advice.step == "keep") == advice.result.answer.startswith("Yes")
    for swap in advice.swaps:
        assert swap.why.startswith(f"The {swap.remove.name} ") and swap.add.name != swap.remove.name
        together = advice.swaps if advice.step == "swap-two" else [swap]
        replacements = {each.remove.id: each.add.id for each in together}
        after = wardrobe.score([replacements.get(item, item) for item in ids], occasion)
        assert after.answer == swap.result.answer and not after.answer.startswith("No")
    if advice.step in ("swap-two", "new-look", "unavailable"):
        assert not any(
            swap.result.answer.startswith("Yes") for swap in wardrobe.swap(ids, occasion)
        )
        assert len(advice.swaps) == 2 or advice.looks or advice.missing_categories


def test_two_unsuitable_pieces_are_swapped_together(wardrobe):
    advice = wardrobe.get_advice(
        ["black-shirt", "black-shorts", "black-trainers"], "cocktail party"
    )
    assert advice.step == "swap-two"
    assert [swap.remove.id for swap in advice.swaps] == ["black-shorts", "black-trainers"]


def test_advice_adds_a_missing_piece_first(wardrobe, separates):
    advice = wardrobe.get_advice(separates[:2])
    assert advice.step == "add" and advice.additions[0].category == "shoes"


def test_advice_names_what_the_catalogue_lacks(build):
    summer = build([item for item in ALL_IDS if get_garment(item) in ("t-shirt", "shorts")])
    advice = summer.get_advice(["red-t-shirt", "red-shorts"], "work")
    assert advice.step == "unavailable" and "bottom" in advice.missing_categories


def test_a_shop_without_shoes_gets_looks_that_name_them(build):
    catalog = build([item for item in ALL_IDS if CATEGORIES[get_garment(item)] != "shoes"])
    looks = catalog.complete(["black-shirt"], exclude=["gone"])
    assert {tuple(look.missing_categories) for look in looks} == {("shoes",)}


@given(
    st.sets(st.sampled_from(COLOURS), min_size=1, max_size=3), st.sampled_from(["work", "sport"])
)
def test_a_look_is_found_whenever_one_exists(wardrobe, colours, occasion):
    ids = [i for i in ALL_IDS if i.split("-")[0] in colours]
    slots = [
        [i for i in ids if CATEGORIES[get_garment(i)] == c] for c in ("top", "bottom", "shoes")
    ]
    outfits = [o for o in product(*slots) if occasion == "sport" or "shorts" not in o[1]]
    if any(wardrobe.score(outfit, occasion).answer.startswith("Yes") for outfit in outfits[:40]):
        (look,) = wardrobe.complete([], occasion, top=1, exclude=set(ALL_IDS) - set(ids))
        assert look.result.answer.startswith("Yes")


@given(st.sampled_from(ALL_IDS), st.integers(10, 150))
def test_a_looks_total_includes_the_given_product_and_keeps_to_the_budget(catalog, item, budget):
    try:
        looks = catalog.complete([item], budget=budget)
    except NoLookError as error:
        assert budget < get_price(item) + 60 and "budget" in str(error)
        return
    for look in looks:
        assert look.total == pytest.approx(sum(map(get_price, list_ids(look))))
        assert look.total <= budget and not look.missing_categories


def test_a_budget_must_be_positive_and_needs_prices(catalog, wardrobe):
    for budget in (0, float("nan"), "100"):
        with pytest.raises(OccasionError, match="positive number"):
            catalog.complete(budget=budget)
    with pytest.raises(OccasionError, match="no prices"):
        wardrobe.complete(budget=100)


def test_looks_obey_the_shops_rules_even_in_the_copy_for_shoppers(catalog, catalog_path):
    usual = catalog.complete(["black-shirt"], top=1)[0]
    bottom, shoes = list_ids(usual)[1:3]

    def complete_with(**rules):
        with Scorer(device="cpu", rules=rules) as scorer:
            public = Catalog.load(scorer, catalog_path).for_shoppers()
            return list(map(list_ids, public.complete(["black-shirt"])))

    assert all(shoes not in ids for ids in complete_with(exclude=[{"products": [shoes]}]))
    for partner in ("black-shirt", bottom):
        looks = complete_with(never_pair=[{"products": [shoes], "with": [partner]}])
        assert not any({shoes, partner} <= set(ids) for ids in looks)
    pin = {"products": ["navy-bag"], "with": {"supplier": "secret mill"}}
    assert all("navy-bag" in ids for ids in complete_with(pin=[pin]))
    other = "navy-trousers" if bottom == "beige-trousers" else "beige-trousers"
    assert other in complete_with(boost=[{"products": [other], "factor": 3}])[0]


@pytest.mark.parametrize("max_fraction", [0.2, 0.3])
def test_no_product_is_in_more_than_the_fraction_of_looks(catalog, max_fraction):
    recommendations = list(catalog.recommend(max_fraction=max_fraction, budget=150))
    looks = [look for each in recommendations for look in each.looks]
    assert [each.id for each in recommendations] == ALL_IDS and len(looks) > len(ALL_IDS)
    assert all(look.items[0].id == each.id for each in recommendations for look in each.looks)
    assert all(look.result.verdict == "works" and look.total <= 150 for look in looks)
    counts = Counter(item for look in looks for item in list_ids(look))
    assert max(counts.values()) <= max_fraction * len(looks)


def test_recommend_writes_three_formats_with_text_as_text_and_nothing_private(
    catalog_path, tmp_path
):
    paths = [tmp_path / f"looks.{suffix}" for suffix in ("jsonl", "csv", "html")]
    command = ["recommend", "--catalog", catalog_path, "--top", 1]
    run_cli(*command, *(part for path in paths for part in ("--out", path)))
    lines, table, sheet = (path.read_text() for path in paths)
    assert run_cli(*command, "--json").stdout == lines
    assert [json.loads(line)["id"] for line in lines.splitlines()] == ALL_IDS
    assert not any(text in lines + table + sheet for text in ("secret mill", ".jpg"))
    assert {row["title"] for row in csv.DictReader(table.splitlines())} == {"", f"'{MARKUP}"}
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed(sheet)
    assert MARKUP in texts and "data:image/jpeg" in sheet
    run_cli(*command, "--where", "category=bag", "--out", paths[0], "--out", paths[1])


def test_recommend_never_replaces_a_file_that_it_did_not_write(catalog_path, tmp_path):
    (feed := tmp_path / "items.csv").write_text("id,image\n")
    done = run_cli("recommend", "--catalog", catalog_path, "--out", feed, code=1)
    assert "left as it is" in done.stderr and feed.read_text() == "id,image\n"


def list_tops(plan):
    return [i.id for look in plan for i in look.items if i.category in ("top", "all-body")]


def test_a_plan_repeats_no_top_and_a_packing_list_is_shorter(wardrobe):
    occasions = ["work", "work", "casual", "casual", "work"]
    varied, packed = (
        wardrobe.plan_outfits(occasions, minimize_items=each) for each in (False, True)
    )
    for plan in (varied, packed):
        assert len(set(list_tops(plan))) == len(plan) == 5
        for look, occasion in zip(plan, occasions, strict=True):
            assert wardrobe.score(list_ids(look), occasion).answer == look.result.answer
    assert len(packed.items) <= 5 + 3 and len(packed.items) < len(varied.items)


def test_a_plan_repeats_tops_evenly_when_they_run_out(wardrobe, separates):
    tops = [look.items[2].id for look in wardrobe.complete(separates[1:], top=2)]
    extras = set(ALL_IDS) - {*tops, *separates[1:]}
    plan = wardrobe.plan_outfits([None] * 4, exclude=extras)
    assert Counter(list_tops(plan)) == dict.fromkeys(tops, 2)


def test_a_plan_names_a_day_without_a_look_and_lists_of_different_lengths(wardrobe, separates):
    with pytest.raises(NoLookError, match="Day 2"):
        wardrobe.plan_outfits([None, "black tie"], exclude=set(ALL_IDS) - set(separates))
    with pytest.raises(OccasionError, match="2 occasions and 3 values of weather"):
        wardrobe.plan_outfits(["work", "work"], [20, 21, 22])


def test_plan_and_advise_print_and_draw(catalog_path, tmp_path):
    command = ["plan", "--catalog", catalog_path, "--for", "casual", "--days", 3]
    assert [line["day"] for line in parse_json_lines(run_cli(*command, "--json"))] == [1, 2, 3]
    assert (
        "Pack these" in run_cli(*command, "--minimize-items", "--save", tmp_path / "a.png").stdout
    )
    assert "lists 2 days" in run_cli(*command, "--weather", "hot,20", code=1).stderr
    advise = ["advise", "--catalog", catalog_path, "black-shirt", "pink-shorts", "black-pumps"]
    assert (
        "Swap the pink shorts"
        in run_cli(*advise, "--for", "work", "--save", tmp_path / "b.png").stdout
    )
    assert all(Image.open(tmp_path / name).height > 500 for name in ("a.png", "b.png"))


def test_trying_on_a_dress_removes_the_top_and_the_bottom(wardrobe):
    tried = wardrobe.try_on(["red-shirt", "black-trousers", "black-pumps"], ["navy-dress"], "party")
    assert [item.id for item in tried.removed] == ["red-shirt", "black-trousers"]
    assert tried.result.answer == wardrobe.score(["black-pumps", "navy-dress"], "party").answer


def test_sampled_products_pass_the_filter_and_span_the_categories(catalog):
    products = catalog.sample_products(8, "price<30")
    assert {item.category for item in products} == set(CATEGORIES.values())
    assert all(get_price(item.id) < 30 for item in products)
