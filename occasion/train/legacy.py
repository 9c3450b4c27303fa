"""The networks and settings of older formats, so that their models and runs open in PyTorch.

`runtime/model/legacy.py` reads their manifests.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.masks import COLOUR_WIDTH
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.legacy import FORMAT_1_HEAD
from occasion.runtime.model.manifest import Labels, Worn
from occasion.train.models.encoder import Encoder
from occasion.train.models.head import HeadShape, RankingBatch
from occasion.train.models.stylist import PairwiseHead
from occasion.train.settings import Settings

ADAPTER_FILE = "adapter.safetensors"  # in a parser run for a head of format 1; no longer trained
_DESCRIBER_WIDTH = 192
_OCCASION_WIDTH = 96
_OCCASION_SCALE = 8  # Scales these values to the range of the others, which share one INT8 scale.
_ALSO_SUITS_WEIGHT = 0.15  # the weight in the occasion target of `also_suits`


class Format1Settings(Settings):
    without: tuple[Literal["colour", "pairs", "attention", "soft-labels"], ...] = ()


def parse_stored_settings(fields: Mapping[str, Any]) -> Settings:
    """Parse the settings of a manifest or a run's plan, after `upgrade_settings`."""
    settings_class = Format1Settings if fields.get("head") == FORMAT_1_HEAD else Settings
    return settings_class().apply_changes(fields)


def describe_format_1_parser(categories: Sequence[str]) -> Worn:
    preprocessing = Preprocessing(size=160, trim=False, stretch=0.75)
    return Worn(categories=tuple(categories), preprocessing=preprocessing, looks_twice=True)


class Format2Describer(nn.Module):
    """One hidden layer for the read-outs that are linear since format 3."""

    centre: Tensor
    gain: Tensor

    def __init__(self, features: int, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("gain", torch.ones(1))
        self.hidden = nn.Sequential(nn.Identity(), nn.Linear(features, _DESCRIBER_WIDTH), nn.ReLU())
        self.outputs = nn.ModuleDict(
            {name: nn.Linear(_DESCRIBER_WIDTH, width) for name, width in widths.items()}
        )

    def forward(self, pooled: Tensor) -> dict[str, Tensor]:
        hidden = self.hidden((pooled - self.centre) * self.gain)
        return {name: layer(hidden) for name, layer in self.outputs.items()}


def restore_describer(encoder: Encoder, labels: Labels, weight_names: Iterable[str]) -> None:
    """Replace the linear read-outs for which `weight_names` has a describer's."""
    stored = set(weight_names)
    names = [name for name in labels.traits if f"encoder.describer.outputs.{name}.bias" in stored]
    for name in names:
        encoder.linear_traits.remove(name)
        delattr(encoder, name)
    if names:
        widths = {str(name): len(labels.traits[name]) for name in names}
        encoder.describer = Format2Describer(encoder.backbone.width, widths)


class Format1Head(PairwiseHead):
    """An embedding is the pairwise values, an occasion vector [M] and an attention logit [1]."""

    centroid_count = 12
    style_width = 64
    label_axes = PairwiseHead.label_axes | {
        "suits.weight": ("occasions",),
        "suits.bias": ("occasions",),
    }
    keep: Tensor

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape, settings.embedding_width)
        self.without = settings.without if isinstance(settings, Format1Settings) else ()
        keep = torch.ones(shape.features)
        if "colour" in self.without:
            keep[-COLOUR_WIDTH:] = 0
        self.register_buffer("keep", keep, persistent=False)
        self.light_dropout = nn.Dropout(settings.dropout / 3)
        self.to_mood = nn.Linear(shape.features, _OCCASION_WIDTH + 1)
        if hidden := settings.lstm_width:
            self.lstm = nn.LSTM(self.hint_width, hidden, batch_first=True, bidirectional=True)
            self.sequence = nn.Linear(2 * hidden, 1)
        self.mix = nn.Linear(_OCCASION_WIDTH, _OCCASION_WIDTH)
        self.occasion = nn.Linear(_OCCASION_WIDTH, self.occasion_count)
        self.suits = nn.Linear(_OCCASION_WIDTH, self.occasion_count)

    def embed_features(self, features: Tensor) -> Tensor:
        features = features * self.keep
        vector = self.to_mood(self.light_dropout(features)) / _OCCASION_SCALE
        return torch.cat([self.embed_taste(features), vector], dim=-1)

    def score_compatibility(self, embeddings: Tensor, categories: Tensor) -> Tensor:
        score = self.score_pairs(embeddings, categories)
        if "pairs" in self.without:
            score = score * 0
        if self.settings.lstm_width:
            # Without detach(), the LSTM memorises the training outfits.
            states = self.lstm(self.drop(embeddings[..., : self.hint_width].detach()))[0]
            score = score + self.sequence(self.drop(states).mean(dim=1))[:, 0]
        return score

    def predict_occasions(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        vectors = _OCCASION_SCALE * embeddings[..., self.taste_width :]  # [B, L, M + 1]
        attention = vectors[..., -1:]
        if "attention" in self.without:
            attention = attention * 0
        vector = (attention.softmax(dim=1) * vectors[..., :-1].relu()).sum(dim=1)
        mixed = self.drop(self.mix(vector).relu())
        return self.occasion(mixed), self.suits(mixed)

    def compute_loss(self, batch: RankingBatch) -> Tensor:
        embeddings = self.embed_features(batch.features)
        pairwise = embeddings[:, : self.taste_width]
        return (
            self.compute_ranking_loss(self.score_compatibility, pairwise, batch)
            + self._compute_occasion_losses(embeddings[batch.outfits], batch)
            + self.compute_semantic_loss(batch)
            + self.compute_search_loss(batch, batch.outfits.flatten())
        )

    def _compute_occasion_losses(self, outfits: Tensor, batch: RankingBatch) -> Tensor:
        logits, suits = self.predict_occasions(outfits)
        soft = 0 if "soft-labels" in self.without else _ALSO_SUITS_WEIGHT
        labelled = batch.occasion.amax(dim=1, keepdim=True)
        targets = batch.occasion + soft * labelled * functional.normalize(batch.also_suits, p=1)
        suitable = (batch.occasion + batch.also_suits).clamp(max=1)
        suits_loss = functional.binary_cross_entropy_with_logits(
            suits, suitable, labelled, reduction="sum"
        )
        labelled_count = labelled.sum().clamp(min=1)
        return self.compute_occasion_loss(logits, targets) + suits_loss / (labelled_count * 4)
