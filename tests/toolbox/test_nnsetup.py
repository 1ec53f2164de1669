"""The learning rate that nnsetup chooses."""

import pytest

import deeplearn as dl


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({}, 0.2),
        ({"dropoutFraction": 0.5}, 0.4),
        ({"dropoutFraction": 0.75}, 0.8),
        ({"dropoutFraction": 0.5, "learningRate": 0.2}, 0.2),
        ({"dropoutFraction": 0.5, "output": "softmax"}, 0.2),
        ({"dropoutFraction": 0.5, "output": "linear"}, 0.2),
        ({"dropoutFraction": 0.5, "activation_function": "sigm"}, 1),
    ],
)
def test_dropout_raises_only_the_default_rate_of_tanh_units_under_a_sigmoid_output(settings, rate):
    assert dl.nnsetup([4, 3, 2], **settings).learningRate == pytest.approx(rate)


def test_dropout_leaves_the_rate_of_a_network_without_hidden_units():
    assert dl.nnsetup([4, 2], dropoutFraction=0.5).learningRate == 0.2
