"""Trains the default head's rating, occasions, weather, flaw and weakest item."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits

from occasion.data.dataset import FAILS, PASSES, RATINGS, Outfit
from occasion.runtime.model.labels import FLAWS, WEATHERS
from occasion.runtime.support.arrays import Ints
from occasion.train.features.dataset import index_labels
from occasion.train.hardware import get_device
from occasion.train.head.ranking import RankingObjective
from occasion.train.loop import Metrics, Objective, Schedule, fit_objective
from occasion.train.models.stylist import JudgementLogits, StylistHead

ParentHead = Callable[[Tensor, Tensor], JudgementLogits]  # embeddings and categories -> logits
# Unrated and worn outfits are nearly all good. Sampled often, they would bias the rating by source.
_SAMPLING_WEIGHTS = {"rated": 1.0, "unrated": 0.5, "worn": 0.15}
_SUBSET_FRACTION = 0.2  # of batches, which hold only some items of each outfit
_LABELLED_CATEGORY_FRACTION = 0.3  # of outfits; the others get the encoder's predicted categories
_NOISE_STD = 0.6  # on features of about unit variance
_ALSO_SUITS_WEIGHT = 0.15  # in the occasion target
_OCCASION_WEIGHT, _SUITS_WEIGHT, _WEATHER_WEIGHT, _FLAW_WEIGHT = 0.7, 0.4, 0.4, 0.7
_PARENT_WEIGHT = 0.35  # of the parent's prediction in the occasion target, in fine-tuning
_RATING_CUTPOINTS = (-6.0, -2.75, 0.0, 4.0)  # logits between the five ratings; 0 separates 3 and 4
_RANKING_WEIGHT_DECAY, _MAX_RANKING_RATE = 1.0, 3e-3
_RANKING_ANCHOR, _JUDGEMENT_ANCHOR = 30.0, 3.0  # decay toward the parent's weights
_UNKNOWN = -1


def train_stylist_head(
    ranking: RankingObjective, directory: Path | None, parent: ParentHead | None = None
) -> Metrics:
    """Run the ranking stage and then the judgement stage. `parent` is the head that is extended."""
    settings = ranking.settings
    judgement_schedule = Schedule.from_settings(settings)
    rate = min(settings.learning_rate, _MAX_RANKING_RATE)
    schedule = Schedule(settings.taste_steps, rate, _RANKING_WEIGHT_DECAY, settings.seed, checks=1)
    if parent:
        schedule = replace(schedule, weight_decay=0, anchor=_RANKING_ANCHOR)
        judgement_schedule = replace(judgement_schedule, weight_decay=0, anchor=_JUDGEMENT_ANCHOR)
    fit_objective(ranking, schedule, directory and directory / "taste.safetensors", "Ranking")
    path = directory and directory / "head.safetensors"
    return fit_objective(JudgementObjective(ranking, parent), judgement_schedule, path, "Judgement")


@dataclass
class _Targets:
    """One row for each outfit. An index is -1 where the label is missing."""

    rating: Tensor
    occasion: Tensor
    suits: Tensor  # [N, O]
    has_suits: Tensor
    weather: Tensor
    flaw: Tensor
    weakest: Tensor  # an index into the outfit

    def map_fields(self, function: Callable[[Tensor], Tensor]) -> "_Targets":
        return _Targets(**{name: function(values) for name, values in vars(self).items()})


def _build_targets(outfits: Sequence[Outfit], occasions: Sequence[str]) -> _Targets:
    # An unrated outfit lists only second choices, so its `suits` is used only if none is rated.
    any_rated = any(outfit.rating for outfit in outfits)
    return _Targets(
        rating=torch.tensor([outfit.rating or _UNKNOWN for outfit in outfits]),
        occasion=index_labels([outfit.occasion for outfit in outfits], occasions),
        suits=torch.tensor([[o.suits(n) for n in occasions or ("",)] for o in outfits]).float(),
        has_suits=torch.tensor([bool(o.occasion and (o.rating or not any_rated)) for o in outfits]),
        weather=index_labels([outfit.weather for outfit in outfits], WEATHERS),
        flaw=index_labels([outfit.flaw for outfit in outfits], FLAWS),
        weakest=torch.tensor(
            [o.items.index(o.weakest) if o.weakest else _UNKNOWN for o in outfits]
        ),
    )


class JudgementObjective(Objective):
    def __init__(self, ranking: RankingObjective, parent: ParentHead | None) -> None:
        super().__init__()
        self.head = cast(StylistHead, ranking.head)
        self.features = ranking.features
        self.items = ranking.items
        self.batch_size = ranking.settings.batch
        self.compute_valid_metrics = ranking.compute_metrics
        self.parent = parent
        # Worn garments exist only as cached features.
        worn_examples = [] if ranking.settings.end_to_end else self.items.worn_examples
        examples = ranking.examples + worn_examples
        self.outfit_rows = [np.array(example.rows) for example in examples]
        self.lengths = np.array([len(rows) for rows in self.outfit_rows])
        self.targets = _build_targets([e.outfit for e in examples], ranking.labels.occasions)
        self.has_negatives = any(not example.outfit.is_good for example in examples)
        kinds = [
            "worn" if e.is_worn else "rated" if e.outfit.rating else "unrated" for e in examples
        ]
        counts = Counter(kinds)
        # Beside enough ratings, the rating would only memorise the unrated outfits.
        self.rates_unrated = not self.has_negatives or counts["unrated"] > counts["rated"]
        weights = np.array([_SAMPLING_WEIGHTS[kind] / counts[kind] for kind in kinds])
        self.probabilities = weights / weights.sum()

    def forward(self, rng: Generator, progress: float) -> Tensor:
        rows, targets = self._sample_batch(rng)
        verdict_weight = 1.0
        if not (self.has_negatives or self.parent):
            self._sample_negatives(rows, targets, rng)
        elif rng.random() < _SUBSET_FRACTION:
            rows = _sample_subsets(rows, targets, rng)
            verdict_weight = 0.5  # A subset only approximately has its outfit's rating.
        use_labelled = rng.random((len(rows), 1)) < _LABELLED_CATEGORY_FRACTION
        predicted = self.items.predicted_categories[rows]
        unsorted = np.where(use_labelled, self.items.categories[rows], predicted)
        order = (unsorted + rng.random(rows.shape)).argsort(axis=1)
        device = get_device()
        features = self.features(np.take_along_axis(rows, order, axis=1), rng)
        categories = torch.from_numpy(np.take_along_axis(unsorted, order, axis=1)).to(device)
        embeddings = self.head.embed_features(features, _NOISE_STD)
        logits = self.head.predict_logits(embeddings, categories)
        blame = logits.blame.gather(1, torch.from_numpy(order.argsort(axis=1)).to(device))
        targets = targets.map_fields(lambda values: values.to(device))
        parent_logits = self.parent(embeddings, categories) if self.parent else None
        loss = _compute_occasion_loss(logits, targets, parent_logits, is_single=rows.shape[1] == 1)
        loss = loss + _WEATHER_WEIGHT * _compute_label_loss(logits.weather, targets.weather)
        if rows.shape[1] > 1 and (self.has_negatives or not self.parent):
            rating_loss = _compute_rating_loss(
                logits.compatibility, targets.rating, self.rates_unrated
            )
            flaw_loss = _FLAW_WEIGHT * _compute_label_loss(logits.flaws, targets.flaw)
            blame_loss = _compute_label_loss(blame, targets.weakest)
            loss = loss + verdict_weight * (rating_loss + flaw_loss + blame_loss)
        return loss

    def _sample_batch(self, rng: Generator) -> tuple[Ints, _Targets]:
        """All outfits of a batch have one length, so that nothing is padded, as at run time."""
        peers = np.flatnonzero(self.lengths == rng.choice(self.lengths, p=self.probabilities))
        probabilities = self.probabilities[peers] / self.probabilities[peers].sum()
        chosen = rng.choice(peers, min(self.batch_size, 4 * len(peers)), p=probabilities)
        rows = np.stack([self.outfit_rows[index] for index in chosen])
        return rows, self.targets.map_fields(lambda values: values[chosen.tolist()])

    def _sample_negatives(self, rows: Ints, targets: _Targets, rng: Generator) -> None:
        """In every second outfit, replace one item with one from another occasion's outfit."""
        categories = self.items.categories
        for index in range(0, len(rows), 2):
            position = int(rng.integers(rows.shape[1]))
            for donor in rng.integers(len(self.outfit_rows), size=20):
                candidates = self.outfit_rows[donor]
                candidates = candidates[categories[candidates] == categories[rows[index, position]]]
                shares_occasion = self.targets.suits[donor] @ targets.suits[index] > 0
                if len(candidates) and candidates[0] not in rows[index] and not shares_occasion:
                    rows[index, position] = candidates[0]
                    targets.rating[index] = FAILS
                    targets.weakest[index] = position
                    targets.suits[index] = 0
                    break

    def compute_metrics(self) -> Metrics:
        return self.compute_valid_metrics()


