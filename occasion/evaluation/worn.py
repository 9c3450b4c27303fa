"""Measures worn outfits against photos with masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from occasion.augment.backdrops import randomize_lighting
from occasion.data.dataset import Outfit
from occasion.data.people import MaskedPerson
from occasion.data.tasks import Tasks
from occasion.evaluation import metrics
from occasion.runtime.images.pixels import compute_iou
from occasion.runtime.images.resampling import PADDING
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.head import Scores
from occasion.runtime.result import Result
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.progress import track_progress
from occasion.runtime.worn.cutout import cut_out_garment
from occasion.runtime.worn.detector import FIRST_GARMENT, Person
from occasion.runtime.worn.encoding import WornEncoder

MAIN_GARMENTS = ("top", "bottom", "all-body", "outerwear", "bag")
_MIN_EXAMPLES = 10  # per occasion, to include its AUC
_DONOR_COUNT = 3
_MIN_EXCHANGED_AREA = 300  # pixels


def _get_true_masks(
    person: MaskedPerson, categories: Sequence[str]
) -> dict[str, NDArray[np.uint8]]:
    regions = np.asarray(person.regions)
    masks = {name: regions == FIRST_GARMENT + i for i, name in enumerate(categories)}
    return {name: mask * np.uint8(255) for name, mask in masks.items() if mask.any()}


def compute_worn_metrics(scorer: Scorer, people: Sequence[MaskedPerson]) -> dict[str, float]:
    """An undetected person counts as having no garments, and 0 for every occasion."""
    categories = get_pipeline(scorer).worn.settings.categories
    expected = defaultdict(list)
    predicted = defaultdict(list)
    overlaps = []
    results = []
    for person in track_progress(people, "Scoring people"):
        result = scorer.score_worn(person.image)
        masks = _get_true_masks(person, categories)
        boxes = {item.category: item.box for item in result.items} if result else {}
        results.append(result)
        for name in MAIN_GARMENTS:
            expected[name].append(name in masks)
            predicted[name].append(name in boxes)
        for name, mask in masks.items():
            if (box := boxes.get(name)) and (true_box := Image.fromarray(mask).getbbox()):
                overlaps.append(compute_iou(box, true_box) >= 0.5)
    recalls = {
        name: metrics.compute_mean_recall(expected[name], predicted[name]) for name in MAIN_GARMENTS
    }
    return {
        "people_found": metrics.compute_mean([result is not None for result in results]),
        "garments_balanced_accuracy": metrics.compute_mean(list(recalls.values())),
        **{f"{name}_balanced_accuracy": value for name, value in recalls.items()},
        "boxes_overlapping": metrics.compute_mean(overlaps),
        **_compute_label_metrics(
            scorer.occasions, [person.photo.outfit for person in people], results
        ),
    }


def _compute_label_metrics(
    occasions: Sequence[str], outfits: Sequence[Outfit], results: Sequence[Result | None]
) -> dict[str, float]:
    pairs = [(o, r) for o, r in zip(outfits, results, strict=True) if o.occasion in occasions]
    if not pairs:
        return {}
    labels = np.array([occasions.index(str(outfit.occasion)) for outfit, _ in pairs])
    is_suitable = np.array([[outfit.suits(name) for name in occasions] for outfit, _ in pairs])
    probabilities = np.array(
        [[r.occasions[name] if r else 0 for name in occasions] for _, r in pairs]
    )
    suits = np.array([[r.suits[name] if r else 0 for name in occasions] for _, r in pairs])
    is_frequent = is_suitable.sum(axis=0) >= _MIN_EXAMPLES
    verdicts = [r.verdict for o, r in pairs if o.rating and o.is_good and r and r.verdict]
    weather = [
        max(r.weather, key=r.weather.__getitem__) == o.weather
        for o, r in pairs
        if o.weather and r and r.weather
    ]
    return {
        "occasion_auc": metrics.compute_macro_auc(labels, probabilities, _MIN_EXAMPLES),
        "suitability_auc": metrics.compute_multilabel_auc(
            is_suitable[:, is_frequent], suits[:, is_frequent]
        ),
        "weather_accuracy": metrics.compute_mean(weather),
        "good_works": metrics.compute_mean([verdict == "works" for verdict in verdicts]),
        "good_clashes": metrics.compute_mean([verdict == "clashes" for verdict in verdicts]),
    }


def predict_worn(scorer: Scorer, people: Sequence[MaskedPerson]) -> metrics.Predictions | None:
    """Return logits and labels of the detected people, or None if none is labelled."""
    outfits = []
    parts = []
    first_row = 0
    for person in track_progress(people, "Finding people"):
        if worn := get_pipeline(scorer).worn.encode(person.image):
            rows = range(first_row, first_row + len(worn.garments))
            outfits.append(replace(person.photo.outfit, items=tuple(map(str, rows)), weakest=None))
            parts.append(worn.garments)
            first_row = rows.stop
    if not any(outfit.occasion in scorer.occasions or outfit.rating for outfit in outfits):
        return None
    return _predict_from_encodings(scorer, Encoded.join(parts), Tasks(), outfits)


def predict_exchanges(scorer: Scorer, people: Sequence[MaskedPerson]) -> metrics.Predictions:
    """Return logits for real outfits, and for copies with one garment from another person.

    Three controls stop lighting and background from revealing the exchange: garments are cut out
    with eroded ground-truth masks, every garment is relit independently, and donors are the people
    with the most similar background color.
    """
    rng = np.random.default_rng(0)
    outfits: list[Encoded] = []
    backdrops = []
    for person in track_progress(people, "Exchanging garments"):
        if (outfit := _encode_relit_garments(get_pipeline(scorer).worn, person, rng)) is not None:
            outfits.append(outfit)
            background = np.asarray(person.image)[::8, ::8][
                np.asarray(person.regions)[::8, ::8] == 0
            ]
            backdrops.append(background.mean(axis=0) if len(background) else np.zeros(3))
    tasks = Tasks()
    garments = Encoded.join(outfits)
    owners = np.repeat(np.arange(len(outfits)), [len(outfit) for outfit in outfits])
    for owner, backdrop in enumerate(backdrops):
        rows = np.flatnonzero(owners == owner)
        tasks.compatibility.append((tuple(map(str, rows)), True))
        distance = np.linalg.norm(np.array(backdrops) - backdrop, axis=1)[owners]
        for row in rows:
            same_category = garments.categories == garments.categories[row]
            donors = np.flatnonzero(same_category & (owners != owner))
            for donor in donors[distance[donors].argsort()[:_DONOR_COUNT]]:
                exchanged = np.where(rows == row, donor, rows)
                tasks.compatibility.append((tuple(map(str, exchanged)), False))
    return _predict_from_encodings(scorer, garments, tasks, [])


def _encode_relit_garments(
    worn: WornEncoder, person: MaskedPerson, rng: Generator
) -> Encoded | None:
    """Return None if fewer than two garments have `_MIN_EXCHANGED_AREA` pixels."""
    masks = {}
    cutouts = []
    for name, mask in _get_true_masks(person, worn.settings.categories).items():
        eroded = Image.fromarray(mask).filter(ImageFilter.BoxBlur(1)).point([0] * 255 + [255])
        if eroded.histogram()[255] >= _MIN_EXCHANGED_AREA:
            cutout, eroded = cut_out_garment(person.image, eroded)
            masks[name] = mask
            padding = Image.new("RGB", eroded.size, PADDING)
            cutouts.append(Image.composite(randomize_lighting(cutout, 0.6, rng), padding, eroded))
    if len(masks) < 2:
        return None
    no_style = {"style": np.zeros(worn.settings.shape.style_width, np.float32)}
    detected = Person(np.asarray(person.image), person.box, masks, no_style)
    return worn.encode_person(detected, cutouts)


def _predict_from_encodings(
    scorer: Scorer, garments: Encoded, tasks: Tasks, outfits: Sequence[Outfit]
) -> metrics.Predictions:
    """Item ids in `tasks` and `outfits` are row indices of `garments`."""

    def compute_logits(item_lists: Sequence[Sequence[str]]) -> Scores:
        rows = [list(map(int, items)) for items in item_lists]
        return get_pipeline(scorer).outfit_scorer.compute_logits(garments, rows)

    return metrics.collect_predictions(compute_logits, tasks, outfits, scorer.occasions)
