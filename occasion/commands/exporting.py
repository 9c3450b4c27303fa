"""export."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from occasion.commands import options
from occasion.runtime.errors import OccasionError, require_extra
from occasion.runtime.support.progress import escape_control_characters

if TYPE_CHECKING:
    from occasion.runtime.model.manifest import Precision


def _parse_sm(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"(sm_?)?\d{2,3}", text, re.IGNORECASE):
        raise click.BadParameter("write it like sm86.")
    return None if text is None else int(re.sub(r"\D", "", text))


@click.command()
@click.argument("source", type=options.PATH, required=False, metavar="[RUN_OR_MODEL]")
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="The model directory. Default: RUN/model for a run, and the cache for `large`.",
)
@click.option(
    "--precision",
    type=click.Choice(["fp32", "fp16", "int8"], case_sensitive=False),
    help="Of the CPU's graphs (default int8), or with --trt of the engines (default fp16).",
)
@click.option("--trt", is_flag=True, help="Build TensorRT engines.")
@click.option(
    "--target", callback=_parse_sm, metavar="smNN", help="Build them for another machine's GPU."
)
@click.option(
    "--tower",
    type=options.FOLDER,
    metavar="DIR",
    help="For `large`: a local copy of the Hugging Face model, in place of the download.",
)
@click.option(
    "--base",
    type=options.FOLDER,
    metavar="MODEL",
    help="For `large`: a fine-tuned model, whose head replaces the bundled one. Needs --out.",
)
def export(
    source: Path | None,
    out: Path | None,
    precision: "Precision | None",
    trt: bool,
    target: int | None,
    tower: Path | None,
    base: Path | None,
) -> None:
    """Turn a run into a model, or a model into another precision or TensorRT engines.

    `occasion export large` downloads and builds the more accurate model `large`.
    """
    trt = trt or target is not None
    with require_extra("trt-rtx" if trt else "train", "Exporting"):
        from occasion.export import from_model
    from occasion.runtime.model.directory import Model, is_large_name

    is_large = is_large_name(source)
    is_run = source is not None and (source / "run.json").exists()
    cpu_precision: Precision = "int8" if trt else precision or "int8"
    engine_precision: Precision = precision or "fp16"
    if (tower or base) and not is_large:
        raise OccasionError("--tower and --base apply only to `occasion export large`.")
    if trt and is_large and precision == "int8":
        raise OccasionError("`large` has no INT8 engine. Use --precision fp16.")
    if trt:
        from_model.resolve_engine_target(engine_precision, target)  # Fail before the slow part.
    if not (out or is_run) and (target or base or not (trt or is_large)):
        raise OccasionError("Name the directory to write with --out.")

    if source and is_run:
        run, source = source, source / "model" if trt or not out else out
        _export_run(run, source, cpu_precision)
        out = out or (source if target or not trt else None)
    elif is_large and not (trt and base is None and _is_large_built()):
        source = _export_large(out, cpu_precision, tower, base)
        out = out or (None if trt else source)
    elif out and not trt:
        from_model.convert_model(Model(source), out, cpu_precision)
    if out is None:
        out = from_model.build_into_cache(Model(source), engine_precision)
    elif trt:
        from_model.build_into_directory(Model(source), out, engine_precision, target)
    click.echo(escape_control_characters(f"Wrote {out}"))


def _export_run(run: Path, output_directory: Path, precision: "Precision") -> None:
    with require_extra("train", "Exporting a run"):
        from occasion.export.from_run import export_run
        from occasion.export.from_worn_run import export_worn_run
        from occasion.train.checkpoint import read_plan

    exporter = export_worn_run if read_plan(run).task == "worn" else export_run
    exporter(run, output_directory, precision)


def _is_large_built() -> bool:
    from occasion.runtime.model.directory import LARGE, Model

    with suppress(OccasionError):
        return Model(LARGE).is_large
    return False


def _export_large(
    output_directory: Path | None, precision: "Precision", tower: Path | None, base: Path | None
) -> Path:
    from occasion.runtime.model.directory import Model, get_large_directory

    output_directory = output_directory or get_large_directory()
    with require_extra("train", "Building `large`"):  # It imports transformers as it runs.
        from occasion.export.large import export_large

        export_large(Model(base), output_directory, precision, tower)
    return output_directory


COMMANDS = [export]
