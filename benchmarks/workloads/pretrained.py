"""The pooled features of the pretrained ResNet-18, from uint8 pictures. The first run downloads its weights (47 MB).

PyTorch gets its batch normalisation folded into the convolutions beforehand.
"""

import functools

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial, Workload
from deeplearn.models.weights import read_weights


def features(setting, count):
    x = np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), np.uint8)
    if setting is None:
        net = dl.models.pretrained("resnet18")
        return Trial(*[lambda: net.activations(x, "pool5", rows=True, batch_size=32, device="cpu")] * 2)

    import torch

    from benchmarks import torch_imagenet

    model, weights = torch_imagenet.resnet(), read_weights(dl.models.MODELS["resnet18"].repository)
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    model, _ = pytorch.tuned(setting, torch_imagenet.folded(model)[:-1], torch_imagenet.normalised(x))

    @torch.inference_mode()
    def run():
        inputs = torch_imagenet.normalised(x)  # which leaves the channels last in memory
        return model(inputs.contiguous() if setting == "eager" else inputs).numpy()

    return Trial(run, run)


def workload(name, count):
    build = functools.partial(features, count=count)
    return Workload(name, functools.partial(build, None), pytorch.contestants(build), goal=1, tolerance=1e-4)


WORKLOADS = [workload("features, ResNet-18 at 224, batch 32", 32), workload("features, ResNet-18 at 224, one", 1)]
