"""The package replaces only files that it wrote, and preserves their permissions."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import get_probabilities, run_cli
from PIL import Image

from occasion import Catalog, OccasionError
from occasion.runtime.support.files import write_atomically


@pytest.fixture
def photos(outfit, tmp_path):
    return [Path(shutil.copy(photo, tmp_path)) for photo in outfit]


def test_save_never_replaces_a_photo(photos, scorer):
    before = photos[0].read_bytes()
    for arguments in (["--save", *photos], ["--worn", photos[0], "--save", photos[0]]):
        assert "is left as it is" in run_cli("score", *arguments, code=1).stderr
    with pytest.raises(OccasionError, match="is left as it is"):
        scorer.explain(photos).draw(photos[0])
    assert photos[0].read_bytes() == before


@pytest.mark.parametrize("name", ["look.jpg", "look.png", "look.webp"])
def test_a_sheet_is_replaced_and_is_no_garment(name, photos, scorer, tmp_path):
    sheet = tmp_path / name
    for _ in range(2):
        run_cli("score", *photos, "--save", sheet)
    for image in (sheet, Image.open(sheet)):
        result = scorer.score([image, *photos])
        assert result.items[0].category is None
        assert get_probabilities(result) == get_probabilities(scorer.score(photos))
    assert len(Catalog.build(scorer, tmp_path)) == len(photos)


def test_a_sheet_that_its_owner_cropped_is_not_replaced(photos, tmp_path):
    run_cli("score", *photos, "--save", sheet := tmp_path / "look.jpg")
    with Image.open(sheet) as image:
        image.crop((0, 0, 200, 200)).save(sheet, exif=image.getexif())
    assert "is left as it is" in run_cli("score", *photos, "--save", sheet, code=1).stderr


def test_a_catalogue_replaces_only_a_catalogue(photos, scorer, tmp_path):
    before = photos[0].read_bytes()
    with pytest.raises(OccasionError, match="not a catalogue"):
        Catalog.build(scorer, tmp_path).save(photos[0])
    assert photos[0].read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_indexing_again_gives_the_catalogue_and_its_backup_the_old_mode(mode, photos, tmp_path):
    command = ["index", tmp_path, "--out", path := tmp_path / "catalog"]
    run_cli(*command)
    path.chmod(mode)
    run_cli(*command)
    assert {file.stat().st_mode & 0o777 for file in (path, Path(f"{path}.previous"))} == {mode}


def test_stale_temporary_files_are_removed_after_a_day(tmp_path):
    old, recent = (tmp_path / f".[a].{token * 8}.occasion.partial" for token in "0f")
    for path in (old, recent, unrelated := tmp_path / ".[a].mine.partial"):
        path.touch()
    for path in (old, unrelated):
        os.utime(path, (0, 0))
    write_atomically(tmp_path / "[a]", "new")
    assert set(tmp_path.iterdir()) == {recent, unrelated, tmp_path / "[a]"}
