"""AlexNet, GoogLeNet, SqueezeNet, VGG and ResNet, as the ONNX model zoo and PyTorch write them."""

import importlib.util
import math
import warnings
from pathlib import Path

import numpy as np
import pytest

import deeplearn as dl

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from tests.exchange.onnx.support import assert_same, channels_last, imported, runtime  # noqa: E402

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
SLOW = ["bvlc_alexnet", "inception_v1", "vgg19", "resnet50"]


def light_model(name):
    """The zoo's graph. Its weights were replaced by nodes that make constants, and these become random numbers."""
    model, rng = onnx.load(LIGHT_MODELS / f"light_{name}.onnx"), np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    uses = {name: (node.op_type, place) for node in graph.node for place, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, use = tuple(shapes[node.input[0]]), uses[node.output[0]]
        values = rng.random(shape, np.float32) - 0.5
        if len(shape) > 1:
            values *= math.sqrt(24 / math.prod(shape[1:] if use[0] != "Reshape" else shape[-1:]))
        elif use in (("BatchNormalization", 1), ("BatchNormalization", 4)):
            values = values / 2 + (1 if use[1] == 4 else 0.6)
        graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    model.ir_version = 4  # in which a weight need not be listed as an input
    return model


@pytest.mark.parametrize("name", ["squeezenet", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_a_zoo_model_with_random_weights_agrees_with_onnxruntime(name, tmp_path):
    model = light_model(name)
    net = imported(model, tmp_path)
    last = model.graph.node[-1]
    if last.op_type == "Softmax":  # which can hide differences, so its input is compared too
        model.graph.output.append(onnx.helper.make_tensor_value_info(last.input[0], onnx.TensorProto.FLOAT, None))
    x, run = np.random.default_rng(1).normal(size=(2, 3, 224, 224)).astype(np.float32), runtime(model)
    wanted = [np.concatenate(parts) for parts in zip(run(x[:1]), run(x[1:]), strict=True)]  # its batch is fixed at 1
    assert np.abs(wanted[-1][0] - wanted[-1][1]).max() > 1e-3 * np.abs(wanted[-1]).max()  # the picture matters
    assert_same(net.predict(channels_last(x)), wanted[0])
    assert_same(net.activations(channels_last(x), -3 if last.op_type == "Softmax" else -1), wanted[-1])


def test_a_light_model_imports_as_it_is_and_takes_a_new_head():
    net = dl.from_onnx(LIGHT_MODELS / "light_squeezenet.onnx", classes=dl.models.imagenet_classes())
    assert net.classes[985] == "daisy"
    for changed in dl.models.replace_head(net, classes=3), dl.models.replace_head(net, responses=3):
        assert changed["head"].weights.shape == (1, 1, 512, 3)
        assert changed.predict(np.zeros((224, 224, 3))).shape == (1, 3)


def torch_families():
    """Narrow networks with the modules and the calls of torchvision's."""
    import torch
    from torch import nn

    from benchmarks import torch_imagenet

    def unit(inputs, outputs, size):
        conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs, eps=0.001), nn.ReLU())

    class Branches(nn.ModuleList):
        def forward(self, x):
            return torch.cat([branch(x) for branch in self], 1)

    class Recolour(nn.Module):
        def forward(self, x):
            return torch.cat([torch.unsqueeze(x[:, c], 1) * (0.4 + c / 10) + c / 5 for c in range(3)], 1)

    class View(nn.Module):
        def forward(self, x):
            return x.view(x.size(0), -1)

    def pool(size=3, stride=2, **options):
        return nn.MaxPool2d(size, stride, **options)

    def classifier(side, flatten):
        hidden = [nn.Dropout(), nn.Linear(8 * side**2, 16), nn.ReLU(), nn.Linear(16, 5)]
        return [nn.AdaptiveAvgPool2d(side), flatten, *hidden]

    alexnet = [nn.Conv2d(3, 6, 11, 4, 2), nn.ReLU(), pool(), nn.Conv2d(6, 8, 5, padding=2), nn.ReLU(), pool()]
    pooled = nn.Sequential(pool(stride=1, padding=1, ceil_mode=True), unit(6, 2, 1))
    inception = Branches([unit(6, 3, 1), nn.Sequential(unit(6, 2, 1), unit(2, 3, 3)), pooled])
    googlenet = [Recolour(), unit(3, 6, 7), pool(ceil_mode=True), inception, pool(2, ceil_mode=True)]
    fire = [nn.Conv2d(6, 3, 1), nn.ReLU(), Branches([nn.Conv2d(3, 4, 1), nn.Conv2d(3, 4, 3, padding=1)])]
    squeezenet = [nn.Conv2d(3, 6, 3, 2), nn.ReLU(), pool(ceil_mode=True), *fire, nn.Dropout(), nn.Conv2d(8, 5, 1)]
    vgg = [unit(3, 4, 3), pool(2), nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), pool(2)]
    return {
        "alexnet": nn.Sequential(*alexnet, *classifier(3, View())),
        "googlenet": nn.Sequential(*googlenet, *classifier(1, nn.Flatten())),
        "squeezenet": nn.Sequential(*squeezenet, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "vgg": nn.Sequential(*vgg, *classifier(17, nn.Flatten())),
        "resnet": torch_imagenet.resnet((1, 1, 1, 1), bottleneck=True, width=2),
    }


@pytest.mark.slow
@pytest.mark.parametrize("exporter", ["torchscript", "torchscript, opset 9, any batch", "dynamo"])
@pytest.mark.parametrize("family", ["alexnet", "googlenet", "squeezenet", "vgg", "resnet"])
def test_what_pytorch_exports_agrees_with_pytorch(family, exporter, tmp_path):
    torch = pytest.importorskip("torch")
    if exporter == "dynamo" and not importlib.util.find_spec("onnxscript"):
        pytest.skip("PyTorch's newer exporter needs onnxscript")
    torch.manual_seed(0)
    model, x = torch_families()[family], torch.randn(3, 3, 68, 68)
    model(x)  # in training, so that the batch-norm statistics move
    options = {"opset_version": 9, "input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}} if "9" in exporter else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (x[:1],), tmp_path / "m.onnx", dynamo=exporter == "dynamo", **options)
    assert_same(dl.from_onnx(tmp_path / "m.onnx").predict(channels_last(x.numpy())), model(x).detach().numpy())
