"""A model directory: a versioned manifest beside plain ONNX files."""

import hashlib
import io
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.legacy import upgrade_manifest
from occasion.runtime.model.manifest import MODEL_FORMAT, Manifest
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.files import PathLike, get_cache_directory

MANIFEST = "manifest.json"
BUNDLED = Path(__file__).parents[2] / "models" / "default"
LARGE = "large"  # the name of the model that `occasion export large` builds
READOUTS = "large.safetensors"  # in a model from which `large` can be built
BASE_MANIFEST = "base.json"  # in `large`: a copy of that model's manifest


def get_graph_filename(graph: str, precision: str, for_tensorrt: bool = False) -> str:
    """TensorRT takes the FP16 graph as it is, and needs its own kind of INT8."""
    return f"{graph}.{precision}{'-trt' if for_tensorrt and precision == 'int8' else ''}.onnx"


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def get_large_directory() -> Path:
    return get_cache_directory("models") / LARGE


def is_large_name(source: PathLike | None) -> bool:
    """A model or a run in a directory `./large` takes precedence over the name."""
    markers = (Path(LARGE, name) for name in (MANIFEST, "run.json"))
    return str(source) == LARGE and not any(map(Path.exists, markers))


class Model:
    def __init__(self, directory: PathLike | None = None) -> None:
        """`directory` is a path, None for the bundled model, or "large"."""
        if is_large_name(directory):
            directory = _find_large_directory()
        self.directory = BUNDLED if directory is None else Path(directory)
        self.manifest = _read_manifest(self.directory / MANIFEST)

    @property
    def is_large(self) -> bool:
        return self.has(BASE_MANIFEST)

    @cached_property
    def base(self) -> "Model":
        """The model that defines this one's embedding space: itself, unless this is `large`.

        Catalogues and fingerprints use its manifest and identity. Its files need not be present.
        """
        if not self.is_large:
            return self
        self.read(BASE_MANIFEST)  # Verifies its hash.
        base = Model(self.directory)
        base.manifest = _read_manifest(self.directory / BASE_MANIFEST)
        return base

    def compute_identity(self, *graphs: str) -> str:
        """Equal for two models whose `graphs` (all, if none is named) hold the same weights."""
        hashes = [
            self.manifest.files.get(get_graph_filename(g, "fp16"), "")
            for g in graphs or self.manifest.graphs
        ]
        content = "".join(hashes).encode() + msgspec.json.encode(self.manifest.preprocessing)
        return compute_digest(content)[:24]

    def get_cpu_filename(self, graph: str) -> str:
        """A graph that is not quantised is stored as FP32 beside the INT8 ones."""
        name = get_graph_filename(graph, self.manifest.cpu_precision)
        float_name = get_graph_filename(graph, "fp32")
        return float_name if self.has(float_name) and not self.has(name) else name

    def has(self, name: str) -> bool:
        return name in self.manifest.files

    def read(self, name: str) -> bytes:
        path = self.directory / name
        if not self.has(name):
            raise OccasionError(f"The model {self.directory} has no {name}. Export it again.")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise OccasionError(
                f"Cannot read {path}: {error.strerror}. Copy the model again."
            ) from error
        if compute_digest(content) != self.manifest.files[name]:
            raise OccasionError(
                f"{path} is damaged: its hash differs from the manifest's. Copy the model again."
            )
        return content

    def read_arrays(self, name: str) -> Arrays:
        with np.load(io.BytesIO(self.read(name))) as stored:
            return dict(stored)

    @cached_property
    def word_vectors(self) -> dict[str, NDArray[np.float32]]:
        if not self.manifest.vocabulary:
            return {}
        vectors = self.read_arrays("words.npz")["vectors"].astype(np.float32)
        if len(vectors) != len(self.manifest.vocabulary):
            raise OccasionError(
                f"{self.directory / MANIFEST} is damaged: its vocabulary was changed."
            )
        return dict(zip(self.manifest.vocabulary, vectors, strict=True))


def _find_large_directory() -> Path:
    directory = get_large_directory()
    try:
        base_manifest = (directory / BASE_MANIFEST).read_bytes()
    except OSError as error:
        raise OccasionError(
            f"The model `large` has not been built in {directory}. Run: occasion export large"
        ) from error
    if base_manifest != (BUNDLED / MANIFEST).read_bytes():
        raise OccasionError(
            f"The model `large` in {directory} was built for another release's bundled model. "
            "Run: occasion export large"
        )
    return directory


def _read_manifest(path: Path) -> Manifest:
    directory = path.parent
    try:
        fields = msgspec.json.decode(path.read_text("utf-8-sig"))
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > MODEL_FORMAT:
            raise OccasionError(f"The model {directory} needs a newer release. Upgrade occasion.")
        manifest = Manifest.from_dict(
            upgrade_manifest(fields) if isinstance(fields, dict) else fields
        )
    except OSError as error:
        raise OccasionError(
            f"{directory} is not a model folder: {MANIFEST}: {error.strerror}. "
            "`occasion export RUN --out DIR` makes one from a training run."
        ) from error
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise OccasionError(f"{path} is damaged: {error}. Copy the model again.") from error
    biases = manifest.calibration.occasion_bias, manifest.calibration.suitability_bias
    if any(len(bias) not in (0, len(manifest.occasions)) for bias in biases):
        raise OccasionError(f"{path} is damaged: its calibration does not match its occasions.")
    return manifest
