import functools

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.classifiers.architecture import ArchitectureError

deepnet = functools.partial(dl.deepnet, seed=0, verbose=False)


def test_training_follows_matconvnets_rule(device):
    rng = np.random.default_rng(0)
    x, labels = rng.random((6, 2, 2)), np.arange(6) % 3
    start = deepnet(x, labels, ["conv", [2, 2, 1, 3]], epochs=1, rate=0.5, dtype=np.float64, device="numpy")
    p = deepnet(x, labels, init=start, epochs=3, tsfrac=0, device=device).result.last
    rows, v = np.c_[x.reshape(6, 4), np.ones(6)], 0
    w = np.r_[start[0].weights.reshape(4, 3), start[0].bias[None]]
    for _ in range(3):
        e = np.exp(rows @ w)
        g = rows.T @ (e / e.sum(axis=1, keepdims=True) - np.eye(3)[labels])
        v = 0.9 * v - 0.0005 * w - g / 6
        w = w + 0.001 * v
    np.testing.assert_allclose(np.r_[p[0].weights.reshape(4, 3), p[0].bias[None]], w, rtol=0, atol=1e-12)


FULLY_CONNECTED = ["conv", [5, 5, 1, 15], "mpool", 3, "conv", [10, 10, 15, 50], "conv", [1, 1, 50, 10]]


@pytest.mark.parametrize("white", [1, 255])
def test_a_network_without_batch_normalisation_learns_at_the_defaults(white):
    x, labels, test_x, test_labels = dl.datasets.small_digits()
    p = deepnet(white * x, labels, FULLY_CONNECTED)
    # Over 10 seeds the error is 9.9% with a standard deviation of 0.8, and 5.2% (0.8) for pixels in 0..255.
    assert dl.mean_class_error(test_labels, p.classify(white * test_x)) < 0.14


@pytest.mark.parametrize(
    ("between", "white", "deviations"),
    [
        ([["bnorm"], ["relu", "bnorm"]], 1, [0.01, 0.01, 0.01]),
        ([["bnorm"], ["relu"]], 1, [0.01, (2 / 400) ** 0.5, (2 / 1024) ** 0.5]),
        ([["relu"], ["relu"]], 1, [(2 / 25) ** 0.5, (2 / 400) ** 0.5, (2 / 1024) ** 0.5]),
        ([["relu"], ["relu"]], 255, [0.01, 0.01, 0.01]),
    ],
)
def test_first_weights_are_small_only_where_the_signal_stays_large(digits, between, white, deviations):
    layers = ["conv", [5, 5, 1, 16], *between[0], "conv", [5, 5, 16, 16], *between[1], "conv", [8, 8, 16, 10]]
    p = deepnet(white * digits[0], digits[1], layers, epochs=1, rate=0)
    found = [step.weights.std() for step in p.steps if hasattr(step, "weights")]
    assert found == pytest.approx(deviations, rel=0.15)


def test_the_result_holds_the_best_and_the_last_network(digits, device):
    x, labels = digits[0][:, 2:-2:2, 2:-2:2], digits[1]
    small = ["conv", [5, 5, 1, 8], "bnorm", "relu", "conv", [2, 2, 8, 10]]
    validation = x[::2], labels[::2]
    p = deepnet(x[1::2], labels[1::2], small, validation=validation, epochs=12, rate=0.03, device=device)
    r = p.result
    assert len(r.train_errors) == len(r.validation_errors) == 12 and r.train_errors[-1] < r.train_errors[0]
    assert r.best_error == r.validation_errors.min() == r.validation_errors[r.best_epoch - 1] < 0.5
    for net, error in ((p, r.best_error), (r.best, r.best_error), (r.last, r.validation_errors[-1])):
        assert np.mean(net.classify(validation[0], device=device) != validation[1]) == pytest.approx(error)


def test_rows_with_imsize_are_images_in_c_order():
    x, labels = np.random.default_rng(0).random((12, 3, 4, 2), np.float32), np.arange(12) % 2
    train = functools.partial(deepnet, labels=labels, architecture=["conv", [3, 4, 2, 2]], epochs=1)
    p = train(x)
    for imsize in ((3, 4), (3, 4, 2)):
        assert np.array_equal(train(x.reshape(12, -1), imsize=imsize).predict(x), p.predict(x.reshape(12, -1)))
    with pytest.raises(ValueError, match=r"\(N, 3, 4, 2\), but it has \(12, 2, 3, 4\)"):
        p.predict(np.moveaxis(x, -1, 1))
    with pytest.raises(ValueError, match="imsize"):
        train(x.reshape(12, -1))


