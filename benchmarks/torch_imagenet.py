"""Classic ImageNet networks in PyTorch, for the benchmarks and the tests. Importing this imports PyTorch.

The ResNets and VGG name their modules as timm does, so `load_state_dict` takes its files as they are.
"""

from collections import OrderedDict

import torch
from torch import nn


def normalised(pictures) -> torch.Tensor:
    """uint8 (N, H, W, 3) as these networks take it."""
    x = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255
    return (x - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / torch.tensor([0.229, 0.224, 0.225])[:, None, None]


def named(**modules) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


class Residual(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        plan = [(channels, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            plan = [(channels, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.depth = len(plan)
        for i, (inputs, outputs, size, step) in enumerate(plan, 1):
            self.add_module(f"conv{i}", nn.Conv2d(inputs, outputs, size, step, size // 2, bias=False))
            self.add_module(f"bn{i}", nn.BatchNorm2d(outputs))
        self.downsample = nn.Identity()
        if stride > 1 or channels != self.outputs:
            skip = nn.Conv2d(channels, self.outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(skip, nn.BatchNorm2d(self.outputs))

    def forward(self, x):
        y = x
        for i in range(1, self.depth + 1):
            y = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(y))
            if i == self.depth:
                y += self.downsample(x)
            y = y.relu_()
        return y

    def fold(self) -> None:
        for i in range(1, self.depth + 1):
            _fold(self, f"conv{i}", f"bn{i}")
        if isinstance(self.downsample, nn.Sequential):
            _fold(self.downsample, "0", "1")


def resnet(blocks=(2, 2, 2, 2), bottleneck=False, width=64) -> nn.Sequential:
    stem = nn.Conv2d(3, width, 7, 2, 3, bias=False)
    model = named(conv1=stem, bn1=nn.BatchNorm2d(width), relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    channels = width
    for stage, count in enumerate(blocks):
        layer = nn.Sequential()
        for number in range(count):
            layer.append(Residual(channels, width * 2**stage, 2 if stage and not number else 1, bottleneck))
            channels = layer[-1].outputs
        model.add_module(f"layer{stage + 1}", layer)
    model.add_module("pool", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model.add_module("fc", nn.Linear(channels, 1000))
    return model.eval()


def folded(model: nn.Sequential) -> nn.Sequential:
    """A ResNet with each batch normalisation merged into its convolution, which is how PyTorch predicts fastest."""
    _fold(model, "conv1", "bn1")
    for block in [module for module in model.modules() if isinstance(module, Residual)]:
        block.fold()
    return model


def _fold(owner: nn.Module, conv: str, norm: str) -> None:
    setattr(owner, conv, nn.utils.fuse_conv_bn_eval(getattr(owner, conv), getattr(owner, norm)))
    setattr(owner, norm, nn.Identity())


def vgg16() -> nn.Sequential:
    features, channels = nn.Sequential(), 3
    for stage in ([64] * 2, [128] * 2, [256] * 3, [512] * 3, [512] * 3):
        for filters in stage:
            features.extend([nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()])
            channels = filters
        features.append(nn.MaxPool2d(2))
    hidden = named(fc1=nn.Conv2d(512, 4096, 7), relu1=nn.ReLU(), fc2=nn.Conv2d(4096, 4096, 1), relu2=nn.ReLU())
    return named(features=features, pre_logits=hidden, head=named(flat=nn.Flatten(), fc=nn.Linear(4096, 1000))).eval()


TWINS = {"resnet18": resnet, "resnet50": lambda: resnet((3, 4, 6, 3), bottleneck=True), "vgg16": vgg16}
