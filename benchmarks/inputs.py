"""Inputs of any size for the timing and fault tables, made from held-out photos."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from occasion.data.dataset import collect_item_ids, load_dataset
from occasion.data.photo_sets import read_photo_set
from occasion.runtime.model.labels import CATEGORIES
from occasion.runtime.support.table import write_table


def list_garment_photos(data: Path) -> list[Path]:
    dataset = load_dataset(data / "mango")
    return [
        dataset.get_photo_path(item).resolve() for item in collect_item_ids(dataset.split("test"))
    ]


def load_people(data: Path) -> list[np.ndarray]:
    return [cv2.imread(str(photo.path)) for photo in read_photo_set(data / "street", "test")]


def resave_photo(photo: Path, size: tuple[int, int], target: Path, **options: object) -> Path:
    """Save `photo` at `size`, with sensor noise so that the file is as large as a camera's."""
    pixels = cv2.resize(np.asarray(Image.open(photo).convert("RGB")), size)
    if min(size) > 500:
        noise = np.random.default_rng(0).integers(0, 7, pixels.shape[:2], np.uint8)
        pixels = cv2.subtract(pixels, cv2.merge([noise] * 3))
    Image.fromarray(pixels).save(target, **options)
    return target


def link_photos(photos: Sequence[Path], directory: Path) -> Path:
    directory.mkdir(parents=True)
    for photo in photos:
        (directory / photo.name).symlink_to(photo)
    return directory


def write_shopify_feed(photos: Sequence[Path], products: int, target: Path) -> Path:
    """Write a feed of `products` in three sizes each, cycling through `photos`."""
    columns = ["Handle", "Title", "Option1 Name", "Option1 Value", "Variant Price", "Image Src"]
    rows = []
    for index in range(products):
        photo = str(photos[index % len(photos)].resolve())
        rows.append([f"p{index}", f"Product {index}", "Size", "S", "39.90", photo])
        rows += [[f"p{index}", "", "", size, "39.90", ""] for size in "ML"]
    write_table(target, columns, rows)
    return target


def generate_frames(
    person: np.ndarray, size: tuple[int, int], count: int, sway: float = 0.05
) -> Iterator[np.ndarray]:
    """Yield noisy frames of a person in a room. With `sway`, no frame is skipped as idle."""
    width, height = size
    scale = 0.9 * height / len(person)
    person, rng = cv2.resize(person, None, fx=scale, fy=scale), np.random.default_rng(0)
    margin = max(0, person.shape[1] - width // 2) // 2
    person = person[:, margin : person.shape[1] - margin]
    noise = [rng.normal(0, 5, (height, width, 3)).astype(np.int8) for _ in range(5)]
    for index in range(count):
        frame = np.full((height, width, 3), (150, 160, 170), np.uint8)
        left = round(width * (0.3 + sway * abs(index % 20 / 10 - 1)))
        frame[-len(person) :, left : left + person.shape[1]] = person
        yield cv2.add(frame, noise[index % len(noise)], dtype=cv2.CV_8U)


def write_video(
    person: np.ndarray, size: tuple[int, int], count: int, target: Path, sway: float = 0.05
) -> Path:
    writer = cv2.VideoWriter(str(target), cv2.VideoWriter_fourcc(*"mp4v"), 30, size)
    for frame in generate_frames(person, size, count, sway):
        writer.write(frame)
    writer.release()
    return target


def write_connected_dataset(directory: Path, outfits: int) -> Path:
    """Write a data set with as many items as outfits, in one connected component."""
    rng = random.Random(0)
    directory.mkdir()
    for index in range(outfits):
        Image.frombytes("RGB", (8, 8), rng.randbytes(192)).save(directory / f"{index}.jpg")
    items = ([f"{n}.jpg", CATEGORIES[n % 8]] for n in range(outfits))
    write_table(directory / "items.csv", ["image", "category"], items)
    rows = (
        ["|".join(str((n + step) % outfits) for step in rng.sample(range(200), 5))]
        for n in range(outfits)
    )
    write_table(directory / "outfits.csv", ["items"], rows)
    return directory
