"""The input of the head's stages: each item's features, and how a batch samples them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.masks import COLOUR_WIDTH
from occasion.data.dataset import Outfit
from occasion.runtime.outfit.encoding import prepare_photo
from occasion.runtime.support.arrays import Floats, Ints
from occasion.runtime.support.progress import print_message
from occasion.train.features.dataset import ItemPhotos
from occasion.train.features.extraction import (
    AugmentedFeatureExtractor,
    PersonFeatures,
    TeacherFeatureExtractor,
)
from occasion.train.hardware import get_device, use_mixed_precision
from occasion.train.models.teacher import blend_features
from occasion.train.settings import Settings

_WORN_VIEW = 2  # the index of the augmented view that shows an item on a person
_ORIGINAL_OUTFIT_FRACTION = 0.35  # of outfits, which are sampled without augmentation
_ORIGINAL_ITEM_FRACTION = 0.95  # Ranking depends on exact colours, which augmentation changes.
_SAME_VIEW_FRACTION = 0.6  # of augmented outfits, whose items all get the same kind of view
_TEACHER_FRACTION = 0.4  # of items, which get the teacher's features
_MIXED_FRACTION = 0.2  # of outfits, whose items get their encoders independently
_NEIGHBOUR_COUNT = 8
_MIN_ITEMS_FOR_NEIGHBOURS = 1000  # Among fewer items, the nearest ones are not similar.
_MAX_INTERPOLATION = 1.0  # toward a neighbour; 1 reaches it
_COLOUR_INTERPOLATION = 0.5  # relative to that; a neighbour may have another colour


@dataclass(frozen=True)
class OutfitExample:
    rows: Sequence[int]  # of its items, in `ItemFeatures`
    outfit: Outfit
    is_worn: bool = False


@dataclass(frozen=True)
class ItemFeatures:
    """One row for each item of `photos`, followed by one for each garment of a person."""

    photos: ItemPhotos
    features: Tensor  # [views, N, F]
    categories: Ints  # labelled, or else predicted
    predicted_categories: Ints
    worn_examples: list[OutfitExample]
    teacher_features: Tensor | None = None  # the same views, from the encoder of `large`

    @property
    def training_count(self) -> int:
        return len(self.photos.training)


@torch.no_grad()
def build_item_features(
    extractor: AugmentedFeatureExtractor,
    photos: ItemPhotos,
    pooled: Tensor,
    people: Sequence[PersonFeatures] = (),
) -> ItemFeatures:
    """Apply the encoder's read-outs to the `pooled` features of `photos`, and to `people`."""
    labelled = extractor.index_categories(photos.training + photos.held_out).tolist()
    if unknown := labelled.count(-1):
        print_message(f"{unknown} items have no category, so the predicted one is used.")
    examples = []
    for person in people:
        rows = range(len(labelled), len(labelled) + len(person.categories))
        labelled += person.categories
        if len(rows) > 1:
            examples.append(OutfitExample(rows, person.outfit, is_worn=True))
    if people:  # The views of a worn garment alternate between its crop and its cut-out.
        worn = torch.cat([person.garments for person in people]).transpose(0, 1)
        pooled = torch.cat([pooled, worn[torch.arange(len(pooled)) % 2]], dim=1)
    outputs = [extractor.apply_readouts(view) for view in pooled]
    features = torch.stack([output["features"] for output in outputs])
    predicted = outputs[0]["category"].argmax(dim=1).cpu().numpy()
    categories = np.where(np.array(labelled) < 0, predicted, labelled)
    items = ItemFeatures(photos, features, categories, predicted, examples)
    if people and len(features) > _WORN_VIEW:
        _substitute_worn_views(items, extractor.settings.teacher_width)
    return items


@dataclass(frozen=True)
class TeacherSample:
    """Original training photos that both encoders have encoded."""

    features: Tensor  # [encoders, N, F]
    pooled: Tensor  # [N, T], of the teacher


@torch.no_grad()
def add_teacher_features(
    extractor: TeacherFeatureExtractor, items: ItemFeatures
) -> tuple[ItemFeatures, TeacherSample]:
    """A view that the setting `teacher_photos` leaves out keeps the student's features."""
    settings, photos = extractor.settings, items.photos
    rows = list(range(items.training_count))
    if settings.teacher_photos is None:
        pooled = extractor.encode_items(photos)
        features = build_item_features(
            extractor, photos, pooled, extractor.encode_people()
        ).features
    else:
        rows = random.Random(settings.seed).sample(rows, min(len(rows), settings.teacher_photos))
        pooled = extractor.encode_photos([photos.training[row] for row in rows], 0)
        features = items.features.clone()
        features[0, rows] = extractor.apply_readouts(pooled[0])["features"]
    both = torch.stack([items.features[0, rows], features[0, rows]])
    items = replace(items, teacher_features=blend_features(features, items.features))
    return items, TeacherSample(both, pooled[0, : len(rows)])


