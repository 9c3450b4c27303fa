"""Chooses each threshold on `valid`, where the total cost of its two kinds of error is lowest."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import ImageEnhance

from occasion.data.photo_sets import LabelledPhoto
from occasion.evaluation.evaluate import Evaluation
from occasion.runtime.images.copies import measure_difference
from occasion.runtime.images.photos import Item, load_photo
from occasion.runtime.images.pixels import Preprocessing, expand_box
from occasion.runtime.model.labels import FRAMINGS, WHOLE_PERSON
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.dress_rules import WEARING_LIMITS
from occasion.runtime.outfit.encoding import (
    BATCH,
    compute_garment_scores,
    encode_prepared,
    prepare_photo,
)
from occasion.runtime.outfit.head import sigmoid
from occasion.runtime.outfit.wearable import WearingRules
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.support.arrays import Arrays, Floats

# Where a new model differs from formats 1 and 2 before any threshold is fitted.
INITIAL_THRESHOLDS = Thresholds(
    garment_kind_weight=3.0,
    garment_backdrop_bias=2.5,
    replacement_any_category_from=0.97,
    worn_sport_from=-3.8,
)
RunEncoder = Callable[[Arrays], Arrays]
_MIN_EXAMPLES = 30  # on each side; with fewer, a threshold keeps its default
# Each cost is that of one rate of error, as a multiple of the opposite rate's.
_LOST_GARMENT_COST = 15.0  # against keeping a photo of no garment
_REFUSED_OUTFIT_COST = 10.0  # against passing an impossible one
_MISSED_COPY_COST = 0.1  # against merging a product with the most similar other product
_MISSED_PERSON_COST = 0.2  # against a note on a product photo
# The cost of one wrong label, as a multiple of that of giving none.
_WRONG_LABEL_COSTS = {"kind": 1.25, "colour": 1.5, "pattern": 3.0, "department": 5.0}
_ACCEPTED_LOST_FRACTION = 0.0035  # of garments
_MIN_GARMENTS, _MAX_GARMENT_LOGIT = 1000, 2.0
_LOGIT_BANDWIDTH, _PROBABILITY_BANDWIDTH = 0.5, 0.03
_EDITED_PHOTOS = 200
_EXCESS_CANDIDATES = tuple(product((0.45, 0.6, 0.75, 0.9), (0.75, 0.85, 0.9, 0.95)))


@dataclass(frozen=True)
class ValidPhotos:
    garments: list[LabelledPhoto]
    people: list[Path]
    others: list[Path]  # of no garment


def choose_threshold(
    positives: Floats, negatives: Floats, miss_cost: float, bandwidth: float
) -> float | None:
    """Minimise `miss_cost` x P(positive < threshold) + P(negative >= threshold).

    Each score is smoothed over `bandwidth`, so that no single photo decides.
    """
    if min(len(positives), len(negatives)) < _MIN_EXAMPLES:
        return None
    scores = np.concatenate([positives, negatives])
    candidates = np.linspace(scores.min(), scores.max(), 400)[:, None]
    misses = sigmoid((candidates - positives) / bandwidth).mean(axis=1)
    false_alarms = sigmoid((negatives - candidates) / bandwidth).mean(axis=1)
    return round(float(candidates[np.argmin(miss_cost * misses + false_alarms), 0]), 3)


def fit_garment_threshold(
    encoder: RunEncoder, settings: Preprocessing, photos: ValidPhotos, thresholds: Thresholds
) -> float:
    """Return the garment score below which a photo is left out."""
    paths = [photo.path for photo in photos.garments]
    scores = []
    for offset in range(0, len(all_paths := paths + photos.others), BATCH):
        prepared = [prepare_photo(path, settings) for path in all_paths[offset : offset + BATCH]]
        outputs = encode_prepared(encoder, prepared, settings)
        scores.append(compute_garment_scores(outputs, prepared, thresholds))
    garments, others = np.split(np.concatenate(scores), [len(paths)])
    # Photos unlike those of valid get lower logits, and a small sample has none of them.
    limit = _MAX_GARMENT_LOGIT if len(garments) >= _MIN_GARMENTS else 0.0
    # Unseen objects are harder than those of valid, so the accepted loss is always spent.
    lowest = min(limit, round(float(np.quantile(garments, _ACCEPTED_LOST_FRACTION)), 3))
    chosen = choose_threshold(garments, others, _LOST_GARMENT_COST, _LOGIT_BANDWIDTH)
    return lowest if chosen is None else max(lowest, chosen)


def fit_thresholds(pipeline: Pipeline, evaluation: Evaluation, photos: ValidPhotos) -> Thresholds:
    """Return the manifest's thresholds, with those replaced for which there are enough examples."""
    paths = [photo.path for photo in photos.garments]
    sample = paths[:: len(paths) // _EDITED_PHOTOS + 1]
    chosen = {
        **_fit_label_thresholds(pipeline, photos),
        **_fit_excess_thresholds(pipeline, evaluation),
        "copy_distance_below": _fit_copy_distance(pipeline, sample),
    }
    changes = {name: value for name, value in chosen.items() if value is not None}
    return pipeline.manifest.thresholds.replace(**changes)


def _fit_label_thresholds(pipeline: Pipeline, photos: ValidPhotos) -> dict[str, float | None]:
    decoder, count = pipeline.outfit_scorer.decoder, len(photos.garments)
    paths = [photo.path for photo in photos.garments] + photos.people
    traits = pipeline.photos.encode(list(map(Item, paths))).traits
    chosen = {}
    for name in _WRONG_LABEL_COSTS.keys() & decoder.labels.keys():
        right: list[float] = []
        wrong: list[float] = []
        for photo, row in zip(photos.garments, decoder.get_trait(traits, name), strict=False):
            if expected := set(photo.traits.get(name, "").split("|")) & set(decoder.labels[name]):
                (right if decoder.labels[name][row.argmax()] in expected else wrong).append(
                    row.max()
                )
        # Withholding a right label costs 1, and giving a wrong one costs the remainder.
        miss_cost = len(right) / max(1, len(wrong)) / (_WRONG_LABEL_COSTS[name] - 1)
        chosen[f"{name}_from"] = choose_threshold(
            np.array(right), np.array(wrong), miss_cost, _PROBABILITY_BANDWIDTH
        )
    if "framing" in decoder.labels:
        whole = decoder.get_trait(traits, "framing")[:, FRAMINGS.index(WHOLE_PERSON)]
        chosen["whole_person_from"] = choose_threshold(
            whole[count:], whole[:count], _MISSED_PERSON_COST, _PROBABILITY_BANDWIDTH
        )
    return chosen


def _fit_excess_thresholds(pipeline: Pipeline, evaluation: Evaluation) -> dict[str, float]:
    """Weigh wearable outfits against the same ones with one item too many of a category."""
    ids, encoded = list(evaluation.predicted_categories), evaluation.encoded
    rows = {item: row for row, item in enumerate(ids)}
    labelled = np.array([evaluation.dataset.products[item].category or "" for item in ids])
    limits = [limit for limit in WEARING_LIMITS if limit.trait == "category"]
    members = [np.isin(labelled, limit.labels) for limit in limits]
    rng = np.random.default_rng(0)
    wearable, impossible = [], []
    for outfit in evaluation.dataset.split(evaluation.split):
        items = [rows[item] for item in outfit.items]
        spare = [x.max_count - int(m[items].sum()) for x, m in zip(limits, members, strict=True)]
        if min(spare) >= 0:
            wearable.append(items)
            index = rng.integers(len(limits))
            if len(others := np.setdiff1d(np.flatnonzero(members[index]), items)) > spare[index]:
                impossible.append([*items, *rng.choice(others, spare[index] + 1, replace=False)])
    if len(impossible) < _MIN_EXAMPLES:
        return {}
    decoder = AttributeDecoder(pipeline.manifest)

    def compute_cost(changes: dict[str, float]) -> float:
        decoder.thresholds = decoder.thresholds.replace(**changes)
        refused, caught = (
            len(WearingRules(decoder).find_excesses(encoded.traits, outfits)) / len(outfits)
            for outfits in (wearable, impossible)
        )
        return _REFUSED_OUTFIT_COST * refused + 1 - caught

    candidates = [{"excess_item_from": a, "excess_mean_from": b} for a, b in _EXCESS_CANDIDATES]
    return min(candidates, key=compute_cost)


def _edit_photo(path: Path, rng: np.random.Generator) -> bytes:
    """Return a copy that is cropped, resized, brightened and compressed, each a little."""
    image = load_photo(path)
    image = image.crop(expand_box((0, 0, *image.size), -rng.uniform(0, 0.04), image.size))
    scale = rng.uniform(0.6, 1)
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.9, 1.1))
    image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 95)))
    return buffer.getvalue()


def _fit_copy_distance(pipeline: Pipeline, paths: Sequence[Path]) -> float | None:
    rng, count = np.random.default_rng(0), len(paths)
    copies = [_edit_photo(path, rng) for path in paths]
    encoded = pipeline.photos.encode([*map(Item, paths), *map(Item, copies)])
    cosines = encoded.semantic[:count] @ encoded.semantic.T
    nearest = (cosines[:, :count] - 2 * np.eye(count)).argmax(axis=1)

    def measure_distance(row: int, other: int) -> float:
        thumbnails = (encoded.thumbnails[key] for key in encoded.fingerprints[[row, other]])
        return float(1 - cosines[row, other] + measure_difference(*thumbnails))

    same = np.array([measure_distance(row, count + row) for row in range(count)])
    different = np.array([measure_distance(*pair) for pair in enumerate(nearest)])
    chosen = choose_threshold(-same, -different, _MISSED_COPY_COST, _PROBABILITY_BANDWIDTH)
    return None if chosen is None else -chosen
