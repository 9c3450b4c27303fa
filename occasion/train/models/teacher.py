"""The teacher: a SigLIP image tower with linear read-outs. It is the encoder of `large`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.masks import COLOUR_WIDTH
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.manifest import Labels, Trait

TOWER_NAME = "google/siglip2-base-patch16-224"
TEACHER_PREPROCESSING = Preprocessing(size=192, trim=True, stretch=0.5)
_LINEAR_TRAITS: tuple[Trait, ...] = ("colour", "pattern", "department")
_STUDENT_WEIGHT = 0.3  # of the ResNet's features in those that the head reads from `large`
_MASKED = -1e4  # Its exponential is 0, and it is finite in FP16.


@dataclass(frozen=True)
class Readouts:
    """The content of a read-outs file: `NAME.weight` and `NAME.bias` of each linear layer.

    `metadata[NAME]` lists a layer's labels. For `kind` they are pairs of a phrase and its kind,
    which is None for a phrase that names no garment. The optional `tower_digest` identifies the
    tower, and `garment_from` and `calibration` replace those of the manifest in `large`.
    """

    weights: dict[str, Tensor]
    metadata: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> "Readouts":
        try:
            with safe_open(path, "pt") as file:
                weights = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
                metadata = {key: json.loads(text) for key, text in (file.metadata() or {}).items()}
        except (OSError, SafetensorError, ValueError) as error:
            raise OccasionError(f"Cannot read the read-outs {path}: {error}") from error
        return cls(weights, metadata)

    def serialize(self) -> bytes:
        """Return a safetensors file with FP16 weights."""
        weights = {name: tensor.half().contiguous() for name, tensor in self.weights.items()}
        return save(weights, {key: json.dumps(value) for key, value in self.metadata.items()})


def load_tower(source: str | Path = TOWER_NAME) -> nn.Module:
    """Load the image tower alone, in FP32, from a Hugging Face name or a local directory."""
    import transformers

    transformers.logging.set_verbosity_error()  # It would list each weight of the text tower.
    try:
        tower, report = transformers.SiglipVisionModel.from_pretrained(
            source, use_safetensors=True, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise OccasionError(f"Cannot load the image tower {source}: {error}") from error
    if missing := report["missing_keys"]:
        raise OccasionError(f"{source} is not a SigLIP image tower: it lacks {min(missing)}.")
    module: nn.Module = getattr(tower, "vision_model", tower)  # Older versions wrap it.
    return module.float().eval()


def compute_tower_digest(tower: Any) -> str:
    """Hash the pooling head's query, in FP16 so that a copy in either precision matches."""
    return hashlib.sha256(tower.head.probe.detach().half().cpu().numpy().tobytes()).hexdigest()[:16]


