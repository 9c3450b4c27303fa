import csv
import json
import random
import shutil
from collections import Counter

import pytest
from conftest import run_cli
from hypothesis import given
from hypothesis import strategies as st

from occasion import OccasionError
from occasion.data.categorise import infer_categories
from occasion.data.dataset import Outfit, collect_item_ids, count_votes, load_dataset
from occasion.data.products import Product
from occasion.data.split import ensure_valid, split_outfits
from occasion.data.tasks import load_tasks, make_tasks
from occasion.runtime.model.garment_words import infer_category
from occasion.runtime.support.table import read_table, write_table

OUTFITS = st.lists(
    st.lists(st.integers(0, 60).map(str), min_size=2, max_size=6, unique=True), max_size=80
).map(lambda lists: [Outfit(str(number), tuple(items)) for number, items in enumerate(lists)])


@pytest.fixture
def data(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "data")


def read_contents(directory):
    dataset = load_dataset(directory)
    products = [(p.id, p.image, p.category, p.attributes) for p in dataset.products.values()]
    return products, [(o.items, o.split, o.occasion) for o in dataset.outfits]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Spring range, 2027\n\n" + text.replace("\n", "\n,,\n"),
        lambda text: (
            text.replace("item_id", "Item ID").replace("items", "ITEMS").replace("work", "Work ")
        ),
        lambda text: (
            text.replace("all-body", "All Body")
            .replace("valid", "Validation")
            .replace("images/", "images\\")
        ),
    ],
)
def test_spreadsheet_csvs_read_like_clean_ones(data, resave):
    clean = read_contents(data)
    for path in data.glob("*.csv"):
        path.write_bytes(resave(path.read_text()).encode())
    assert read_contents(data) == clean


