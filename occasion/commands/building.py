"""data and train."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from occasion.commands import options
from occasion.runtime.errors import OccasionError, require_extra
from occasion.runtime.support.progress import escape_control_characters, print_message

_FRACTION = click.FloatRange(0, 1, max_open=True)
_out_option = click.option("--out", type=options.PATH, required=True, help="A new directory.")


@click.group()
def data() -> None:
    """Prepare a data set."""


@data.command("check")
@click.argument("directory", type=options.FOLDER, metavar="DATA")
def check_data(directory: Path) -> None:
    """Count what a data set holds, and list its problems."""
    from occasion import display
    from occasion.data.check import check_dataset

    report = check_dataset(directory)
    display.show_counts("outfits", report.occasions)
    display.show_counts("items", report.categories)
    for problem in report.problems:
        click.echo(
            escape_control_characters(f"{'error' if problem.fatal else 'warning'}: {problem}")
        )
    if errors := sum(problem.fatal for problem in report.problems):
        raise OccasionError(
            f"{errors} of the {len(report.problems)} problems above would break training."
        )


@data.command("split")
@click.argument("directory", type=options.FOLDER, metavar="DATA")
@_out_option
@click.option("--valid", type=_FRACTION, default=0.15, show_default=True, help="Outfit fraction.")
@click.option("--test", type=_FRACTION, default=0.15, show_default=True, help="Outfit fraction.")
@click.option("--seed", default=0, show_default=True)
def split_data(directory: Path, out: Path, valid: float, test: float, seed: int) -> None:
    """Write a copy with item-disjoint splits, categories, one occasion an outfit, and tasks."""
    from occasion.data.prepare import LEFT_OUT, prepare_dataset

    with require_extra("evaluate", "Inferring categories"):
        summary = prepare_dataset(directory, out, valid, test, seed)
    counts = ", ".join(f"{summary.outfits[name]} {name}" for name in ("train", "valid", "test"))
    click.echo(f"{counts} outfits.")
    uncategorised = f"{summary.uncategorised} items set aside without one"
    click.echo(f"{summary.inferred} categories inferred; {uncategorised}.")
    click.echo(
        f"{summary.crossing} uses of an item crossed splits; {summary.dropped} outfits dropped."
    )
    click.echo(escape_control_characters(f"{out / LEFT_OUT} lists all that was left out."))


@data.command("import")
@click.argument("directory", type=options.FOLDER, metavar="POLYVORE")
@_out_option
@click.option(
    "--variant",
    type=click.Choice(["disjoint", "nondisjoint"]),
    default="disjoint",
    show_default=True,
)
def import_data(directory: Path, out: Path, variant: str) -> None:
    """Convert Maryland Polyvore or Polyvore Outfits, with its official splits and tasks."""
    from occasion.data.polyvore import import_polyvore

    dataset = import_polyvore(directory, out, variant).dataset
    click.echo(f"Imported {len(dataset.outfits)} outfits of {len(dataset.products)} items.")


def _parse_changes(assignments: Sequence[str], seed: int | None) -> dict[str, Any]:
    changes: dict[str, Any] = {} if seed is None else {"seed": seed}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        try:
            changes[name.replace("-", "_")] = json.loads(text)
        except ValueError:
            changes[name.replace("-", "_")] = text
    return changes


def _resolve_model(name: str | None) -> Path | None:
    from occasion.runtime.model.directory import BUNDLED

    if name is None:
        return None
    return BUNDLED if name == "default" and not Path(name).exists() else Path(name)


def _print_metrics(metrics: dict[str, float], out: Path) -> None:
    if int(os.environ.get("RANK", 0)) == 0:  # Under torchrun, only the first process prints.
        for name, value in metrics.items():
            click.echo(f"valid {name}: {value:.3f}")
        print_message(f"Finished. `occasion export {out}` turns the run into a model.")


def _add_run_options(command: Callable[..., None]) -> Callable[..., None]:
    seed = click.option("--seed", type=int)
    assignments = click.option(
        "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Change a setting."
    )
    out = click.option(
        "--out", type=options.PATH, required=True, metavar="RUN", help="A stopped run resumes here."
    )
    return out(assignments(seed(command)))


@click.command()
@click.argument("directories", type=options.FOLDER, nargs=-1, required=True, metavar="DATA...")
@_add_run_options
@click.option("--preset", help="default, paper, or one of the paper's baselines.")
@click.option("--from", "start", metavar="MODEL", help="Fine-tune a model directory, or `default`.")
@click.option(
    "--photos", type=options.FOLDER, multiple=True, help="More garments, or people with masks."
)
@click.option("--not-clothes", type=options.FOLDER, multiple=True, help="Photos with no garment.")
@click.option("--encoder", "weights", type=options.PATH, metavar="FILE", help="Trained weights.")
@click.option("--readouts", type=options.PATH, metavar="FILE", help="The teacher's, for `large`.")
@click.option("--word-vectors", type=options.PATH, help="A GloVe text file, for the baselines.")
def train(
    directories: Sequence[Path],
    out: Path,
    preset: str | None,
    start: str | None,
    assignments: Sequence[str],
    seed: int | None,
    **sources: Any,
) -> None:
    """Train a model on one or more data sets of outfits."""
    with require_extra("train", "Training"):
        from occasion.runtime.model.directory import Model
        from occasion.train import recipes
        from occasion.train.checkpoint import create_plan
        from occasion.train.legacy import parse_stored_settings
        from occasion.train.settings import ARCHITECTURE_FIELDS, FINE_TUNING_CHANGES, get_preset

    model = _resolve_model(start)
    changes = _parse_changes(assignments, seed)
    if model:
        if fixed := "--preset" if preset else min(changes.keys() & ARCHITECTURE_FIELDS, default=""):
            raise OccasionError(f"--from keeps the model's architecture, so {fixed} cannot be set.")
        base = parse_stored_settings(Model(model).manifest.training | FINE_TUNING_CHANGES)
    else:
        base = get_preset(preset or "default")
        if "backbone" in changes:  # A preset's `blocks` fit only its own backbone.
            changes.setdefault("blocks", None)
    sources |= {"data": directories[0], "more_data": directories[1:], "start": model}
    plan = create_plan(out, base, changes, **sources)
    if plan.settings.text != "learned" and not plan.word_vectors:
        raise OccasionError("This preset needs --word-vectors FILE, in GloVe's text format.")
    has_sources = plan.photos or plan.not_clothes or plan.weights or plan.readouts
    if has_sources and (model or not plan.settings.teacher):
        raise OccasionError(
            "--photos, --not-clothes, --encoder and --readouts are for the preset default, "
            "without --from."
        )
    recipe = recipes.train_default if plan.settings.head == "stylist" else recipes.train_baseline
    _print_metrics((recipes.fine_tune if model else recipe)(plan, out), out)


@click.command("train-worn")
@click.argument("directory", type=options.FOLDER, metavar="MASKS")
@_add_run_options
@click.option("--from", "start", default="default", metavar="MODEL", help="The model to extend.")
@click.option("--nobody", "not_clothes", type=options.FOLDER, multiple=True, help="Empty scenes.")
@click.option("--parser", "weights", type=options.PATH, metavar="FILE", help="Trained weights.")
def train_worn(
    directory: Path,
    out: Path,
    assignments: Sequence[str],
    seed: int | None,
    start: str,
    **sources: Any,
) -> None:
    """Teach a model to find worn garments, from photos of people with masks."""
    with require_extra("train", "Training"):
        from occasion.train.checkpoint import create_plan
        from occasion.train.recipes import train_parser
        from occasion.train.settings import PARSER_FIELDS, PARSER_PRESET

    changes = _parse_changes(assignments, seed)
    if unknown := changes.keys() - set(PARSER_FIELDS):
        raise OccasionError(f"train-worn sets only {', '.join(PARSER_FIELDS)}, not {min(unknown)}.")
    sources |= {"data": directory, "start": _resolve_model(start), "task": "worn"}
    _print_metrics(train_parser(create_plan(out, PARSER_PRESET, changes, **sources), out), out)


COMMANDS = [data, train, train_worn]
