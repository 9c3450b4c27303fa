"""The steps of preprocessing that touch every pixel: finding the garment's box, and resizing.

They are small ONNX graphs, written out in `graphs/`. They need no libGL, as OpenCV does, and
release the GIL throughout. Pillow takes 39% longer to resize (benchmarks/plumbing.py).
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.onnx_runtime import (
    CPU_PROVIDER,
    create_session_options,
    load_onnxruntime,
)

Pixels = NDArray[np.uint8]  # RGB, [height, width, 3]
GRAPHS = Path(__file__).with_name("graphs")
GRAPH_NAMES = ("resize", "trim")
PADDING = (240, 240, 240)  # as in shared.onnxtxt
_GRID_SIDE = 80
_EDGE_CONTRAST = 4.5  # grey levels between neighbours; a studio backdrop's gradient stays below


class TrimResult(NamedTuple):
    square: Pixels
    box: tuple[int, int, int, int]  # what the square shows: left, top, right, bottom
    edges: tuple[int, int, int, int]  # the same without its margin
    has_straight_side: bool  # If so, the picture may have a border.


@cache
def load_graph(name: str) -> Any:
    options = create_session_options(threads=1)
    options.enable_mem_pattern = False  # It would keep a plan for every size of photo.
    options.enable_cpu_mem_arena = False  # Its lock would be shared by all threads, and by a fork.
    content = (GRAPHS / f"{name}.onnx").read_bytes()
    return load_onnxruntime().InferenceSession(content, options, [CPU_PROVIDER])


def trim_to_square(picture: Pixels, side: int, stretch: float) -> TrimResult | None:
    """The box around every edge, fitted into a square. None if the picture is blank."""
    if (inputs := _build_trim_inputs(*picture.shape[:2], side, stretch)) is None:
        return None
    square, measurements = load_graph("trim").run(
        ["square", "facts"], {"picture": picture, **inputs}
    )
    top, left, bottom, right, y0, x0, y1, x1, straightness, edges = measurements.astype(
        int
    ).tolist()
    if not edges:
        return None
    return TrimResult(square, (left, top, right, bottom), (x0, y0, x1, y1), straightness > 0)


@lru_cache(maxsize=256)
def _build_trim_inputs(height: int, width: int, side: int, stretch: float) -> Arrays | None:
    step = max(1, max(height, width) // _GRID_SIDE)
    row_count, column_count = height // step, width // step
    if min(row_count, column_count) < 2:
        return None
    starts = step // 4, 0, 3 * step // 4, 0
    end = row_count * step, column_count * step * 3
    contrast = _EDGE_CONTRAST * 2 * step * 3  # A cell is the sum of two rows' bytes.
    return {
        "sketching": np.array(
            [*starts, *end, step, 1, row_count, column_count, step * 3], np.int64
        ),
        "settings": np.array([step, contrast, side, 1 - stretch], np.float32),
    }


def resize_box(
    picture: Pixels, box: tuple[float, ...], size: tuple[int, ...], side: int | None = None
) -> Pixels:
    """`box` at `size` (width, height). With `side`, in the middle of a padded square."""
    left, top, right, bottom = map(round, box)
    width, height = size
    pairs = top, left, bottom, right, height, width, side or height, side or width
    inputs = {"picture": picture, "pairs": np.array(pairs, np.int64)}
    return load_graph("resize").run(["result"], inputs)[0]
