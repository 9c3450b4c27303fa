"""One round of `host.py`. Prints its metrics as JSON."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

import occasion
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.outfit.encoding import prepare_photo


class NetworkTimer:
    """Times inference calls. With `replay`, returns the cached outputs for the same shapes."""

    def __init__(self) -> None:
        self.seconds, self.replay, cached_outputs = 0.0, False, {}
        run = onnxruntime.InferenceSession.run

        def run_timed(session: object, names: list[str], feed: dict, *options: object) -> list:
            if "picture" in feed:  # a step of preprocessing
                return run(session, names, feed, *options)
            start = time.perf_counter()
            key = names[0], *(values.shape for values in feed.values())
            if not (self.replay and key in cached_outputs):
                cached_outputs[key] = run(session, names, feed, *options)
            copies = [values.copy() for values in cached_outputs[key]]
            self.seconds += time.perf_counter() - start
            return copies

        onnxruntime.InferenceSession.run = run_timed

    def measure_overhead(self, call: Callable, arguments: Iterable) -> float:
        """Return the median milliseconds that `call` spends outside the networks."""
        times = []
        for argument in arguments:
            self.seconds, start = 0.0, time.perf_counter()
            call(argument)
            times.append(time.perf_counter() - start - self.seconds)
        return 1000 * float(np.median(times))


def measure_threaded(threads: int, call: Callable, photos: Sequence[str]) -> float:
    pending = iter(photos)
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: all(map(call, pending)), range(threads)))
    return time.perf_counter() - start


def main(directory: str, frames: str) -> None:
    photos = sorted(map(str, Path(directory).iterdir()))[:4000]
    for photo in photos:
        Path(photo).read_bytes()
    outfits = [photos[start : start + 5] for start in range(2000, 4000, 5)]
    settings = Preprocessing(size=96, stretch=0.5)
    timer, scorer = NetworkTimer(), occasion.Scorer(device="cpu")

    def prepare(photo: str) -> object:
        return prepare_photo(photo, settings)

    metrics = {"reading and preparing a JPEG, ms": timer.measure_overhead(prepare, photos[:2000])}
    one, two = (measure_threaded(threads, prepare, photos[:2000]) for threads in (1, 2))
    metrics["that on two threads, against one"] = one / two
    metrics["an outfit, ms"] = timer.measure_overhead(scorer.score, outfits[:150])
    metrics["a worn 720p frame, ms"] = timer.measure_overhead(
        scorer.score_worn, [*np.load(frames)] * 2
    )
    scorer.score(outfits[0])
    timer.replay = True
    metrics["an outfit, with the networks not run, ms"] = timer.measure_overhead(
        scorer.score, outfits[150:]
    )
    print(json.dumps(metrics))


if __name__ == "__main__":
    main(*sys.argv[1:])
