"""Chooses the edit and the setting of each view that the encoder is distilled on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator
from PIL import Image

from occasion.augment import edits, views
from occasion.augment.backdrops import (
    choose_random,
    collect_backdrops,
    draw_studio_backdrop,
    pick_backdrop,
    resize_to_backdrop,
)
from occasion.augment.views import TrimmedPhoto, View, trim_photo
from occasion.data.photo_sets import LabelledPhoto
from occasion.runtime.images.pixels import Preprocessing, expand_box
from occasion.runtime.worn.cutout import cut_out_garment

UNKNOWN_TURN = -1
_MAX_BACKDROPS = 1000  # of each type
_CLOTHES = ("outerwear", "top", "all-body", "bottom")
_DONOR_CATEGORIES = ("top", "all-body")  # The centre of their photos is cloth.
_SMALL_CATEGORIES = ("bag", "jewellery", "accessory")


@dataclass
class Example:
    """A product photo, a worn garment's cut-out, or a whole person."""

    photo: TrimmedPhoto
    labels: LabelledPhoto
    source: int  # 0 is the data set of outfits; the directories of `--photos` follow
    scene: TrimmedPhoto | None = None  # a worn garment's whole photo, with its own box and mask
    silhouette: Image.Image | None = None  # the mask of the person in `scene`
    is_whole_person: bool = False


class Sample(NamedTuple):
    view: View  # the student's input
    subject: TrimmedPhoto  # the teacher's input: edited, but without the view's backdrop and light
    changed: tuple[str, ...] = ()  # the outputs for which the original's labels no longer hold


class ViewGenerator:
    """With `is_varied=False`, only the backdrop, light and rotation vary."""

    def __init__(
        self,
        examples: Sequence[Example],
        preprocessing: Preprocessing,
        seed: int,
        is_varied: bool = True,
    ) -> None:
        self.preprocessing = preprocessing
        self.is_varied = is_varied
        products = [e for e in examples if not (e.scene or e.is_whole_person)]
        # Unlabelled photos are left out, because their corners often show other garments.
        rooms = [e.photo.image for e in products if e.labels.category and not e.photo.mask]
        count = min(_MAX_BACKDROPS, 2 * len(examples))
        self.backdrops = collect_backdrops(rooms[:_MAX_BACKDROPS], count, seed)
        self._donors = [e.photo for e in products if e.labels.category in _DONOR_CATEGORIES]
        torsos = [e.scene for e in examples if e.scene and e.labels.category in _CLOTHES]
        self._torsos = [resize_to_backdrop(t.image, t.box) for t in torsos[:_MAX_BACKDROPS]]

    def draw_sample(self, example: Example, rng: Generator) -> Sample:
        if example.is_whole_person or not self.is_varied:
            photo = views.roughen_mask(example.photo, rng) if example.scene else example.photo
            return Sample(self._make_view(photo, rng), example.photo)
        photo, changed = self._edit_surface(example, rng)
        category, choice = example.labels.category, rng.random()
        # One mask covers all accessories, such as a hat and a belt, so its box shows other clothes.
        if example.scene and category != "accessory" and choice < 0.5:
            photo = self._frame_in_scene(photo, example.silhouette, rng)
        elif example.scene:
            assert photo.mask is not None
            photo = views.roughen_mask(trim_photo(*cut_out_garment(photo.image, photo.mask)), rng)
        elif category == "shoes" and photo.mask and choice < 0.3:
            photo = edits.pair_shoes(photo, rng)
            return Sample(self._make_view(photo, rng)._replace(turn=UNKNOWN_TURN), photo, changed)
        elif category in _SMALL_CATEGORIES and photo.mask and self._torsos and choice < 0.3:
            size = rng.uniform(0.5, 0.85)
            view = views.make_composited_view(photo, self._torsos, self.preprocessing, rng, size)
            return Sample(view, photo, changed)
        elif choice > 0.82:
            photo = edits.crop_closely(photo, rng)
        return Sample(self._make_view(photo, rng), photo, changed)

    def _make_view(self, photo: TrimmedPhoto, rng: Generator) -> View:
        is_studio = self.is_varied and photo.mask and rng.random() < 0.35
        backdrops = [draw_studio_backdrop(rng)] if is_studio else self.backdrops
        return views.make_garment_view(photo, backdrops, self.preprocessing, rng)

    def _edit_surface(
        self, example: Example, rng: Generator
    ) -> tuple[TrimmedPhoto, tuple[str, ...]]:
        photo, choice = example.scene or example.photo, rng.random()
        if choice < 0.3 and (edited := edits.recolour_garment(photo, rng)):
            return edited, ("style", "colour")
        has_cloth = photo.mask and example.labels.category in _CLOTHES
        donor = choose_random(self._donors, rng) if has_cloth and self._donors else None
        if choice > 0.7 and donor and (edited := edits.replace_cloth(photo, donor)):
            return edited, ("style", "colour", "pattern", "kind")  # Jeans can become trousers.
        return photo, ()

    def _frame_in_scene(
        self, scene: TrimmedPhoto, silhouette: Image.Image | None, rng: Generator
    ) -> TrimmedPhoto:
        """Crop around a worn garment, as a shop does with its photo of a model."""
        image = scene.image
        if silhouette and rng.random() < 0.5:
            backdrop = pick_backdrop([draw_studio_backdrop(rng)], image.size, rng)
            image = Image.composite(image, backdrop, silhouette)
        image = image.crop(expand_box(scene.box, rng.uniform(0.03, 0.3), image.size))
        return TrimmedPhoto(image, (0, 0, *image.size), None)