def _sample_subsets(rows: Ints, targets: _Targets, rng: Generator) -> Ints:
    """Drop random items. The weakest item is kept at index 0, so that a bad outfit stays bad."""
    keys = rng.random(rows.shape)
    blamed = np.flatnonzero(targets.weakest >= 0)
    keys[blamed, targets.weakest[blamed.tolist()]] = -1
    targets.weakest[blamed.tolist()] = 0
    kept = keys.argsort(axis=1)[:, : rng.integers(1, rows.shape[1])]
    return np.take_along_axis(rows, kept, axis=1)


def _compute_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, ignore_index=_UNKNOWN, reduction="none").mean()


def _compute_rating_loss(logits: Tensor, ratings: Tensor, rates_unrated: bool) -> Tensor:
    """Ordinal regression on rating > 1, 2, 3 and 4. An unrated outfit is only known to be > 3."""
    unrated = ratings == _UNKNOWN
    levels = torch.arange(1, RATINGS[-1], device=logits.device)
    is_above = (torch.where(unrated, PASSES, ratings)[:, None] > levels).float()
    is_known = (~unrated[:, None] | ((levels != PASSES) & rates_unrated)).float()
    shifted = logits[:, None] - torch.tensor(_RATING_CUTPOINTS, device=logits.device)
    total = binary_cross_entropy_with_logits(shifted, is_above, is_known, reduction="sum")
    return total / len(logits)