def _substitute_worn_views(items: ItemFeatures, style_width: int) -> None:
    """For half of the products, use the most similar garment of a real person as the worn view.

    Nearly all people's outfits are good, so the head would otherwise rate any real scene as good.
    """
    item_count = len(items.photos.ids)
    products = np.arange(items.training_count)
    worn = np.arange(item_count, len(items.categories))
    # Compare original product photos (view 0) with cut-out worn garments (view 1).
    styles = torch.cat([items.features[0, :item_count], items.features[1, item_count:]])
    nearest, cosines = _find_nearest(styles[:, :style_width], items.categories, products, worn, 1)
    similar = cosines[:, 0] > np.median(cosines)
    items.features[_WORN_VIEW, products[similar]] = items.features[0, nearest[similar, 0]]


def _find_nearest(
    styles: Tensor, categories: Ints, queries: Ints, candidates: Ints, count: int
) -> tuple[Ints, Floats]:
    """Return the nearest `candidates` [queries, count] of the same category, and their cosines.

    Where there are fewer than `count`, the query's own row is the padding.
    """
    nearest = np.repeat(queries[:, None], count, axis=1)
    cosines = np.zeros(nearest.shape)
    styles = functional.normalize(styles)
    for category in np.unique(categories[queries]):
        rows = candidates[categories[candidates] == category]
        indices = np.flatnonzero(categories[queries] == category)
        for chunk in np.array_split(indices, len(indices) // 1024 + 1):
            best = (styles[queries[chunk]] @ styles[rows].T).topk(min(count, len(rows)))
            nearest[chunk, : best.indices.shape[1]] = rows[best.indices.cpu().numpy()]
            cosines[chunk, : best.indices.shape[1]] = best.values.cpu().numpy()
    return nearest, cosines


class CachedFeatures(nn.Module):
    """Samples the features of a frozen encoder. View 0 is the original photo."""

    def __init__(self, items: ItemFeatures, settings: Settings) -> None:
        super().__init__()
        self.table = items.features
        self.teacher_table = items.teacher_features
        self.neighbours = None
        if settings.head == "stylist" and items.training_count >= _MIN_ITEMS_FOR_NEIGHBOURS:
            styles = self.table[0, :, : settings.teacher_width]
            rows = np.arange(items.training_count)
            nearest = _find_nearest(styles, items.categories, rows, rows, _NEIGHBOUR_COUNT + 1)[0]
            # A row that is not a training item is its own neighbour.
            self.neighbours = np.repeat(np.arange(len(styles))[:, None], _NEIGHBOUR_COUNT, axis=1)
            self.neighbours[rows] = nearest[:, 1:]
            self.interpolated = torch.ones(self.table.shape[-1])
            self.interpolated[settings.teacher_width :][:COLOUR_WIDTH] = _COLOUR_INTERPOLATION

    def forward(self, rows: Ints, rng: Generator | None = None) -> Tensor:
        """`rows` are items [N] or outfits [B, L]. With `rng`, each gets a random view."""
        if rng is None:
            return self.table[0, rows]
        per_outfit = (len(rows), 1)[: rows.ndim]
        views = rng.integers(len(self.table), size=rows.shape)
        same_view = rng.integers(len(self.table), size=per_outfit)
        views = np.where(rng.random(per_outfit) < _SAME_VIEW_FRACTION, same_view, views)
        original_fraction = _ORIGINAL_ITEM_FRACTION if rows.ndim == 1 else _ORIGINAL_OUTFIT_FRACTION
        views = np.where(rng.random(per_outfit) < original_fraction, 0, views)
        is_teacher = None
        if self.teacher_table is not None:
            # A kiosk scores its own encoder's items together with a catalogue's from `large`.
            is_mixed = rng.random(per_outfit) < _MIXED_FRACTION
            draws = np.where(is_mixed, rng.random(rows.shape), rng.random(per_outfit))
            is_teacher = torch.from_numpy(draws < _TEACHER_FRACTION).to(self.table.device)

        def look_up(indices: Ints) -> Tensor:
            values = self.table[views, indices]
            if self.teacher_table is None or is_teacher is None:
                return values
            return torch.where(is_teacher[..., None], self.teacher_table[views, indices], values)

        features = look_up(rows)
        if self.neighbours is None or rows.ndim == 1:
            return features
        # Interpolating toward a similar item keeps the head from memorising outfits.
        others = self.neighbours[rows, rng.integers(_NEIGHBOUR_COUNT, size=rows.shape)]
        weights = torch.from_numpy(rng.uniform(0, _MAX_INTERPOLATION, (*rows.shape, 1)))
        weights = weights * self.interpolated
        return features.lerp(look_up(others), weights.to(features))


class LiveFeatures(nn.Module):
    """Computes features with an encoder that is trained together with the head."""

    def __init__(self, encoder: nn.Module, photos: ItemPhotos, settings: Settings) -> None:
        super().__init__()
        self.encoder = encoder
        paths = [photo.path for photo in photos.training + photos.held_out]
        self.pixels = np.stack([prepare_photo(p, settings.preprocessing).pixels for p in paths])

    def train(self, mode: bool = True) -> "LiveFeatures":
        return super().train(False)  # The batches are too small to update batch-norm statistics.

    def forward(self, rows: Ints, rng: Generator | None = None) -> Tensor:
        pixels = torch.from_numpy(self.pixels[rows.ravel()]).to(get_device())
        if rng is not None and rng.random() < 0.5:
            pixels = pixels.flip(2)
        with use_mixed_precision():
            features = torch.cat([self.encoder(chunk)["features"] for chunk in pixels.split(64)])
        return features.float().unflatten(0, rows.shape)
