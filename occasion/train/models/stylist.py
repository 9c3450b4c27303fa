"""The default head: a pairwise score (`taste`) and a Bi-LSTM that judges the whole outfit."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.masks import COLOUR_WIDTH
from occasion.runtime.model.labels import FLAWS, WEATHERS
from occasion.train.models.head import (
    Head,
    HeadShape,
    RankingBatch,
    average_pairs,
    create_pair_mask,
    normalize,
)
from occasion.train.settings import Settings

_SIMILARITY_COUNT = 9
_CENTROID_TEMPERATURE = 4  # of the soft assignment of an item to the category centroids
# These gains raise the effective learning rate of the similarity weights.
_SHARED_GAIN, _CATEGORY_GAIN = 20.0, 4.0
_TYPICAL_LENGTH = 4
_MAX_SCALED_LENGTH = 8.0  # The score grows with sqrt(length), up to the longest training outfits.
_QUERY_FRACTION = 0.6  # of an item's words that a sampled query contains
_SEARCH_TEMPERATURE = 0.07
_FULL_NEGATIVES = 3  # outfits with every item replaced; the other negatives have one item replaced
_ITEM_HIDDEN, _PAIR_HIDDEN = 256, 32
_SIMILARITY_GAIN = 3.0  # brings the similarities to the scale of the items' products
_ITEM_SUITS_BIAS = 2.0  # An untrained item is suitable for every occasion.


class PairwiseHead(Head):
    """Scores pairs on an embedding's first values: pair vector [P], style [S], colours [C]."""

    negative_count = 8
    centroid_count = 8  # one for each category
    style_width = 128
    label_axes = Head.label_axes | {"by_categories": ("categories", "categories")}
    kinds: Tensor

    def __init__(self, settings: Settings, shape: HeadShape, pair_width: int) -> None:
        self.distilled_width = settings.teacher_width + COLOUR_WIDTH
        super().__init__(settings, shape, self.distilled_width)
        self.hint_width = pair_width
        self.widths = [pair_width, min(self.style_width, settings.teacher_width), COLOUR_WIDTH]
        self.taste_width = sum(self.widths)
        self.register_buffer("kinds", torch.zeros(self.centroid_count, settings.teacher_width))
        self.drop = nn.Dropout(settings.dropout)
        self.to_pair = nn.Linear(self.distilled_width, pair_width)
        self.shared = nn.Parameter(torch.eye(_SIMILARITY_COUNT)[0] / 5)
        self.by_categories = nn.Parameter(
            torch.zeros(shape.categories, shape.categories, _SIMILARITY_COUNT)
        )

    def fit_statistics(self, features: Tensor, categories: Tensor) -> None:
        styles = features[:, : self.settings.teacher_width]
        present = categories.unique()
        for index in range(self.centroid_count):
            self.kinds[index] = styles[categories == present[index % len(present)]].mean(dim=0)

    def embed_semantic(self, features: Tensor) -> Tensor:
        return super().embed_semantic(features[..., : self.distilled_width])

    def embed_taste(self, features: Tensor) -> Tensor:
        style = features[..., : self.settings.teacher_width]
        colour = features[..., self.settings.teacher_width : self.distilled_width]
        # Subtract the category centroid, so that pairs are compared on the residual style.
        logits = style @ self.kinds.T - (self.kinds * self.kinds).sum(dim=1) / 2
        style = style - (logits / _CENTROID_TEMPERATURE).softmax(dim=-1) @ self.kinds
        pair = normalize(self.to_pair(self.drop(torch.cat([style, colour], dim=-1))))
        style = normalize(style[..., : self.widths[1]])
        return torch.cat([pair, style, colour * COLOUR_WIDTH**-0.5], dim=-1)

    def compare_items(self, embeddings: Tensor) -> Tensor:
        """[B, L, D] -> [B, L, L, 9]"""
        pairs_end = self.widths[0]
        styles_end = pairs_end + self.widths[1]
        return _compute_similarities(
            embeddings[..., :pairs_end],
            embeddings[..., pairs_end:styles_end],
            embeddings[..., styles_end : self.taste_width],
        )

    def score_pairs(self, embeddings: Tensor, categories: Tensor) -> Tensor:
        """[B, L, D] and [B, L] -> [B]"""
        similarities = self.compare_items(embeddings)
        symmetric = self.by_categories + self.by_categories.transpose(0, 1)
        weights = _SHARED_GAIN * self.shared + _CATEGORY_GAIN * symmetric
        pairing = categories[:, :, None] * len(weights) + categories[:, None]  # [B, L, L]
        scores = (similarities * functional.embedding(pairing, weights.flatten(0, 1))).sum(dim=-1)
        count = torch.ones_like(embeddings[..., 0]).sum(dim=1).clamp(max=_MAX_SCALED_LENGTH)
        return average_pairs(scores) * (count / _TYPICAL_LENGTH).sqrt()

    def compute_ranking_loss(
        self, score: Callable[[Tensor, Tensor], Tensor], items: Tensor, batch: RankingBatch
    ) -> Tensor:
        count, negative_count, length = batch.negatives.shape
        positions = torch.randint(length, (count, negative_count), device=items.device)
        replaced = functional.one_hot(positions, length).bool()
        replaced[:, :_FULL_NEGATIVES] = True
        real = batch.outfits[:, None]
        negatives = torch.where(replaced, batch.negatives, real)
        outfits = torch.cat([real, negatives], dim=1).flatten(0, 1)
        categories = batch.categories.repeat_interleave(1 + negative_count, dim=0)
        scores = score(functional.embedding(outfits, items), categories).view(count, -1)
        positive, full, single = scores.tensor_split([1, 1 + _FULL_NEGATIVES], dim=1)
        # The first loss puts all outfits on one scale. The second ranks single replacements.
        absolute_loss = functional.softplus(-positive).mean() + functional.softplus(full).mean()
        return absolute_loss + 2 * functional.softplus(single - positive).mean()

    def compute_search_loss(self, batch: RankingBatch, query_rows: Tensor) -> Tensor:
        """Sample queries from the words of `query_rows`; items with all the words match."""
        words = batch.text[query_rows]
        queries = ((words > 0) & (torch.rand_like(words) < _QUERY_FRACTION)).float()
        queries = queries[queries.any(dim=1)]
        matches = queries @ (batch.text > 0).float().T == queries.sum(dim=1, keepdim=True)
        cosine = self.embed_text(queries) @ self.embed_semantic(batch.features).T
        log_likelihoods = (cosine / _SEARCH_TEMPERATURE).log_softmax(dim=1) * matches
        return -(log_likelihoods.sum(dim=1) / matches.sum(dim=1)).sum() / max(1, len(queries))


