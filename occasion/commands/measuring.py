"""The `evaluate`, `bench` and `doctor` commands."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from occasion.commands import options
from occasion.commands.scoring import expand_photo_paths
from occasion.runtime.errors import OccasionError, require_extra
from occasion.runtime.support.progress import escape_control_characters, print_message

if TYPE_CHECKING:
    from occasion import Scorer


@click.command("evaluate")
@click.argument("directory", type=options.FOLDER, metavar="DATA")
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), default="test", show_default=True
)
@click.option(
    "--report", type=options.PATH, metavar="DIR", help="Also write a page with charts and cases."
)
@click.option("--pytorch", is_flag=True, help="Run the model's weights in PyTorch instead.")
@options.as_json
@options.with_scorer
def evaluate_dataset(
    scorer: "Scorer", directory: Path, split: str, report: Path | None, pytorch: bool, as_json: bool
) -> None:
    """Measure a model on a data set."""
    from occasion import display

    with require_extra("train" if pytorch else "evaluate", "Evaluating"):
        from occasion.evaluation.evaluate import evaluate_model

        if report:
            from occasion.evaluation.report import get_report_path, write_report

            get_report_path(report)  # Fail before the slow part.
        if pytorch:
            from occasion.runtime.scorer import create_scorer, get_pipeline
            from occasion.train.torch_backend import create_torch_backend

            backend = create_torch_backend(get_pipeline(scorer).model, scorer.backend.device)
            scorer = create_scorer(backend)
    metrics, evaluation = evaluate_model(scorer, directory, split)
    if as_json:
        options.print_json([{"split": split, "backend": asdict(scorer.backend), **metrics}])
    else:
        display.show_metrics(f"{directory.name}, {split} split, {scorer.backend}", metrics)
    if report:
        if evaluation is None:
            raise OccasionError(f"--report needs outfits, and {directory} has no outfits.csv.")
        print_message(f"Wrote {write_report(scorer, evaluation, metrics, report)}")


@click.command("bench")
@click.argument("photos", nargs=-1, metavar="[PHOTO_OR_FOLDER]...")
@click.option("--rounds", type=click.IntRange(1), default=20, show_default=True)
@options.as_json
@options.with_scorer
def benchmark_scorer(scorer: "Scorer", photos: Sequence[str], rounds: int, as_json: bool) -> None:
    """Time one outfit from file to result, beside the PyTorch reference and a stock INT8 model.

    Without photos, drawn JPEGs of catalogue size stand in.
    """
    from occasion import display
    from occasion.bench.runner import run_benchmark

    timings = run_benchmark(scorer, expand_photo_paths(photos), rounds)
    if as_json:
        options.print_json(map(asdict, timings))
    else:
        display.show_timings(timings)


@click.command("doctor")
@options.model
@options.as_json
def diagnose_machine(model: Path | None, as_json: bool) -> None:
    """Show what this machine can run, and why not the rest."""
    from occasion.doctor import run_diagnostics

    findings = list(run_diagnostics(model))
    if as_json:
        options.print_json(map(asdict, findings))
    else:
        for finding in findings:  # Plain text works without rich, and does not wrap commands.
            mark = click.style("ok", "green") if finding.ok else click.style("no", "yellow")
            click.echo(f"{mark}  {finding.subject:16} {escape_control_characters(finding.detail)}")
    if not any(finding.ok for finding in findings if finding.subject.startswith("device")):
        raise OccasionError("No device can run the model here. The lines above say why.")


COMMANDS = [evaluate_dataset, benchmark_scorer, diagnose_machine]
