"""The settings of each training stage, and the presets that combine them."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import Preprocessing


class EncoderSettings(BaseModel):
    backbone: str = "resnet18.tv_in1k"  # a timm name
    pretrained: bool = True
    blocks: tuple[int, int, int, int] | None = None  # blocks kept in each ResNet stage
    size: int = Field(default=224, ge=32, le=1024)
    trim: bool = False
    stretch: float = Field(default=0.0, ge=0, le=1)
    end_to_end: bool = False  # Train the encoder with the head, instead of caching its features.
    moved_views: int = Field(default=0, ge=0)  # augmented views of each item in that cache

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.size, trim=self.trim, stretch=self.stretch)


class DistillationSettings(BaseModel):
    teacher: str | None = None
    teacher_size: int = Field(default=224, ge=16)
    teacher_width: int = Field(default=128, ge=2)  # principal components of its features
    distil_steps: int = Field(default=7000, ge=1)
    distil_batch: int = Field(default=64, ge=2)
    distil_learning_rate: float = Field(default=2e-3, gt=0)
    # Views of each batch that the teacher labels. By default, all on a GPU and none on a CPU.
    labelled_views: int | None = Field(default=None, ge=0)
    # For the head, the teacher encodes only this many original photos. By default, every view.
    teacher_photos: int | None = Field(default=None, ge=2)
    describing_steps: int = Field(default=3000, ge=1)  # for the read-outs trained afterwards


class HeadSettings(BaseModel):
    head: Literal["stylist", "bilstm", "csn", "sce", "stylist-format-1"] = "bilstm"
    embedding_width: int = Field(default=512, ge=2)
    lstm_width: int = Field(default=512, ge=0)
    pair_width: int = Field(default=64, ge=2)  # of the vectors that taste compares
    pair_terms: bool = False  # The judgement also reads each pair of items. Not in format 2.
    semantic_width: int = Field(default=512, ge=2)
    reads_pooled: bool = False  # The head also reads the backbone's features, as in format 2.
    teacher_words: bool = False  # Take the words of search from the teacher, not descriptions.
    occasion_branch: bool = True
    text: Literal["learned", "mean", "hglmm"] = "learned"  # the last two need word vectors
    dropout: float = Field(default=0.3, ge=0, lt=1)


class OptimizerSettings(BaseModel):
    steps: int = Field(default=600, ge=1)
    taste_steps: int = Field(default=1000, ge=1)
    checks: int = Field(default=2, ge=1)  # number of validations; the best weights are kept
    batch: int = Field(default=32, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    self_label_above: float = Field(default=1.0, gt=0, le=1)  # 1 disables pseudo-labels
    keep: bool = True  # With --from: extend the parent head instead of retraining it.
    seed: int = Field(default=0, ge=0)


class Settings(OptimizerSettings, HeadSettings, DistillationSettings, EncoderSettings):
    """The settings of all stages, under the flat names that `--set` and stored files use."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def extends_parent(self) -> bool:
        """With `--from`, only the default head can learn new labels and keep the old ones."""
        return self.keep and self.head == "stylist"

    def apply_changes(self, changes: Mapping[str, Any]) -> "Settings":
        try:
            result = self.model_validate(self.model_dump() | dict(changes))
        except ValidationError as error:
            first = error.errors()[0]
            raise OccasionError(
                f"Setting {first['loc'][0]}: {first['msg']}. "
                f"The settings are: {', '.join(Settings.model_fields)}."
            ) from error
        if result.head == "stylist" and (not result.lstm_width or result.self_label_above < 1):
            raise OccasionError(
                "The head stylist requires lstm_width > 0 and self_label_above = 1."
            )
        return result


_PAPER = Settings(backbone="resnet50.tv_in1k")
_CSN = Settings(head="csn", text="mean", dropout=0)
PRESETS: dict[str, Settings] = {
    "default": Settings(
        blocks=(2, 2, 2, 1),
        size=96,
        trim=True,
        stretch=0.5,
        teacher="google/siglip2-base-patch16-224",
        distil_steps=33_052,
        distil_batch=512,
        distil_learning_rate=2.5e-3,
        head="stylist",
        embedding_width=96,
        lstm_width=80,
        pair_terms=True,
        semantic_width=64,
        steps=4000,
        taste_steps=600,
        checks=1,
        batch=160,
        learning_rate=5e-3,
        weight_decay=0.4,
        moved_views=4,
    ),
    "paper": _PAPER,
    "bilstm-inception": _PAPER.apply_changes({"backbone": "inception_v3.tv_in1k", "size": 299}),
    **{
        f"csn-{name}-{width}": _CSN.apply_changes({"text": text, "embedding_width": width})
        for name, text in (("glove", "mean"), ("hglmm", "hglmm"))
        for width in (128, 256, 512)
    },
    "sce-net": _CSN.apply_changes({"head": "sce", "embedding_width": 64, "text": "hglmm"}),
}
PARSER_PRESET = Settings(steps=29_704, batch=160, learning_rate=2e-3, weight_decay=0.05)
PARSER_FIELDS = ("steps", "batch", "learning_rate", "weight_decay", "seed", "pretrained")
FINE_TUNING_CHANGES = {
    "steps": 400,
    "taste_steps": 200,
    "learning_rate": 1e-3,
    "keep": True,
    "teacher_words": False,
}
ARCHITECTURE_FIELDS = {"backbone", "blocks", "size", "teacher", "teacher_width"} | (
    HeadSettings.model_fields.keys() - {"occasion_branch", "dropout"}
)


def get_preset(name: str) -> Settings:
    if name.casefold() not in PRESETS:
        raise OccasionError(f"Unknown preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name.casefold()]
