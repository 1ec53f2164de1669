"""A backward pass must never mix new weights with the activations of old ones."""

import numpy as np
import pytest

import deeplearn as dl

rng = np.random.default_rng(0)
IMAGES, ROWS, LABELS = rng.random((8, 8, 4)), rng.random((4, 5)), np.arange(4) % 2


def cnn_after_forward():
    return dl.cnnff(dl.cnnsetup("2c3-2s-2c2", IMAGES, LABELS, seed=0), IMAGES)


def cae_after_up():
    stack = dl.scaesetup([{"outputmaps": 2, "inputkernel": 3, "scale": 2, "noise": 0}], IMAGES.T, seed=0)
    return dl.caeup(stack.cae[0], IMAGES.T)


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda net: net.layers[1].k[0][1].fill(0), r"layers\[1\].k"),
        (lambda net: setattr(net.layers[3], "k", np.flip(net.layers[3].k)), r"layers\[3\].k"),
        (lambda net: setattr(net.layers[1], "activation", "relu"), r"layers\[1\].activation"),
        (lambda net: net.ffb.fill(1), "ffb"),
    ],
)
def test_cnnbp_refuses_activations_from_before_an_edit(edit, name):
    net = cnn_after_forward()
    edit(net)
    with pytest.raises(ValueError, match=f"{name} has changed.*Call cnnff again"):
        dl.cnnbp(net, LABELS)
    dl.cnnnumgradcheck(dl.cnnbp(dl.cnnff(net, IMAGES), LABELS), IMAGES, LABELS)


def test_an_edit_that_was_undone_is_no_change():
    net = cnn_after_forward()
    wanted, k = dl.cnnbp(net, LABELS).layers[1].dk, net.layers[1].k
    net.layers[1].k = 2 * k
    net.layers[1].k = np.asfortranarray(k)
    np.testing.assert_array_equal(dl.cnnbp(net, LABELS).layers[1].dk, wanted)


def test_weights_may_be_edited_between_the_gradient_and_the_step():
    net = dl.cnnbp(cnn_after_forward(), LABELS)
    net.ffW *= 0.9  # weight decay, by hand
    np.testing.assert_allclose(dl.cnnapplygrads(net).ffW, net.ffW - net.dffW, atol=1e-6)


@pytest.mark.parametrize("edit", [lambda nn: nn.W[1].fill(0), lambda nn: setattr(nn, "output", "softmax")])
def test_nnbp_refuses_activations_from_before_an_edit(edit):
    nn = dl.nnff(dl.nnsetup([5, 3, 2], seed=0), ROWS, LABELS)
    edit(nn)
    with pytest.raises(ValueError, match=r"has changed.*Call nnff again"):
        dl.nnbp(nn)


def test_caedown_needs_a_fresh_code_but_takes_new_output_kernels():
    cae = cae_after_up()
    cae.ok *= 2
    np.testing.assert_array_equal(dl.caedown(cae).o, dl.caedown(dl.caeup(cae, IMAGES.T)).o)
    cae.ik *= 2
    with pytest.raises(ValueError, match=r"ik has changed.*Call caeup again"):
        dl.caedown(cae)


@pytest.mark.parametrize("backward", [lambda cae: dl.caebp(cae, IMAGES.T), dl.caebbp])
def test_an_autoencoders_backward_passes_refuse_outputs_from_before_an_edit(backward):
    cae = dl.caedown(cae_after_up())
    cae.ok *= 2
    with pytest.raises(ValueError, match=r"ok has changed.*caedown again"):
        backward(cae)
