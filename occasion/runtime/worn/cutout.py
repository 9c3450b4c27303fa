"""Cuts a worn garment out, so that it resembles a product photo."""

from PIL import Image

from occasion.runtime.images.pixels import expand_box
from occasion.runtime.images.resampling import PADDING


def cut_out_garment(image: Image.Image, mask: Image.Image) -> tuple[Image.Image, Image.Image]:
    """The pixels under `mask` on a plain background, and the mask with the same crop."""
    box = expand_box(mask.getbbox() or (0, 0, *mask.size), 0.06, mask.size)
    mask = mask.crop(box)
    return Image.composite(image.crop(box), Image.new("RGB", mask.size, PADDING), mask), mask
