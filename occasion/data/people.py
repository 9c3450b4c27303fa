"""People with segmented garments, read from photos with masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from occasion.data.photo_sets import (
    BACKGROUND,
    LabelledPhoto,
    load_masked,
    read_mask_labels,
    read_photo_set,
)
from occasion.runtime.images.pixels import Box
from occasion.runtime.support.progress import print_message, track_progress
from occasion.runtime.worn.detector import FIRST_GARMENT


@dataclass
class MaskedPerson:
    """A person. Each pixel of `regions` is 0 for background, 1 for skin and hair, or a garment."""

    photo: LabelledPhoto
    image: Image.Image
    regions: Image.Image
    box: Box

    def get_mask(self, index: int) -> Image.Image:
        """Return the mask of the garment whose category index is `index`."""
        return self.regions.point(
            [255 if value == FIRST_GARMENT + index else 0 for value in range(256)]
        )

    def list_garments(self, min_area: int) -> list[int]:
        """Return the indices of the categories that cover at least `min_area` pixels."""
        areas = self.regions.histogram()[FIRST_GARMENT:]
        return [index for index, area in enumerate(areas) if area >= min_area]


def read_people(directory: Path, split: str, categories: Sequence[str]) -> list[MaskedPerson]:
    region_ids = {name: FIRST_GARMENT + i for i, name in enumerate(categories)}
    labels = read_mask_labels(directory)
    lookup_table = np.zeros(256, np.uint8)
    lookup_table[list(labels)] = [
        region_ids.get(name, name != BACKGROUND) for name in labels.values()
    ]
    people = []
    for photo in track_progress(read_photo_set(directory, split), "Reading photos"):
        image, values = load_masked(photo)
        regions = Image.fromarray(lookup_table[values])
        if (box := regions.getbbox()) is None:
            print_message(f"Skipped: {photo.mask} marks no person.")
        else:
            people.append(MaskedPerson(photo, image, regions, box))
    return people
