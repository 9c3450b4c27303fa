"""Features of pretrained networks, such as the teacher, cached for each image."""

import hashlib
import io
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from occasion.runtime.errors import OccasionError
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.support.files import get_cache_directory, write_atomically
from occasion.runtime.support.progress import track_progress
from occasion.train.hardware import get_device, use_mixed_precision

FeatureNetwork = Callable[[Tensor], Tensor]  # uint8 [N, S, S, 3] -> [N, width]
_BATCH_SIZE = 32


def compute_cached_features(
    name: str, network: FeatureNetwork, images: Iterator[Pixels], count: int
) -> Tensor:
    """Run `network` on those of the `count` images that the cache for `name` lacks."""
    directory = get_cache_directory("features") / name.replace("/", "--").replace(":", "--")
    rows = []
    for _ in track_progress(range(0, count, _BATCH_SIZE), f"Features from {name}"):
        pixels = np.stack(list(islice(images, _BATCH_SIZE)))
        paths = [directory / f"{hashlib.sha256(p.data).hexdigest()[:32]}.npy" for p in pixels]
        if missing := [i for i, path in enumerate(paths) if not path.exists()]:
            with torch.no_grad(), use_mixed_precision():
                features = network(torch.from_numpy(pixels[missing]).to(get_device()))
            for index, row in zip(missing, features.float().cpu().numpy(), strict=True):
                np.save(buffer := io.BytesIO(), row)
                write_atomically(paths[index], buffer.getvalue())
        rows += [np.load(path) for path in paths]
    return torch.from_numpy(np.stack(rows))


def compute_teacher_features(name: str, images: Iterator[Pixels], count: int) -> Tensor:
    """Return unit-length features. The teacher is loaded only if the cache lacks an image."""
    load = cache(_load_teacher)
    features = compute_cached_features(name, lambda pixels: load(name)(pixels), images, count)
    return functional.normalize(features)


def project_to_principal_axes(features: Tensor, reference: Tensor, width: int) -> Tensor:
    """Project `features` on the principal components of `reference`, with unit variance."""
    centre = reference.mean(dim=0)
    _, singular_values, axes = torch.linalg.svd(reference - centre, full_matrices=False)
    # Partial whitening keeps the few axes of category from dominating those of cut and fabric.
    basis = (axes.T / (singular_values + 1e-3 * singular_values[0]).sqrt())[:, :width]
    targets = functional.pad((features - centre) @ basis, (0, width - basis.shape[1]))
    return functional.normalize(targets) * width**0.5


def _load_teacher(name: str) -> FeatureNetwork:
    """Load a SigLIP or DINOv2 image model, by its Hugging Face name or from a directory."""
    from transformers import AutoImageProcessor, AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = AutoModel.from_pretrained(name)
        processor = AutoImageProcessor.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise OccasionError(f"Cannot load the teacher {name}: {error}") from error
    device = get_device()
    tower = getattr(model, "vision_model", model).eval().to(device)
    mean = torch.tensor(processor.image_mean, device=device)
    std = torch.tensor(processor.image_std, device=device)

    def encode_images(pixels: Tensor) -> Tensor:
        values = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
        return tower(pixel_values=values).pooler_output

    return encode_images
