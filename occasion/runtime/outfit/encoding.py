"""From photos to embeddings and categories."""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from occasion.runtime.backends.interface import Backend
from occasion.runtime.errors import OccasionError, PhotoError
from occasion.runtime.images.copies import create_thumbnail
from occasion.runtime.images.photos import WORKING_SIDE, Item, Photo, get_source_path, load_pixels
from occasion.runtime.images.pixels import (
    Box,
    Preprocessing,
    compute_iou,
    compute_zoom_box,
    fit_to_square,
    get_full_box,
    get_size,
    make_first_view,
)
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.encoded import NO_GARMENT, Encoded, create_neutral_biases
from occasion.runtime.outfit.head import softmax
from occasion.runtime.outfit.inputs import parse_item_statements
from occasion.runtime.result import ResultItem
from occasion.runtime.support.arrays import Arrays, Floats
from occasion.runtime.support.thread_pool import ThreadPool

BATCH = 32
_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE = 4, 16  # photos that one thread reads and encodes at a time
_MAX_PLAIN_FRACTION = 0.8  # of a photo's area that remains after trimming
_FINGERPRINT_STRIDE = 7  # bytes; coprime with 3, so that every channel is sampled


class Prepared(NamedTuple):
    picture: Pixels
    pixels: Pixels  # the encoder's input
    view: Box | None  # None for a blank frame

    @property
    def has_plain_backdrop(self) -> bool:
        """Whether trimming removed a large part of the photo, as it does from a studio's."""
        if self.view is None:
            return False
        return compute_iou(self.view, get_full_box(self.picture)) < _MAX_PLAIN_FRACTION


def prepare_photo(photo: Photo, settings: Preprocessing, label: str = "the image") -> Prepared:
    picture, _ = load_pixels(photo, label, max(WORKING_SIDE, settings.size))
    return Prepared(*make_first_view(picture, settings))


def compute_fingerprint(pixels: Pixels) -> int:
    """A hash that is equal for equal pixels, however the photo was named or passed."""
    sample = pixels.reshape(-1)[::_FINGERPRINT_STRIDE].tobytes()
    return zlib.crc32(sample) << 31 ^ zlib.adler32(sample)


def encode_prepared(
    encoder: Callable[[Arrays], Arrays],
    photos: Sequence[Prepared],
    settings: Preprocessing,
    rotation_from: float = Thresholds().rotation_from,
) -> Arrays:
    """Run the encoder, then again on rotated photos, and again on crops of small garments."""
    outputs = encoder({"pixels": np.array([photo.pixels for photo in photos])})
    # `turn` counts quarter turns anticlockwise.
    if "turn" in outputs and (turns := outputs["turn"].argmax(axis=1)).any():
        is_rotated = (turns > 0) & (softmax(outputs["turn"]).max(axis=1) > rotation_from)
        if rows := np.flatnonzero(is_rotated).tolist():
            photos = list(photos)
            for row in rows:
                upright = np.rot90(photos[row].picture, -turns[row]).copy()
                photos[row] = Prepared(*make_first_view(upright, settings))
            pixels = np.stack([photos[row].pixels for row in rows])
            for name, values in encoder({"pixels": pixels}).items():
                outputs[name][rows] = values
    crops = {}
    for row, (predicted, (picture, _, view)) in enumerate(
        zip(outputs.get("box", ()), photos, strict=False)
    ):
        if view and (box := compute_zoom_box(predicted, view, get_size(picture), settings)):
            crops[row] = fit_to_square(picture, box, settings)
    if crops:
        for name, values in encoder({"pixels": np.stack(list(crops.values()))}).items():
            outputs[name][list(crops)] = values
    return outputs


def compute_garment_scores(
    outputs: Arrays, photos: Sequence[Prepared], thresholds: Thresholds
) -> Floats:
    """The garment logit, with terms for the likeliest kind and for a plain backdrop.

    An unusual garment can have a low logit, but other objects rarely match one kind clearly.
    """
    is_plain = np.array([photo.has_plain_backdrop for photo in photos])
    scores: Floats = outputs["garment"][:, 0] + thresholds.garment_backdrop_bias * is_plain
    if "kind" in outputs:
        scores += thresholds.garment_kind_weight * np.log(softmax(outputs["kind"]).max(axis=1))
    return scores


