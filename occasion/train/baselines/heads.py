"""The paper's Bi-LSTM head, and its metric-learning baselines CSN and SCE-Net."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.train.models.head import Head, HeadShape, RankingBatch, average_pairs, normalize
from occasion.train.settings import Settings

_REFERENCE_ITEMS = 1024
_CONDITIONS = 5
# Section 4.2 gives three weights without saying which term has which. These follow their order.
_VSE_WEIGHT = 5e-3
_SIMILARITY_WEIGHT = 5e-5
_SIZE_WEIGHT = 5e-5


class PaperHead(Head):
    """ImageNet features reduced by one linear layer, and the paper's occasion branch."""

    centre: Tensor
    gain: Tensor

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape, shape.features)
        self.register_buffer("centre", torch.zeros(shape.features))
        self.register_buffer("gain", torch.ones(1))
        self.project = nn.Linear(shape.features, settings.embedding_width)
        self.occasion = nn.Linear(settings.embedding_width, self.occasion_count)
        self.drop = nn.Dropout(settings.dropout)

    def fit_statistics(self, features: Tensor, categories: Tensor) -> None:
        self.centre.copy_(features.mean(dim=0))
        self.gain.fill_(0.5 / features.std(dim=0).mean().clamp(min=1e-3).item())

    def embed_semantic(self, features: Tensor) -> Tensor:
        return super().embed_semantic((features - self.centre) * self.gain)

    def embed_features(self, features: Tensor) -> Tensor:
        items: Tensor = self.project(self.drop((features - self.centre) * self.gain))
        return items

    def predict_occasions(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Section 3.3: average pooling and one linear layer."""
        pooled = embeddings.mean(dim=1)
        # Without the branch, the layer is a linear probe: no gradient reaches the items.
        logits = self.occasion(pooled if self.settings.occasion_branch else pooled.detach())
        return logits, functional.log_softmax(logits, dim=1)


class BiLstmHead(PaperHead):
    """Section 3: a Bi-LSTM that predicts the next item in both directions."""

    negative_count = 0
    reference: Tensor

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape)
        width = settings.embedding_width
        hidden = settings.lstm_width
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True)
        self.next_item = nn.Linear(hidden, width)
        self.previous_item = nn.Linear(hidden, width)
        # The paper's softmax runs over whatever else is being scored. A fixed sample of training
        # items replaces those, so that an outfit's score depends on the outfit alone.
        self.register_buffer("reference", torch.zeros(_REFERENCE_ITEMS, width))

    def update_reference_items(self, features: Tensor) -> None:
        rows = torch.linspace(0, len(features) - 1, _REFERENCE_ITEMS).long()
        self.reference.copy_(self.embed_features(features[rows]))

    def _predict_neighbours(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return predictions [B, 2L, D] for both directions, and their target items."""
        states = self.drop(self.lstm(items)[0])  # [B, L, 2H]
        hidden = self.settings.lstm_width
        predictions = [
            self.next_item(states[..., :hidden]),
            self.previous_item(states[..., hidden:]),
        ]
        stop = items[:, :1] * 0
        targets = [items[:, 1:], stop, stop, items[:, :-1]]
        return torch.cat(predictions, dim=1), torch.cat(targets, dim=1)

    @staticmethod
    def _compute_log_likelihood(predictions: Tensor, targets: Tensor, candidates: Tensor) -> Tensor:
        """Minus the sum of equations 1 and 2, for each outfit."""
        positive = (predictions * targets).sum(dim=-1, keepdim=True)
        logits = torch.cat([positive, positive * 0, predictions @ candidates.T], dim=-1)
        return 2 * functional.log_softmax(logits, dim=-1)[..., 0].mean(dim=1)

    def score_compatibility(self, embeddings: Tensor, categories: Tensor) -> Tensor:
        return self._compute_log_likelihood(*self._predict_neighbours(embeddings), self.reference)

    def compute_loss(self, batch: RankingBatch) -> Tensor:
        """Equation 6, with all three weights at 1."""
        items = self.embed_features(batch.features)
        outfits = items[batch.outfits]
        predictions, targets = self._predict_neighbours(outfits)
        logits = functional.pad(predictions @ items.T, (0, 1))  # the batch's items, and the stop
        sequence = 2 * (logits.logsumexp(dim=-1) - (predictions * targets).sum(dim=-1)).mean()
        occasion = self.compute_occasion_loss(self.predict_occasions(outfits)[0], batch.occasion)
        return self.compute_semantic_loss(batch) + occasion + sequence


class MetricHead(PaperHead):
    """An outfit scores the mean of its pairs, each compared through masks over the embedding."""

    masks: nn.Parameter

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(
            settings.apply_changes({"semantic_width": settings.embedding_width}), shape
        )
        del self.image_to_semantic  # here the general embedding is itself the semantic space

    def embed_semantic(self, features: Tensor) -> Tensor:
        return normalize(self.embed_features(features))

    def score_pairs(self, first: Tensor, second: Tensor, categories: Tensor) -> Tensor:
        """[B, L, 1, D] against [B, 1, L, D] -> [B, L, L]."""
        raise NotImplementedError

    def score_compatibility(self, embeddings: Tensor, categories: Tensor) -> Tensor:
        items = normalize(embeddings)
        return average_pairs(self.score_pairs(items[:, :, None], items[:, None], categories))

    def compute_loss(self, batch: RankingBatch) -> Tensor:
        embeddings = self.embed_features(batch.features)
        items = normalize(embeddings)[batch.outfits]
        negatives = normalize(embeddings)[batch.negatives[:, 0]]
        positive = self.score_pairs(items[:, :, None], items[:, None], batch.categories)
        negative = self.score_pairs(items[:, :, None], negatives[:, None], batch.categories)
        triplet = average_pairs((self.margin - positive + negative).relu()).mean()
        # "Sim": an item is nearer to a negative of its own category than to the rest of its outfit.
        words = self.embed_text(batch.text)
        similarity = _compute_similarity_loss(items, negatives)
        similarity += _compute_similarity_loss(words[batch.outfits], words[batch.negatives[:, 0]])
        outfits = embeddings[batch.outfits]
        size = self.masks.abs().sum(dim=-1).mean() + embeddings.norm(dim=-1).mean()
        return (
            triplet
            + self.compute_occasion_loss(self.predict_occasions(outfits)[0], batch.occasion)
            + _VSE_WEIGHT * self.compute_semantic_loss(batch)
            + _SIMILARITY_WEIGHT * similarity
            + _SIZE_WEIGHT * size
        )


def _compute_similarity_loss(items: Tensor, negatives: Tensor) -> Tensor:
    same_category = (items * negatives).sum(dim=-1, keepdim=True)
    return average_pairs((Head.margin - same_category + items @ items.mT).relu()).mean()


class TypeAwareHead(MetricHead):
    """Vasileva et al. 2018: one mask for each pair of categories, then a learned metric."""

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape)
        size = (shape.categories, shape.categories, settings.embedding_width)
        self.masks = nn.Parameter(torch.normal(0.9, 0.3, size))
        self.metric = nn.Parameter(torch.ones(settings.embedding_width))

    def score_pairs(self, first: Tensor, second: Tensor, categories: Tensor) -> Tensor:
        masks = (self.masks + self.masks.transpose(0, 1)).relu() / 2
        mask = masks[categories[:, :, None], categories[:, None]]
        return (normalize(first * mask) * normalize(second * mask)) @ self.metric


class SimilarityConditionHead(MetricHead):
    """Tan et al. 2019: a few shared masks, mixed by weights that are predicted for each pair."""

    def __init__(self, settings: Settings, shape: HeadShape) -> None:
        super().__init__(settings, shape)
        width = settings.embedding_width
        self.masks = nn.Parameter(torch.normal(0.9, 0.3, (_CONDITIONS, width)))
        self.weigh = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, _CONDITIONS), nn.Softmax(-1)
        )

    def score_pairs(self, first: Tensor, second: Tensor, categories: Tensor) -> Tensor:
        mask = (
            self.weigh(torch.cat(list(torch.broadcast_tensors(first, second)), dim=-1)) @ self.masks
        )
        return -(((first - second) * mask).square().sum(dim=-1) + 1e-6).sqrt()
