"""Each mistake gets a message that names the fix, and leaves the learner as it was."""

import numpy as np
import pytest

import deeplearn as dl
from tests.own_loop.examples import ROWS, assert_same_arrays, dense, fit


def with_value(gradients, value):
    gradients["last"]["bias"][0] = value
    return gradients


def stale_after_an_edit(learner, y, saved, gradients):
    learner["first"].weights[0, 0] += 1
    try:
        learner.backward(saved, y)
    finally:
        learner["first"].weights[0, 0] = learner.network()["first"].weights[0, 0] - 1


def edit_to_nan(learner, y, saved, gradients):
    learner["first"].weights += 1
    learner["last"].bias[0] = np.nan
    learner.forward(ROWS)


MISTAKES = {
    "shape of y": lambda learner, y, saved, gradients: learner.backward(saved, y[:-1]),
    "not the loss itself": lambda learner, y, saved, gradients: learner.backward(saved, 0.3),
    "transpose it": lambda learner, y, saved, gradients: learner.backward(saved, y.T),
    "dy must be finite": lambda learner, y, saved, gradients: learner.backward(saved, y * np.inf),
    "takes `saved` and then dy": lambda learner, y, saved, gradients: learner.backward(y, saved),
    "another learner": lambda learner, y, saved, gradients: learner.backward(learner.copy().forward(ROWS)[1], y),
    "is stale": stale_after_an_edit,
    "have been undone": edit_to_nan,
    r"\['last'\]\['bias'\] must be finite": lambda learner, y, saved, g: learner.update(with_value(g, np.nan)),
    "NaN or infinity": lambda learner, y, saved, gradients: learner.update(with_value(gradients, np.inf)),
    "second result": lambda learner, y, saved, gradients: learner.update(learner.backward(saved, y)),
    "Did you mean 'last'": lambda learner, y, saved, gradients: learner.update({"lsat": gradients["last"]}),
    "Did you mean 'weights'": lambda learner, y, saved, gradients: learner.update({"last": {"weight": 0}}),
    "its parameter's shape": lambda learner, y, saved, gradients: learner.update({"last": gradients["first"]}),
    "gradients=False": lambda learner, y, saved, g: learner.update(learner.backward(saved, y, gradients=False)[1]),
    "must have the shape": lambda learner, y, saved, gradients: learner.forward(ROWS[:, :3]),
    r"network\(\).predict": lambda learner, y, saved, gradients: learner.predict(ROWS),
    "Take the layer and then": lambda learner, y, saved, gradients: gradients[learner.parameters()[0]],
    "learn_rate and schedule can be set": lambda learner, y, saved, gradients: setattr(learner, "lr", 0.1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_does_no_harm(message, device):
    learner, careful = (fit(dl.Learner(dense(), solver="adam", device=device)) for _ in range(2))
    y, saved = learner.forward(ROWS)
    with pytest.raises((ValueError, TypeError, AttributeError, KeyError), match=message):
        MISTAKES[message](learner, y, saved, learner.backward(saved, y)[1])
    assert_same_arrays(fit(learner), fit(careful), 1e-14)


def test_saved_is_stale_after_an_update():
    learner = dl.Learner(dense())
    y, saved = learner.forward(ROWS)
    learner.update(learner.backward(saved, y)[1])
    with pytest.raises(ValueError, match="is stale"):
        learner.backward(saved, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0.1}, "learn_rate"),
        ({"schedule": dl.Cosine(warmup=5)}, "steps="),
        ({"schedule": dl.Piecewise()}, "counts epochs"),
        ({"weight_decay": 0.1}, "adamw"),
    ],
)
def test_unsuitable_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        dl.Learner(dense(), **options)
