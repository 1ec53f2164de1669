"""ResNet-18 and ResNet-50: a stem, then the stages res2 to res5 of residual blocks, then global average pooling.

Each stage after the first halves the maps' sides and doubles their number. The layers form a chain of blocks, so
net.layers[:k] is a network for any k. Source: He, Zhang, Ren and Sun (2016), table 1, whose names these are.
"""

import string
from collections.abc import Callable, Sequence

from deeplearn import layers as L
from deeplearn.models.weights import Architecture


def resnet18() -> Architecture:
    return _resnet(_basic_block, convolutions=2, blocks=(2, 2, 2, 2))


def resnet50() -> Architecture:
    return _resnet(L.BottleneckBlock, convolutions=3, blocks=(3, 4, 6, 3))


def _basic_block(filters: int, *, stride: int, name: str) -> L.Layer:
    block = L.ResidualBlock(filters, stride=stride, name=name)
    block.conv1.padding = 1  # with a stride of 2, "same" would pad only below and to the right
    return block


def _resnet(make_block: Callable[..., L.Layer], convolutions: int, blocks: Sequence[int]) -> Architecture:
    layers = [
        L.Conv2d(7, 64, stride=2, padding=3, name="conv1"),
        L.BatchNorm(name="norm1"),
        L.ReLU(name="relu1"),
        L.MaxPool2d(3, stride=2, padding=1, name="pool1"),
    ]
    names_in_file = {"conv1": "conv1", "norm1": "bn1", "fc1000": "fc"}
    for stage, count in enumerate(blocks):
        for number in range(count):
            name, in_file = f"res{stage + 2}{string.ascii_lowercase[number]}", f"layer{stage + 1}.{number}"
            stride = 2 if stage > 0 and number == 0 else 1
            layers.append(make_block(64 * 2**stage, stride=stride, name=name))
            for i in range(1, convolutions + 1):
                names_in_file |= {f"{name}/conv{i}": f"{in_file}.conv{i}", f"{name}/norm{i}": f"{in_file}.bn{i}"}
            if number == 0 and (stride == 2 or convolutions == 3):  # the block changes the shape; a bottleneck widens
                names_in_file[f"{name}/skip_conv"] = f"{in_file}.downsample.0"
                names_in_file[f"{name}/skip_norm"] = f"{in_file}.downsample.1"
    return [*layers, L.GlobalAveragePool2d(name="pool5"), L.FullyConnected(1000, name="fc1000")], names_in_file