class PhotoEncoder:
    def __init__(self, backend: Backend, threads: int) -> None:
        self._backend = backend
        self._manifest = backend.model.manifest
        self._decoder = AttributeDecoder(self._manifest)
        self.thread_pool = ThreadPool(threads)

    def encode(
        self,
        items: Sequence[Item],
        on_bad_photo: Callable[[int, PhotoError], None] | None = None,
        on_photo: Callable[[int, Pixels], None] | None = None,
    ) -> Encoded:
        """With `on_bad_photo`, an unreadable photo is reported to it and shows no garment."""
        if not items:
            raise OccasionError("No photos were given.")
        settings, pool = self._manifest.preprocessing, self.thread_pool

        def prepare_row(row: int) -> Prepared:
            label = items[row].id or f"photo {row + 1}"
            try:
                photo = prepare_photo(items[row].image, settings, label)
            except PhotoError as error:
                if on_bad_photo is None:
                    raise
                on_bad_photo(row, error)
                return prepare_photo(np.zeros((8, 8), np.uint8), settings)
            if on_photo:
                on_photo(row, photo.picture)
            return photo

        if len(items) <= BATCH:
            return self._encode_batch(items, pool.map(prepare_row, len(items)), self._backend.run)

        # Each thread reads and encodes whole chunks, so that no core waits for another.
        rounds = math.ceil(len(items) / (_MAX_CHUNK_SIZE * pool.size))
        size = max(_MIN_CHUNK_SIZE, math.ceil(len(items) / (rounds * pool.size)))

        def encode_chunk(index: int) -> Encoded:
            chunk = slice(index * size, (index + 1) * size)
            photos = [prepare_row(row) for row in range(len(items))[chunk]]
            return self._encode_batch(items[chunk], photos, self._backend.run_in_thread)

        return Encoded.join(pool.map(encode_chunk, math.ceil(len(items) / size)))

    def _compute_fingerprint(self, photo: Prepared) -> int:
        """`large` hashes its base model's input, because the two share catalogues."""
        model = self._backend.model
        if not model.is_large:
            return compute_fingerprint(photo.pixels)
        _, pixels, _ = make_first_view(photo.picture, model.base.manifest.preprocessing)
        return compute_fingerprint(pixels)

    def _encode_batch(
        self,
        items: Sequence[Item],
        photos: Sequence[Prepared],
        run_graph: Callable[[str, Arrays], Arrays],
    ) -> Encoded:
        manifest, encoder = self._manifest, partial(run_graph, "encoder")
        rotation_from = manifest.thresholds.rotation_from
        outputs = encode_prepared(encoder, photos, manifest.preprocessing, rotation_from)
        likeliest = outputs["category"].argmax(axis=1).astype(np.int32)
        likeliest[[photo.view is None for photo in photos]] = NO_GARMENT
        categories = likeliest.copy()
        if "garment" in outputs:
            scores = compute_garment_scores(outputs, photos, manifest.thresholds)
            categories[scores < manifest.garment_from] = NO_GARMENT
        probabilities = self._decoder.compute_probabilities(outputs)
        traits = self._decoder.apply_categories(
            probabilities, categories, np.zeros(len(items), bool)
        )
        if any(map(any, statements := parse_item_statements(items, manifest))):
            traits, resolved = self._decoder.apply_statements(traits, statements)
            is_stated = (likeliest != NO_GARMENT) & [bool(each.categories) for each in statements]
            categories[is_stated] = resolved[is_stated]
        descriptions = self._decoder.describe_items(traits, categories)
        fingerprints = [self._compute_fingerprint(photo) for photo in photos]
        thumbnails = [create_thumbnail(photo.picture) for photo in photos]
        return Encoded(
            items=[
                ResultItem(get_source_path(item.image), item.id, **description)
                for item, description in zip(items, descriptions, strict=True)
            ],
            embeddings=outputs["embedding"],
            semantic=outputs["semantic"],
            categories=categories,
            likeliest=likeliest,
            traits=traits,
            fingerprints=np.array(fingerprints),
            worn=np.zeros(len(items), bool),
            biases=create_neutral_biases(len(items), manifest),
            thumbnails=dict(zip(fingerprints, thumbnails, strict=True)),
            copy_distance_below=manifest.thresholds.copy_distance_below,
        )
