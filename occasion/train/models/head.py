"""The base class of outfit heads, and the paper's losses that they share."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.train.settings import Settings


@dataclass(frozen=True)
class HeadShape:
    features: int
    categories: int
    occasions: int
    words: int


@dataclass
class RankingBatch:
    """B outfits of L items each. Items are rows of `features`, which holds U of them."""

    features: Tensor  # [U, F]
    text: Tensor  # [U, words] bags of words, or [U, T] pretrained text features; zero if none
    outfits: Tensor  # [B, L], from head to toe
    negatives: Tensor  # [B, K, L], for each item, other items of its category and season
    categories: Tensor  # [B, L]
    occasion: Tensor  # [B, O], one-hot, or zero where there is no label
    also_suits: Tensor  # [B, O]


class Head(nn.Module):
    outputs: tuple[str, ...] = ("compatibility", "occasions", "suitability")
    margin = 0.2  # of the hinge losses
    negative_count = 1  # negatives that the loss needs for each item
    extra_item_count = 0  # random items added to each batch, for the search loss
    # The weights that have an axis running over labels, for fine-tuning on other labels.
    label_axes: ClassVar[dict[str, tuple[str | None, ...]]] = {
        "text_to_semantic.weight": (None, "vocabulary"),
        "occasion.weight": ("occasions",),
        "occasion.bias": ("occasions",),
    }

    def __init__(self, settings: Settings, shape: HeadShape, features: int) -> None:
        super().__init__()
        self.settings = settings
        self.hint_width = settings.embedding_width  # leading values that pre-rank pairs
        # An exported graph cannot have an empty axis, so a model without occasions has a dummy.
        self.occasion_count = max(1, shape.occasions)
        self.image_to_semantic = nn.Linear(features, settings.semantic_width)
        self.text_to_semantic = nn.Linear(max(1, shape.words), settings.semantic_width, bias=False)

    def embed_features(self, features: Tensor) -> Tensor:
        """All per-item computation: [..., F] -> [..., D]."""
        raise NotImplementedError

    def score_compatibility(self, embeddings: Tensor, categories: Tensor) -> Tensor:
        """[B, L, D] and [B, L] -> [B]; higher is better."""
        raise NotImplementedError

    def predict_occasions(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [B, O] of the best occasion, and of suitability for each."""
        raise NotImplementedError

    def compute_loss(self, batch: RankingBatch) -> Tensor:
        raise NotImplementedError

    def fit_statistics(self, features: Tensor, categories: Tensor) -> None:
        """Before training: measure the training items' features [N, F] and categories."""

    def update_reference_items(self, features: Tensor) -> None:
        """Before scoring: update the buffers that depend on the weights and on `features`."""

    def embed_semantic(self, features: Tensor) -> Tensor:
        return normalize(self.image_to_semantic(features))

    def embed_text(self, text: Tensor) -> Tensor:
        return normalize(self.text_to_semantic(text))

    def forward(self, embeddings: Tensor, categories: Tensor) -> tuple[Tensor, ...]:
        return self.score_compatibility(embeddings, categories), *self.predict_occasions(embeddings)

    def compute_semantic_loss(self, batch: RankingBatch) -> Tensor:
        """Equation 4: each photo is nearer its own words than other words, and the reverse."""
        rows = batch.outfits.unique()
        rows = rows[batch.text[rows].any(dim=1)]
        text = batch.text[rows]
        cosine = self.embed_semantic(batch.features[rows]) @ self.embed_text(text).T
        differs = normalize(text) @ normalize(text).T < 0.999
        gap = self.margin - cosine.diagonal()
        hinges = (gap[:, None] + cosine).relu() + (gap[None] + cosine).relu()
        return (hinges * differs).sum() / differs.sum().clamp(min=1)

    @staticmethod
    def compute_occasion_loss(logits: Tensor, targets: Tensor) -> Tensor:
        """Equation 5, over the outfits that have a label."""
        total = -(targets * functional.log_softmax(logits, dim=1)).sum()
        return total / targets.sum().clamp(min=1)


def normalize(vectors: Tensor) -> Tensor:
    # A mean of squares stays finite in FP16 where their sum would not.
    mean_square = (vectors * vectors).mean(dim=-1, keepdim=True)
    return vectors * (mean_square + 1e-4).rsqrt() * float(vectors.shape[-1] ** -0.5)


def create_pair_mask(scores: Tensor) -> Tensor:
    """For `scores` [B, L, L], ones [L, L] with zeros on the diagonal. It exports for any L."""
    positions = torch.ones_like(scores[0, 0]).cumsum(0)
    return (positions[:, None] - positions[None]).abs().clamp(max=1)


def average_pairs(scores: Tensor) -> Tensor:
    """[B, L, L] -> [B], leaving out each item's pairing with itself."""
    off_diagonal = create_pair_mask(scores)
    return (scores * off_diagonal).mean(dim=(1, 2)) / off_diagonal.mean().clamp(min=0.01)
