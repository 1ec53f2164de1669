"""VGG-16: thirteen 3x3 convolutions in five stages, then three fully connected layers.

Source: Simonyan and Zisserman (2015), "Very Deep Convolutional Networks for Large-Scale Image Recognition", column D.
"""

from deeplearn import layers as L
from deeplearn.models.weights import Architecture

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # (filters, convolutions)


def vgg16() -> Architecture:
    """Return the layers, and their names in the weights file."""
    layers: list[L.Layer] = []
    names_in_file = {"fc6": "pre_logits.fc1", "fc7": "pre_logits.fc2", "fc8": "head.fc"}
    for stage, (filters, count) in enumerate(STAGES, 1):
        for place in (f"{stage}_{number}" for number in range(1, count + 1)):
            names_in_file[f"conv{place}"] = f"features.{len(layers)}"
            layers.append(L.Conv2d(3, filters, padding=1, name=f"conv{place}"))
            layers.append(L.ReLU(name=f"relu{place}"))
        layers.append(L.MaxPool2d(2, stride=2, name=f"pool{stage}"))
    for number in (6, 7):
        layers.append(L.FullyConnected(4096, name=f"fc{number}"))
        layers += [L.ReLU(name=f"relu{number}"), L.Dropout(0.5, name=f"drop{number}")]
    return [*layers, L.FullyConnected(1000, name="fc8")], names_in_file
