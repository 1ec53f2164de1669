"""Storing and loading networks: our own files, MATLAB's and ONNX."""

import itertools
import os
import warnings
from pathlib import Path

import numpy as np

import deeplearn as dl
from benchmarks.files import checksum, scratch, workload
from benchmarks.workload import Trial
from benchmarks.workloads.layer_networks import classifier, digits, flowers
from deeplearn import layers as L

TORCH_LOAD = ("torch.load of the module", "torch.load and load_state_dict")
NETWORKS = {
    "digits": lambda: digits(1)[0],
    "flowers": lambda: flowers(1)[0],
    "wide": lambda: classifier((50, 37, 3), [L.FullyConnected(3000), L.ReLU(), L.FullyConnected(1500), L.ReLU()], 7),
}


def skeleton(name):
    """The modules of one of the NETWORKS that have weights, without the weights."""
    import torch
    from torch import nn

    def convolutions(*shapes):
        return [module for shape in shapes for module in (nn.Conv2d(*shape), nn.BatchNorm2d(shape[1]), nn.ReLU())]

    with torch.device("meta"):
        if name == "wide":
            return nn.Sequential(nn.Linear(5550, 3000), nn.ReLU(), nn.Linear(3000, 1500), nn.ReLU(), nn.Linear(1500, 7))
        if name == "digits":
            return nn.Sequential(*convolutions((1, 8, 3), (8, 16, 3), (16, 32, 3), (32, 64, 3)), nn.Linear(576, 10))
        shapes = [(3, 32, 7)]
        for inputs, filters in itertools.pairwise([32, 32, 32, 64, 64, 128, 128]):
            shapes += [(inputs, filters, 3), (filters, filters, 3)] + [(inputs, filters, 1)] * (inputs != filters)
        return nn.Sequential(*convolutions(*shapes), nn.Linear(128, 5))


def loading(peer, name):
    """Both sides end with a network that is ready to predict, and run no code from the file."""
    net, path = NETWORKS[name](), scratch() / "net"
    if not peer:
        dl.save(net, path)
        return Trial(lambda: dl.load(path), lambda: dl.load(path)[-3].weights.std())

    import torch

    from benchmarks.torch_layers import model_of

    model = model_of(net)
    classes = list({type(module) for module in model.modules()})
    whole = peer == TORCH_LOAD[0]
    torch.save(
        model if whole else dict(zip(skeleton(name).state_dict(), model.state_dict().values(), strict=True)), path
    )

    def load():
        if whole:
            with torch.serialization.safe_globals(classes):
                return torch.load(path).eval()
        model = skeleton(name)
        model.load_state_dict(torch.load(path), assign=True)
        return model.eval()

    return Trial(load, lambda: load()[-1].weight.detach().numpy().std())


def saving(peer, name):
    """Both sides end when the file is on the disk."""
    net, path = NETWORKS[name](), scratch() / "net"
    if not peer:
        return Trial(lambda: dl.save(net, path), lambda: dl.save(net, path) or dl.load(path)[-3].weights.std())

    import torch

    from benchmarks.torch_layers import model_of

    model = model_of(net)

    def save():
        with open(path, "wb") as file:
            torch.save(model, file)
            file.flush()
            os.fsync(file.fileno())

    return Trial(save, lambda: save() or torch.load(path, weights_only=False)[-1].weight.detach().numpy().std())


def pretrained(peer):
    """Both sides end with the weights in memory of their own. The first run downloads them (47 MB)."""
    from huggingface_hub import hf_hub_download

    file = Path(hf_hub_download(dl.models.MODELS["resnet18"].repository, "model.safetensors"))
    if not peer:
        return checksum(lambda: np.abs(dl.models.pretrained("resnet18", folder=file.parent)[-3].bias))

    import safetensors.torch
    import torch

    from benchmarks import torch_imagenet

    def load():
        with torch.device("meta"):  # which draws no first weights
            model = torch_imagenet.resnet()
        weights = safetensors.torch.load_file(file)
        model.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
        return model.eval()

    return checksum(lambda: load()[-1].bias.detach().abs().numpy())


def mat_file(peer, content, writing=False):
    import scipy.io

    path = scratch() / "file.mat"
    if content == "arrays":
        x, y, _, _ = dl.datasets.mnist(layout="nn", dtype=np.uint8)
        count = 3000 if writing else len(x)
        ours = {"x": x[:count], "y": y[:count]}
    else:
        ours = {"x": dl.nnsetup([100, 30, 10], seed=0)}
    dl.save_mat(path, ours)
    plain = {name: value for name, value in scipy.io.loadmat(path).items() if name in ours}

    def answer(x):
        weights = x if content == "arrays" else x.W[0] if hasattr(x, "W") else x["W"][0]
        return weights.std()

    def read():
        return (scipy.io.loadmat(path, simplify_cells=True) if peer else dl.load_mat(path))["x"]

    def write():
        if not peer:
            return dl.save_mat(path, ours)
        with open(path, "wb") as file:
            scipy.io.savemat(file, plain, do_compression=True, long_field_names=True)
            file.flush()
            os.fsync(file.fileno())

    return Trial(write, lambda: write() or answer(read())) if writing else Trial(read, lambda: answer(read()))


def onnx_file(peer, name, writing=False):
    """Reading ends with something that can predict."""
    import onnxruntime

    net, path = NETWORKS[name](), str(scratch() / "net.onnx")
    x = np.random.default_rng(0).random((2, *net[0].size), np.float32)
    channels_first = np.ascontiguousarray(x.transpose(0, 3, 1, 2))

    def run(session):
        return session.run(None, {session.get_inputs()[0].name: channels_first})[0]

    def write():
        dl.to_onnx(net, path)

    if peer and writing:
        import torch

        from benchmarks.torch_layers import model_of

        model = model_of(net).append(torch.nn.Softmax(1)).eval()

        def write():
            with warnings.catch_warnings(action="ignore"):  # this older exporter is by far the faster one
                torch.onnx.export(model, (torch.tensor(channels_first),), path, dynamo=False)

    write()
    if writing:
        return Trial(write, lambda: run(onnxruntime.InferenceSession(path)))
    if peer:
        return Trial(lambda: onnxruntime.InferenceSession(path), lambda: run(onnxruntime.InferenceSession(path)))
    return Trial(lambda: dl.from_onnx(path), lambda: dl.from_onnx(path).predict(x, device="numpy"))


WORKLOADS = [
    *(workload(f"read, the stored {name} network", loading, *TORCH_LOAD, name=name) for name in NETWORKS),
    *(workload(f"write, the {name} network", saving, "torch.save", name=name) for name in NETWORKS),
    workload("read, the pretrained ResNet-18", pretrained, "PyTorch"),
    workload("read, .mat file of a small network", mat_file, "SciPy", content="network"),
    workload("read, .mat file of MNIST", mat_file, "SciPy", content="arrays"),
    workload("write, .mat file of a small network", mat_file, "SciPy", content="network", writing=True),
    workload("write, .mat file of 3,000 digits", mat_file, "SciPy", content="arrays", writing=True),
    *(workload(f"read, ONNX {name} network", onnx_file, "onnxruntime", name=name) for name in NETWORKS),
    *(workload(f"write, ONNX {name} network", onnx_file, "PyTorch", name=name, writing=True) for name in NETWORKS),
]
