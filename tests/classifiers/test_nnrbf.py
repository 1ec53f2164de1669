import numpy as np
import pytest

import deeplearn as dl


def test_outputs_follow_from_the_fields_and_the_weights_are_least_squares(fruit):
    x, labels = fruit
    p = dl.nnrbf(x, labels, spread=1, seed=0, dtype=np.float64)
    units, sums = p[0], p[1]
    d2 = np.sum(((x[:, None] - units.centres) / units.std) ** 2, axis=2)
    phi = np.exp(-d2 / (2 * units.widths**2))
    np.testing.assert_allclose(p[:1].predict(x), phi, atol=1e-12)
    np.testing.assert_allclose(p.predict(x), phi @ sums.weights.T + sums.bias, atol=1e-10)
    w = np.linalg.lstsq(np.c_[phi, np.ones(len(x))], labels[:, None] == p.classes)[0]
    np.testing.assert_allclose(sums.weights, w[:-1].T, atol=1e-5)


def test_one_unit_is_its_class_mean_and_spread_times_its_radius(fruit):
    x, labels = fruit
    units, apples = dl.nnrbf(x, labels, 1, spread=2)[0], x[labels == "apple"].astype(float)
    np.testing.assert_allclose(units.centres[0], apples.mean(axis=0))
    assert units.widths[0] == pytest.approx(2 * np.sqrt(np.sum(apples.var(axis=0) / x.var(axis=0))), rel=1e-5)


@pytest.mark.parametrize("units", [[1, 4, 2], {"stone": 2, "banana": 4, "apple": 1}])
def test_each_class_can_have_its_own_count(fruit, units):
    p = dl.nnrbf(*fruit, units, partial=True, seed=0)
    assert p[0].labels.tolist() == ["apple", *["banana"] * 4, "stone", "stone"]
    assert p.predict(fruit[0]).shape == (260, 7) and p.classes is None


def test_centres_that_are_not_needed_are_removed_and_reported(capsys):
    x = np.r_[np.arange(10.0), [20, 20, 21, 21, 21, 20]]
    p = dl.nnrbf(x, ["many"] * 10 + ["two"] * 6, seed=0)
    assert (p.result.units.tolist(), p.result.removed.tolist()) == ([5, 2], [0, 3])
    assert capsys.readouterr().out == "nnrbf kept 7 of 10 centres. The others were not needed in 'two'.\n"


def test_the_same_rows_in_two_classes_give_their_shares():
    p = dl.nnrbf(np.ones((4, 2)), [0, 0, 0, 1], verbose=False)
    np.testing.assert_allclose(p.predict([1, 1]), [[0.75, 0.25]], atol=1e-5)


@pytest.mark.parametrize(("units", "message"), [([1, 2], "3 classes"), ({"apple": 1}, "'banana'"), (0, "at least 1")])
def test_wrong_counts_are_refused(fruit, units, message):
    with pytest.raises(ValueError, match=message):
        dl.nnrbf(*fruit, units)


def test_too_many_units_are_refused_at_once():
    with pytest.raises(ValueError, match="up to 5,000 units"):
        dl.nnrbf(np.arange(6000.0), np.arange(6000) % 2, units=3000)
