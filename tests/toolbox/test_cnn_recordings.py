import numpy as np
import pytest

import deeplearn as dl
from tests.toolbox.recorded import assert_fields, assert_same, network, recording

CASES = ["cnn_6c2s12c2s", "cnn_nonsquare_scale3", "cnn_ends_in_conv"]


def assert_weights(net, struct):
    assert_fields(net, struct, "ffW ffb")
    for layer, theirs in zip(net.layers, struct["layers"], strict=True):
        assert_fields(layer, theirs, "k b" if layer.type == "c" else "")


@pytest.mark.parametrize("case", CASES)
def test_every_activation_delta_gradient_and_update_matches_the_original(case, device):
    file = recording(case)
    alpha = file["opts"]["alpha"].item()
    net = dl.cnnbp(dl.cnnff(network(case), file["x"], device=device), file["y"], device=device)
    assert_fields(net, file["net_bp"], "fv o e L od fvd dffW dffb")
    for layer, theirs in zip(net.layers, file["net_bp"]["layers"], strict=True):
        assert_fields(layer, theirs, {"i": "a", "c": "a d dk db", "s": "a d"}[layer.type])

    losses, net = [net.L], dl.cnnapplygrads(net, alpha=alpha, device=device)
    assert_weights(net, file["net_1"])
    for x, y in zip(file["xs"], file["ys"], strict=True):
        net = dl.cnnbp(dl.cnnff(net, x, device=device), y, device=device)
        losses, net = [*losses, net.L], dl.cnnapplygrads(net, alpha=alpha, device=device)
    assert_weights(net, file["net_n"])
    assert_same(losses, file["losses"])

    x, y = np.concatenate(file["xs"], axis=2), np.concatenate(file["ys"], axis=1)
    assert_same(dl.cnnff(net, x, device=device).o, file["out"])
    er, bad = dl.cnntest(net, x, y, device=device)
    assert (er, list(bad + 1)) == (file["er"].item(), list(file["bad"].ravel()))


@pytest.mark.parametrize("case", CASES)
def test_training_matches_the_original(case, device):
    file = recording(case)
    options = {name: value.item() for name, value in file["opts"].items()}
    net = dl.cnntrain(network(case), file["x"], file["y"], **options, seed=0, verbose=False, device=device)
    assert_weights(net, file["net_train"])
    assert_same(net.rL, file["net_train"]["rL"])


@pytest.fixture(scope="module")
def mnist():
    return dl.datasets.mnist(layout="cnn", dtype=np.uint8)


def test_a_network_from_octave_makes_the_same_mistakes_on_upright_digits(mnist):
    file, net = recording("cnn_mnist_1epoch"), network("cnn_mnist_1epoch", "cnn", transposed=True)
    assert_same(dl.cnnff(net, mnist[2][:, :, :100]).o, file["out"])
    assert list(dl.cnntest(net, *mnist[2:])[1] + 1) == list(file["bad"].ravel())


def test_the_originals_whole_epoch_replays(mnist):
    file, net = recording("cnn_mnist_1epoch"), network("cnn_mnist_1epoch", transposed=True)
    order = file["order"].ravel() - 1
    net = dl.cnntrain(net, mnist[0][:, :, order], mnist[1][:, order], shuffle=False, verbose=False)
    assert_same(net.rL, file["cnn"]["rL"])
    for ours, theirs in zip(
        net.parameters(), network("cnn_mnist_1epoch", "cnn", transposed=True).parameters(), strict=True
    ):
        assert_same(ours.get(), theirs.get(), ours.label)


@pytest.mark.slow
@pytest.mark.parametrize(("layers", "most"), [("6c-2s-12c-2s", 0.12), ("6c-2m-12c-2m", 0.09)])
def test_one_epoch_reaches_the_labs_error(mnist, layers, most):
    x, y, test_x, test_y = mnist
    nets = [dl.cnntrain(dl.cnnsetup(layers, x, y, seed=seed), x, y, seed=seed, verbose=False) for seed in range(3)]
    errors = [dl.cnntest(net, test_x, test_y)[0] for net in nets]
    print(layers, errors)
    assert np.mean(errors) < most
