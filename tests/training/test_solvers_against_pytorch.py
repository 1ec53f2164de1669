"""AdamW under a warm-up and cosine annealing, beside PyTorch's optimiser and schedulers."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

torch = pytest.importorskip("torch")
schedulers = torch.optim.lr_scheduler
X, LABELS = np.random.default_rng(0).normal(size=(12, 5)), np.arange(12) % 3


@pytest.mark.parametrize(("epsilon", "clip"), [(1e-8, None), (1e-2, None), (1e-2, 0.1)])
def test_adamw_with_warm_up_and_cosine_takes_pytorchs_steps(epsilon, clip, device):
    body = [L.FeatureInput(5, normalization="none"), L.FullyConnected(4, name="a"), L.Tanh()]
    net = dl.Network([*body, L.FullyConnected(3, name="b"), L.Softmax(), L.Classification()], seed=0, dtype=np.float64)
    weights = [torch.tensor(net[name].weights, requires_grad=True) for name in "ab"]
    biases = [torch.tensor(net[name].bias + 0.0, requires_grad=True) for name in "ab"]
    groups = [{"params": weights}, {"params": biases, "weight_decay": 0}]
    adamw = torch.optim.AdamW(groups, 0.05, betas=(0.8, 0.95), eps=epsilon, weight_decay=0.3)
    parts = [schedulers.LinearLR(adamw, 1 / 5, total_iters=4), schedulers.CosineAnnealingLR(adamw, 25, 0.005)]
    scheduler, rates = schedulers.SequentialLR(adamw, parts, milestones=[5]), []
    for step in range(30):
        rows = slice(step % 3 * 4, step % 3 * 4 + 4)
        z = (torch.tensor(X[rows]) @ weights[0].T + biases[0]).tanh() @ weights[1].T + biases[1]
        adamw.zero_grad()
        torch.nn.functional.cross_entropy(z, torch.tensor(LABELS[rows])).backward()
        if clip:
            length = torch.cat([p.grad.ravel() for p in weights + biases]).norm()
            for p in weights + biases:
                p.grad *= min(1, clip / length)
        rates.append(scheduler.get_last_lr()[0])
        adamw.step()
        scheduler.step()

    options = {"gradient_decay": 0.8, "squared_gradient_decay": 0.95, "epsilon": epsilon, "weight_decay": 0.3}
    options |= {"learn_rate": 0.05, "schedule": dl.Cosine(5, floor=0.1), "clip": clip, "clip_method": "global-l2norm"}
    options |= {"epochs": 10, "batch_size": 4, "shuffle": False, "verbose": False, "device": device}
    net = dl.train(net, X, LABELS, solver="adamw", **options)
    np.testing.assert_allclose(net.history.learn_rate, rates, rtol=1e-12)
    for name, w, b in zip("ab", weights, biases, strict=True):
        np.testing.assert_allclose(net[name].weights, w.detach(), atol=1e-12)
        np.testing.assert_allclose(net[name].bias, b.detach(), atol=1e-12)
