"""The `score` and `fill` commands."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from occasion.commands import options
from occasion.runtime.errors import DeviceError, NoGarmentError, OccasionError
from occasion.runtime.support.directories import expand_patterns, list_photos
from occasion.runtime.support.progress import print_message

if TYPE_CHECKING:
    from occasion import Result, Scorer
    from occasion.runtime.outfit.explain import Explanation

T = TypeVar("T")
_BATCH_SIZE = 64
_MAX_DRAWN_OUTFITS = 20


def expand_photo_paths(arguments: Sequence[str]) -> list[str]:
    """Return the named files, and the photos in the named directories."""
    photos = []
    for path in expand_patterns(arguments):
        paths = list(map(str, list_photos(Path(path)))) if os.path.isdir(path) else [path]
        if not paths:
            raise OccasionError(f"There are no photos in {path}. Name the folder that holds them.")
        photos += paths
    return photos


def _group_outfits(arguments: Sequence[str]) -> dict[str | None, list[str]]:
    """Map each directory to its photos, or None to the named files."""
    paths = expand_patterns(arguments)
    directories = [path for path in paths if os.path.isdir(path)]
    if directories and len(directories) < len(paths):
        file = next(path for path in paths if path not in directories)
        raise OccasionError(
            f"{directories[0]} is a folder and {file} is not. "
            "Give the photos of one outfit, or one folder for each outfit."
        )
    if len(directories) > 1:  # An empty directory is reported when it is scored.
        return {
            directory: list(map(str, list_photos(Path(directory)))) for directory in directories
        }
    return {directories[0] if directories else None: expand_photo_paths(paths)}


def _score_outfits(
    score_batch: Callable[[list[list[str]]], list[T]], outfits: dict[str | None, list[str]]
) -> tuple[dict[str | None, T], bool]:
    """Return the outfits' results, and whether every failure was a `NoGarmentError`."""
    results: dict[str | None, T] = {}
    is_complete = True
    names = list(outfits)
    for start in range(0, len(names), _BATCH_SIZE):
        batch = names[start : start + _BATCH_SIZE]
        try:
            results.update(zip(batch, score_batch([outfits[key] for key in batch]), strict=True))
        except OccasionError as error:
            if len(outfits) == 1 or isinstance(error, DeviceError):
                raise
            for name in batch:
                try:
                    (results[name],) = score_batch([outfits[name]])
                except OccasionError as error:
                    print_message(f"Not ranked: {name}. {error}")
                    is_complete &= isinstance(error, NoGarmentError)
    if not results:
        raise OccasionError("None of the outfits could be scored. The lines above say why.")
    return results, is_complete


def _score_people(
    scorer: "Scorer", photos: Sequence[str], occasion: str | None, weather: str | None
) -> dict[str | None, "Result"]:
    results = {photo: scorer.score_worn(photo, occasion, weather=weather) for photo in photos}
    if empty := [photo for photo, result in results.items() if result is None]:
        message = f"Nobody was found in {', '.join(empty)}."
        if len(empty) == len(results):
            raise OccasionError(f"{message} For product photos, leave out --worn.")
        print_message(message)
    return {photo: result for photo, result in results.items() if result}


@click.command("score")
@click.argument("photos", nargs=-1, required=True, metavar="PHOTO...")
@options.occasion
@options.weather
@click.option("--worn", is_flag=True, help="Each photo shows a person wearing an outfit.")
@click.option("--explain", is_flag=True, help="Show what each piece and pair adds.")
@options.save
@options.as_json
@options.with_scorer
def score_photos(
    scorer: "Scorer",
    photos: Sequence[str],
    occasion: str | None,
    weather: str | None,
    worn: bool,
    explain: bool,
    save: Path | None,
    as_json: bool,
) -> None:
    """Score an outfit.

    Files are the items of one outfit. Each folder is an outfit, and several are ranked.
    """
    from occasion import display
    from occasion.runtime.scorer import get_pipeline

    # Validate the options first, so that their errors are not attributed to an outfit.
    get_pipeline(scorer).outfit_scorer.parse_question(occasion, weather)
    explanations: dict[str | None, Explanation] = {}
    is_complete = True
    if explain:
        explain_outfit = partial(scorer.explain, occasion=occasion, weather=weather, worn=worn)
        explanations, is_complete = _score_outfits(
            lambda outfits: list(map(explain_outfit, outfits)),
            {photo: [photo] for photo in expand_photo_paths(photos)}
            if worn
            else _group_outfits(photos),
        )
        results = {name: explanation.result for name, explanation in explanations.items()}
    elif worn:
        results = _score_people(scorer, expand_photo_paths(photos), occasion, weather)
    else:
        score_batch = partial(scorer.score_many, occasion=occasion, weather=weather)
        results, is_complete = _score_outfits(score_batch, _group_outfits(photos))
    ranking = sorted(results.items(), key=lambda entry: -entry[1].score)
    if save and explain:
        explanations[ranking[0][0]].draw(save)
    elif save:
        from occasion.runtime.images.sheet import Strip, save_picture

        save_picture([Strip.from_result(r) for _, r in ranking[:_MAX_DRAWN_OUTFITS]], save)
    for rank, (name, result) in enumerate(ranking, start=1):
        if as_json:
            fields = result.to_dict() | ({"outfit": name} if name else {})
            if explain:
                details = explanations[name].to_dict()
                fields["explanation"] = {k: v for k, v in details.items() if k != "result"}
            options.print_json([fields])
        elif len(ranking) == 1 or explain:
            display.show_result(result, f"{rank}. {name}" if len(ranking) > 1 else None)
            if explain:
                display.show_explanation(explanations[name])
    if len(ranking) > 1 and not (as_json or explain):
        display.show_ranking([(str(name), result.score, result) for name, result in ranking])
    if not is_complete:
        raise SystemExit(options.INCOMPLETE)


@click.command("fill")
@click.argument("photos", nargs=-1, required=True, metavar="PHOTO...")
@click.option(
    "--choices",
    multiple=True,
    required=True,
    metavar="FOLDER",
    help="Candidates: a folder, a photo or a glob.",
)
@options.occasion
@options.weather
@options.as_json
@options.with_scorer
def fill_blank(
    scorer: "Scorer",
    photos: Sequence[str],
    choices: Sequence[str],
    occasion: str | None,
    weather: str | None,
    as_json: bool,
) -> None:
    """Rank candidates for the missing piece of an outfit."""
    from occasion import display

    ranking = scorer.fill(
        expand_photo_paths(photos), expand_photo_paths(choices), occasion, weather=weather
    )
    if as_json:
        options.print_json(choice.to_dict() for choice in ranking)
    else:
        entries = [(str(choice.item.source), choice.score, choice.result) for choice in ranking]
        display.show_ranking(entries, notes=False)


COMMANDS = [score_photos, fill_blank]
