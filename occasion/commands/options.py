"""Options that several commands share."""

import functools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

model = click.option(
    "--model", type=PATH, help="A model directory, or `large`. Default: the bundled model."
)
occasion = click.option(
    "--for", "occasion", metavar="OCCASION", help="Judge for this occasion or dress code."
)
weather = click.option("--weather", help="hot, mild, cold, rain, or a temperature: 10C or 50F.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def _check_image_path(context: click.Context, option: click.Parameter, path: Path | None) -> Any:
    if path:
        from occasion.runtime.images.sheet import check_destination

        check_destination(path)
    return path


save = click.option(
    "--save",
    type=PATH,
    metavar="PICTURE",
    callback=_check_image_path,
    help="Save a picture of the answer.",
)
INCOMPLETE = 3  # exit status of a command that skipped unreadable photos


def with_scorer(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --model, --device, --threads and --rules, and passes an open `Scorer` first."""

    @model
    @click.option(
        "--device", default="auto", show_default=True, help="auto, cpu, cuda or tensorrt."
    )
    @click.option("--threads", type=int, help="CPU threads. Default: the cores, up to 32.")
    # `serve --config` may supply parsed rules in place of a path.
    @click.option(
        "--rules", type=click.UNPROCESSED, metavar="FILE", help="The shop's rules, in TOML."
    )
    @functools.wraps(command)
    def run_with_scorer(
        model: Path | None, device: str, threads: int | None, rules: Any, **options: Any
    ) -> None:
        from occasion.commands.startup import open_scorer

        prints_tables = not options.get("as_json", True)
        with open_scorer(model, device, threads, rules, prints_tables) as scorer:
            command(scorer, **options)

    return run_with_scorer


def print_json(objects: Iterable[dict[str, Any]]) -> None:
    for fields in objects:
        click.echo(json.dumps(fields, allow_nan=False))
