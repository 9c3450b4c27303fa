import io
import struct
import threading
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from conftest import get_probabilities
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from occasion import OccasionError
from occasion.runtime.images import jpeg, photos
from occasion.runtime.images.budget import PixelBudget
from occasion.runtime.images.photos import load_photo
from occasion.runtime.images.pixels import (
    Preprocessing,
    compute_zoom_box,
    expand_box,
    make_first_view,
)
from occasion.runtime.support.directories import PHOTO_SUFFIXES, expand_patterns, list_photos

T = Image.Transpose
# How a camera stores an upright picture under each EXIF orientation.
STORED = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE}
STORED |= {6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270}


@pytest.fixture
def shoe(outfit):
    return Image.open(next(path for path in outfit if "pumps" in path)).convert("RGB")


def encode_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def compute_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.resize(first.size))).mean()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(image_format, orientation, shoe):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert (
        compute_difference(
            shoe,
            load_photo(encode_image(shoe.transpose(STORED[orientation]), image_format, exif=exif)),
        )
        < 1.5
    )


@pytest.mark.parametrize(
    "mode, image_format, options",
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("P", "PNG", {}),
        ("L", "BMP", {}),
    ],
)
def test_other_encodings_give_the_same_picture(mode, image_format, options, shoe):
    shoe = shoe.convert("L").convert("RGB") if mode == "L" else shoe
    image = shoe.quantize() if mode == "P" else shoe.convert(mode)
    assert compute_difference(shoe, load_photo(encode_image(image, image_format, **options))) < 2


def test_sixteen_bit_grey_is_scaled_and_not_clipped(shoe):
    grey = shoe.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert compute_difference(grey.convert("RGB"), load_photo(encode_image(deep, "PNG"))) < 2


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_becomes_white(mode):
    options = {"transparency": 0} if mode == "P" else {}
    assert (
        np.asarray(load_photo(encode_image(Image.new(mode, (9, 9)), "PNG", **options))).min() == 255
    )


def test_an_srgb_or_broken_profile_changes_nothing(shoe):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, b"nonsense"):
        assert (
            compute_difference(shoe, load_photo(encode_image(shoe, "PNG", icc_profile=profile)))
            == 0
        )


def test_a_48_megapixel_photo_scores_like_a_small_one(scorer, outfit):
    large = encode_image(
        Image.open(outfit[0]).resize((6080, 7904), Image.Resampling.BILINEAR), "JPEG"
    )
    change = np.subtract(
        get_probabilities(scorer.score([large, *outfit[1:]])),
        get_probabilities(scorer.score(outfit)),
    )
    assert np.abs(change).mean() < 0.02


def test_the_callers_image_is_left_alone(shoe):
    image = Image.open(io.BytesIO(encode_image(shoe.resize((2000, 2600)), "JPEG")))
    assert max(load_photo(image).size) < 700 and image.size == (2000, 2600)


def build_png_with_size(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    content = encode_image(Image.new("RGB", (1, 1)), "PNG")
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def test_bad_files_are_named_with_their_cause(outfit, tmp_path):
    cases = {
        "empty": b"",
        "truncated": Path(outfit[0]).read_bytes()[:3000],
        "not a JPEG": b"shopping list",
        "80 megapixels": build_png_with_size(9000, 9000),
        "limit": build_png_with_size(60000, 60000),
        "No such file": None,
    }
    for index, (cause, content) in enumerate(cases.items()):
        path = tmp_path / f"photo{index}.jpg"
        if content is not None:
            path.write_bytes(content)
        with pytest.raises(OccasionError, match=f"photo{index}.jpg.*{cause}"):
            load_photo(path)


@pytest.mark.parametrize(
    "value", [None, 3, np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8), "a\0b"]
)
def test_other_objects_are_refused(value):
    with pytest.raises(OccasionError):
        load_photo(value)


