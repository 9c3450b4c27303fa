"""Compares the package's thread pool with ThreadPoolExecutor, and its resampler with Pillow.

Each is kept only while the library takes at least 10% longer. The calls are interleaved and the
table gives low quantiles, which other load on the machine affects least.
"""

import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np
from common import EXAMPLES, print_table
from PIL import Image

from occasion.runtime.images.pixels import Box, Preprocessing, compute_placement, fit_to_square
from occasion.runtime.images.resampling import PADDING, Pixels
from occasion.runtime.model.directory import Model
from occasion.runtime.outfit.encoding import Prepared, prepare_photo
from occasion.runtime.support.thread_pool import ThreadPool

QUANTILES = (0.02, 0.1, 0.5)


def fit_with_pillow(picture: Pixels, box: Box, settings: Preprocessing) -> Pixels:
    left, top, width, height = compute_placement(box, settings)
    resized = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR, box)
    square = Image.new("RGB", (settings.size, settings.size), PADDING)
    square.paste(resized, (left, top))
    return np.asarray(square)


def compare_calls(
    name: str, own: Callable[[], object], library: Callable[[], object], repeats: int
) -> list[list[object]]:
    seconds = [[timeit.timeit(call, number=1) for call in (own, library)] for _ in range(repeats)]
    milliseconds = 1000 * np.quantile(seconds, QUANTILES, axis=0)
    return [
        [name, f"{quantile:.0%}", own_ms, library_ms, f"{library_ms / own_ms - 1:+.0%}"]
        for quantile, (own_ms, library_ms) in zip(QUANTILES, milliseconds.tolist(), strict=True)
    ]


@click.command()
@click.option("--repeats", default=1000)
@click.option("--threads", default=2)
def main(repeats: int, threads: int) -> None:
    settings = Model().manifest.preprocessing

    def prepare_example(index: int) -> Prepared:
        return prepare_photo(EXAMPLES[index], settings)

    count = len(EXAMPLES)
    photos = [prepare_example(index) for index in range(count)]
    views = [(photo.picture, photo.view, settings) for photo in photos if photo.view]
    pool = ThreadPool(threads)
    with ThreadPoolExecutor(threads) as executor:
        rows = compare_calls(
            "Prepare five photos: ThreadPoolExecutor",
            lambda: pool.map(prepare_example, count),
            lambda: list(executor.map(prepare_example, range(count))),
            repeats,
        )
    pool.close()
    rows += compare_calls(
        "Resize five photos: Pillow",
        lambda: [fit_to_square(*view) for view in views],
        lambda: [fit_with_pillow(*view) for view in views],
        repeats,
    )
    headings = ["work and library", "quantile", "own, ms", "library, ms", "library's extra time"]
    print_table(f"Own code against libraries, {threads} threads", headings, rows)


if __name__ == "__main__":
    main()
