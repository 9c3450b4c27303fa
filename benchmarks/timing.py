"""The timing table: every feature through Python, the command and HTTP (Linux)."""

import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import click
import cv2
import httpx
import inputs
import numpy as np
from common import (
    build_command,
    build_uploads,
    data_argument,
    measure_milliseconds,
    print_table,
    run_server,
)
from large_catalog import write_enlarged_catalog

from occasion import Catalog, Scorer
from occasion.kiosk import watch

# A child inherits its parent's peak memory, so a small process has to start the command.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
FORMATS = {
    "JPEG": ("jpg", {"quality": 92}),
    "progressive JPEG": ("jpeg", {"quality": 92, "progressive": True}),
    "PNG": ("png", {"compress_level": 1}),
    "WebP": ("webp", {"quality": 90, "method": 0}),
    "AVIF": ("avif", {"speed": 10}),
    "GIF": ("gif", {}),
    "BMP": ("bmp", {}),
    "TIFF": ("tiff", {}),
}


@dataclass
class Case:
    name: str
    python: Callable[[], object] | None
    arguments: Sequence[object] = ()
    http: Callable[[], object] | None = None
    before_command: Callable[[], object] = lambda: None

    def measure_row(self) -> list[str]:
        runs = []
        while self.arguments and len(runs) < 3 and sum(seconds for seconds, _ in runs) < 2:
            self.before_command()
            stopwatch = [sys.executable, "-S", "-c", STOPWATCH, *build_command(*self.arguments)]
            runs.append(tuple(map(float, subprocess.check_output(stopwatch).split())))
        command_cells = (
            "{:.2f} {:.0f}".format(*np.median(runs, axis=0)).split() if runs else ("", "")
        )
        calls = [call for call in (self.python, self.http) if call]
        warm = [f"{each:,.1f}" for each in measure_milliseconds(*calls)] if calls else []
        cells = [warm.pop(0) if call else "" for call in (self.python, self.http)]
        return [self.name, *cells, *command_cells]


