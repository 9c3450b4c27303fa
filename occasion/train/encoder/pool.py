"""The photos that the encoder is distilled on, decoded and held in memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
from PIL import Image

from occasion.augment.examples import Example
from occasion.augment.views import TrimmedPhoto, trim_photo
from occasion.data import photo_sets
from occasion.data.photo_sets import BACKGROUND, PERSON, LabelledPhoto
from occasion.runtime.images.photos import load_photo
from occasion.runtime.support.progress import track_progress
from occasion.runtime.worn.cutout import cut_out_garment
from occasion.train.hardware import map_in_workers

T = TypeVar("T")
_PHOTOS_PER_JOB = 64
_MIN_BACKGROUND_WIDTH = 48  # pixels beside a person, to serve as a negative
_MIN_WORN_AREA = 700  # pixels of a worn garment's mask
_WORN_FRACTION, _WHOLE_PERSON_FRACTION = 0.25, 0.03  # of the sampled examples


@dataclass
class PhotoPool:
    examples: list[Example] = field(default_factory=list)
    negatives: list[TrimmedPhoto] = field(default_factory=list)  # photos with no garment

    def add_products(self, photos: Sequence[LabelledPhoto], source: int) -> None:
        self.examples += _map_photos(
            lambda photo: Example(trim_photo(load_photo(photo.path)), photo, source), photos
        )

    def add_people(
        self, photos: Sequence[LabelledPhoto], mask_labels: dict[int, str], source: int
    ) -> None:
        for person in _map_photos(partial(_load_person, mask_labels, source), photos):
            self.examples += person.examples
            self.negatives += person.negatives

    def add_negatives(self, photos: Sequence[LabelledPhoto]) -> None:
        self.negatives += _map_photos(lambda p: trim_photo(load_photo(p.path), plain=False), photos)

    def compute_sampling_probabilities(self) -> np.typing.NDArray[np.float64]:
        """Oversample rare categories. Worn garments and whole people get fixed fractions."""
        groups = [(example.source, example.labels.category) for example in self.examples]
        counts, sizes = Counter(groups), Counter(source for source, _ in groups)
        weights = np.array([(sizes[group[0]] / counts[group]) ** 0.3 for group in groups])
        is_worn = np.array([example.scene is not None for example in self.examples])
        is_person = np.array([example.is_whole_person for example in self.examples])
        for rows, fraction in (
            (is_worn, _WORN_FRACTION),
            (is_person, _WHOLE_PERSON_FRACTION),
            (~is_worn & ~is_person, 1 - _WORN_FRACTION - _WHOLE_PERSON_FRACTION),
        ):
            weights[rows] = fraction * weights[rows] / weights[rows].sum()
        return weights / weights.sum()


def _map_photos(load: Callable[[LabelledPhoto], T], photos: Sequence[LabelledPhoto]) -> list[T]:
    starts = range(0, len(photos), _PHOTOS_PER_JOB)
    jobs = map_in_workers(lambda i: [*map(load, photos[i : i + _PHOTOS_PER_JOB])], starts)
    return [result for job in track_progress(jobs, "Reading photos", len(starts)) for result in job]


def _load_person(mask_labels: dict[int, str], source: int, photo: LabelledPhoto) -> PhotoPool:
    """Return each garment, the whole person if shoes are visible, and the background."""
    image, values = photo_sets.load_masked(photo)

    def create_mask(names: set[str]) -> Image.Image:
        selected = [value for value, name in mask_labels.items() if name in names]
        return Image.fromarray(np.isin(values, selected)).convert("L")

    pool = PhotoPool()
    names = set(mask_labels.values()) - {BACKGROUND}
    silhouette = create_mask(names)
    for category in sorted(names - {PERSON}):
        mask = create_mask({category})
        if (box := mask.getbbox()) and category == "shoes":
            whole = TrimmedPhoto(image, (0, 0, *image.size), None)
            pool.examples.append(Example(whole, photo, source, is_whole_person=True))
        if box and mask.histogram()[255] >= _MIN_WORN_AREA:
            cutout = trim_photo(*cut_out_garment(image, mask))
            labels, scene = replace(photo, category=category), TrimmedPhoto(image, box, mask)
            pool.examples.append(Example(cutout, labels, source, scene, silhouette))
    if (box := silhouette.getbbox()) and box[0] >= _MIN_BACKGROUND_WIDTH:
        pool.negatives.append(trim_photo(image.crop((0, 0, box[0], image.height)), plain=False))
    return pool