@pytest.mark.parametrize(
    "content, message",
    [
        (b"a,b\n1,2", "header row"),
        ("items\nПлатье красное длинное".encode("cp1251"), "UTF-8"),
        (b"items\na,b", "row 2"),
        (b"items,Items", "two columns"),
    ],
)
def test_unreadable_tables_name_the_cause(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(OccasionError, match=message):
        read_table(tmp_path / "t.csv", "items")


@given(st.text("=+-@'\",;ab1\n", min_size=1).map(str.strip).filter(bool))
def test_text_survives_a_csv_and_is_never_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(path, ["name"], [[text]])
    assert read_table(path, "name")[0].get_text("name") == text
    _, (stored_cell,) = csv.reader(path.read_text().splitlines(keepends=True))
    assert stored_cell[0] not in "=@"


@pytest.mark.parametrize("min_photos", [1, 5000], ids=["processes", "threads"])
def test_check_lists_every_problem_with_its_row(data, min_photos, monkeypatch):
    monkeypatch.setattr("occasion.data.check._MIN_PHOTOS_FOR_PROCESSES", min_photos)
    assert "error" not in run_cli("data", "check", data).stdout
    (data / "images/red-bag.jpg").write_text("no photo")
    shutil.copy(data / "images/red-shirt.jpg", data / "images/red-dress.jpg")
    with (data / "outfits.csv").open("a") as file:
        file.write(
            "train,work,black-shirt|nothing\ntest,work,black-shirt|black-trousers|black-pumps\n"
        )
    output = run_cli("data", "check", data, code=1).stdout
    for expected in (
        "items.csv, row 28: Cannot read",
        "'red-dress' has the same picture as 'red-shirt'",
        "row 26: unknown item 'nothing'",
        "row 27: the same items as row 2",
        "is in test here and in train",
    ):
        assert expected in output


@given(OUTFITS, st.integers(0, 5))
def test_splits_share_no_item_and_account_for_every_outfit(outfits, seed):
    split = split_outfits(outfits, {"test": 0.2, "valid": 0.2}, seed)
    by_split = [
        set(collect_item_ids(o for o in split.outfits if o.split == s))
        for s in ("train", "valid", "test")
    ]
    assert sum(map(len, by_split)) == len(set().union(*by_split))
    assert sorted([o.id for o in split.outfits] + split.dropped_outfits) == sorted(
        o.id for o in outfits
    )
    assert split == split_outfits(outfits, {"test": 0.2, "valid": 0.2}, seed)


def test_one_huge_component_is_cut_with_little_loss():
    chain = [Outfit(str(n), ("earrings", *map(str, range(2 * n, 2 * n + 4)))) for n in range(2000)]
    split = split_outfits(chain, {"test": 0.15, "valid": 0.15})
    assert sum(o.split == "test" for o in split.outfits) == pytest.approx(300, abs=20)
    assert len(split.dropped_outfits) < 10


def test_a_missing_valid_split_is_cut_from_train_only():
    outfits = [Outfit(str(n), (f"a{n}", f"b{n}"), "test" if n < 10 else "train") for n in range(50)]
    splits = [outfit.split for outfit in ensure_valid(outfits).outfits]
    assert splits[:10] == ["test"] * 10 and splits.count("valid") == 6


def test_split_excludes_uncategorised_items_and_overwrites_nothing(data, tmp_path):
    rows = [
        [p.id, str(p.image), "thing" if p.id == "red-bag" else p.description]
        for p in load_dataset(data).products.values()
    ]
    write_table(data / "items.csv", ["item_id", "image", "description"], rows)
    run_cli("data", "split", data, "--out", tmp_path / "split")
    assert load_dataset(tmp_path / "split").products["red-dress"].category == "all-body"
    assert "red-bag,no category" in (tmp_path / "split/left_out.csv").read_text()
    assert "warning" not in run_cli("data", "check", tmp_path / "split").stdout
    assert "already exists" in run_cli("data", "split", data, "--out", data, code=1).stderr


def test_categories_come_from_the_head_noun_or_from_the_data_itself():
    phrases = {
        "shirt dress with belt": "all-body",
        "dress shirt": "top",
        "Boots": "shoes",
        "vase": None,
    }
    assert {phrase: infer_category(phrase) for phrase in phrases} == phrases
    known = [
        ("falda roja", "bottom"),
        ("falda azul", "bottom"),
        ("bolso rojo", "bag"),
        ("bolso azul", "bag"),
    ]
    products = {
        str(n): Product(str(n), None, kind, text)
        for n, (text, kind) in enumerate([*known, ("falda", None)])
    }
    assert infer_categories(products)["4"].category == "bottom"


def test_votes_are_ranked_by_first_then_second_choices():
    assert count_votes(["work>casual", "Casual>party", "party>casual"]) == [
        "casual",
        "party",
        "work",
    ]


@given(OUTFITS)
def test_negatives_keep_the_category_and_are_never_real(outfits):
    products = {str(n): Product(str(n), None, "abc"[n % 3]) for n in range(61)}
    tasks, real = make_tasks(outfits, products), {frozenset(o.items) for o in outfits}
    assert all((frozenset(items) in real) == is_real for items, is_real in tasks.compatibility)
    for blank in tasks.blanks:
        assert (
            len(set(blank.choices)) == 4 and len({products[c].category for c in blank.choices}) == 1
        )


def test_polyvore_keeps_its_official_splits_and_tasks(tmp_path):
    sets = [
        {
            "set_id": s,
            "items": [
                {"item_id": f"{s}{i}", "index": i, "name": "x", "categoryid": 7} for i in (1, 3)
            ],
        }
        for s in "78"
    ]
    blank = [{"question": ["7_1"], "answers": ["8_3", "7_3"], "blank_position": 2}]
    files = {
        "a/polyvore_item_metadata.json": {
            f"{s}{i}": {"semantic_category": "hats"} for s in "78" for i in (1, 3)
        },
        "a/disjoint/test.json": sets,
        "a/disjoint/fill_in_blank_test.json": blank,
        "a/disjoint/compatibility_test.txt": "1 7_1 7_3\n0 7_1 8_3\n",
        "b/label/test_no_dup.json": sets,
        "b/label/fill_in_blank_test.json": blank,
        "b/label/fashion_compatibility_prediction.txt": "1 7_1 7_3\n0 7_1 8_3\n",
        "b/category_id.txt": "7 Mini Skirts",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    for source, answer, category in (("a", "73", "accessory"), ("b", "8_3", "bottom")):
        run_cli("data", "import", tmp_path / source, "--out", tmp_path / f"{source}-out")
        dataset = load_dataset(tmp_path / f"{source}-out")
        tasks = load_tasks(dataset, "test")
        assert [real for _, real in tasks.compatibility] == [True, False]
        assert (tasks.blanks[0].answer, dataset.products[answer].category) == (answer, category)


def test_the_real_polyvore_sample_imports(real_data, tmp_path):
    assert (
        "12 outfits"
        in run_cli("data", "import", real_data / "polyvore-sample", "--out", tmp_path / "p").stdout
    )
    assert "shoes" in run_cli("data", "check", tmp_path / "p").stdout


@pytest.mark.parametrize("outfits, items", [(1000, 300), (300, 40), (120, 100)])
def test_split_fractions_are_met_when_outfits_share_items(outfits, items):
    rng = random.Random(0)
    overlapping = [
        Outfit(str(n), tuple(map(str, rng.sample(range(items), 4)))) for n in range(outfits)
    ]
    for split, fractions in (
        (split_outfits(overlapping, {"test": 0.15, "valid": 0.15}), {"train": 0.7, "test": 0.15}),
        (ensure_valid(overlapping), {"train": 0.85, "valid": 0.15}),
    ):
        counts = Counter(outfit.split for outfit in split.outfits)
        assert {s: counts[s] / outfits for s in fractions} == pytest.approx(fractions, abs=0.05)


def test_unreachable_split_fractions_print_a_warning(data, tmp_path):
    (data / "outfits.csv").write_text("items\n" + "red-shirt|red-trousers\n" * 20)
    result = run_cli("data", "split", data, "--out", tmp_path / "split")
    assert "miss their shares (train 100% for 70%" in result.stderr


def test_a_task_of_an_unknown_split_is_an_error(data):
    rows = "split,compatible,items\nValid.,1.0,red-shirt|red-bag\nvlaid,0,red-shirt|navy-bag\n"
    (data / "compatibility.csv").write_text(rows)
    with pytest.raises(OccasionError, match="row 3: the split 'vlaid'"):
        load_tasks(load_dataset(data), "valid")