class Cases:
    def __init__(
        self, data: Path, temporary_directory: Path, client: httpx.Client, address: str
    ) -> None:
        self.data, self.temporary_directory, self.client, self.address = (
            data,
            temporary_directory,
            client,
            address,
        )
        self.scorer, self.garments = Scorer(device="cpu"), inputs.list_garment_photos(data)

    def post(self, call: str, files: list | None = None, **fields: object) -> Callable[[], object]:
        url = f"{self.address}/v1/{call}"
        return lambda: self.client.post(url, files=files, data=fields).raise_for_status()

    def score(self, name: str, photos: Sequence[Path]) -> Case:
        http = self.post("score", build_uploads(photos))
        return Case(f"score, {name}", lambda: self.scorer.score(photos), ["score", *photos], http)

    def resave_photos(self, size: tuple[int, int], suffix: str, **options: object) -> list[Path]:
        return [
            inputs.resave_photo(
                photo, size, self.temporary_directory / f"{size[0]}-{n}.{suffix}", **options
            )
            for n, photo in enumerate(self.garments[:2])
        ]

    def generate_photo_cases(self) -> Iterator[Case]:
        for count in (2, 5, 32):
            yield self.score(f"{count} catalogue JPEGs", self.garments[:count])
        for name, size in {
            "thumbnails": (64, 85),
            "JPEGs of 4.8 MP": (1900, 2530),
            "JPEGs of 48 MP": (6000, 8000),
        }.items():
            yield self.score(f"2 {name}", self.resave_photos(size, "jpg", quality=92))
        for name, (suffix, options) in FORMATS.items():
            yield self.score(
                f"2 × 4.8 MP {name}", self.resave_photos((1901, 2530), suffix, **options)
            )
        heic = next((self.data / "formats").rglob("IMG_*.HEIC"))
        yield self.score("a JPEG and a phone's HEIC", [self.garments[0], heic])

    def generate_outfit_cases(self) -> Iterator[Case]:
        scorer, rng = self.scorer, random.Random(0)
        for count in (10, 1_000):
            drawn = (rng.sample(self.garments, 5) for _ in range(count))
            directories = [
                inputs.link_photos(o, self.temporary_directory / f"{count}/{n}")
                for n, o in enumerate(drawn)
            ]
            outfits = [list(directory.iterdir()) for directory in directories]
            yield Case(
                f"score, {count:,} outfits of 5 files each",
                lambda outfits=outfits: scorer.score_many(outfits),
                ["score", self.temporary_directory / f"{count}/*", "--json"],
            )
        outfits = [self.garments[first : first + 5] for first in range(0, 320, 5)]
        posts = [self.post("score", build_uploads(outfit)) for outfit in outfits]
        callers = ThreadPoolExecutor(16)
        yield Case(
            "score, 64 outfits from 16 callers at once",
            lambda: list(callers.map(scorer.score, outfits)),
            http=lambda: list(callers.map(lambda post: post(), posts)),
        )
        partial_outfit = self.garments[:3]
        yield Case(
            "score, 3 photos for a wedding in the cold",
            lambda: scorer.score(partial_outfit, "wedding", "cold"),
            ["score", *partial_outfit, "--for", "wedding", "--weather", "cold"],
            self.post("score", build_uploads(partial_outfit), occasion="wedding", weather="cold"),
        )
        for count in (12, 120):
            choices = self.garments[3 : 3 + count]
            yield Case(
                f"fill, {count} choices",
                lambda choices=choices: scorer.fill(partial_outfit, choices),
                [
                    "fill",
                    *partial_outfit,
                    "--choices",
                    inputs.link_photos(choices, self.temporary_directory / f"c{count}"),
                ],
                self.post(
                    "fill", build_uploads(partial_outfit) + build_uploads(choices, "choices")
                ),
            )
        for outfit in (partial_outfit, self.garments[:32]):
            yield Case(
                f"explain, {len(outfit)} items",
                lambda outfit=outfit: scorer.explain(outfit),
                ["score", "--explain", *outfit],
            )

    def generate_catalog_cases(self) -> Iterator[Case]:
        path, all_photos = (
            self.temporary_directory / "real",
            sorted((self.data / "mango/images").iterdir()),
        )
        for count in (600, 6_000):
            directory = inputs.link_photos(
                [p.resolve() for p in all_photos[:count]], self.temporary_directory / f"i{count}"
            )
            yield Case(
                f"index, {count:,} photos",
                lambda directory=directory: Catalog.build(self.scorer, directory).save(path),
                ["index", directory, "--out", path],
                before_command=lambda: path.unlink(missing_ok=True),
            )
        real = Catalog.load(self.scorer, path)
        yield Case(
            "index, 6,000 unchanged",
            lambda: real.update(directory),
            ["index", directory, "--out", path],
        )
        for count in (600, 30_000):
            feed = inputs.write_shopify_feed(
                all_photos[:600], count, self.temporary_directory / f"feed{count}.csv"
            )
            Catalog.build(self.scorer, feed).save(shop := self.temporary_directory / f"shop{count}")
            yield Case(
                f"index, a Shopify export of {count:,} unchanged products in 3 sizes",
                lambda feed=feed, shop=shop: Catalog.load(self.scorer, shop).update(feed),
                ["index", feed, "--out", shop],
            )
        for count in (600, 100_000):
            write_enlarged_catalog(
                self.scorer, path, large := self.temporary_directory / f"catalog{count}", count
            )
            with run_server("--catalog", large) as (address, _):
                yield from Cases(
                    self.data, self.temporary_directory, self.client, address
                ).generate_styling_cases(large)

    def generate_styling_cases(self, path: Path) -> Iterator[Case]:
        catalog = Catalog.load(self.scorer, path)
        size, catalog_option = f"{len(catalog):,} items", ["--catalog", path]
        ids = [item.id for item in catalog.complete([], "work")[0].items]
        yield Case(
            f"score by id, {size}", lambda: catalog.score(ids), (), self.post("score", ids=ids)
        )
        yield Case(
            f"complete, {size}",
            lambda: catalog.complete(ids[:1], "work"),
            ["complete", ids[0], "--for", "work", *catalog_option],
            self.post("complete", ids=ids[:1], occasion="work"),
        )
        yield Case(
            f"complete from nothing, in the cold, {size}",
            lambda: catalog.complete([], "casual", weather="cold"),
            ["complete", "--for", "casual", "--weather", "cold", *catalog_option],
            self.post("complete", occasion="casual", weather="cold"),
        )
        frame = next(inputs.generate_frames(inputs.load_people(self.data)[0], (1280, 720), 1))
        cv2.imwrite(str(photo := self.temporary_directory / "person.jpg"), frame)
        yield Case(
            f"swap for a worn outfit, {size}",
            lambda: catalog.swap(catalog.worn_in(photo), "work"),
            ["swap", "--worn", photo, "--for", "work", *catalog_option],
            self.post("swap", build_uploads([photo]), worn="true", occasion="work"),
        )
        yield Case(
            f"advice, {size}",
            lambda: catalog.get_advice(self.garments[:4], "work"),
            ["advise", *self.garments[:4], "--for", "work", *catalog_option],
            self.post("advice", build_uploads(self.garments[:4]), occasion="work"),
        )
        yield Case(
            f"plan, 5 days, {size}",
            lambda: catalog.plan_outfits(["work"] * 5),
            ["plan", "--for", "work", "--days", 5, *catalog_option],
        )
        yield Case(
            f"swap, {size}",
            lambda: catalog.swap(ids),
            ["swap", *ids, *catalog_option],
            self.post("swap", ids=ids),
        )
        yield Case(
            f"search, {size}",
            lambda: catalog.search("red dress"),
            ["search", "red dress", *catalog_option],
            self.post("search", query="red dress"),
        )

    def generate_worn_cases(self) -> Iterator[Case]:
        person = inputs.load_people(self.data)[0]
        sizes = {"720p": (1280, 720), "4K": (3840, 2160)}
        for name, size in sizes.items():
            cv2.imwrite(
                str(photo := self.temporary_directory / "frame.jpg"),
                next(inputs.generate_frames(person, size, 1)),
            )
            yield Case(
                f"worn, a {name} JPEG",
                lambda photo=photo: self.scorer.score_worn(photo),
                ["score", "--worn", photo],
                self.post("worn", build_uploads([photo])),
            )
            frames = (
                cv2.imencode(".jpg", frame)[1].tobytes()
                for frame in inputs.generate_frames(person, size, 20)
            )
            posts = cycle([self.post("mirror", [("images", f)], session=name) for f in frames])
            yield Case(
                f"mirror, a moving {name} frame", None, http=lambda posts=posts: next(posts)()
            )
            video = inputs.write_video(person, size, 100, self.temporary_directory / f"{name}.mp4")
            yield Case(
                f"watch, 100 moving {name} frames",
                lambda video=video: list(watch(self.scorer, video)),
                ["watch", video],
            )

    def generate_dataset_cases(self) -> Iterator[Case]:
        for count in (10_000, 100_000):
            directory, output_path = (
                inputs.write_connected_dataset(self.temporary_directory / f"d{count}", count),
                self.temporary_directory / "split",
            )
            yield Case(f"data check, {count:,} outfits", None, ["data", "check", directory])
            yield Case(
                f"data split, {count:,} outfits",
                None,
                ["data", "split", directory, "--out", output_path],
                before_command=lambda output_path=output_path: shutil.rmtree(
                    output_path, ignore_errors=True
                ),
            )

    def generate_start_cases(self) -> Iterator[Case]:
        yield Case("opening the model; `--help`", lambda: Scorer(device="cpu").close(), ["--help"])


GROUPS = {
    "start": Cases.generate_start_cases,
    "photos": Cases.generate_photo_cases,
    "outfits": Cases.generate_outfit_cases,
    "catalogues": Cases.generate_catalog_cases,
    "worn": Cases.generate_worn_cases,
    "datasets": Cases.generate_dataset_cases,
}


@click.command()
@data_argument
@click.option("--only", type=click.Choice(GROUPS), multiple=True)
def main(data: Path, only: Sequence[str]) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        run_server() as (address, _),
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        cases = Cases(data, Path(temporary_directory), client, address)
        groups = (GROUPS[name](cases) for name in only or GROUPS)
        rows = (case.measure_row() for group in groups for case in group)
        print_table("Timing", ["", "Python, ms", "HTTP, ms", "command, s", "its peak MB"], rows)


if __name__ == "__main__":
    main()
