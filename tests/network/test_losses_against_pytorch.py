"""Each loss gives PyTorch's value and gradient, and five steps of SGD follow PyTorch's."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

torch = pytest.importorskip("torch")
F = torch.nn.functional
N, RNG = 12, np.random.default_rng(0)
X, LABELS, SOFT = RNG.normal(size=(N, 4)), np.arange(N) % 3, RNG.dirichlet(np.ones(3), N)
WEIGHTS = torch.tensor([0.5, 1.0, 3.0], dtype=torch.float64)


def classifier(targets, smoothing=0.0, weighted=False):
    layer = L.Classification(label_smoothing=smoothing, class_weights=WEIGHTS.tolist() if weighted else None)
    options = {"weight": WEIGHTS if weighted else None, "label_smoothing": smoothing, "reduction": "sum"}
    return 3, [L.Softmax(), layer], targets, lambda z, t: F.cross_entropy(z, t, **options)


def binary(targets):
    def loss(z, t):
        return F.binary_cross_entropy_with_logits(z, t.double().reshape(z.shape), reduction="sum")

    return targets[0].size, [L.Sigmoid(), L.BinaryClassification()], targets, loss


CASES = {
    "smoothing": classifier(LABELS, 0.1),
    "weighted smoothing": classifier(LABELS, 0.2, weighted=True),
    "soft": classifier(SOFT),
    "weighted soft": classifier(SOFT, weighted=True),
    "weighted soft with smoothing": classifier(SOFT, 0.1, weighted=True),
    "binary": binary(LABELS == 1),
    "soft binary": binary(SOFT[:, 0]),
    "multi-label": binary(SOFT > 0.3),
    "soft multi-label": binary(SOFT),
    "absolute error": (3, [L.AbsoluteError()], SOFT, lambda z, t: F.l1_loss(z, t, reduction="sum")),
}


@pytest.mark.parametrize("lengths", [None, (5, 1, 4, 2)], ids=["features", "padded steps"])
@pytest.mark.parametrize("case", CASES)
def test_a_loss_agrees_with_pytorch(case, lengths, device):
    outputs, end, targets, summed_loss = CASES[case]
    start = L.SequenceInput(4) if lengths else L.FeatureInput(4)
    net = dl.Network([start, L.FullyConnected(outputs, name="fc"), *end], seed=0, dtype=np.float64)
    data = [np.split(array, np.cumsum(lengths)[:-1]) if lengths else array for array in (X, targets)]
    w, b = (torch.tensor(array, requires_grad=True) for array in (net["fc"].weights, net["fc"].bias))
    solver, losses = torch.optim.SGD([w, b], 0.1), []
    for step in range(5):
        solver.zero_grad()
        loss = summed_loss(F.linear(torch.tensor(X), w, b), torch.tensor(targets)) / N
        loss.backward()
        if step == 0:  # a trace runs the activation function and the loss apart, and training fuses them
            trace = net.trace(*data, device=device)
            assert trace.loss == pytest.approx(loss.item())
            np.testing.assert_allclose(trace.gradients["fc"]["weights"], w.grad, atol=1e-9)
        solver.step()
        losses.append(loss.item())
    trained = dl.train(net, *data, learn_rate=0.1, momentum=0, l2=0, epochs=5, seed=0, verbose=False, device=device)
    np.testing.assert_allclose(trained.history.loss, losses, rtol=1e-9)
    np.testing.assert_allclose(trained["fc"].weights, w.detach(), atol=1e-9)
