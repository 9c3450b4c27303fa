"""Tables and folders as people keep them."""

import shutil
from unicodedata import normalize

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from occasion import Catalog, OccasionError
from occasion.data.products import read_products
from occasion.runtime.support.table import read_table

ROWS = [["item_id", "image", "description", "price"]]
ROWS += [[1000 + n, f"{n}.jpg", f"Größe {n} – café", 19.5] for n in range(12)]
TEXT = "".join(",".join(map(str, row)) + "\r\n" for row in ROWS)


def read_cells(path):
    return [row.cells for row in read_table(path, "image")]


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_bytes(TEXT.encode())
    return read_cells(tmp_path / "clean.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings_read_alike(encoding, clean, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXT.encode(encoding))
    assert read_cells(tmp_path / "t.csv") == clean and clean[3]["description"] == "Größe 3 – café"


@given(st.text(st.characters(categories=["L", "Sc", "So"]), min_size=1, max_size=30))
@example("₹499")
@example("倦斑佰炼")
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "words.csv"
    path.write_text(TEXT.replace("Größe 3 – café", word), encoding="utf-8")
    assert normalize("NFC", read_cells(path)[3]["description"]) == normalize("NFC", word)


def test_a_workbook_reads_like_its_csv(clean, tmp_path):
    assert (
        read_cells(write_workbook(tmp_path / "t.xlsx", [["Notes"]], [["Spring"], [], *ROWS]))
        == clean
    )
    with pytest.raises(OccasionError, match="several such sheets"):
        read_cells(write_workbook(tmp_path / "two.xlsx", ROWS, ROWS))
    (tmp_path / "t.xlsx").write_text(TEXT)
    with pytest.raises(OccasionError, match="not an Excel workbook"):
        read_cells(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "changes, row",
    [
        ({"Größe 3 ": '"Luna top'}, 5),
        ({"Größe 11 ": '"Luna top'}, 13),
        ({"Größe 3 ": '"Luna top', "Größe 7 ": '"Mia top'}, 5),
        ({"Größe 3 ": '"Luna top', "7 – café": 'heel 3"'}, 5),
    ],
)
def test_a_stray_quote_is_an_error_that_names_its_row(changes, row, tmp_path):
    text = TEXT
    for old, new in changes.items():
        text = text.replace(old, new)
    (tmp_path / "t.csv").write_bytes(text.encode())
    with pytest.raises(OccasionError, match=f"row {row}: a quote"):
        read_cells(tmp_path / "t.csv")


def test_inches_and_quoted_line_breaks_are_text(tmp_path):
    (tmp_path / "t.csv").write_text('image,text,price\na,heel 3",5\nb,"soft,\nwarm",6\n')
    assert [row["text"] for row in read_cells(tmp_path / "t.csv")] == ['heel 3"', "soft,\nwarm"]


@pytest.mark.parametrize("name", ["Items.csv", "items.CSV", "items.xlsx"])
def test_a_folders_list_is_found_however_it_is_saved(name, tmp_path):
    if name.endswith("xlsx"):
        write_workbook(tmp_path / name, ROWS)
    else:
        (tmp_path / name).write_bytes(TEXT.encode())
    assert [product.id for product in read_products(tmp_path)] == [str(r[0]) for r in ROWS[1:]]


def test_linked_folders_count_and_a_nas_s_thumbnails_do_not(tmp_path):
    for name in ("shop/a.jpg", "shop/@eaDir/a.jpg/THUMB.jpg", "shop/#recycle/c.jpg", "nas/b.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "shop/shoes").symlink_to(tmp_path / "nas")
    (tmp_path / "nas/back").symlink_to(tmp_path / "shop")
    assert [product.id for product in read_products(tmp_path / "shop")] == ["a", "shoes/b"]


@pytest.mark.parametrize("on_disk, typed", [("NFD", "NFC"), ("NFC", "NFD")])
def test_both_spellings_of_an_accent_are_one_name(on_disk, typed, scorer, outfit, tmp_path):
    name = normalize(typed, "café")
    shutil.copy(outfit[0], tmp_path / normalize(on_disk, "café.jpg"))
    assert name in Catalog.build(scorer, tmp_path)
    rows = f"image,colour\n{name}.jpg,{normalize(on_disk, 'écru')}\n"
    (tmp_path / "items.csv").write_bytes(rows.encode())
    catalog = Catalog.build(scorer, tmp_path)
    assert len(catalog.search(name, where={"colour": normalize(typed, "écru")})) == 1


def test_an_id_that_a_spreadsheet_rounded_is_an_error(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,image\n4.00638E+12,a.jpg\n")
    with pytest.raises(OccasionError, match="row 2: a spreadsheet has rounded the id"):
        read_products(tmp_path)
