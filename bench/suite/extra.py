"""Other kinds of model, at odd sizes and batches, to show that speed does not depend on a familiar shape."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from bench.suite.case import Case, make_case, random_images
from bench.suite.models import classifier


def detector(name: str, batch: int, size: tuple[int, int]) -> Case:
    """The backbone and the heads, without box decoding and suppression."""
    import torchvision

    return make_case(
        torchvision.models.get_model(name, weights_backbone=None),
        random_images(batch, *size),
        function=lambda model, images: model.head(list(model.backbone(images).values())),
    )


def segmenter(name: str, batch: int, size: tuple[int, int]) -> Case:
    import torchvision

    return make_case(
        torchvision.models.get_model(name, weights_backbone=None, num_classes=3), random_images(batch, *size)
    )


def super_resolver(width: int, depth: int, batch: int, size: tuple[int, int]) -> Case:
    """A stack of 3 x 3 convolutions that doubles each side with a pixel shuffle."""
    layers = []
    for before, after in pairwise([3, *[width] * depth]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.PReLU(after)]
        nn.init.kaiming_normal_(layers[-2].weight)
    model = nn.Sequential(*layers, nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))
    return make_case(model, torch.rand(batch, 3, *size))


def double_convolution(before: int, after: int) -> nn.Module:
    layers = []
    for channels in (before, after):
        layers += [nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        widening, narrowing = list(pairwise(widths)), list(pairwise(reversed(widths)))
        self.first = double_convolution(3, widths[0])
        self.down = nn.ModuleList(double_convolution(*pair) for pair in widening)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in narrowing)
        self.up = nn.ModuleList(double_convolution(*pair) for pair in narrowing)
        self.last = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.first(x), []
        for down in self.down:
            skips.append(x)
            x = down(nn.functional.max_pool2d(x, 2))
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([skips.pop(), grow(x)], dim=1))
        return self.last(x)


def wav2vec2(samples: int) -> Case:
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    return make_case(
        Wav2Vec2ForCTC(Wav2Vec2Config()), torch.randn(1, samples), function=lambda model, x: model(x).logits
    )


def recurrent(kind: str, batch: int, steps: int) -> Case:
    model = getattr(nn, kind)(80, 256, num_layers=2, batch_first=True)
    return make_case(model, torch.randn(batch, steps, 80), function=lambda model, x: model(x)[0])


EXTRA_MODELS: dict[str, Callable[[], Case]] = {
    "ssdlite_b3": partial(detector, "ssdlite320_mobilenet_v3_large", 3, (320, 320)),
    "fcos_resnet50": partial(detector, "fcos_resnet50_fpn", 1, (353, 481)),
    "deeplabv3_mobilenet_b3": partial(segmenter, "deeplabv3_mobilenet_v3_large", 3, (257, 321)),
    "fcn_resnet50": partial(segmenter, "fcn_resnet50", 1, (383, 511)),
    "super_resolution": partial(super_resolver, 64, 16, 1, (181, 319)),
    "unet_b3": lambda: make_case(UNet(), random_images(3, 208, 272)),
    "wav2vec2_base": partial(wav2vec2, 48_011),
    "lstm_b32": partial(recurrent, "LSTM", 32, 25),
    "gru_b3": partial(recurrent, "GRU", 3, 25),
    "resnext50_b3": partial(classifier, "resnext50_32x4d", 3, (237, 199)),
    "regnet_y_400mf_b32": partial(classifier, "regnet_y_400mf", 32, (161, 161)),
    "shufflenet_v2_b32": partial(classifier, "shufflenet_v2_x1_0", 32, (131, 97)),
    "r3d_18": partial(classifier, "r3d_18", 1, (15, 113, 113)),
    "densenet121": partial(classifier, "densenet121", 1, (251, 227)),
}
