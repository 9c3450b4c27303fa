import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from occasion.runtime.images import photos
from occasion.runtime.images.pixels import (
    Preprocessing,
    expand_box,
    fit_to_square,
    get_full_box,
    trim_borders,
)
from occasion.runtime.images.resampling import GRAPH_NAMES, GRAPHS, PADDING, resize_box

sides = st.integers(1, 300)


def test_each_graph_equals_its_compiled_source():
    onnx = pytest.importorskip("onnx")
    from occasion.export import photo_graphs

    for name in GRAPH_NAMES:
        assert onnx.load(GRAPHS / f"{name}.onnx") == photo_graphs.compile_graph(name)


@given(sides, sides, sides, sides)
def test_resizing_matches_pillows_bilinear_filter(width, height, new_width, new_height):
    coarse = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((width + 9, height + 5))
    box, size = (4, 2, 4 + width, 2 + height), (new_width, new_height)
    expected = np.asarray(image.crop(box).resize(size, Image.Resampling.BILINEAR), int)
    actual = resize_box(np.asarray(image), box, size)
    assert actual.shape == expected.shape
    if (
        max(width / new_width, height / new_height) < 8
        and min(size) > 8
        and min(width, height) > 30
    ):
        assert np.abs(actual - expected).mean() < 1
        assert np.abs(actual - expected)[1:-1, 1:-1].max() <= 12


@given(sides, sides, st.integers(1, 96), st.integers(1, 96), st.integers(0, 239))
def test_resizing_preserves_a_plain_colour_and_pads_it(width, height, new_width, new_height, level):
    picture = np.full((height, width, 3), level, np.uint8)
    actual = resize_box(picture, get_full_box(picture), (new_width, new_height), 96)
    assert np.count_nonzero(actual == level) == 3 * new_width * new_height
    assert np.count_nonzero(actual == PADDING) == 3 * (96 * 96 - new_width * new_height)


@given(st.integers(10, 90), st.integers(10, 140), st.integers(20, 120), st.integers(20, 160))
def test_the_trimmed_box_encloses_the_garment_tightly(left, top, width, height):
    picture = np.full((334, 239, 3), 250, np.uint8)
    rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    picture[top : top + height, left : left + width][rows**2 + columns**2 <= 1.1] = 150, 30, 40
    inner, actual = trim_borders(picture, settings := Preprocessing(size=96, stretch=0.5))
    assert np.array_equal(actual.square, fit_to_square(picture, actual.box, settings))
    assert np.abs(np.subtract(actual.box, expand_box(actual.edges, 0.03, (239, 334)))).max() <= 1
    margins = np.subtract(actual.box, (left, top, left + width, top + height)) * (-1, -1, 1, 1)
    assert inner is picture and margins.min() >= -1 and margins.max() <= 14


@pytest.mark.parametrize("size", [(239, 334), (641, 333), (1279, 900), (2701, 31), (5300, 700)])
@pytest.mark.parametrize("mode, subsampling", [("RGB", 0), ("RGB", 2), ("L", 0)])
def test_the_fast_jpeg_decoder_gives_pillows_pixels(size, mode, subsampling, outfit):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.open(outfit[0]).convert(mode).resize(size)
    image.save(file := io.BytesIO(), "JPEG", subsampling=subsampling, icc_profile=srgb)
    fast, shrink = photos._decode_common_jpeg(file.getvalue(), 320)
    reference, reference_shrink = photos._decode_with_pillow(io.BytesIO(file.getvalue()), 320)
    assert shrink == reference_shrink and np.array_equal(fast, reference)
