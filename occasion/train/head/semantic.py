"""Fits the semantic embedding and the word vectors to the teacher's image-text similarities."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import compute_digest
from occasion.runtime.support.files import get_cache_directory, write_atomically
from occasion.runtime.support.progress import track_progress
from occasion.train.models.head import Head

_RIDGE = 0.01  # on features of about unit variance
_BATCH_SIZE = 16
_TOKEN_COUNT = 64  # SigLIP was trained on texts that are padded to this length.


@torch.no_grad()
def encode_texts(teacher: str, texts: Sequence[str]) -> Tensor:
    """Return the text tower's unit vectors [texts, T], from the cache if it has them."""
    digest = compute_digest(repr((teacher, list(texts))).encode())[:32]
    path = get_cache_directory("features") / f"{digest}.npy"
    if not path.exists():
        from transformers import AutoTokenizer, SiglipTextModel, logging

        logging.set_verbosity_error()  # It would list each weight of the image tower.
        try:
            tokenizer = AutoTokenizer.from_pretrained(teacher)
            tower = SiglipTextModel.from_pretrained(teacher, use_safetensors=True).eval()
        except (OSError, ValueError, RuntimeError) as error:
            raise OccasionError(f"Cannot load the text tower of {teacher}: {error}") from error
        tokens = tokenizer(list(texts), padding="max_length", max_length=_TOKEN_COUNT).input_ids
        batches = track_progress(torch.tensor(tokens).split(_BATCH_SIZE), "Encoding words")
        vectors = torch.cat([tower(input_ids=batch).pooler_output for batch in batches])
        np.save(buffer := io.BytesIO(), functional.normalize(vectors.float()).numpy())
        write_atomically(path, buffer.getvalue())
    return torch.from_numpy(np.load(path))


@torch.no_grad()
def fit_semantic_space(head: Head, features: Tensor, images: Tensor, words: Tensor) -> None:
    """Reduced-rank ridge regression from `features` [encoders, N, F] to each word's similarity.

    `images` [N, T] and `words` [W, T] are the teacher's unit vectors. Afterwards, the dot product
    of a photo's semantic vector and a word's vector is proportional to that estimate.
    """
    # The mean word matches any product photo, so only the difference from it is informative.
    similarities = images @ (words - words.mean(dim=0)).T
    targets = (similarities - similarities.mean(dim=0)) / (similarities.std(dim=0) + 1e-6)
    inputs = features.flatten(0, 1).cpu()
    mean = inputs.mean(dim=0)
    inputs = inputs - mean
    covariance = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(inputs.shape[1])
    cross = inputs.T @ targets.repeat(len(features), 1) / len(inputs)
    coefficients = torch.linalg.solve(covariance, cross)  # [F, W]
    variances, axes = torch.linalg.eigh(coefficients.T @ covariance @ coefficients)
    width = head.image_to_semantic.out_features
    variances, axes = variances.flip(0)[:width].clamp(min=1e-6), axes.flip(1)[:, :width]
    # Partial whitening keeps the few axes of category from dominating cosines between photos.
    scales = variances**0.25
    weight = (coefficients @ axes / scales).T
    head.image_to_semantic.load_state_dict({"weight": weight, "bias": -weight @ mean})
    head.text_to_semantic.load_state_dict({"weight": (axes * scales).T})
