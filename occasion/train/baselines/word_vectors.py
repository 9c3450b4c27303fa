"""Descriptions as features from pretrained word vectors, which the metric baselines read."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from occasion.runtime.errors import OccasionError

_COMPONENTS = 30
_FISHER_WIDTH = 600


def read_word_vectors(path: Path, vocabulary: Collection[str]) -> dict[str, NDArray[np.float32]]:
    """The text format of GloVe and word2vec: a word and its numbers on each line."""
    vectors = {}
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in lines:
                word, _, numbers = line.partition(" ")
                if word in vocabulary and word not in vectors:
                    vectors[word] = np.array(numbers.split(), np.float32)
    except (OSError, ValueError) as error:
        raise OccasionError(f"Cannot read word vectors from {path}: {error}.") from error
    if len(vectors) < 2 or len({len(vector) for vector in vectors.values()}) != 1:
        raise OccasionError(f"{path} lacks vectors of one length for the descriptions' words.")
    return vectors


def embed_descriptions(
    bags: sparse.csr_matrix,
    vocabulary: Sequence[str],
    path: Path,
    kind: str,
    training_count: int,
    seed: int,
) -> sparse.csr_matrix:
    """Return a vector for each description. PCA is fitted on the first `training_count` rows."""
    known = read_word_vectors(path, set(vocabulary))
    bags = bags[:, [index for index, word in enumerate(vocabulary) if word in known]]
    vectors = np.stack([known[word] for word in vocabulary if word in known])
    if kind == "mean":
        return sparse.csr_matrix(normalize(bags @ vectors))
    # Equal descriptions have equal vectors, and catalogues repeat theirs a great deal.
    distinct, first, inverse = np.unique(
        bags.toarray(), axis=0, return_index=True, return_inverse=True
    )
    fisher = distinct @ compute_hglmm_gradients(vectors, seed)
    fisher = normalize(np.sign(fisher) * np.sqrt(np.abs(fisher)))
    fitted = fisher[first < training_count]
    reduced = (
        PCA(min(_FISHER_WIDTH, *fitted.shape), random_state=seed).fit(fitted).transform(fisher)
    )
    return sparse.csr_matrix(
        (normalize(reduced) * distinct.any(axis=1, keepdims=True))[inverse.ravel()],
        dtype=np.float32,
    )


def compute_hglmm_gradients(vectors: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
    """Each word's Fisher vector under a hybrid Gaussian-Laplacian mixture (Klein et al. 2015).

    In each component, every dimension is Gaussian or Laplacian, whichever fits it better.
    """
    x = (vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-6)
    count = int(np.clip(len(x) // 20, 1, _COMPONENTS))
    posterior = (
        GaussianMixture(count, covariance_type="diag", random_state=seed).fit(x).predict_proba(x)
    )
    order = x.argsort(axis=0)
    ranked = np.take_along_axis(x, order, axis=0)
    for _ in range(10):
        weights = ((posterior + 1e-9) / (posterior + 1e-9).sum(axis=0))[..., None]  # [W, K, 1]
        middle = (weights[..., 0][order].cumsum(axis=0) < 0.5).sum(axis=0)  # [D, K]
        from_mean = x[:, None] - (weights * x[:, None]).sum(axis=0)  # [W, K, D]
        from_median = x[:, None] - np.take_along_axis(ranked, middle.T, axis=0)
        sigma = np.sqrt((weights * from_mean**2).sum(axis=0)) + 0.05
        scale = (weights * np.abs(from_median)).sum(axis=0) + 0.05
        gauss = -0.5 * (from_mean / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))
        laplace = -np.abs(from_median) / scale - np.log(2 * scale)
        is_laplace = (weights * (laplace - gauss)).sum(axis=0) > 0
        prior = posterior.mean(axis=0) + 1e-9
        joint = np.where(is_laplace, laplace, gauss).sum(axis=2) + np.log(prior)
        posterior = normalize(np.exp(joint - joint.max(axis=1, keepdims=True)), "l1")
    location = np.where(is_laplace, np.sign(from_median), from_mean / sigma)
    width = np.where(
        is_laplace, np.abs(from_median) / scale - 1, ((from_mean / sigma) ** 2 - 1) / 2**0.5
    )
    gradients = np.concatenate([location, width], axis=2) * (posterior / np.sqrt(prior))[..., None]
    return gradients.reshape(len(x), -1).astype(np.float32)
