"""CPU time to load, update and save a catalogue whose Shopify feed has not changed."""

import shutil
import tempfile
import time
from pathlib import Path

import click

from occasion import Catalog, Scorer

PHOTOS = sorted((Path(__file__).parent.parent / "examples" / "images").glob("*.jpg"))
HEADER = (
    "Handle,Title,Body (HTML),Type,Published,Option1 Name,Option1 Value,Variant SKU,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Image Src,Status\n"
)


def write_feed(path: Path, product_count: int) -> None:
    """Each product has three sizes. The products share five photos, so that encoding is cheap."""
    with path.open("w") as file:
        file.write(HEADER)
        for number in range(product_count):
            photo, price = PHOTOS[number % len(PHOTOS)], f"{10 + number % 190}.90"
            file.write(
                f"p{number},{photo.stem} {number},<p>Style {number} in soft cotton.</p>,"
                f"{photo.stem},true,Size,S,{number}-S,shopify,3,{price},{photo.name},active\n"
                f"p{number},,,,,,M,{number}-M,shopify,{number % 4},{price},,\n"
                f"p{number},,,,,,L,{number}-L,shopify,1,{price},,\n"
            )


@click.command()
@click.argument("product_count", default=30_000)
@click.option("--repeats", default=3)
def main(product_count: int, repeats: int) -> None:
    with Scorer(device="cpu") as scorer, tempfile.TemporaryDirectory() as directory:
        feed, path = Path(directory, "feed.csv"), Path(directory, "catalog")
        for photo in PHOTOS:
            shutil.copy(photo, directory)
        write_feed(feed, product_count)
        Catalog.build(scorer, feed).save(path)
        for _ in range(repeats):
            start = time.process_time()
            catalog = Catalog.load(scorer, path)
            report = catalog.update(feed)
            catalog.save(path)
            click.echo(f"{report.reused:,} unchanged: {time.process_time() - start:.1f} s")
            del catalog


if __name__ == "__main__":
    main()
