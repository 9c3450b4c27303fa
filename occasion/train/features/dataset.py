"""The training data set, and the labels and text features that are derived from it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from torch import Tensor

from occasion.data.categorise import infer_categories
from occasion.data.check import find_shared_items
from occasion.data.dataset import Dataset, collect_item_ids, load_dataset
from occasion.data.join import join_datasets
from occasion.data.people import MaskedPerson, read_people
from occasion.data.photo_sets import LabelledPhoto, label_product_photo, read_photo_set
from occasion.data.products import Product
from occasion.data.split import ATTEMPTS, ensure_valid
from occasion.data.tasks import load_tasks
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.garment_words import infer_category
from occasion.runtime.model.labels import FLAWS, FRAMINGS, WEATHERS, sort_categories, split_words
from occasion.runtime.model.manifest import Labels, Trait
from occasion.runtime.support.progress import print_message
from occasion.train.checkpoint import Plan, compute_data_digest

_MIN_OUTFITS = 4
_MIN_TRAIT_EXAMPLES = 10  # for a kind, colour or pattern to become a label
_MAX_VOCABULARY_SIZE = 5180  # the size of the paper's vocabulary
_MIN_WORD_COUNT = 3
_SOURCE_TRAITS: tuple[Trait, ...] = ("kind", "department", "pattern", "colour")
_UNNAMED_CATEGORY = "item"
_NO_LABELS = Labels(occasions=(), categories=())


@dataclass(frozen=True)
class ExtraPhotos:
    """The training splits of `--photos`."""

    garments: list[LabelledPhoto] = field(default_factory=list)
    people: list[MaskedPerson] = field(default_factory=list)


@dataclass(frozen=True)
class ItemPhotos:
    ids: list[str]  # the training items first
    training: list[LabelledPhoto]
    held_out: list[LabelledPhoto]


def load_training_dataset(plan: Plan) -> Dataset:
    """Join the data sets of `plan`, with a `valid` split and categories from descriptions."""
    dataset = join_datasets([_load_with_valid(path, plan) for path in (plan.data, *plan.more_data)])
    if shared := next(find_shared_items(dataset), None):  # Polyvore's official splits do this.
        print_message(f"Metrics on valid will be optimistic: {shared}.")
    counts = {split: len(dataset.split(split)) for split in ("train", "valid")}
    if min(counts.values()) < _MIN_OUTFITS:
        raise OccasionError(
            f"{plan.data} gives {counts['train']} outfits to train on and {counts['valid']} to "
            f"validate on, and each needs {_MIN_OUTFITS}. Add outfits, or change their splits."
        )
    return dataset


def _load_with_valid(directory: Path, plan: Plan) -> Dataset:
    dataset = load_dataset(directory)
    # Format 1 made a single attempt at the split, and such a run must reproduce it.
    split = ensure_valid(dataset.outfits, plan.settings.seed, 1 if plan.format == 1 else ATTEMPTS)
    if split.miss:
        print_message(split.miss)
    return replace(dataset, products=infer_categories(dataset.products), outfits=split.outfits)


def compute_dataset_digest(dataset: Dataset, run_format: int) -> str:
    outfits = [(o.items, o.split, o.occasion, o.also_suits) for o in dataset.outfits]
    products = [dataset.products[item] for item in collect_item_ids(dataset.outfits)]
    items = [(p.id, p.image and p.image.name, p.category, p.description) for p in products]
    judgements = [(o.rating, o.weather, o.flaw, o.weakest) for o in dataset.outfits]
    return compute_data_digest(
        (outfits, items) if run_format == 1 else (outfits, items, judgements)
    )


def read_extra_photos(directories: Sequence[Path], categories: Sequence[str]) -> ExtraPhotos:
    extra = ExtraPhotos()
    for directory in directories:
        photos = read_photo_set(directory, "train")
        if any(photo.mask for photo in photos):
            extra.people.extend(read_people(directory, "train", categories))
        else:
            extra.garments.extend(photos)
    return extra


def label_items(dataset: Dataset, ids: Sequence[str]) -> list[LabelledPhoto]:
    return [
        replace(label_product_photo(dataset.products[item]), path=dataset.get_photo_path(item))
        for item in ids
    ]


def list_item_photos(
    dataset: Dataset, splits: Sequence[str] = ("valid",), annotated: Sequence[LabelledPhoto] = ()
) -> ItemPhotos:
    """List the items of `train` and `splits`. `annotated` adds traits, matched by path."""
    training = collect_item_ids(dataset.split("train"))
    held_out = collect_item_ids(outfit for split in splits for outfit in dataset.split(split))
    held_out += [item for split in splits for item in load_tasks(dataset, split).items()]
    ids = list(dict.fromkeys(training + held_out))
    traits = {os.path.realpath(photo.path): photo.traits for photo in annotated}
    photos = [
        replace(photo, traits=photo.traits | traits.get(os.path.realpath(photo.path), {}))
        for photo in label_items(dataset, ids)
    ]
    return ItemPhotos(ids, photos[: len(training)], photos[len(training) :])


def index_labels(names: Sequence[str | None], labels: Sequence[str]) -> Tensor:
    """Return each name's index in `labels`, or -1 where it is absent."""
    indices: dict[str | None, int] = {name: index for index, name in enumerate(labels)}
    return torch.tensor([indices.get(name, -1) for name in names], dtype=torch.long)


