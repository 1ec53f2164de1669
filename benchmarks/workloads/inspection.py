"""Gradient checks, and the maps that show what decides an answer."""

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial
from benchmarks.workloads.layer_networks import digits, flowers, torch_twin
from deeplearn import layers as L


def gradient_check(setting, filters, shape):
    """Neither array has over 200 values, so both sides try them all. The answer is the verdict."""
    if setting is None:
        return Trial(*[lambda: dl.gradcheck(L.Conv2d(3, filters), shape).ok] * 2)

    import torch

    C, H, W, N = shape
    arrays = [torch.randn(size).double().requires_grad_() for size in ((N, C, H, W), (filters, C, 3, 3), (filters,))]
    return Trial(*[lambda: torch.autograd.gradcheck(torch.conv2d, arrays, check_undefined_grad=False)] * 2)


def torch_saliency(model, x):
    import torch

    x = x.detach().requires_grad_()
    return torch.autograd.grad(model(x).amax(1).sum(), x)[0].abs().amax(1)


def torch_gradcam(model, x):
    import torch

    cut = 1 + max(i for i, module in enumerate(model) if isinstance(module, torch.nn.ReLU) or hasattr(module, "skip"))
    a = model[:cut](x).requires_grad_()
    [da] = torch.autograd.grad(model[cut:](a).amax(1).sum(), a)
    coarse = (da.mean((2, 3), keepdim=True) * a.detach()).sum(1, keepdim=True).relu_()
    return torch.nn.functional.interpolate(coarse, x.shape[2:], mode="bilinear")[:, 0]


def torch_occlusion(model, images):
    import torch

    side = images.shape[-1]
    size = side // 5
    starts = torch.tensor(sorted({*range(0, side - size, max(1, size // 3)), side - size}))[:, None]
    lines = (torch.arange(side) >= starts) & (torch.arange(side) < starts + size)
    squares, maps = (lines[:, None, :, None] & lines[None, :, None, :]).flatten(0, 1), []
    weights = lines / lines.sum(0)
    for x in images.split(1):
        whole, k = model(x).softmax(1)[0].max(0)
        parts = squares[:, None].split(max(16, 2**18 // side**2))
        covered = torch.cat(
            [model(torch.where(part, x.mean((2, 3), keepdim=True), x)).softmax(1)[:, k] for part in parts]
        )
        maps.append(weights.T @ (whole - covered).view(len(starts), -1) @ weights)
    return torch.stack(maps)


def attribution(setting, ours, theirs, make, count):
    net, x, labels = make(max(count, 40))
    net = dl.train(net, x[:40], labels[:40], epochs=1, seed=0, verbose=False, device="cpu")
    x = x[:count] / np.float32(255 if x.dtype == np.uint8 else 1)
    x += np.random.default_rng(0).random(x.shape, np.float32) / 20  # so that rounding decides no tie in a max pool
    if setting is None:

        def run():
            return ours(net, x)

    else:
        import torch

        from benchmarks.torch_layers import folded

        layers, _, inputs = torch_twin(net, setting, x, [0])
        model, mean = folded(layers), torch.tensor(net[0].mean)[:, None, None]

        def run():
            return torch.cat([theirs(model, part - mean) for part in inputs.split(max(16, 2**18 // x[0].size))]).numpy()

    return Trial(run, lambda: run()[0].mean(axis=0))


MAPS = {dl.saliency: (torch_saliency, 16), dl.gradcam: (torch_gradcam, 16), dl.occlusion: (torch_occlusion, 1)}
WORKLOADS = [
    pytorch.row("gradcheck, Conv2d on 50 values", gradient_check, ("eager",), filters=2, shape=(1, 5, 5, 2)),
    pytorch.row("gradcheck, Conv2d on 196 values", gradient_check, ("eager",), filters=11, shape=(2, 7, 7, 2)),
    *(
        pytorch.row(
            f"{ours.__name__}, {name}", attribution, tolerance=0.02, ours=ours, theirs=theirs, make=make, count=count
        )
        for ours, (theirs, many) in MAPS.items()
        for name, make, count in (("one digit", digits, 1), (f"{many} at 224", flowers, many))
    ),
]
