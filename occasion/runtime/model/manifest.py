"""The schema of a model directory's manifest."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.support.records import Record

MODEL_FORMAT = 3
MAX_ITEMS = 32  # the longest outfit that a head is checked and built for

Precision = Literal["fp32", "fp16", "int8"]
Trait = Literal["kind", "colour", "pattern", "department", "framing"]
# No separator and no leading dot, so a manifest cannot name a file outside its directory.
FileName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")]
Width = Annotated[int, Meta(ge=1)]


class Calibration(Record, frozen=True):
    """From the head's logits to probabilities and verdicts. Fitted on `valid`."""

    compatibility_slope: float = 1.0
    compatibility_bias: float = 0.0
    # Liking is linear in both logits. For a head without taste, it equals compatibility.
    liking_slopes: tuple[float, float] | None = None  # for compatibility, and for taste
    liking_bias: float = 0.0
    clashes_below: float = 0.4
    works_from: float = 0.6
    occasion_slope: float = 1.0
    occasion_bias: tuple[float, ...] = ()
    suitability_slope: float = 1.0
    suitability_bias: tuple[float, ...] = ()
    suits_its_occasion: bool = False  # Suitability is at least the occasion's own probability.
    weather_slope: float = 1.0
    flaw_slope: float = 1.0
    blame_slope: float = 1.0
    occasion_weight: Annotated[float, Meta(ge=0, le=1)] = 0.5
    thresholds: Thresholds = Thresholds()

    def get_verdict(self, compatibility: float | None) -> str | None:
        if compatibility is None:
            return None
        if compatibility < self.clashes_below:
            return "clashes"
        return "works" if compatibility >= self.works_from else "borderline"


class EngineFacts(Record, frozen=True):
    """The target that a TensorRT engine was built for, and the only one that runs it."""

    graph: FileName
    library: Literal["tensorrt", "tensorrt_rtx"]
    version: FileName
    sm: int
    gpu: str | None  # None where the engine suits every GPU of that SM
    precision: Precision

    @property
    def file(self) -> str:
        return f"{self.graph}.{self.precision}.sm{self.sm}.engine"


class ParserShape(Record, frozen=True):
    """The hyperparameters that rebuild the parser in PyTorch."""

    backbone: str = "resnet18.tv_in1k"
    context_width: Width = 160
    decoder_widths: tuple[int, int] = (96, 48)  # at a sixteenth and at an eighth of the input
    style_width: Width = 64
    # With these, it also predicts occasions, suitability and weather for the whole outfit.
    occasions: tuple[str, ...] = ()


class Worn(Record, frozen=True):
    """The settings of the graph `parser`, which finds a person's garments."""

    categories: tuple[str, ...]
    preprocessing: Preprocessing
    shape: ParserShape = ParserShape()
    calibration: Calibration = Calibration()
    has_verdict: bool = False  # only where compatibility was measured on people
    looks_twice: bool = False  # averages the outputs for the close-up and its flip
    provenance: dict[str, Any] = {}


class Labels(Record, frozen=True):
    """The labels of each output. They are empty for an output that the model was not trained on."""

    occasions: tuple[str, ...]
    categories: Annotated[tuple[str, ...], Meta(min_length=1)]
    vocabulary: tuple[str, ...] = ()
    weathers: tuple[Literal["hot", "mild", "cold"], ...] = ()
    flaws: tuple[str, ...] = ()
    traits: dict[Trait, tuple[str, ...]] = {}  # further outputs of the encoder
    kind_categories: dict[str, str] = {}


class Manifest(Labels, frozen=True, kw_only=True):
    format: int = MODEL_FORMAT
    graphs: tuple[Literal["encoder", "head", "parser"], ...] = ("encoder", "head")
    preprocessing: Preprocessing
    # The dot product of two embeddings' first `hint_width` values estimates their compatibility.
    hint_width: Width
    # A photo whose garment score is lower is left out.
    garment_from: Annotated[float, Meta(ge=-1e9, le=1e9)] = 0.0
    calibration: Calibration = Calibration()
    worn: Worn | None = None
    cpu_precision: Precision = "int8"
    # The spread of each output over real inputs, which is the unit of every parity check.
    spreads: dict[str, Annotated[float, Meta(gt=0)]] = {}
    engines: tuple[EngineFacts, ...] = ()
    files: dict[FileName, str] = {}  # SHA-256
    training: dict[str, Any] = {}
    provenance: dict[str, Any] = {}

    @property
    def thresholds(self) -> Thresholds:
        return self.calibration.thresholds

    def serialize(self) -> bytes:
        fields = self.to_dict()
        if self.worn:  # A model has one record of thresholds, in the manifest's own calibration.
            del fields["worn"]["calibration"]["thresholds"]
        return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"
