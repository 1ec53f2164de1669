"""The same loops in PyTorch, from the same weights."""

import numpy as np
import pytest

import deeplearn as dl
from tests.own_loop.examples import ROWS, TARGETS, dense

torch = pytest.importorskip("torch")
X, T = torch.tensor(ROWS), torch.tensor(TARGETS)


def twin(net):
    first, last = (torch.nn.Linear(*net[name].weights.shape[::-1]).double() for name in ("first", "last"))
    for module, name in ((first, "first"), (last, "last")):
        module.weight.data, module.bias.data = torch.tensor(net[name].weights), torch.tensor(net[name].bias)
    return torch.nn.Sequential(first, torch.nn.Tanh(), last)


def adamw(model):
    weights, biases = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    return torch.optim.AdamW([{"params": weights}, {"params": biases, "weight_decay": 0}], 0.01, weight_decay=0.1)


def learner_of(net):
    return dl.Learner(net, solver="adamw", learn_rate=0.01, weight_decay=0.1)


def assert_agrees(learner, model):
    for module, name in ((model[0], "first"), (model[2], "last")):
        np.testing.assert_allclose(learner[name].weights, module.weight.detach(), atol=1e-10)
        np.testing.assert_allclose(learner[name].bias, module.bias.detach(), atol=1e-10)


@pytest.mark.parametrize("parts", [1, 3])
def test_adamw_with_accumulated_gradients(parts):
    learner, model = learner_of(dense()), twin(dense())
    optimiser = adamw(model)
    for _ in range(15):
        total = 0
        optimiser.zero_grad()
        for rows in np.split(np.arange(48), parts):
            y, saved = learner.forward(ROWS[rows])
            total += learner.backward(saved, 2 * (y - TARGETS[rows]) / y.size)[1] / parts
            (torch.nn.functional.mse_loss(model(X[rows]), T[rows]) / parts).backward()
        learner.update(total)
        optimiser.step()
    assert_agrees(learner, model)


def test_a_generator_and_its_discriminator():
    nets = dense(), dense(inputs=2, outputs=1, seed=1)
    (generator, discriminator), (G, D) = map(learner_of, nets), map(twin, nets)
    step_G, step_D, softplus = adamw(G), adamw(D), torch.nn.functional.softplus
    for _ in range(15):
        fake, made = generator.forward(ROWS)
        (on_real, saved_real), (on_fake, saved_fake) = discriminator.forward(TARGETS), discriminator.forward(fake)
        _, from_real = discriminator.backward(saved_real, (dl.sigm(on_real) - 1) / 48, dx=False)
        _, from_fake = discriminator.backward(saved_fake, dl.sigm(on_fake) / 48, dx=False)
        discriminator.update(from_real + from_fake)
        on_fake, saved = discriminator.forward(fake)
        dfake, _ = discriminator.backward(saved, (dl.sigm(on_fake) - 1) / 48, gradients=False)
        generator.update(generator.backward(made, dfake)[1])

        step_D.zero_grad()
        (softplus(-D(T)).mean() + softplus(D(G(X).detach())).mean()).backward()
        step_D.step()
        step_G.zero_grad()
        softplus(-D(G(X))).mean().backward()
        step_G.step()
    assert_agrees(generator, G)
    assert_agrees(discriminator, D)
