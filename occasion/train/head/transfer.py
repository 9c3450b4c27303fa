"""Fine-tuning: initialises a head from a parent whose labels may differ."""

import copy
from typing import cast

import torch
from torch import Tensor

from occasion.runtime.model.manifest import Labels
from occasion.train.features.items import OutfitExample
from occasion.train.head.judgement import ParentHead
from occasion.train.head.ranking import RankingObjective
from occasion.train.models.head import Head
from occasion.train.models.stylist import JudgementLogits, StylistHead
from occasion.train.network import Network

_MAX_EXAMPLES = 200  # to initialise a new occasion
_MASKED_LOGIT = -30.0  # the parent's logit for an occasion that it lacks
# An extended head trains only these layers. Its item embedding and Bi-LSTM are frozen.
_TRAINABLE_LAYERS = (
    *("occasion", "suits", "item_occasion", "item_suits", "weather", "rating", "flaw", "blame"),
    *("to_pair", "shared", "by_categories", "text_to_semantic"),
)


@torch.no_grad()
def copy_head_weights(parent: Network, head: Head, labels: Labels) -> None:
    """Copy the parent's weights, matching label axes by name. New labels start at zero."""
    parent_weights = parent.head.state_dict()
    for name, target in head.state_dict().items():
        weights = parent_weights[name].to(target.device)
        for axis, field in enumerate(head.label_axes.get(name, ())):
            if field:
                old = {label: index for index, label in enumerate(getattr(parent.labels, field))}
                # A model without labels of a kind has one dummy, which is reset too.
                indices = [old.get(label, -1) for label in getattr(labels, field)] or [-1]
                rows = weights.movedim(axis, 0)
                weights = torch.cat([rows, torch.zeros_like(rows[:1])])[indices].movedim(0, axis)
        target.copy_(weights)


def prepare_extension(ranking: RankingObjective, parent: Network) -> ParentHead:
    """Freeze the shared layers, initialise new occasions, and return the parent's predictor."""
    head = cast(StylistHead, ranking.head)
    items, occasions = ranking.items, ranking.labels.occasions
    for name, weight in head.named_parameters():
        weight.requires_grad_(name.partition(".")[0] in _TRAINABLE_LAYERS)
    frozen = copy.deepcopy(head).requires_grad_(False).eval()
    known = parent.labels.occasions
    mask = head.shared.new_tensor([0 if n in known else _MASKED_LOGIT for n in occasions or ("",)])

    def predict_logits(embeddings: Tensor, categories: Tensor) -> JudgementLogits:
        old = frozen.predict_logits(embeddings.detach(), categories)
        return old._replace(occasions=old.occasions + mask, suitability=old.suitability + mask)

    def predict_occasions(example: OutfitExample) -> Tensor:
        rows = sorted(example.rows, key=items.categories.__getitem__)
        categories = torch.from_numpy(items.categories[rows]).to(mask.device)
        embeddings = frozen.embed_features(items.features[0, rows])
        return predict_logits(embeddings[None], categories[None]).occasions.softmax(dim=1)

    # A new occasion starts as the mix of old ones that the parent predicts for its outfits.
    with torch.no_grad():
        for new in (index for index, name in enumerate(occasions) if name not in known):
            examples = [e for e in ranking.examples if e.outfit.occasion == occasions[new]]
            mix = torch.cat([predict_occasions(e) for e in examples[:_MAX_EXAMPLES]]).mean(dim=0)
            for layer in (head.occasion, head.suits, head.item_occasion, head.item_suits):
                layer.weight[new] = mix @ layer.weight
                layer.bias[new] = mix @ layer.bias
    return predict_logits
