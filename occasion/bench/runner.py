"""Times several functions on the same inputs, interleaved so that load affects them equally."""

import itertools
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from occasion.augment.sketches import sketch_garments
from occasion.runtime.backends import gpu
from occasion.runtime.errors import OccasionError
from occasion.runtime.scorer import Scorer
from occasion.runtime.support.processor import describe_cpu
from occasion.runtime.support.progress import print_message, track_progress

_OUTFIT_SIZE = 5
ScoreFunction = Callable[[Sequence[str]], object]  # maps one outfit's photo paths to a result
_CALLS_PER_ROUND = 5
_SETTLE_SECONDS = 0.05  # Worker threads spin after a call, which would slow the next function.


@dataclass(frozen=True)
class Timing:
    name: str
    p50_ms: float
    p95_ms: float
    p99_ms: float
    outfits_per_second: float  # with sequential calls
    times_ours: float
    machine: str


def time_interleaved(
    functions: Mapping[str, ScoreFunction], photos: Sequence[str], rounds: int, machine: str
) -> list[Timing]:
    """Time `functions` relative to the first. A round is one warm-up, then calls on new outfits."""
    photo_cycle = itertools.cycle(photos)
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in track_progress(range(rounds), "Timing"):
        warm_up, *outfits = (
            list(itertools.islice(photo_cycle, _OUTFIT_SIZE)) for _ in range(1 + _CALLS_PER_ROUND)
        )
        for path in itertools.chain(warm_up, *outfits):
            Path(path).read_bytes()  # Fill the page cache, so that no function waits for the disk.
        for name, function in functions.items():
            time.sleep(_SETTLE_SECONDS)
            function(warm_up)
            for outfit in outfits:
                start = time.perf_counter()
                function(outfit)
                seconds[name].append(time.perf_counter() - start)
    reference_median = float(np.median(next(iter(seconds.values()))))
    timings = []
    for name, times in seconds.items():
        p50, p95, p99 = (1000 * np.percentile(times, [50, 95, 99])).tolist()
        timings.append(
            Timing(
                name, p50, p95, p99, len(times) / sum(times), p50 / 1000 / reference_median, machine
            )
        )
    return timings


def run_benchmark(scorer: Scorer, photos: Sequence[str], rounds: int) -> list[Timing]:
    if 0 < len(set(photos)) < _OUTFIT_SIZE:
        raise OccasionError(f"The benchmark needs at least {_OUTFIT_SIZE} different photos.")
    on_gpu = scorer.backend.device == "cuda"
    machine = f"{gpu.find_gpu().name} with {describe_cpu()}" if on_gpu else describe_cpu()
    with tempfile.TemporaryDirectory() as temporary_directory:
        photos = photos or _write_synthetic_photos(Path(temporary_directory))
        functions: dict[str, ScoreFunction] = {f"occasion ({scorer.backend})": scorer.score}
        try:
            from occasion.bench.baselines import build_baselines
        except ModuleNotFoundError as error:
            print_message(
                f'Leaving out the references, which need {error.name}: pip install ".[train]"'
            )
        else:
            functions |= build_baselines(photos[:_OUTFIT_SIZE], Path(temporary_directory), on_gpu)
        return time_interleaved(functions, photos, rounds, machine)


def _write_synthetic_photos(directory: Path) -> list[str]:
    rng = np.random.default_rng(0)
    paths = []
    for index, pixels in enumerate(np.tile(sketch_garments(239, 334), (3, 1, 1, 1))):
        # Noise makes the files as slow to decode as photos of fabric.
        noise = rng.normal(0, 7, (*pixels.shape[:2], 1)) * (pixels[..., 2:] < 200)
        paths.append(str(directory / f"{index}.jpg"))
        Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(paths[-1], quality=90)
    return paths
