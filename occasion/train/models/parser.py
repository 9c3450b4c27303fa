"""The parser: a small segmentation network for a person's garments."""

from typing import Any

import torch
from torch import Tensor, nn

from occasion.runtime.model.labels import WEATHERS
from occasion.runtime.model.manifest import ParserShape
from occasion.runtime.worn.detector import FIRST_GARMENT
from occasion.train.models.encoder import Backbone
from occasion.train.models.graph import Graph, fold_batch_norms
from occasion.train.settings import Settings


def _create_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def _create_upsampler(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, 4 * outputs, 1), nn.PixelShuffle(2))


class Parser(Graph):
    """Three stages of ResNet-18, a context stage with a global receptive field, and a decoder."""

    inputs = ("pixels",)

    def __init__(
        self,
        category_count: int,
        shape: ParserShape,
        pretrained: bool = False,
        start: Backbone | None = None,
        folded: bool = False,
    ) -> None:
        """`start` is a trained ResNet-18 that replaces ImageNet's weights.

        Format 1 trained it `folded`, without batch norms in those stages.
        """
        super().__init__()
        settings = Settings(backbone=shape.backbone)
        self.backbone = start or Backbone(settings, pretrained, scalar_mean=True)
        resnet = self.backbone.network
        stages: Any = resnet.feature_info
        del resnet.layer4
        stem: Any = nn.Sequential(resnet.get_submodule("conv1"), resnet.get_submodule("bn1"))
        fold_batch_norms(resnet if folded else stem)
        resnet.train()
        self.early = nn.Sequential(
            *(resnet.get_submodule(n) for n in ("conv1", "act1", "maxpool", "layer1"))
        )
        self.early.requires_grad_(not (folded and pretrained))
        self.middle = resnet.get_submodule("layer2")
        self.late = resnet.get_submodule("layer3")
        self.backbone.network = nn.Identity()
        middle, late = (stage["num_chs"] for stage in stages[2:4])
        context = shape.context_width
        coarse, fine = shape.decoder_widths
        self.context = nn.Sequential(
            _create_block(late, context, stride=2), _create_block(context, context)
        )
        self.spread = nn.Linear(context, context)
        self.from_context = _create_upsampler(context, coarse)
        self.from_late = _create_block(late, coarse, 1)
        self.up_late = nn.Sequential(_create_block(coarse, coarse), _create_upsampler(coarse, fine))
        self.from_middle = _create_block(middle, fine, 1)
        self.up_middle = nn.Sequential(
            _create_block(fine, fine), _create_upsampler(fine, FIRST_GARMENT + category_count)
        )
        self.drop = nn.Dropout(0.2)
        self.worn = nn.Linear(context, category_count)
        self.person = nn.Linear(context, 1)
        self.style = nn.Linear(context + late, shape.style_width)
        self.outputs = ("regions", "worn", "person", "style")
        self.reads_occasions = bool(shape.occasions)
        if self.reads_occasions:
            self.occasions = nn.Linear(context + late, len(shape.occasions))
            self.suits = nn.Linear(context + late, len(shape.occasions))
            self.weather = nn.Linear(context + late, len(WEATHERS))
            self.outputs += ("worn_occasions", "worn_suits", "worn_weather")

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        early = self.early(self.backbone.normalize_pixels(pixels))  # [N, 64, S/4, S/4]
        middle = self.middle(early)  # [N, 128, S/8, S/8]
        late = self.late(middle)  # [N, 256, S/16, S/16]
        context = self.context(late)  # [N, 160, S/32, S/32]
        summary = self.drop(context.mean(dim=(2, 3)))
        context = context + self.spread(summary)[..., None, None]
        merged = self.up_late(self.from_context(context) + self.from_late(late))
        regions = self.up_middle(merged + self.from_middle(middle))  # [N, regions, S/4, S/4]
        whole = torch.cat([summary, late.mean(dim=(2, 3))], dim=1)  # [N, 416]
        outputs = regions, self.worn(summary), self.person(summary), self.style(whole)
        if not self.reads_occasions:
            return outputs
        return *outputs, self.occasions(whole), self.suits(whole), self.weather(whole)