def test_globs_expand_unless_the_name_exists(tmp_path):
    for name in ("a.JPG", "b.png", "[ab].png", "._a.JPG", "notes.txt"):
        (tmp_path / name).touch()
    assert expand_patterns([f"{tmp_path}/[ab].png"]) == [f"{tmp_path}/[ab].png"]
    assert len(expand_patterns([f"{tmp_path}/*.png"])) == 2
    assert [path.name for path in list_photos(tmp_path)] == ["[ab].png", "a.JPG", "b.png"]
    with pytest.raises(OccasionError, match="No file matches"):
        expand_patterns([f"{tmp_path}/*.heic"])


@given(st.integers(1, 400), st.integers(1, 400), st.lists(st.floats(-2, 3), min_size=4, max_size=4))
def test_any_shape_gives_a_square_and_any_box_stays_inside(width, height, found):
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    settings = Preprocessing(size=96, stretch=0.5)
    _, pixels, view = make_first_view(noise, settings)
    assert pixels.shape == (96, 96, 3)
    if view and (box := compute_zoom_box(np.array(found), view, (width, height), settings)):
        assert 0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height


def test_real_files_of_every_format(real_data):
    directory = real_data / "formats"
    paths = [path for path in directory.rglob("*") if path.suffix.lower() in PHOTO_SUFFIXES]
    assert len(paths) > 50 and all(load_photo(path).mode == "RGB" for path in paths)
    upright, *rotated = (
        load_photo(path) for path in sorted(directory.glob("exif-orientation/*.jpg"))
    )
    assert all(
        image.size == upright.size and compute_difference(upright, image) < 4 for image in rotated
    )
    assert (
        compute_difference(
            *(load_photo(directory / "avif" / f"kimono{turn}.avif") for turn in ("", ".rotate90"))
        )
        < 4
    )
    assert (
        compute_difference(
            load_photo(directory / "sharp" / "p3.png"),
            Image.open(directory / "sharp" / "p3.png").convert("RGB"),
        )
        > 1
    )


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_part_of_its_picture(progressive, shoe):
    content = encode_image(shoe, "JPEG", progressive=progressive)
    for lost in (1, 2):
        assert compute_difference(load_photo(content), load_photo(content[:-lost])) == 0
    with pytest.raises(OccasionError, match="truncated"):
        load_photo(content[: len(content) * 3 // 4])


def test_a_phones_200_megapixel_jpeg_is_read(shoe):
    grey = shoe.convert("L")
    huge = encode_image(grey.resize((12240, 16320), Image.Resampling.NEAREST), "JPEG")
    assert compute_difference(grey.convert("RGB"), load_photo(huge)) < 2


def test_a_jpeg_over_pillows_limit_is_rotated_by_its_tags(shoe, monkeypatch):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encode_image(shoe.rotate(90, expand=True), "JPEG", exif=exif, quality=95)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    assert compute_difference(shoe, load_photo(content)) < 2


def test_a_grown_box_of_numpy_integers_can_be_cropped(shoe):
    box = tuple(np.array([10, 10, 500, 500]))
    assert shoe.crop(expand_box(box, 0.01, tuple(np.array(shoe.size)))).size == (235, 307)


def test_open_files_are_read_and_closed_things_are_named(shoe, outfit):
    shoe.save(just_written := io.BytesIO(), "PNG")
    assert compute_difference(shoe, load_photo(just_written)) == 0
    with open(outfit[0], "rb") as file, Image.open(outfit[0]) as unread:
        assert compute_difference(load_photo(outfit[0]), load_photo(file)) == 0
    shoe.close()
    for closed in (file, unread, shoe):
        with pytest.raises(OccasionError, match="closed"):
            load_photo(closed)


@pytest.mark.parametrize(
    "frame",
    [
        lambda photo: ImageOps.expand(photo, 37, "white"),
        lambda photo: ImageOps.expand(photo.convert("RGBA"), 21, (0, 0, 0, 0)),
        lambda photo: ImageOps.expand(photo, (53, 0, 53, 0), "black"),
        lambda photo: ImageOps.expand(ImageOps.expand(photo, 15, "white"), (0, 40, 0, 0), "black"),
    ],
)
def test_borders_are_trimmed_through(frame, scorer, outfit):
    framed = [encode_image(frame(Image.open(path)), "PNG") for path in outfit]
    expected = get_probabilities(scorer.score(outfit))
    assert get_probabilities(scorer.score(framed)) == pytest.approx(expected, abs=0.01)


def test_an_hdr_heic_scores_like_a_plain_one(scorer, real_data):
    hdr, plain = (
        list_photos(real_data / "cases" / name) for name in ("hdr-heic", "hdr-heic-plain")
    )
    assert compute_difference(load_photo(hdr[0]), load_photo(plain[0])) < 3
    expected = get_probabilities(scorer.score(plain))
    assert get_probabilities(scorer.score(hdr)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("transfer, white", [(16, 148), (18, 191)])
def test_hdr_white_is_white(transfer, white):
    """BT.2408 puts it at 58% of the PQ signal, and at 75% of HLG's."""
    tags = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    heic = encode_image(Image.new("RGB", (64, 64), (white,) * 3), "HEIF", full_range_flag=1, **tags)
    assert np.asarray(load_photo(heic)).min() >= 252


class RecordingCondition(threading.Condition):
    def __init__(self):
        super().__init__()
        self.is_reached = threading.Event()

    def wait(self, timeout=None):
        self.is_reached.set()
        return super().wait(timeout)


@pytest.mark.parametrize(
    "image_format, mode, options",
    [(image_format, "RGB", {}) for image_format in ("PNG", "WEBP", "HEIF")]
    + [("JPEG", "RGB", {"progressive": True}), ("JPEG", "CMYK", {})],
)
def test_decoding_waits_for_the_pixel_budget(shoe, monkeypatch, image_format, mode, options):
    budget = PixelBudget(shoe.width * shoe.height)
    budget._released = RecordingCondition()
    monkeypatch.setattr(photos, "_DECODE_BUDGET", budget)
    monkeypatch.setattr(photos, "_STRIP_PIXELS", 1000)
    content, images = encode_image(shoe.convert(mode), image_format, **options), []
    thread = threading.Thread(target=lambda: images.append(load_photo(content)))
    with budget.reserve_pixels((1, 1)):
        thread.start()
        assert budget._released.is_reached.wait(120) and not images
    thread.join()
    assert compute_difference(shoe, images[0]) < 3


def test_an_oversized_or_failed_decode_releases_the_pixel_budget(shoe, monkeypatch):
    monkeypatch.setattr(photos, "_DECODE_BUDGET", budget := PixelBudget(100))
    with pytest.raises(OccasionError, match="truncated"):
        load_photo(encode_image(shoe, "PNG")[:-500])
    assert budget._available == 100


def test_a_baseline_jpeg_has_one_scan(shoe):
    assert not any(
        jpeg.has_multiple_scans(encode_image(shoe.convert(m), "JPEG")) for m in ("RGB", "L")
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_downscaling_in_strips_gives_the_same_pixels(mode, monkeypatch):
    noise = np.random.default_rng(0).bytes(4 * 101 * 203)
    options = {"transparency": 7} if mode in ("P", "I;16") else {}
    image = Image.frombytes(mode, (101, 203), noise)
    if mode == "P":
        image.putpalette(noise[:768])
    content = encode_image(image, "PNG", **options)
    expected = load_photo(content, side=40)
    monkeypatch.setattr(photos, "_STRIP_PIXELS", 1000)
    assert np.array_equal(load_photo(content, side=40), expected)


@pytest.mark.parametrize("thumbnail_side, is_used", [(80, False), (160, True)])
def test_a_heic_is_read_from_a_large_enough_thumbnail(shoe, thumbnail_side, is_used):
    if "draft" not in vars(pillow_heif.HeifImageFile.__base__) | vars(pillow_heif.HeifImageFile):
        pytest.skip("this pillow-heif cannot decode thumbnails")
    image = shoe.resize((480, 640))
    (expected, expected_scale), (pixels, scale) = (
        photos.load_pixels(encode_image(image, "HEIF", thumbnails=sides), side=100)
        for sides in ([], [thumbnail_side])
    )
    assert (pixels.shape, scale) == (expected.shape, expected_scale)
    assert np.array_equal(pixels, expected) != is_used
    assert compute_difference(Image.fromarray(pixels), Image.fromarray(expected)) < 3