class Teacher(nn.Module):
    """uint8 pixels [N, 192, 192, 3] to the outputs of `Encoder`, in the order of `labels`."""

    position_embedding: Tensor
    kind_mask: Tensor
    category_mask: Tensor
    garment_mask: Tensor

    def __init__(self, tower: Any, readouts: Readouts, labels: Labels) -> None:
        super().__init__()
        weights, metadata = readouts.weights, readouts.metadata
        digest = compute_tower_digest(tower)
        if (
            metadata.get("tower_digest", digest) != digest
            or weights["style.weight"].shape[1] != tower.config.hidden_size
        ):
            raise OccasionError(f"The read-outs were fitted to another tower. Use {TOWER_NAME}.")
        self.patch_embedding = tower.embeddings.patch_embedding
        self.register_buffer("position_embedding", _resize_position_embedding(tower.embeddings))
        self.blocks, self.norm, self.pooling = tower.encoder, tower.post_layernorm, tower.head

        self.linear_traits = [name for name in _LINEAR_TRAITS if name in labels.traits]
        self.readouts = nn.ModuleDict({n: _create_linear(weights, n) for n in ("style", "kind")})
        for name in self.linear_traits:
            unknown = [label for label in labels.traits[name] if label not in metadata[name]]
            if unknown:
                raise OccasionError(f"The teacher has no read-out for the {name} {unknown[0]!r}.")
            rows = [metadata[name].index(label) for label in labels.traits[name]]
            self.readouts[name] = _create_linear(weights, name, rows)

        kinds = [kind for _, kind in metadata["kind"]]
        categories = [labels.kind_categories.get(kind) for kind in kinds]
        is_garment = [kind is not None for kind in kinds]
        self.register_buffer("kind_mask", _create_mask(kinds, labels.traits["kind"]))
        self.register_buffer("category_mask", _create_mask(categories, labels.categories))
        self.register_buffer("garment_mask", _create_mask(is_garment, (True, False)))
        self.width: int = len(weights["style.bias"])  # of the features that a head reads
        self.outputs = ["category", "garment", "kind", *self.linear_traits]
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.apply_readouts(self.pool_pixels(pixels))

    def pool_pixels(self, pixels: Tensor) -> Tensor:
        """Return the tower's pooled output, scaled to length 1: [N, F]."""
        # TensorRT accepts a uint8 input only if the cast comes before the transpose.
        values = pixels.to(self.position_embedding.dtype).permute(0, 3, 1, 2) / 127.5 - 1
        tokens = self.patch_embedding(values).flatten(2).transpose(1, 2) + self.position_embedding
        pooled: Tensor = self.pooling(self.norm(self.blocks(tokens).last_hidden_state))
        return _scale_to_unit_rms(pooled) * float(pooled.shape[-1] ** -0.5)

    def apply_readouts(self, pooled: Tensor) -> dict[str, Tensor]:
        """Compute the outputs from `pooled` [..., F], in the weights' precision under autocast."""
        pooled = pooled.to(self.kind_mask.dtype)
        with torch.autocast(pooled.device.type, enabled=False):
            outputs = {name: layer(pooled) for name, layer in self.readouts.items()}
        axes, colours = outputs["style"].split([self.width - COLOUR_WIDTH, COLOUR_WIDTH], dim=-1)
        style = torch.cat([_scale_to_unit_rms(axes), colours], dim=-1)
        phrases = outputs["kind"]
        garment, other = _sum_phrases(phrases, self.garment_mask).split(1, dim=-1)
        return outputs | {
            "pooled": pooled,
            "style": style,
            "features": style,
            # These two are log-probabilities, given that the photo shows a garment.
            "kind": _sum_phrases(phrases, self.kind_mask) - garment,
            "category": _sum_phrases(phrases, self.category_mask) - garment,
            "garment": garment - other,  # [..., 1], a logit
        }


def blend_features(teacher: Tensor, student: Tensor) -> Tensor:
    """The student reads colours more exactly, and the blend brings the two verdicts together."""
    return teacher + _STUDENT_WEIGHT * (student - teacher)


def load_teacher(readouts_path: Path, labels: Labels, source: str | Path = TOWER_NAME) -> Teacher:
    readouts = Readouts.load(readouts_path)
    return Teacher(load_tower(source), readouts, labels)


def _resize_position_embedding(embeddings: Any) -> Tensor:
    stored = embeddings.position_embedding.weight.detach()  # [P, F], for a square grid
    grid = stored.T.unflatten(1, (round(len(stored) ** 0.5), -1))
    side = TEACHER_PREPROCESSING.size // embeddings.patch_size
    resized: Tensor = functional.interpolate(grid[None], size=(side, side), mode="bicubic")
    return resized[0].flatten(1).T.contiguous()


def _create_linear(
    weights: dict[str, Tensor], name: str, rows: list[int] | slice = slice(None)
) -> nn.Linear:
    weight, bias = weights[f"{name}.weight"][rows], weights[f"{name}.bias"][rows]
    layer = nn.Linear(weight.shape[1], len(bias))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def _create_mask(phrase_labels: list[Any], labels: tuple[Any, ...]) -> Tensor:
    """Return [labels, phrases]: 0 where the phrase has that label, and `_MASKED` elsewhere."""
    if unknown := [label for label in labels if label not in phrase_labels]:
        raise OccasionError(f"The teacher has no phrase for the label {unknown[0]!r}.")
    return _MASKED * torch.tensor([[own != label for own in phrase_labels] for label in labels])


def _sum_phrases(logits: Tensor, mask: Tensor) -> Tensor:
    """Log-sum-exp over each label's phrases. Written out, so that it cannot overflow in FP16."""
    masked = logits[..., None, :] + mask
    highest = masked.amax(dim=-1)
    return highest + (masked - highest[..., None]).exp().sum(dim=-1).log()


def _scale_to_unit_rms(vectors: Tensor) -> Tensor:
    # A mean of squares stays finite in FP16 where their sum would not.
    return vectors * ((vectors * vectors).mean(dim=-1, keepdim=True) + 1e-6).rsqrt()
