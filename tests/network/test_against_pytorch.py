"""With equal weights: outputs, gradients and five solver steps."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

torch = pytest.importorskip("torch")
F = torch.nn.functional
SIZE, LABELS = (7, 6, 4), np.arange(6) % 3
X = np.random.default_rng(0).normal(size=(6, *SIZE))


def conv(x, p, name, pads=(0, 0, 0, 0), **options):
    """`pads` are PyTorch's: left, right, top, bottom."""
    return F.conv2d(F.pad(x, pads), p[f"{name}/weights"].permute(3, 2, 0, 1), p[f"{name}/bias"], **options)


def norm(x, p, name):
    return F.batch_norm(x, None, None, p[f"{name}/scale"], p[f"{name}/offset"], training=True)


def residual(x, p, name):
    main = norm(conv(x, p, f"{name}/conv1", (0, 1, 1, 1), stride=2), p, f"{name}/norm1").relu()
    main = norm(conv(main, p, f"{name}/conv2", padding=1), p, f"{name}/norm2")
    return (main + norm(conv(x, p, f"{name}/skip_conv", stride=2), p, f"{name}/skip_norm")).relu()


CASES = {
    "conv": (L.Conv2d((3, 2), 5), lambda x, p: conv(x, p, "it")),
    "strided": (L.Conv2d(3, 2, stride=2, padding="same"), lambda x, p: conv(x, p, "it", (0, 1, 1, 1), stride=2)),
    "dilated": (L.Conv2d(2, 2, dilation=3, padding=(1, 2)), lambda x, p: conv(x, p, "it", (2, 2, 1, 1), dilation=3)),
    "grouped": (L.Conv2d(3, 6, groups=2), lambda x, p: conv(x, p, "it", groups=2)),
    "batch norm": (L.BatchNorm(), lambda x, p: norm(x, p, "it")),
    "group norm": (L.GroupNorm(2), lambda x, p: F.group_norm(x, 2, p["it/scale"], p["it/offset"])),
    "cross-channel": (L.CrossChannelNorm(3, alpha=0.5), lambda x, p: F.local_response_norm(x, 3, 0.5, 0.75, 2)),
    "l2 norm": (L.L2Norm(), lambda x, p: F.normalize(x)),
    "l2 norm of short vectors": (L.L2Norm(epsilon=2), lambda x, p: F.normalize(x, eps=2)),
    "slice": (L.Slice(1, -1), lambda x, p: x[:, 1:-1]),
    "flatten": (L.Flatten(), lambda x, p: x),
    "relu": (L.ReLU(), lambda x, p: x.relu()),
    "leaky": (L.LeakyReLU(0.2), lambda x, p: F.leaky_relu(x, 0.2)),
    "elu": (L.ELU(0.7), lambda x, p: F.elu(x, 0.7)),
    "tanh": (L.Tanh(), lambda x, p: x.tanh()),
    "sigmoid": (L.Sigmoid(), lambda x, p: x.sigmoid()),
    "silu": (L.SiLU(), lambda x, p: F.silu(x)),
    "softmax": (L.Softmax(), lambda x, p: x.softmax(1)),
    "no dropout": (L.Dropout(0), lambda x, p: F.dropout(x, 0)),
    "max pool": (L.MaxPool2d(3, stride=2, padding=1), lambda x, p: F.max_pool2d(x, 3, 2, 1)),
    "average pool": (L.AveragePool2d(3, padding=1), lambda x, p: F.avg_pool2d(x, 3, 1, 1)),
    "global average": (L.GlobalAveragePool2d(), lambda x, p: F.adaptive_avg_pool2d(x, 1)),
    "global max": (L.GlobalMaxPool2d(), lambda x, p: F.adaptive_max_pool2d(x, 1)),
    "residual block": (L.ResidualBlock(3, stride=2), lambda x, p: residual(x, p, "it")),
}


def around(middle, peer, connections=(), end=None, loss=None):
    """The layers between a convolution and a dense head, and the same in PyTorch."""
    end = end or [L.Softmax(), L.Classification()]
    chain = [L.ImageInput(SIZE, normalization="none"), L.Conv2d(1, 4, name="first"), *middle]
    net = dl.Network([*chain, L.FullyConnected(3, name="fc"), *end], connections, seed=1, dtype=np.float64)

    def scores_and_loss(x, p):
        rows = peer(conv(x.permute(0, 3, 1, 2), p, "first"), p).permute(0, 2, 3, 1).flatten(1)
        z = F.linear(rows, p["fc/weights"], p["fc/bias"])
        return z, loss(z) if loss else F.cross_entropy(z, torch.tensor(LABELS))

    return net, scores_and_loss


def parameters(net):
    return {
        f"{path}/{name}": getattr(layer, name) for path, layer in net.graph.walk() for name in layer.parameter_names
    }