def collect_labels(
    dataset: Dataset, head: str, parent: Labels = _NO_LABELS, keep_occasions: bool = False
) -> Labels:
    """Collect the labels of `train`. Those that it lacks are inherited from `parent`."""
    train = dataset.split("train")
    products = [dataset.products[item] for item in collect_item_ids(train)]
    categories = {product.category for product in products if product.category}
    if categories <= set(parent.categories):
        categories = set(parent.categories)
    occasions = {outfit.occasion for outfit in train if outfit.occasion}
    if keep_occasions or not occasions:
        occasions |= set(parent.occasions)
    texts = _list_search_texts(products)
    counts = Counter(word for text in texts for word in dict.fromkeys(split_words(text)))
    words = {w for w, count in counts.most_common(_MAX_VOCABULARY_SIZE) if count >= _MIN_WORD_COUNT}
    weathers = WEATHERS if any(outfit.weather for outfit in train) else parent.weathers
    flaws = FLAWS if any(outfit.flaw for outfit in train) else parent.flaws
    return Labels(
        categories=sort_categories(categories or {_UNNAMED_CATEGORY}),
        occasions=tuple(sorted(occasions)),
        vocabulary=tuple(sorted(words | set(parent.vocabulary))),
        weathers=weathers if head == "stylist" else (),
        flaws=flaws if head == "stylist" else (),
        traits=parent.traits,
        kind_categories=parent.kind_categories,
    )


def add_traits(
    labels: Labels, dataset: Dataset, extra: ExtraPhotos, stored: Mapping[str, Any] | None
) -> Labels:
    """Add the traits with enough examples. `stored` has the labels of the `--encoder` file."""
    photos = label_items(dataset, collect_item_ids(dataset.split("train"))) + extra.garments
    traits = {name: tuple(stored[name]) for name in get_args(Trait) if stored and name in stored}
    trainable: tuple[Trait, ...] = _SOURCE_TRAITS if stored is None else ("colour",)
    for name in trainable:
        counts = Counter(photo.traits[name] for photo in photos if name in photo.traits)
        common = sorted(label for label, count in counts.items() if count >= _MIN_TRAIT_EXAMPLES)
        if len(common) > 1:
            traits.setdefault(name, tuple(common))
    if extra.people:
        traits["framing"] = FRAMINGS
    pairs = Counter((p.traits.get("kind"), p.category) for p in photos if p.category)
    majority = {kind: category for (kind, category), _ in reversed(pairs.most_common())}
    kinds = {kind: majority.get(kind) or infer_category(kind) for kind in traits.get("kind", ())}
    kinds |= (stored or {}).get("kind_categories", {})
    kind_categories = {kind: category for kind, category in kinds.items() if category}
    return labels.replace(traits=traits, kind_categories=kind_categories)


def _list_search_texts(products: Sequence[Product]) -> list[str]:
    """Append the category to a description if no description names it, so that it is searchable."""
    used = {word for product in products for word in split_words(product.description)}
    return [
        f"{p.description} {p.category}"
        if p.description and p.category and p.category not in used
        else p.description
        for p in products
    ]


def count_words(products: Sequence[Product], vocabulary: Sequence[str]) -> sparse.csr_matrix:
    """Return bags of words that sum to one, so that a linear layer averages the words' vectors."""
    if not vocabulary:
        return sparse.csr_matrix((len(products), 1), dtype=np.float32)
    counter = CountVectorizer(analyzer=split_words, vocabulary=vocabulary, dtype=np.float32)
    return normalize(counter.transform(_list_search_texts(products)), "l1")
