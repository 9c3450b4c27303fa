"""Helpers shared by the benchmark scripts, which print Markdown tables for the docs."""

import subprocess
import sys
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np

from occasion.runtime.support.processor import describe_cpu

EXAMPLES = sorted((Path(__file__).parent.parent / "examples" / "images").glob("*.jpg"))
HEADLINE = ("compatibility_auc", "fill_in_the_blank", "occasion_auc")
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
data_argument = click.argument("data", type=FOLDER)
split_option = click.option("--split", type=click.Choice(["valid", "test"]), default="test")


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title} ({describe_cpu()})\n")
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def format_interval(values: Sequence[float]) -> str:
    """The mean over seeds, with the 95% t-interval of that mean."""
    from scipy import stats

    half_width = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):.3f} ± {half_width:.3f}"


def measure_milliseconds(*calls: Callable[[], object], budget: float = 2.0) -> list[float]:
    """Return each call's median over the rounds that fit in `budget` seconds, after a warm-up."""
    rounds: list[list[float]] = []
    while np.sum(rounds) < budget:
        rounds.append([timeit.timeit(call, number=1) for call in calls])
    return (1000 * np.median(rounds[1:] or rounds, axis=0)).tolist()


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "occasion", *map(str, arguments)]


def read_process_status(field: str, process: int | str = "self") -> int:
    """Return `field` from /proc/PID/status. Memory is in kilobytes."""
    return int(Path(f"/proc/{process}/status").read_text().partition(f"{field}:")[2].split()[0])


@contextmanager
def run_server(*options: object) -> Iterator[tuple[str, subprocess.Popen]]:
    """`occasion serve` on a free loopback port: its address and its process."""
    arguments = build_command("serve", "--port", 0, *options)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1], process
        finally:
            process.kill()


def build_uploads(paths: Iterable[Path], field: str = "images") -> list[tuple[str, bytes]]:
    return [(field, path.read_bytes()) for path in paths]
