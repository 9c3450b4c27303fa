"""The item encoder: a convolutional backbone with read-outs for labels, style and bounding box."""

import logging
from contextlib import suppress
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.masks import COLOUR_WIDTH
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.manifest import Labels
from occasion.train.settings import Settings

_BOX_DAMPING = 0.05  # Lowers the effective learning rate of a layer with thousands of inputs.


def _create_backbone(settings: Settings, pretrained: bool) -> nn.Module:
    options = {"layers": settings.blocks, "pretrained_strict": False} if settings.blocks else {}
    logging.getLogger("timm").setLevel(logging.ERROR)  # It would list every unused weight.
    try:
        return timm.create_model(settings.backbone, pretrained, num_classes=0, **options)  # type: ignore[arg-type]
    except (RuntimeError, OSError, TypeError) as error:
        raise OccasionError(f"Cannot load the backbone {settings.backbone}: {error}") from error


class Backbone(nn.Module):
    """uint8 pixels [N, S, S, 3] to a feature map [N, F, H, W]."""

    mean: Tensor
    gain: Tensor

    def __init__(self, settings: Settings, pretrained: bool, scalar_mean: bool = False) -> None:
        super().__init__()
        self.network = _create_backbone(settings, pretrained)
        config = timm.data.resolve_model_data_config(self.network)  # type: ignore[attr-defined,no-untyped-call]
        mean, std = (255 * torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
        if scalar_mean:
            # A scalar mean runs faster than one for each channel, and training adapts to it.
            mean, std = mean.mean(), std.mean()
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("gain", 1 / std, persistent=False)
        self.width: int = self.network.num_features  # type: ignore[assignment]
        probe = torch.zeros(1, settings.size, settings.size, 3, dtype=torch.uint8)
        grid = None
        with torch.no_grad(), suppress(AssertionError, RuntimeError):  # a fixed input size
            grid = self.eval()(probe)
        if grid is None or grid.ndim != 4 or grid.shape[1] != self.width:
            raise OccasionError(
                f"The backbone {settings.backbone} gives no feature map at size {settings.size}. "
                "Choose a convolutional network, such as resnet50.tv_in1k or convnext_atto.d2_in1k."
            )
        self.cell_count = grid.shape[2] * grid.shape[3]
        self.train()

    def normalize_pixels(self, pixels: Tensor) -> Tensor:
        # TensorRT accepts a uint8 input only if the cast comes before the transpose.
        return (pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) * self.gain

    def forward(self, pixels: Tensor) -> Tensor:
        grid: Tensor = self.network.forward_features(self.normalize_pixels(pixels))  # type: ignore[operator]
        return grid

    def forward_with_layout(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also return the penultimate stage, pooled to 3 x 3 cells, which encodes orientation."""
        network: Any = self.network
        grid, (middle,) = network.forward_intermediates(self.normalize_pixels(pixels), indices=[-2])
        return grid, functional.avg_pool2d(middle, max(1, middle.shape[-1] // 3)).flatten(1)

    def measure_layout_width(self, size: int) -> int:
        if not hasattr(self.network, "forward_intermediates"):
            raise OccasionError("The head stylist needs a backbone in stages, such as a ResNet.")
        self.eval()
        with torch.no_grad():
            layout = self.forward_with_layout(torch.zeros(1, size, size, 3, dtype=torch.uint8))[1]
        self.train()
        return layout.shape[1]


class Encoder(nn.Module):
    """Without a teacher it has only the category read-out. The head `stylist` needs them all."""

    def __init__(self, settings: Settings, labels: Labels, pretrained: bool = False) -> None:
        super().__init__()
        self.is_distilled = settings.teacher is not None
        self.has_turn = self.is_distilled and settings.head == "stylist"
        self.reads_pooled = settings.reads_pooled
        self.backbone = Backbone(settings, pretrained, scalar_mean=self.is_distilled)
        pooled = self.backbone.width
        self.width = pooled  # of the features that a head reads
        self.category = nn.Linear(pooled, len(labels.categories))
        self.outputs = ["category"]
        self.style: nn.Module = nn.Identity()
        if self.is_distilled:
            self.width = settings.teacher_width + COLOUR_WIDTH
            self.style = nn.Linear(pooled, self.width)
            self.garment = nn.Linear(pooled, 1)
            self.box = nn.Linear(pooled * self.backbone.cell_count, 4)
            self.outputs += ["garment", "box"]
        self.linear_traits = list(labels.traits)
        for name in self.linear_traits:
            self.add_module(name, nn.Linear(pooled, len(labels.traits[name])))
        self.describer: nn.Module | None = None  # See `legacy.restore_describer`.
        if self.has_turn:
            self.turn = nn.Linear(self.backbone.measure_layout_width(settings.size), 4)
            self.outputs += ["turn", *labels.traits]
        if self.reads_pooled:
            self.width += pooled

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.has_turn:
            grid, layout = self.backbone.forward_with_layout(pixels)
        else:
            grid = self.backbone(pixels)
        outputs = self.apply_readouts(grid.mean(dim=(2, 3)))
        if self.is_distilled:
            outputs["box"] = 0.5 + _BOX_DAMPING * self.box(grid.flatten(1))  # [N, 4]
        if self.has_turn:
            outputs["layout"] = layout
            outputs["turn"] = self.turn(layout)  # [N, 4], quarter turns anticlockwise
        return outputs

    def apply_readouts(self, pooled: Tensor) -> dict[str, Tensor]:
        """Compute the outputs that depend only on the pooled features [..., F]."""
        outputs = {"pooled": pooled, "style": self.style(pooled), "category": self.category(pooled)}
        outputs["features"] = outputs["style"]
        if self.is_distilled:
            outputs["garment"] = self.garment(pooled)  # [N, 1], a logit
        for name in self.linear_traits:
            outputs[name] = self.get_submodule(name)(pooled)
        if self.reads_pooled:
            outputs["features"] = torch.cat([outputs["style"], pooled], dim=-1)
        return outputs | (self.describer(pooled) if self.describer else {})
