import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image

from occasion import Scorer
from occasion.cli import main
from occasion.runtime.support.table import write_table

ROOT = Path(__file__).parent.parent
DRAWING = runpy.run_path(str(ROOT / "examples" / "draw_garments.py"))
COLOURS = {
    "black": (30, 30, 32),
    "navy": (38, 46, 84),
    "red": (180, 35, 45),
    "green": (50, 120, 75),
    "beige": (208, 188, 155),
    "pink": (232, 160, 185),
}
# A network small enough to train in seconds, with nothing to download.
TINY = {
    "pretrained": False,
    "blocks": (1, 1, 1, 1),
    "size": 64,
    "steps": 20,
    "taste_steps": 10,
    "describing_steps": 60,
    "checks": 4,
    "batch": 4,
}

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["OCCASION_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if "OCCASION_DATA" not in os.environ:
        pytest.skip("set OCCASION_DATA to the folder of real data sets")
    return Path(os.environ["OCCASION_DATA"])


@pytest.fixture(scope="session")
def scorer():
    with Scorer(device="cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def outfit():
    return sorted(map(str, (ROOT / "examples" / "images").glob("*.jpg")))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A data set of drawn garments, in which the pieces of an outfit share a colour."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "images").mkdir()
    items, outfits = [], []
    for seed, (colour, rgb) in enumerate(COLOURS.items()):
        for garment, (_, category) in DRAWING["GARMENTS"].items():
            name = f"{colour}-{garment}"
            DRAWING["draw"](garment, rgb, seed).save(folder / "images" / f"{name}.jpg", quality=92)
            size, price = ("S|M", "M|L")[seed % 2], f"{10 * seed + 9}.90"
            items.append([name, f"images/{name}.jpg", category, f"{colour} {garment}", size, price])
        for occasion, pieces in [
            ("work", "shirt trousers pumps"),
            ("work", "shirt blazer trousers bag"),
            ("weekend", "t-shirt shorts trainers"),
            ("party", "dress pumps bag"),
        ]:
            split = "train" if seed < 4 else "valid"
            outfits.append([split, occasion, "|".join(f"{colour}-{p}" for p in pieces.split())])
    columns = ["item_id", "image", "category", "description", "size", "price"]
    write_table(folder / "items.csv", columns, items)
    write_table(folder / "outfits.csv", ["split", "occasion", "items"], outfits)
    return folder


@pytest.fixture(scope="session")
def womenswear_feed(shop, tmp_path_factory):
    """`shop` with a department, since the encoder takes its shirts for menswear."""
    feed = shutil.copytree(shop, tmp_path_factory.mktemp("womenswear") / "shop") / "items.csv"
    heading, *rows = feed.read_text().splitlines()
    feed.write_text("\n".join([f"{heading},department", *(f"{row},women" for row in rows), ""]))
    return feed


def run_cli(*arguments, code=0):
    """Run the command in this process. Anything but a clean exit or one message fails."""
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert code in (None, done.exit_code), done.output
    return done


def run_python(*arguments, under=(), **options):
    command = [*under, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def get_probabilities(result):
    fields = result if isinstance(result, dict) else result.to_dict()
    return [fields["compatibility"], *fields["occasions"].values()]


@contextmanager
def run_server(*options):
    """`occasion serve` on a free loopback port. Yields its address and its process."""
    command = [sys.executable, "-m", "occasion", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1], process
        finally:
            process.kill()


def write_video(path, frames, rate=30, codec="MJPG"):
    import cv2

    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter_fourcc(*codec), rate, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


@pytest.fixture(scope="session")
def people(real_data):
    """Full-length photos from the valid split, as BGR arrays."""
    from occasion.data.photo_sets import read_photo_set

    photos = read_photo_set(real_data / "street", "valid")[:12]
    return [np.asarray(Image.open(photo.path))[..., ::-1].copy() for photo in photos]


def compose_frame(*standing):
    """A 720p frame with each (person, left edge) in it."""
    frame = np.full((720, 1280, 3), (150, 160, 170), np.uint8)
    for person, left in standing:
        frame[700 - len(person) : 700, left : left + person.shape[1]] = person
    return frame


@pytest.fixture(scope="session")
def masks(shop, tmp_path_factory):
    """Twelve drawn people in a shirt and trousers, with their masks."""
    folder = tmp_path_factory.mktemp("masks")
    rows = []
    for number, colour in enumerate(["red", "navy", "green", "black"] * 3):
        photo, mask = Image.new("RGB", (120, 240), "white"), Image.new("L", (120, 240))
        for value, garment in enumerate(("shirt", "trousers"), start=1):
            piece = Image.open(shop / f"images/{colour}-{garment}.jpg").resize((120, 130))
            outline = piece.convert("L").point(lambda level: 255 * (level < 200))
            photo.paste(piece, (0, 90 * value - 80), outline)
            mask.paste(value, (0, 90 * value - 80), outline)
        photo.save(folder / f"{number}.jpg")
        mask.save(folder / f"{number}.png")
        rows.append([f"{number}.jpg", f"{number}.png", "valid" if number < 3 else "train", "work"])
    write_table(folder / "photos.csv", ["photo", "mask", "split", "occasion"], rows)
    write_table(folder / "mask_labels.csv", ["value", "category"], [["1", "top"], ["2", "bottom"]])
    return folder


def parse_json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
