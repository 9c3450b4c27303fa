"""The encoder's outputs for a list of items, which are the head's inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from occasion.runtime.errors import NoGarmentError
from occasion.runtime.images.copies import measure_difference
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.labels import WEATHERS
from occasion.runtime.model.manifest import Labels
from occasion.runtime.result import ResultItem, describe_item
from occasion.runtime.support.arrays import Bools, Floats, Ints

NO_GARMENT = -1


@dataclass(frozen=True)
class Encoded:
    """`items` and each array have one row per item."""

    items: list[ResultItem]
    embeddings: Floats
    semantic: Floats
    categories: Ints  # NO_GARMENT where a photo shows none
    likeliest: Ints  # the category if the photo is of a garment; NO_GARMENT only for a blank one
    traits: Floats  # probabilities, in the layout of `AttributeDecoder`
    fingerprints: Ints
    worn: Bools  # cut out of a person's picture
    biases: Floats  # a worn garment's part of the parser's correction to an outfit's logits
    # By fingerprint. Catalogue items and worn garments have none, and are never edited copies.
    thumbnails: dict[int, Pixels] = field(default_factory=dict)
    copy_distance_below: float = 0.0  # from the model's thresholds

    def __len__(self) -> int:
        return len(self.items)

    def list_garments(self, rows: Iterable[int]) -> list[int]:
        """The `rows` that are scored: without repeated photos and photos of no garment."""
        first: dict[int, int] = {}
        for row in rows:
            if self.categories[row] != NO_GARMENT:
                first.setdefault(self.fingerprints[row], row)
        copies = self._find_copies([first[key] for key in sorted(first) if key in self.thumbnails])
        return [row for row in first.values() if row not in copies]

    def _find_copies(self, rows: list[int]) -> set[int]:
        """Edited copies of earlier `rows`, which are sorted so that item order has no effect."""
        copies: set[int] = set()
        categories = self.categories[rows].tolist()
        for index, (row, category) in enumerate(zip(rows, categories, strict=True)):
            if category not in categories[:index]:
                continue
            earlier = [other for other in rows[:index] if self.categories[other] == category]
            distances = 1 - self.semantic[earlier] @ self.semantic[row]
            if (margin := self.copy_distance_below - distances.min()) > 0:
                pair = self.fingerprints[[earlier[distances.argmin()], row]]
                if measure_difference(*(self.thumbnails[key] for key in pair)) < margin:
                    copies.add(row)
        return copies

    def require_garments(self, rows: Sequence[int]) -> list[int]:
        if garments := self.list_garments(rows):
            return garments
        names = [describe_item(self.items[row], index) for index, row in enumerate(rows[:3])]
        more = f" or {len(rows) - 3} more" if len(rows) > 3 else ""
        raise NoGarmentError(
            f"No garment was found in {', '.join(names)}{more}. "
            "Use well-lit photos of one piece each."
        )

    def take(self, rows: list[int]) -> "Encoded":
        arrays = {name: getattr(self, name)[rows] for name in _ARRAY_FIELDS}
        return replace(self, items=[self.items[row] for row in rows], **arrays)

    @staticmethod
    def join(parts: Sequence["Encoded"]) -> "Encoded":
        if len(parts) == 1:
            return parts[0]
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAY_FIELDS
        }
        return Encoded(
            [item for part in parts for item in part.items],
            thumbnails={key: pixels for part in parts for key, pixels in part.thumbnails.items()},
            copy_distance_below=max(part.copy_distance_below for part in parts),
            **arrays,
        )


_ARRAY_FIELDS = [each.name for each in fields(Encoded) if each.type in (Floats, Ints, Bools)]


def create_neutral_biases(count: int, labels: Labels) -> Floats:
    return np.zeros((count, 2 * max(1, len(labels.occasions)) + len(WEATHERS)), np.float32)


def split_biases(biases: Floats) -> list[Floats]:
    """Views of the columns for occasions, suitability and weather."""
    occasions = (biases.shape[1] - len(WEATHERS)) // 2
    return np.split(biases, [occasions, 2 * occasions], axis=1)