def _compute_occasion_loss(
    logits: JudgementLogits, targets: _Targets, parent: JudgementLogits | None, is_single: bool
) -> Tensor:
    suits, has_suits = targets.suits, targets.has_suits
    best = functional.one_hot(targets.occasion.clamp(min=0), suits.shape[1]).float()
    best = functional.normalize(best + _ALSO_SUITS_WEIGHT * functional.normalize(suits, p=1), p=1)
    if parent is not None:
        # The new labels lack the parent's occasions, so its predictions are mixed in.
        best = best.lerp(parent.occasions.softmax(dim=1), _PARENT_WEIGHT)
        suits = torch.maximum(suits, parent.suitability.sigmoid())
    if is_single:  # A bad outfit suits no occasion, but its items alone may.
        has_suits = has_suits & ((targets.rating == _UNKNOWN) | (targets.rating >= PASSES))
    suits_loss = binary_cross_entropy_with_logits(
        logits.suitability, suits, has_suits[:, None].float(), reduction="sum"
    )
    losses = functional.cross_entropy(logits.occasions, best, reduction="none")
    occasion_loss = (losses * (targets.occasion >= 0)).mean()
    return _OCCASION_WEIGHT * occasion_loss + _SUITS_WEIGHT * suits_loss / len(suits)