def _compute_similarities(pairs: Tensor, styles: Tensor, colours: Tensor) -> Tensor:
    """Similarity features [B, L, L, 9]. The narrow colour kernels detect matching sets."""
    learnt, style, shared = (part @ part.transpose(1, 2) for part in (pairs, styles, colours))
    squared_norms = (colours * colours).sum(dim=-1)
    distances = (squared_norms[:, :, None] + squared_norms[:, None] - 2 * shared).relu()
    same_colour = (-2 * distances).exp()
    narrow = same_colour * same_colour
    products = [learnt, learnt * learnt.abs(), style, (style - 0.3).relu(), style * narrow]
    return torch.stack(
        [*products, (-0.5 * distances).exp(), same_colour, narrow * narrow, torch.ones_like(style)],
        dim=-1,
    )


class JudgementLogits(NamedTuple):
    compatibility: Tensor  # [B], of a rating of 4 or 5
    occasions: Tensor  # [B, O]
    suitability: Tensor  # [B, O]
    weather: Tensor  # [B, 3]
    flaws: Tensor  # [B, 6]
    blame: Tensor  # [B, L]


class PairContext(nn.Module):
    """Gives each item the mean of a hidden layer over its pairs with the other items."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, _PAIR_HIDDEN)
        self.hidden = nn.Linear(_PAIR_HIDDEN + _SIMILARITY_COUNT, _PAIR_HIDDEN)
        self.output = nn.Linear(_PAIR_HIDDEN, width)

    def forward(self, items: Tensor, similarities: Tensor) -> Tensor:
        """[B, L, W] and [B, L, L, 9] -> [B, L, W]"""
        projected = self.project(items)
        products = projected[:, :, None] * projected[:, None]
        hidden = self.hidden(torch.cat([products, _SIMILARITY_GAIN * similarities], dim=-1)).relu()
        mask = create_pair_mask(similarities[..., 0])
        weights = mask / mask.sum(dim=1, keepdim=True).clamp(min=1)
        context: Tensor = self.output((hidden * weights[..., None]).sum(dim=2))
        return context


class StylistHead(PairwiseHead):
    """An embedding is the values that taste compares, followed by the item's vector [W]."""

    outputs = (*JudgementLogits._fields, "taste")
    extra_item_count = 128
    label_axes = PairwiseHead.label_axes | {
        "category.weight": ("categories",),
        **{
            f"{layer}.{part}": ("occasions",)
            for layer in ("suits", "item_occasion", "item_suits")
            for part in ("weight", "bias")
        },
    }
    centre: Tensor
    gain: Tensor

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape, settings.pair_width)
        width = settings.embedding_width
        self.register_buffer("centre", torch.zeros(shape.features))
        self.register_buffer("gain", torch.ones(shape.features))
        self.item = nn.Sequential(
            nn.Linear(shape.features, _ITEM_HIDDEN), nn.ReLU(), nn.Linear(_ITEM_HIDDEN, width)
        )
        self.category = nn.Embedding(
            shape.categories, width, _weight=torch.zeros(shape.categories, width)
        )
        self.lstm = nn.LSTM(width, settings.lstm_width, batch_first=True, bidirectional=True)
        self.in_context = nn.Sequential(
            nn.Linear(width + 2 * settings.lstm_width, width), nn.ReLU()
        )
        self.whole = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.rating = nn.Linear(width, 1)
        self.occasion = nn.Linear(width, self.occasion_count)
        self.suits = nn.Linear(width, self.occasion_count)
        self.weather = nn.Linear(width, len(WEATHERS))
        self.flaw = nn.Linear(width, len(FLAWS))
        self.blame = nn.Linear(width, 1)
        self.item_occasion = nn.Linear(width, self.occasion_count)
        self.item_suits = nn.Linear(width, self.occasion_count)
        self.pairs = PairContext(width) if settings.pair_terms else None

    def fit_statistics(self, features: Tensor, categories: Tensor) -> None:
        """The distilled values have unit variance. Scale the pooled ones to std 0.5."""
        super().fit_statistics(features, categories)
        if self.settings.reads_pooled:
            pooled = features[:, self.distilled_width :]
            self.centre[self.distilled_width :] = pooled.mean(dim=0)
            self.gain[self.distilled_width :] = 0.5 / pooled.std(dim=0).mean().clamp(min=1e-3)

    def embed_features(self, features: Tensor, noise: float = 0) -> Tensor:
        """Only the ranking stage trains the values that taste compares, so they are detached."""
        values = (features - self.centre) * self.gain
        item = self.item(values + noise * torch.randn_like(values) if noise else values)
        return torch.cat([self.embed_taste(features).detach(), item], dim=-1)

    def predict_logits(self, embeddings: Tensor, categories: Tensor) -> JudgementLogits:
        """[B, L, D] and [B, L], from head to toe."""
        items = embeddings[..., self.taste_width :] + self.category(categories)
        if self.pairs:
            items = items + self.pairs(items, self.compare_items(embeddings))
        contextual = self.in_context(torch.cat([items, self.lstm(items)[0]], dim=-1))  # [B, L, W]
        whole = self.whole(torch.cat([contextual.mean(dim=1), contextual.amax(dim=1)], dim=-1))
        # Section 3.3's branch, average pooling and one layer, plus a term from `whole`.
        occasions = self.item_occasion(items.mean(dim=1)) + self.occasion(whole)
        suitability = [self.suits(whole)[:, None], self.item_suits(items) + _ITEM_SUITS_BIAS]
        return JudgementLogits(
            compatibility=self.rating(whole)[:, 0],
            occasions=occasions,
            suitability=_compute_soft_minimum(torch.cat(suitability, dim=1)),
            weather=self.weather(whole),
            flaws=self.flaw(whole),
            blame=self.blame(contextual)[..., 0],
        )

    def forward(self, embeddings: Tensor, categories: Tensor) -> tuple[Tensor, ...]:
        judgement = self.predict_logits(embeddings, categories)
        return *judgement, self.score_pairs(embeddings, categories)

    def compute_loss(self, batch: RankingBatch) -> Tensor:
        """The ranking stage's loss. `head/judgement.py` trains the other outputs."""
        shuffled = torch.randperm(len(batch.text), device=batch.text.device)
        return (
            self.compute_ranking_loss(self.score_pairs, self.embed_taste(batch.features), batch)
            + self.compute_semantic_loss(batch)
            + self.compute_search_loss(batch, shuffled[: 2 * self.extra_item_count])
        )


def _compute_soft_minimum(values: Tensor) -> Tensor:
    """Over axis 1, so one unsuitable item decides. Written out, so that FP16 cannot overflow."""
    lowest = values.amin(dim=1)
    return lowest - (lowest[:, None] - values).exp().sum(dim=1).log()
