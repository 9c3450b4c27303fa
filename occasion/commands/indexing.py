"""index."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from occasion.commands import options
from occasion.runtime.errors import OccasionError, PhotoError
from occasion.runtime.support.progress import print_message

if TYPE_CHECKING:
    from occasion import Catalog, Scorer
    from occasion.runtime.catalog.update import UpdateReport

_MAX_REVIEW_TILES = 48  # per strip
_MAX_PRINTED_DISPUTES = 10
_HOW_TO_CORRECT = (
    "To change a product, list its id with a category, kind, colour or department "
    "in a table, and pass that to index --corrections."
)


@click.command()
@click.argument("source", type=options.PATH, metavar="FOLDER_OR_FEED")
@click.option(
    "--out", type=options.PATH, required=True, metavar="CATALOG", help="The catalogue file."
)
@click.option("--images", metavar="FOLDER", help="Where relative photo paths start; also a URL.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=HEADING",
    help="Read a field from this column, such as price=Preis.",
)
@click.option(
    "--value",
    "values",
    multiple=True,
    metavar="FIELD:WORD=MEANING",
    help="What a word in a column means, such as status:freigegeben=yes.",
)
@click.option(
    "--corrections",
    type=options.PATH,
    metavar="FILE",
    help="A table of id and any of category, kind, colour and department.",
)
@click.option(
    "--allow-removal",
    is_flag=True,
    help="Accept the removal of more than 20% of the products, and photos like placeholders.",
)
@click.option("--rebuild", is_flag=True, help="Encode every photo again, changed or not.")
@options.with_scorer
def index(
    scorer: "Scorer",
    source: Path,
    out: Path,
    columns: Sequence[str],
    values: Sequence[str],
    **update_options: Any,
) -> None:
    """Build or update a catalogue from a folder of photos, a sheet or a shop's export.

    The catalogue remembers --images, --column, --value and --corrections.
    """
    from occasion.runtime.catalog.catalog import open_for_update
    from occasion.runtime.catalog.feeds.mapping import FeedMapping
    from occasion.runtime.catalog.store import BACKUP_SUFFIX
    from occasion.runtime.support.files import lock_file

    mapping = FeedMapping.parse_options(columns, values)
    with lock_file(out):
        catalog = open_for_update(scorer, out)
        report = catalog.update(
            source, columns=mapping.columns, values=mapping.values, **update_options
        )
        catalog.save(out)
        _print_messages(report)
        _save_review_sheet(catalog, out)
    click.echo(f"{len(catalog)} items: {_format_counts(report)}.")
    problems = {
        f"{report.unreadable} of its products' photos could not be read": report.unreadable,
        f"it withholds {len(report.withheld)} of the feed's products": report.withheld,
        f"the source took {report.removed} products off sale at once, which {out}{BACKUP_SUFFIX} "
        "still has": report.exceeds_limit,
    }
    if any(problems.values()):
        print_message(f"{out} was saved, but {', and '.join(filter(problems.get, problems))}.")
        raise SystemExit(options.INCOMPLETE)


def _print_messages(report: "UpdateReport") -> None:
    if report.columns:
        pairs = ", ".join(f"{name}={heading}" for name, heading in report.columns.items())
        print_message(f"Format: {report.format}. Columns (FIELD=HEADING): {pairs}")
    for prefix, messages in {
        "": report.messages,
        "Withheld: ": report.withheld,
        "Skipped: ": report.skipped,
        "Kept its picture: ": report.kept,
    }.items():
        for message in messages:
            print_message(prefix + message)


def _format_counts(report: "UpdateReport") -> str:
    counts = {
        "encoded": report.encoded,
        "unchanged": report.reused,
        "removed": report.removed,
        "skipped": len(report.skipped),
    }
    optional_counts = {
        "corrected": len(report.corrected),
        "kept without a readable photo": len(report.kept),
        "not on sale": report.drafts,
        "withheld": len(report.withheld),
    }
    counts |= {label: count for label, count in optional_counts.items() if count}
    return ", ".join(f"{count} {label}" for label, count in counts.items())


def _save_review_sheet(catalog: "Catalog", out: Path) -> None:
    """Print the labels that need a review, and draw those products beside the catalogue."""
    from occasion.runtime.images.sheet import Strip, Tile, save_picture
    from occasion.runtime.support.directories import REVIEW_SUFFIX

    report = catalog.report
    for item_id, seen in islice(report.disputed.items(), _MAX_PRINTED_DISPUTES):
        item = catalog[item_id]
        print_message(
            f"{item_id} is {item.kind or item.category} in the feed, and looks like {seen}."
        )
    ids_by_title = {
        "The photo disagrees with the feed for {}. The feed's word was kept.": report.disputed,
        "The feed gives no category for {}, so it was guessed.": report.guessed,
        "Neither the feed nor the photo gives the kind of {}.": report.unnamed,
    }
    strips: list[Strip] = []
    for title, ids in ids_by_title.items():
        tiles = []
        for item_id in islice(ids, _MAX_REVIEW_TILES):
            item = catalog[item_id]
            details = [f"looks like {report.disputed[item_id]}"] if ids is report.disputed else []
            details += [", ".join(filter(None, (item.category, item.department))), f"id: {item_id}"]
            tiles.append(Tile(find_picture(catalog, item_id), str(item.name), "\n".join(details)))
        if tiles:
            print_message(title := title.format(f"{len(ids)} product{'s' * (len(ids) > 1)}"))
            notes = [f"The first {len(tiles)} are shown."] if len(ids) > len(tiles) else []
            strips.append(Strip(title, tiles, notes + ([] if strips else [_HOW_TO_CORRECT])))
    sheet_path = Path(f"{out}{REVIEW_SUFFIX}")
    if strips or sheet_path.exists():  # An earlier sheet would show products that are now right.
        try:
            save_picture(strips or [Strip("No product needs a review.", [])], sheet_path)
        except OccasionError as error:  # The catalogue itself is saved.
            print_message(str(error))
            return
    if strips:
        print_message(f"To review them, open {sheet_path}")


def find_picture(catalog: "Catalog", item_id: str) -> bytes | None:
    with suppress(PhotoError):
        return catalog.picture(item_id)
    return None


COMMANDS = [index]
