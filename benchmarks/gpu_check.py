"""Parity and speed on this machine's GPU: `python benchmarks/gpu_check.py [DATA]`.

Each backend that cannot run is named with the reason. The exit status is 1 if one that is
installed fails, or disagrees with the CPU.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from functools import partial
from io import StringIO
from itertools import cycle, islice
from pathlib import Path
from timeit import timeit

import click
import numpy as np
from common import EXAMPLES, print_table

from occasion import OccasionError, Scorer
from occasion.bench.runner import time_interleaved
from occasion.runtime.backends import gpu
from occasion.runtime.backends.interface import Backend
from occasion.runtime.backends.ort_cuda import create_cuda_backend
from occasion.runtime.backends.trt.engines import create_tensorrt_backend
from occasion.runtime.model.directory import Model
from occasion.runtime.scorer import create_scorer, get_pipeline
from occasion.runtime.support.directories import list_photos

TOLERANCE = 0.02  # the mean difference of a probability from the CPU's
LOAD_HEADINGS = ("opening, s", "photos/s", "outfits/s, 16 callers", "slowest of 300 calls, ms")


def open_tensorrt(model: Model, precision: str) -> Backend:
    from occasion.export.from_model import cache_graphs

    gpu.find_gpu()
    if precision != "fp16":
        cache_graphs(model, precision)
    return create_tensorrt_backend(model, precision)


def predict_probabilities(scorer: Scorer, outfits: Sequence[Sequence[Path]]) -> np.ndarray:
    results = scorer.score_many(outfits)
    return np.array([[each.compatibility, *each.occasions.values()] for each in results], float)


def measure_load(
    scorer: Scorer, open_backend: Callable[[], Backend], photos: Sequence[Path]
) -> Iterator[float]:
    """The values of `LOAD_HEADINGS`."""
    start = time.perf_counter()
    with create_scorer(open_backend()) as reopened:
        get_pipeline(reopened).backend.prepare_all()
        yield time.perf_counter() - start
    # Each is an object of its own, or it would be read only once.
    contents = [bytearray(photo.read_bytes()) for photo in islice(cycle(photos), 5000)]
    outfits = [contents[first : first + 5] for first in range(0, len(contents), 5)]
    yield len(contents) / timeit(lambda: scorer.score_many(outfits), number=1)
    with ThreadPoolExecutor(16) as callers:
        yield 500 / timeit(lambda: list(callers.map(scorer.score, outfits[:500])), number=1)
    calls = [partial(scorer.score, contents[n : n + 2 + n * 7 % 12]) for n in range(300)]
    yield 1000 * max(timeit(call, number=1) for call in calls)


def build_pytorch_baselines(example: Sequence[str]) -> dict[str, Callable[..., object]]:
    try:
        from occasion.bench.baselines import build_gpu_baselines
    except ImportError as error:
        click.echo(f"Omitting the PyTorch baselines: {error}", err=True)
        return {}
    return build_gpu_baselines(example)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--model", "models", multiple=True, help="A directory, default or large; repeatable.")
@click.option("--int8", is_flag=True, help="Also check TensorRT's INT8 engines.")
@click.option("--rounds", default=20)
@click.option("--out", type=click.Path(path_type=Path), default="gpu_check.md", show_default=True)
def main(data: Path | None, models: Sequence[str], int8: bool, rounds: int, out: Path) -> None:
    def write_table(*arguments: object) -> None:
        with redirect_stdout(StringIO()) as text:
            print_table(*arguments)
        click.echo(text.getvalue(), nl=False)
        with out.open("a") as file:
            file.write(text.getvalue())

    photos = list_photos(data / "mango" / "images")[:200] if data else EXAMPLES
    rng = np.random.default_rng(0)
    outfits = [[photos[i] for i in rng.integers(len(photos), size=2 + n % 8)] for n in range(300)]
    scorers: dict[str, Callable[..., object]] = {}
    has_failed = False
    with ExitStack() as stack:
        for name in models or ("default", "large"):
            try:
                cpu_scorer = stack.enter_context(Scorer(None if name == "default" else name, "cpu"))
            except OccasionError as error:
                write_table(name, ["outcome"], [[f"skipped: {error}"]])
                continue
            model = get_pipeline(cpu_scorer).backend.model
            expected = predict_probabilities(cpu_scorer, outfits)
            backends = {
                "TensorRT FP16": partial(open_tensorrt, model, "fp16"),
                "ONNX Runtime on CUDA": partial(create_cuda_backend, model),
            } | ({"TensorRT INT8": partial(open_tensorrt, model, "int8")} if int8 else {})
            for backend_name, open_backend in backends.items():
                title, backend = f"{name}, {backend_name}", None
                try:
                    backend = open_backend()
                    scorer = stack.enter_context(create_scorer(backend))
                    backend.prepare_all()
                except (OccasionError, ImportError) as error:
                    has_failed |= backend is not None
                    outcome = "skipped" if backend is None else "FAILED"
                    write_table(title, ["outcome"], [[f"{outcome}: {error}"]])
                    continue
                actual = predict_probabilities(scorer, outfits)
                difference = float(np.nanmean(np.abs(actual - expected), axis=0).max())
                has_failed |= difference >= TOLERANCE
                outcome = "ok" if difference < TOLERANCE else "FAILED"
                row = outcome, difference, *measure_load(scorer, open_backend, photos)
                write_table(title, ["outcome", "difference from the CPU", *LOAD_HEADINGS], [row])
                scorers[title] = scorer.score
            if name == "default":
                scorers["default, CPU"] = cpu_scorer.score
        if any("CPU" not in title for title in scorers):
            paths = list(map(str, photos))
            contenders = scorers | build_pytorch_baselines(paths[:5])
            timings = time_interleaved(contenders, paths, rounds, gpu.find_gpu().name)
            write_table(
                f"One outfit of five JPEGs on {timings[0].machine}",
                ["", "p50 ms", "p95 ms", "p99 ms", "times the first"],
                [(t.name, t.p50_ms, t.p95_ms, t.p99_ms, t.times_ours) for t in timings],
            )
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
