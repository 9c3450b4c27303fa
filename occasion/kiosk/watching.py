"""`watch`: from a camera to steady results."""

from collections.abc import Generator
from contextlib import closing

from occasion.kiosk.camera import Source, read_frames
from occasion.kiosk.mirror import Mirror
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.opencv import load_opencv
from occasion.runtime.outfit.question import Weather
from occasion.runtime.result import Result
from occasion.runtime.scorer import Scorer, get_pipeline

ROTATIONS = (0, 90, 180, 270)


def watch(
    scorer: Scorer,
    source: Source,
    occasion: str | None = None,
    *,
    weather: Weather | None = None,
    rotate: int = 0,
) -> Generator[Result | None, None, None]:
    """Yield one steady result a frame, or None while nobody is in view.

    `source` is a camera's index, a video file, a stream's URL or a GStreamer pipeline. A file
    gives every frame and ends. A live source gives its newest frame, and is reconnected if it
    drops. `rotate` is a clockwise rotation in degrees, applied to each frame.
    """
    return _drop_visit_numbers(visits(scorer, source, occasion, weather=weather, rotate=rotate))


def _drop_visit_numbers(
    pairs: Generator[tuple[int | None, Result | None], None, None],
) -> Generator[Result | None, None, None]:
    with closing(pairs):
        for _, result in pairs:
            yield result


def visits(
    scorer: Scorer,
    source: Source,
    occasion: str | None = None,
    *,
    weather: Weather | None = None,
    rotate: int = 0,
) -> Generator[tuple[int | None, Result | None], None, None]:
    """Like `watch`, with the number of the visit before each result."""
    if rotate not in ROTATIONS:
        raise OccasionError(f"rotate must be 0, 90, 180 or 270, not {rotate!r}.")
    pipeline = get_pipeline(scorer)
    question = pipeline.outfit_scorer.parse_question(occasion, weather)
    mirror = Mirror(pipeline)
    frames = read_frames(source)

    def process_frames() -> Generator[tuple[int | None, Result | None], None, None]:
        with closing(frames):
            for pixels, seconds in frames:
                if pixels is None:  # The visit resumes if the next frame shows the same person.
                    yield None, None
                    continue
                if rotate:
                    pixels = load_opencv("Reading video").rotate(pixels, int(rotate) // 90 - 1)
                result = mirror.build_result(mirror.process_frame(pixels, seconds), question)
                visit = mirror.state.visits.current
                yield visit.number if visit and result else None, result

    return process_frames()