def test_steps_groups_and_dropout_are_built_as_listed(digits):
    layers = ["conv", [4, 4, 1, 6, 2], "mpool", [3, 2], "dropout", 0.2, "conv", [2, 2, 2, 9], "dropout", "mpool", 2]
    p = deepnet(*digits, [*layers, "conv", [1, 1, 9, 10]], epochs=1)
    assert [step.sizes[1] for step in p[:4]] == [(7, 7, 6), (3, 3, 6), (3, 3, 6), (2, 2, 9)]
    assert (p[2].probability, p[3].groups, p[4].probability, p[5].stride) == (0.2, 3, 0.5, (1, 1))


def test_an_unfinished_list_shows_its_sizes_and_what_would_finish_it(digits):
    with pytest.raises(ArchitectureError) as caught:
        deepnet(*digits, ["conv", [5, 5, 1, 10], "mpool", 3])
    first, _, conv, pool = str(caught.value).splitlines()
    assert "1x1x10" in first and '"conv", [10, 10, 10, 10]' in first
    assert (conv.split()[-2:], pool.split()[-2:]) == (["16x16x1", "12x12x10"], ["12x12x10", "10x10x10"])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (["conv", [13, 13, 10, 10]], "does not fit"),
        (["conv", [3, 3, 4, 10]], "has 10 bands"),
        (["conv", [3, 3, 5, 3]], "2 groups"),
        (["conv", [3, 3]], "one list"),
        (["conv", [0, 3, 10, 1]], "at least 1"),
        (["mpool"], "its size"),
        (["maxpool", 2], "Did you mean 'mpool'"),
        (["relu", 3], "no settings"),
        (["dropout", 1.5], "below 1"),
    ],
)
def test_a_wrong_layer_is_marked(digits, wrong, message):
    with pytest.raises(ArchitectureError, match=message) as caught:
        deepnet(*digits, ["conv", [5, 5, 1, 10], *wrong, "relu"])
    last = str(caught.value).splitlines()[-1]
    assert last.startswith(f"1  {wrong[0]}") and last.endswith("<-- here")


def test_folding_removes_batch_normalisation_and_keeps_the_outputs(digit_net, digits):
    before = digit_net.predict(digits[0])
    folded = digit_net.fold()
    assert len(folded) == len(digit_net) - 2 and "Batch" not in str(folded)
    assert np.abs(folded.predict(digits[0]) - before).max() < 1e-5
    assert np.array_equal(digit_net.predict(digits[0]), before)


def test_batch_normalisation_after_another_layer_is_not_folded(digits):
    p = deepnet(*digits, ["conv", [9, 9, 1, 2], "relu", "bnorm", "conv", [8, 8, 2, 10]], epochs=1)
    assert len(p.fold()) == len(p)


def test_init_goes_on_with_the_same_held_out_rows(digit_net, digits, small):
    before = digit_net.predict(digits[0])
    still = deepnet(*digits, small, init=digit_net, epochs=1, rate=0, seed=5)
    assert still.result.best_error == pytest.approx(digit_net.result.best_error, abs=0.03)
    further = deepnet(*digits, init=digit_net, epochs=1, rate=0.01)
    assert further.result.train_errors[0] < digit_net.result.train_errors[0] / 2
    assert np.array_equal(digit_net.predict(digits[0]), before)
    with pytest.raises(ValueError, match="other layers"):
        deepnet(*digits, ["conv", [16, 16, 1, 10]], init=digit_net)


def test_a_seed_repeats_a_training(digit_net, digits, small):
    again, other = (deepnet(*digits, small, epochs=8, rate=0.01, seed=seed) for seed in (0, 1))
    assert np.array_equal(again[0].weights, digit_net[0].weights)
    assert not np.array_equal(other[0].weights, digit_net[0].weights)


def test_progress_is_a_figure_a_line_or_nothing(digits, small, capsys, monkeypatch):
    finished = []
    monkeypatch.setattr(dl.plot.LiveFigure, "finish", lambda figure: finished.append(figure))
    deepnet(*digits, small, epochs=1, plot=True)
    assert len(finished) == 1 and "epoch" not in "".join(capsys.readouterr())
    deepnet(*digits, small, epochs=1, verbose=True)
    assert "left" in capsys.readouterr().err
