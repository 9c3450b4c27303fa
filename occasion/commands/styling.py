"""The commands that style from a catalogue."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from occasion.commands import options
from occasion.commands.indexing import find_picture
from occasion.commands.scoring import expand_photo_paths
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.progress import print_message

if TYPE_CHECKING:
    from occasion import Catalog, Look, Scorer, Swap
    from occasion.runtime.images.sheet import Strip, Tile
    from occasion.runtime.result import ResultItem

_DEFAULT_DAYS = 7


def _create_tile(catalog: "Catalog", item: "ResultItem", mark: float = 0) -> "Tile":
    from occasion.runtime.images.sheet import Tile

    if item.id is None or item.id not in catalog:
        return Tile.from_item(item, mark)
    attributes = catalog[item.id].attributes
    detail = "  ".join(filter(None, [attributes.get("price"), item.id]))
    return Tile(
        find_picture(catalog, item.id), attributes.get("title") or str(item.name), detail, mark
    )


def _create_look_strip(catalog: "Catalog", look: "Look", prefix: str = "") -> "Strip":
    from occasion.runtime.catalog.reports import list_look_remarks
    from occasion.runtime.images.sheet import Strip

    strip = Strip.from_result(look.result, [_create_tile(catalog, item) for item in look.items])
    return Strip(prefix + strip.title, strip.tiles, list_look_remarks(look))


def _create_swap_strip(catalog: "Catalog", swap: "Swap") -> "Strip":
    from occasion.runtime.images.sheet import Strip

    tiles = [_create_tile(catalog, item, item == swap.add) for item in swap.result.items]
    return Strip(swap.why, [_create_tile(catalog, swap.remove, -1), *tiles], [swap.result.answer])


Command = Callable[..., Any]
# Options that a command passes on to its `Catalog` method unchanged.
_REQUEST_OPTIONS = ("occasion", "weather", "department", "top", "budget", "exclude", "include")


def _combine_options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, apply: apply(f), decorators[::-1], command)


def _create_question_options(top: int) -> Callable[[Command], Command]:
    top_option = click.option("--top", default=top, show_default=True, help="How many answers.")
    return _combine_options(options.occasion, options.weather, top_option)


_look_options = _combine_options(
    click.option("--budget", type=float, metavar="N", help="The highest total price of a look."),
    click.option("--exclude", multiple=True, metavar="ID", help="Leave out this item."),
    click.option(
        "--include", multiple=True, metavar="WEAR", help="Offer swimwear, underwear or nightwear."
    ),
)
_worn_option = click.option(
    "--worn", is_flag=True, help="The one photo shows a person wearing the outfit."
)


def _create_catalog_command(command: Callable[..., list["Strip"]]) -> click.Command:
    """Decorate a function that takes a catalogue and a request, and returns strips for --save."""

    @click.option(
        "--catalog", "path", type=options.PATH, required=True, help="A file from `occasion index`."
    )
    @click.option(
        "--where",
        multiple=True,
        metavar="KEY=VALUE",
        help="Such as size=M, 'size=S|M' or 'price<50'.",
    )
    @click.option("--department", help="men or women. Default: that of the given pieces.")
    @options.as_json
    @options.with_scorer
    @functools.wraps(command)
    def run(
        scorer: "Scorer",
        path: Path,
        where: Sequence[str],
        save: Path | None = None,
        **arguments: Any,
    ) -> None:
        from occasion import Catalog
        from occasion.runtime.catalog.filters import parse_where
        from occasion.runtime.images.sheet import save_picture

        request = {name: arguments.pop(name) for name in _REQUEST_OPTIONS if name in arguments}
        request["where"] = parse_where(where)
        strips = command(Catalog.load(scorer, path), request, **arguments)
        if save and strips:
            save_picture(strips, save)

    return click.command()(run)


def _resolve_pieces(catalog: "Catalog", arguments: Sequence[str], worn: bool) -> Any:
    if worn:
        if len(arguments) != 1:
            raise OccasionError("--worn takes one photo of a person.")
        return catalog.worn_in(arguments[0])
    return [
        piece
        for name in arguments
        for piece in ([name] if name in catalog else expand_photo_paths([name]))
    ]


@_create_catalog_command
@click.argument("pieces", nargs=-1, metavar="[PHOTO_OR_ID]...")
@_create_question_options(top=5)
@_look_options
@_worn_option
@options.save
def complete(
    catalog: "Catalog", request: dict[str, Any], pieces: Sequence[str], worn: bool, as_json: bool
) -> list["Strip"]:
    """Suggest whole outfits around the given pieces, or from nothing."""
    from occasion import display

    looks = catalog.complete(_resolve_pieces(catalog, pieces, worn), **request)
    if as_json:
        options.print_json(look.to_dict() for look in looks)
    else:
        display.show_looks(looks)
    return [_create_look_strip(catalog, look) for look in looks]


@_create_catalog_command
@click.argument("pieces", nargs=-1, required=True, metavar="PHOTO_OR_ID...")
@_create_question_options(top=5)
@_look_options
@_worn_option
@options.save
def swap(
    catalog: "Catalog", request: dict[str, Any], pieces: Sequence[str], worn: bool, as_json: bool
) -> list["Strip"]:
    """Find the weakest piece and the replacements that help most."""
    from occasion import display

    outfit = _resolve_pieces(catalog, pieces, worn)
    swaps = catalog.swap(outfit, **request)
    for note in swaps.notes:
        print_message(note.text)
    if not swaps:
        print_message(
            "No single replacement from the catalogue makes this outfit both work and better. "
            "`occasion advise` tries larger changes."
        )
    elif as_json:
        options.print_json(candidate.to_dict() for candidate in swaps)
    else:
        current = catalog.score(outfit, request["occasion"], weather=request["weather"])
        display.show_swaps(current.answer, swaps)
    return [_create_swap_strip(catalog, candidate) for candidate in swaps]


@_create_catalog_command
@click.argument("pieces", nargs=-1, required=True, metavar="PHOTO_OR_ID...")
@_create_question_options(top=4)
@_look_options
@_worn_option
@options.save
def advise(
    catalog: "Catalog", request: dict[str, Any], pieces: Sequence[str], worn: bool, as_json: bool
) -> list["Strip"]:
    """Give the smallest step after which an outfit works."""
    from occasion import display
    from occasion.runtime.images.sheet import Strip

    advice = catalog.get_advice(_resolve_pieces(catalog, pieces, worn), **request)
    if as_json:
        options.print_json([advice.to_dict()])
    else:
        display.show_advice(advice)
    tiles = [_create_tile(catalog, item) for item in advice.result.items]
    tiles += [_create_tile(catalog, addition, 1) for addition in advice.additions]
    return [
        Strip(advice.result.answer, tiles, [advice.text]),
        *(_create_swap_strip(catalog, candidate) for candidate in advice.swaps),
        *(_create_look_strip(catalog, look) for look in advice.looks),
    ]


@_create_catalog_command
@_create_question_options(top=3)
@_look_options
@click.option(
    "--max-fraction",
    type=float,
    metavar="FRACTION",
    help="No product is in more of the looks than this. Default: 0.05, or more in a small shop.",
)
@click.option(
    "--out",
    "output_paths",
    type=options.PATH,
    multiple=True,
    metavar="FILE",
    help="A .jsonl or .csv file, or an .html sheet to review. Repeatable. Default: CSV on stdout.",
)
def recommend(
    catalog: "Catalog",
    request: dict[str, Any],
    max_fraction: float | None,
    output_paths: Sequence[Path],
    as_json: bool,
) -> list["Strip"]:
    """Write looks for every product."""
    from occasion.runtime.catalog import reports
    from occasion.runtime.support.files import replace_file_atomically

    find = functools.partial(find_picture, catalog)
    writer_types = {path: reports.select_writer(path, as_json) for path in output_paths}
    with ExitStack() as stack:
        writers = []
        for path, writer_type in writer_types.items():
            temporary_path = stack.enter_context(replace_file_atomically(path))
            stream = stack.enter_context(temporary_path.open("w", encoding="utf-8", newline=""))
            writers.append(writer_type(stream, find))
        print_message(f"Finding looks among {len(catalog)} products.")
        recommendations = catalog.recommend(**request, max_fraction=max_fraction)
        if not writers:
            writer_type = reports.JsonWriter if as_json else reports.CsvWriter
            writers.append(writer_type(sys.stdout, find))
        summary = reports.Summary()
        for recommendation in recommendations:
            summary.add(recommendation)
            for writer in writers:
                writer.write(recommendation)
        for writer in writers:
            writer.finish(summary.format_text())
    print_message(summary.format_text())
    return []


def _split_list(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[Any]:
    return [part.strip() for text in texts for part in text.split(",")] or [None]


@_create_catalog_command
@click.option(
    "--for",
    "occasions",
    multiple=True,
    callback=_split_list,
    metavar="OCCASION,...",
    help="One occasion or dress code, or one a day.",
)
@click.option(
    "--weather",
    multiple=True,
    callback=_split_list,
    metavar="WEATHER,...",
    help="One weather or temperature, or one a day.",
)
@click.option("--days", type=click.IntRange(1, 31), help="Default: as many as are listed, or 7.")
@click.option("--minimize-items", is_flag=True, help="Share pieces, and give a packing list.")
@_look_options
@options.save
def plan(
    catalog: "Catalog",
    request: dict[str, Any],
    occasions: list[str | None],
    days: int | None,
    minimize_items: bool,
    as_json: bool,
) -> list["Strip"]:
    """Dress several days, with no top twice while there are others."""
    from occasion import display
    from occasion.runtime.images.sheet import Strip

    listed_count = max(len(occasions), len(request["weather"]))
    if days and listed_count not in (1, days):
        raise OccasionError(f"--days is {days}, but --for or --weather lists {listed_count} days.")
    if listed_count == 1:
        occasions = occasions * (days or _DEFAULT_DAYS)
    looks = catalog.plan_outfits(occasions, minimize_items=minimize_items, **request)
    if as_json:
        options.print_json({"day": n, **look.to_dict()} for n, look in enumerate(looks, start=1))
    else:
        display.show_looks(looks, "Day ")
    strips = [_create_look_strip(catalog, look, f"Day {n}. ") for n, look in enumerate(looks, 1)]
    if minimize_items:
        title = f"Pack these {len(looks.items)} pieces."
        strips.insert(0, Strip(title, [_create_tile(catalog, item) for item in looks.items]))
        if not as_json:
            display.show_items(title, looks.items)
    return strips


@_create_catalog_command
@click.argument("query", nargs=-1, required=True, metavar="WORDS_OR_PHOTO")
@_create_question_options(top=10)
@options.save
def search(
    catalog: "Catalog", request: dict[str, Any], query: Sequence[str], as_json: bool
) -> list["Strip"]:
    """Find items by a description, or by a photo or the id of a similar one."""
    from occasion import display
    from occasion.runtime.images.sheet import Strip

    matches = catalog.search(" ".join(query), **request)
    for note in matches.notes:
        print_message(note.text)
    if as_json:
        options.print_json(match.to_dict() for match in matches)
    elif matches:
        display.show_matches(matches)
    return [
        Strip(
            os.path.basename(" ".join(query)), [_create_tile(catalog, match) for match in matches]
        )
    ]


COMMANDS = [complete, swap, advise, search, recommend, plan]
