"""Networks that were trained on pictures or text, made of our own layers, and putting them to a new task."""

from deeplearn.models.catalogue import MODELS, imagenet_classes, pretrained
from deeplearn.models.transfer import replace_head
