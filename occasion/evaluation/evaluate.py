"""`occasion evaluate`: a scorer's metrics on one split, computed with its own backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from occasion.data.categorise import infer_categories
from occasion.data.dataset import Dataset, collect_item_ids, load_dataset
from occasion.data.people import read_people
from occasion.data.photo_sets import read_photo_set
from occasion.data.tasks import Tasks, load_tasks
from occasion.evaluation import metrics
from occasion.evaluation.judgements import compute_judgement_metrics, compute_verdict_fractions
from occasion.evaluation.metrics import Predictions
from occasion.evaluation.worn import compute_worn_metrics, predict_exchanges
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import Item, Photo
from occasion.runtime.model.manifest import MAX_ITEMS
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.head import Scores
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.directories import find_table
from occasion.runtime.support.progress import track_progress

Metrics = dict[str, float]
_BATCH_SIZE = 256


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    split: str
    tasks: Tasks
    logits: Predictions
    answers: Predictions  # calibrated
    predicted_categories: dict[str, str | None]
    encoded: Encoded  # in the order of `predicted_categories`


def _encode_photos(scorer: Scorer, photos: Sequence[Photo]) -> Encoded:
    items, encoder = list(map(Item, photos)), get_pipeline(scorer).photos
    starts = track_progress(range(0, len(items), _BATCH_SIZE), "Encoding photos")
    return Encoded.join([encoder.encode(items[start : start + _BATCH_SIZE]) for start in starts])


def predict_tasks(
    scorer: Scorer, dataset: Dataset, split: str, photo: Callable[[str], Photo] | None = None
) -> Evaluation:
    """Score `split` from photos without their labels. `photo` maps an id to a substitute."""
    outfits = dataset.split(split)
    if not outfits:
        raise OccasionError(
            f"{dataset.directory} has no {split} outfits. Choose another --split, "
            "or make splits with `occasion data split`."
        )
    outfit_scorer = get_pipeline(scorer).outfit_scorer
    tasks = load_tasks(dataset, split)
    ids = list(dict.fromkeys(collect_item_ids(outfits) + tasks.items()))
    encoded = _encode_photos(scorer, [(photo or dataset.get_photo_path)(item) for item in ids])
    row = {item: index for index, item in enumerate(ids)}

    # An outfit without a detected garment is scored on its first photo, as category 0.
    with_categories = replace(encoded, categories=encoded.categories.clip(min=0))

    def list_rows(item_lists: Sequence[Sequence[str]]) -> list[list[int]]:
        return [
            encoded.list_garments(row[i] for i in items) or [row[items[0]]] for items in item_lists
        ]

    def compute_logits(item_lists: Sequence[Sequence[str]]) -> Scores:
        return outfit_scorer.compute_logits(with_categories, list_rows(item_lists))

    def compute_probabilities(item_lists: Sequence[Sequence[str]]) -> Scores:
        row_lists = list_rows(item_lists)
        probabilities = outfit_scorer.compute_probabilities(with_categories, row_lists)
        blame = np.zeros((len(item_lists), MAX_ITEMS))  # indexed like the outfit's items
        for index, (items, rows) in enumerate(zip(item_lists, row_lists, strict=True)):
            indices = [[row[item] for item in items].index(each) for each in rows]
            blame[index, indices] = probabilities.blame[index, : len(rows)]
        return replace(probabilities, blame=blame)

    logits = metrics.collect_predictions(compute_logits, tasks, outfits, scorer.occasions)
    answers = metrics.collect_predictions(compute_probabilities, tasks, outfits, scorer.occasions)
    categories = {key: item.category for key, item in zip(ids, encoded.items, strict=True)}
    return Evaluation(dataset, split, tasks, logits, answers, categories, encoded)


def _compute_outfit_metrics(scorer: Scorer, evaluation: Evaluation) -> Metrics:
    answers = evaluation.answers
    calibration = get_pipeline(scorer).manifest.calibration
    probabilities = answers.outfits.occasions
    suitability = answers.outfits.suitability[:, : len(scorer.occasions)]
    is_correct = probabilities.argmax(axis=1) == answers.occasion
    results = metrics.compute_headline_metrics(answers)
    for name, ranking in (("with_occasion", calibration), ("by_occasion_alone", None)):
        is_filled = metrics.check_blanks_by_occasion(answers, ranking)
        results[f"fill_in_the_blank_{name}"] = metrics.compute_mean(is_filled)
    compute_error = metrics.compute_calibration_error
    results |= {
        "occasion_accuracy": metrics.compute_mean(is_correct),
        "occasion_calibration_error": compute_error(is_correct, probabilities.max(axis=1)),
        "suitability_auc": metrics.compute_multilabel_auc(answers.suits, suitability),
        "suitability_calibration_error": compute_error(answers.suits.ravel(), suitability.ravel()),
    }
    for kind, rows in (("real", answers.real), ("made_up", ~answers.real)):
        results |= compute_verdict_fractions(kind, answers.tasks.compatibility[rows], calibration)
    results |= compute_judgement_metrics(answers, get_pipeline(scorer).manifest)
    predicted = evaluation.predicted_categories
    expected = [evaluation.dataset.products[item].category for item in predicted]
    return results | _compute_category_metrics(scorer, expected, list(predicted.values()))


def _compute_category_metrics(
    scorer: Scorer, expected: Sequence[str | None], predicted: Sequence[str | None]
) -> Metrics:
    pairs = [pair for pair in zip(expected, predicted, strict=True) if pair[0] in scorer.categories]
    recall = metrics.compute_mean_recall([pair[0] for pair in pairs], [pair[1] for pair in pairs])
    return {
        "category_accuracy": recall,
        "left_out": metrics.compute_mean([name is None for name in predicted]),
    }


def evaluate_model(
    scorer: Scorer, directory: Path, split: str
) -> tuple[Metrics, Evaluation | None]:
    """Return the metrics that the labels in `directory` allow, and any outfit predictions."""
    evaluation = None
    if find_table(directory, "outfits"):
        dataset = load_dataset(directory)
        dataset.products = infer_categories(dataset.products)
        evaluation = predict_tasks(scorer, dataset, split)
        results = _compute_outfit_metrics(scorer, evaluation)
    elif find_table(directory, "mask_labels"):
        people = read_people(directory, split, get_pipeline(scorer).worn.settings.categories)
        if not people:
            raise OccasionError(f"{directory} has no {split} photos. Choose another --split.")
        exchanged = predict_exchanges(scorer, people)
        results = compute_worn_metrics(scorer, people)
        auc = metrics.compute_auc(exchanged.real, exchanged.tasks.compatibility)
        results["compatibility_auc"] = auc
    elif photos := read_photo_set(directory, split):
        encoded = _encode_photos(scorer, [photo.path for photo in photos])
        predicted = [item.category for item in encoded.items]
        results = _compute_category_metrics(scorer, [p.category for p in photos], predicted)
    else:
        raise OccasionError(
            f"{directory} has no outfits.csv and no {split} photos. Choose another --split."
        )
    return {name: value for name, value in results.items() if np.isfinite(value)}, evaluation