def assert_agreement(net, peer, device, targets=LABELS, optimizer=None, before_step=None, **options):
    p = {name: torch.tensor(w, requires_grad=True) for name, w in parameters(net).items()}
    x = torch.tensor(X, requires_grad=True)
    z, loss = peer(x, p)
    loss.backward()
    trace = net.trace(X, targets, device=device)
    np.testing.assert_allclose(trace["fc"].y, z.detach(), atol=1e-9)
    np.testing.assert_allclose(trace["imageinput1"].dx, x.grad, atol=1e-9)
    assert trace.loss == pytest.approx(loss.item())
    for name, w in p.items():
        path, _, parameter = name.rpartition("/")
        np.testing.assert_allclose(trace.gradients[path][parameter], w.grad, atol=1e-9, err_msg=name)

    solver = (optimizer or (lambda weights: torch.optim.SGD(weights, 0.01, momentum=0.9)))(list(p.values()))
    losses = []
    for step in range(5):
        solver.zero_grad()
        loss = peer(x, p)[1]
        penalty = sum((w**2).sum() / 2 for name, w in p.items() if not name.endswith("bias"))
        (loss + 0.01 * penalty).backward()
        if before_step:
            before_step(list(p.values()), solver, step)
        solver.step()
        losses.append(loss.item())
    trained = dl.train(net, X, targets, epochs=5, l2=0.01, seed=0, verbose=False, device=device, **options)
    np.testing.assert_allclose(trained.history.loss, losses, rtol=1e-7)
    for name, w in parameters(trained).items():
        np.testing.assert_allclose(w, p[name].detach(), atol=1e-8, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_each_layer_agrees(case, device):
    layer, peer = CASES[case]
    layer.name = "it"
    assert_agreement(*around([layer], peer), device)


def residual_graph():
    def peer(x, p):
        y = (norm(conv(x, p, "inner", padding=1), p, "norm").relu() + x).tanh()
        return torch.cat([y * x, x], dim=1)

    middle = [L.Conv2d(3, 4, padding=1, name="inner"), L.BatchNorm(name="norm"), L.ReLU(), L.Addition(name="add")]
    middle += [L.Tanh(), L.Multiplication(name="times"), L.Concatenation(name="join")]
    return around(middle, peer, [("first", "add/in2"), ("first", "times/in2"), ("first", "join/in2")])


def adam_epsilon(weights, solver, step):
    """Our epsilon meets the uncorrected root, as MATLAB's does; PyTorch's meets the corrected one."""
    solver.param_groups[0]["eps"] = 1e-6 / (1 - 0.999 ** (step + 1)) ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "adam", "epsilon": 1e-6, "optimizer": torch.optim.Adam, "before_step": adam_epsilon},
        {"solver": "rmsprop", "epsilon": 1e-6, "optimizer": lambda w: torch.optim.RMSprop(w, 0.001, 0.9, 1e-6)},
        {"clip": 0.1, "before_step": lambda w, *_: [v.grad.mul_(0.1 / max(v.grad.norm(), 0.1)) for v in w]},
        {
            "clip": 0.01,
            "clip_method": "absolute-value",
            "before_step": lambda w, *_: [v.grad.clamp_(-0.01, 0.01) for v in w],
        },
    ],
    ids=["sgdm", "adam", "rmsprop", "l2norm", "absolute-value"],
)
def test_a_residual_graph_agrees_under_each_solver(options, device):
    assert_agreement(*residual_graph(), device, **options)


def test_regression_agrees(device):
    t = np.random.default_rng(1).normal(size=(6, 3))
    ends = {"end": [L.Regression()], "loss": lambda z: F.mse_loss(z, torch.tensor(t), reduction="sum") / 12}
    assert_agreement(*around([], lambda x, p: x, **ends), device, t)


def test_class_weights_agree(device):
    def loss(z):
        return F.cross_entropy(z, torch.tensor(LABELS), torch.tensor([1, 2, 0.5]).double(), reduction="none").mean()

    end = [L.Softmax(), L.Classification(class_weights={2: 0.5, 0: 1, 1: 2})]
    assert_agreement(*around([], lambda x, p: x, end=end, loss=loss), device)


def test_dropout_agrees_given_its_mask():
    net, _ = around([L.Dropout(0.4, name="it")], None)
    record = net.trace(X, LABELS)["it"]
    x = torch.tensor(record.x, requires_grad=True)
    y = x * torch.tensor(record.y != 0) / 0.6
    y.backward(torch.tensor(record.dy))
    np.testing.assert_allclose(record.y, y.detach())
    np.testing.assert_allclose(record.dx, x.grad)


def test_batch_norm_predicts_with_its_stored_statistics(device):
    net, _ = around([L.BatchNorm(name="it"), L.ReLU(name="relu")], None)
    net = dl.train(net, X, LABELS, epochs=3, seed=0, verbose=False, device=device)
    x = torch.tensor(net.activations(X, "first")).permute(0, 3, 1, 2)
    stored = [torch.tensor(getattr(net["it"], name)) for name in ("mean", "variance", "scale", "offset")]
    wanted = F.batch_norm(x, *stored).relu().permute(0, 2, 3, 1)
    np.testing.assert_allclose(net.activations(X, "relu", device=device), wanted, atol=1e-9)
