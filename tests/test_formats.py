"""What earlier releases stored still opens, and what is damaged is refused with a message."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, get_probabilities, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st

from occasion import Catalog, OccasionError, Scorer
from occasion.runtime.catalog.reading import compute_model_identity
from occasion.runtime.catalog.store import read_contents
from occasion.runtime.model.directory import Model

STORED = sorted(path.parent for path in ROOT.glob("tests/formats/*/model"))
each_format = pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
INVALID_VALUES = st.sampled_from(
    [None, -1, 0, 10**9, 1e300, "", "x", "../x", [], [1], ["x"], {}, True]
)


def read_expected(stored, name):
    return pytest.approx(json.loads((stored / "answers.json").read_text())[name], abs=0.02)


@each_format
def test_a_stored_model_and_catalogue_give_their_recorded_results(stored):
    outfit = sorted(stored.glob("photos/*"))
    with Scorer(stored / "model", "cpu") as scorer:
        catalog = Catalog.load(scorer, stored / "catalog")
        assert get_probabilities(scorer.score(outfit)) == read_expected(stored, "photos")
        assert get_probabilities(catalog.score(["navy-shirt", "red-shorts"])) == read_expected(
            stored, "ids"
        )
        assert catalog["navy-shirt"].attributes["size"] == "M|L"
        assert catalog.search("red dress")[0].id == "red-dress"
        assert len(catalog.search("red-dress", top=100)) == len(catalog) == 54


def test_a_catalogue_of_format_2_is_recognised_as_its_models_and_not_encoded_again():
    stored = STORED[1]
    contents = read_contents(stored / "catalog")
    assert contents.listing.model == compute_model_identity(Model(stored / "model"))


@each_format
def test_a_stored_run_exports_and_resumes(stored, shop, tmp_path):
    outfit = sorted(stored.glob("photos/*"))
    directory = shutil.copytree(stored / "run", tmp_path / "run")
    plan = json.loads((directory / "run.json").read_text()) | {"data": str(shop.resolve())}
    (directory / "run.json").write_text(json.dumps(plan))
    run_cli("export", directory)
    with Scorer(directory / "model", "cpu") as scorer:
        assert get_probabilities(scorer.score(outfit))[1:] == pytest.approx(
            read_expected(stored, "photos").expected[1:], abs=0.1
        )
    (directory / "weights.safetensors").unlink()
    changes = [f"--set={name}={json.dumps(value)}" for name, value in plan["settings"].items()]
    assert "resuming at step 30" in run_cli("train", shop, "--out", directory, *changes).stderr


def test_a_catalogue_of_format_3_keeps_its_mapping_and_corrections(tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "formats" / "3", tmp_path / "3")
    shutil.copytree(STORED[1] / "photos", tmp_path / "2" / "photos")
    with Scorer(STORED[1] / "model", "cpu") as scorer:
        catalog = Catalog.load(scorer, stored / "catalog")
        for _ in range(2):
            assert list(catalog) == ["shirt", "trousers"] and catalog.picture("shirt")
            assert catalog["shirt"].attributes["price"] == "30"
            assert catalog["trousers"].category == "outerwear"
            catalog.update(stored / "feed.csv")


def test_a_catalogue_of_format_1_opens_with_the_bundled_model(scorer, shop, tmp_path):
    arrays = dict(np.load(STORED[0] / "catalog"))
    listing = json.loads(arrays["listing"].tobytes())
    listing["images"] = [str(shop / "images" / Path(image).name) for image in listing["images"]]
    arrays["listing"] = np.frombuffer(json.dumps(listing).encode(), np.uint8)
    np.savez(tmp_path / "catalog.npz", **arrays)
    catalog = Catalog.load(scorer, tmp_path / "catalog.npz")
    assert len(catalog) == 54 and catalog["navy-shirt"].attributes["size"] == "M|L"
    assert catalog.search("red dress")[0].name == "red dress"


def copy_with_listing(stored, path, change_listing):
    """Copy a catalogue of format 1 or 2, as its release would have written the changed listing."""
    if stored.name == "1":
        arrays = dict(np.load(stored / "catalog"))
        change_listing(listing := json.loads(arrays["listing"].tobytes()))
        with path.open("wb") as file:
            np.savez(
                file, **arrays | {"listing": np.frombuffer(json.dumps(listing).encode(), "u1")}
            )
        return
    shutil.copyfile(stored / "catalog", path)
    with closing(sqlite3.connect(path)) as database, database:
        (content,) = database.execute("SELECT content FROM parts WHERE name = 'listing'").fetchone()
        change_listing(listing := json.loads(content))
        content = json.dumps(listing).encode()
        query = "UPDATE parts SET content = ?, crc32 = ? WHERE name = 'listing'"
        database.execute(query, (content, zlib.crc32(content)))


@pytest.mark.parametrize("stored", STORED[:2], ids=lambda path: path.name)
def test_an_older_catalogue_is_saved_whole_and_without_its_secrets(stored, tmp_path):
    def add_secrets(listing):
        listing["images"][0] = url = "https://user:secret@shop.example/a.jpg?token=secret"
        listing["attributes"]["back_view"] = [url] * 54

    copy_with_listing(stored, path := tmp_path / "catalog", add_secrets)
    original = read_contents(stored / "catalog")
    with Scorer(stored / "model", "cpu") as scorer:
        Catalog.load(scorer, path).save(path)
        for saved in (path, tmp_path / "catalog.previous"):
            assert b"secret" not in saved.read_bytes()
            assert Catalog.load(scorer, saved)["black-shirt"].source == "https://shop.example/a.jpg"
            contents = read_contents(saved)
            assert contents.listing.ids == original.listing.ids
            assert contents.listing.attributes.items() > original.listing.attributes.items()
            assert all(np.array_equal(contents.arrays[k], v) for k, v in original.arrays.items())
            pictures = list(map(contents.pictures.get, contents.listing.digests))
            assert pictures == list(map(original.pictures.get, original.listing.digests))
            assert sum(map(bool, pictures)) == (0 if stored.name == "1" else 54)


def test_the_headings_that_format_1_stored_are_still_shown_to_shoppers(tmp_path):
    def add_columns(listing):
        listing["attributes"] |= {"name": ["Luna"] * 54, "url": ["https://shop.example/?p=1"] * 54}

    copy_with_listing(STORED[0], tmp_path / "catalog", add_columns)
    with Scorer(STORED[0] / "model", "cpu") as scorer:
        shown = Catalog.load(scorer, tmp_path / "catalog").for_shoppers()["red-bag"].attributes
    assert (shown["title"], shown["link"]) == ("Luna", "https://shop.example/?p=1")


@pytest.mark.parametrize("stored", STORED[:2], ids=lambda path: path.name)
def test_index_updates_an_older_catalogue_within_the_removal_limit(stored, shop, outfit, tmp_path):
    """Format 1 has neither pictures nor its photos here, so it cannot be encoded again."""
    path = shutil.copyfile(stored / "catalog", tmp_path / "catalog")
    assert "remove 54" in run_cli("index", Path(outfit[0]).parent, "--out", path, code=1).stderr
    assert "54 items" in run_cli("index", shop, "--out", path).stdout


def corrupt_value(fields, data):
    """Replace or remove one value, at any depth."""
    key = data.draw(
        st.sampled_from(list(fields) if isinstance(fields, dict) else range(len(fields)))
    )
    if isinstance(fields[key], dict | list) and fields[key] and data.draw(st.booleans()):
        corrupt_value(fields[key], data)
    elif data.draw(st.integers(0, 4)):
        fields[key] = data.draw(INVALID_VALUES)
    else:
        del fields[key]


def test_the_files_that_are_corrupted_below_open_when_they_are_only_rewritten(outfit, tmp_path):
    """Otherwise those tests would pass if everything were refused."""
    directory = shutil.copytree(STORED[0] / "model", tmp_path / "model")
    fields = json.loads((directory / "manifest.json").read_text())
    (directory / "manifest.json").write_text(json.dumps(fields | {"provenance": {}}))
    np.savez(tmp_path / "catalog.npz", **np.load(STORED[0] / "catalog"))
    with Scorer(directory, "cpu") as scorer:
        assert scorer.score(outfit).verdict
        assert Catalog.load(scorer, tmp_path / "catalog.npz").search("red dress", "work")


@settings(max_examples=100)
@given(st.data())
def test_any_manifest_scores_or_is_refused(outfit, tmp_path_factory, data):
    directory = tmp_path_factory.getbasetemp() / "corrupted"
    shutil.copytree(STORED[-1] / "model", directory, dirs_exist_ok=True)
    corrupt_value(fields := json.loads((directory / "manifest.json").read_text()), data)
    (directory / "manifest.json").write_text(json.dumps(fields))
    with suppress(OccasionError), Scorer(directory, "cpu") as scorer:
        result = scorer.score(outfit)
        assert len(result.occasions) == 3 and len(scorer.categories) == 6
        assert all(0 <= chance <= 1 for chance in result.occasions.values())
        assert all(len(vector) == 8 for vector in Model(directory).word_vectors.values())


@settings(max_examples=80)
@given(st.data())
def test_any_catalogue_answers_or_is_refused(tmp_path_factory, data):
    arrays = dict(np.load(STORED[0] / "catalog"))
    name = data.draw(st.sampled_from(sorted(arrays)))
    if name == "listing":
        corrupt_value(fields := json.loads(arrays[name].tobytes()), data)
        arrays[name] = np.frombuffer(json.dumps(fields).encode(), np.uint8)
    else:
        old = arrays[name]
        invalid = [old[1:], old[..., 1:], old[..., None], old.astype(str), old[0]]
        invalid += [np.full_like(old, 99)] * (old.dtype.kind == "i")
        arrays[name] = invalid[data.draw(st.integers(0, len(invalid) - 1))]
    np.savez(path := tmp_path_factory.getbasetemp() / "corrupted.npz", **arrays)
    with suppress(OccasionError), Scorer(STORED[0] / "model", "cpu") as scorer:
        catalog = Catalog.load(scorer, path)
        assert all(match.id in catalog for match in catalog.search("red dress", "work", top=100))
        assert all(0 <= look.score <= 1 for look in catalog.complete([], "work"))


@settings(max_examples=60)
@given(st.sampled_from(["items.csv", "outfits.csv"]), st.data())
def test_any_data_set_is_checked_or_refused(shop, tmp_path_factory, name, data):
    directory = tmp_path_factory.getbasetemp() / "corrupted-shop"
    directory.mkdir(exist_ok=True)
    for table in ("items.csv", "outfits.csv"):
        lines = (shop / table).read_bytes().replace(b"images/", bytes(shop / "images") + b"/")
        (directory / table).write_bytes(lines)
    content = bytearray((directory / name).read_bytes())
    for _ in range(3):
        offset = data.draw(st.integers(0, len(content)))
        pieces = st.sampled_from(
            [b",", b";", b'"', b"\n", b"|", b"\0", b"\xff", b"\x1b", b"", b"x" * 300]
        )
        content[offset : offset + data.draw(st.integers(0, 20))] = data.draw(pieces)
    (directory / name).write_bytes(content)
    done = run_cli("data", "check", directory, code=None)
    assert "\x1b" not in done.output and (done.exit_code == 0 or done.stderr.startswith("Error"))
    assert done.exit_code == 0 or str(directory) in done.output  # A refusal names its file.
