import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl


@given(st.lists(st.integers(4, 30), min_size=1, max_size=4), st.floats(0.2, 0.8), st.integers(0, 9))
def test_a_split_takes_the_fraction_of_each_class_and_loses_nothing(counts, fraction, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    train, test = dl.split(labels, fraction, seed=seed)
    assert sorted([*train, *test]) == list(range(len(labels)))
    assert np.abs(np.bincount(labels[train]) - fraction * np.array(counts)).max() <= 0.5 + 1e-6
    assert np.array_equal(train, dl.split(labels, fraction, seed=seed)[0])


def test_counts_are_for_each_class():
    labels = np.array(list("aaaaabbbb"))
    assert ["".join(labels[part]) for part in dl.split(labels, [2, 1])] == ["aabb", "ab", "aab"]


@pytest.mark.parametrize("labels", [np.arange(60) % 2, np.arange(60) // 30], ids=["mixed groups", "pure groups"])
def test_groups_stay_whole(labels):
    groups = np.arange(60) // 5
    train, test = dl.split(labels, 0.5, groups=groups, seed=0)
    assert not set(groups[train]) & set(groups[test]) and len(train) == len(test) == 30
    assert set(labels[train]) == set(labels[test]) == {0, 1}


def test_impossible_splits_are_refused():
    for options, message in [({"size": 3}, "only 2"), ({"size": 0.9}, "empty"), ({"groups": [1]}, "1 groups")]:
        with pytest.raises(ValueError, match=message):
            dl.split(list("aabb"), **options)


def test_the_confusion_matrix_has_true_classes_in_its_rows():
    assert dl.confusion_matrix([1, 1, 2], [1, 3, 1], classes=[3, 2, 1]).tolist() == [[0, 0, 0], [0, 0, 1], [1, 0, 1]]


def test_the_mean_error_is_over_the_true_classes_only():
    assert dl.mean_class_error(["1", "1", "1", "1", "2"], [1, 1, 1, 3, 2]) == 0.125


def test_indian_pines_has_its_known_sizes():
    x, labels, positions = dl.datasets.indian_pines(positions=True)
    counts = np.unique(labels, return_counts=True)[1]
    assert (x.shape, len(counts), counts.min(), counts.max()) == ((10249, 200), 16, 20, 2455)
    assert len(np.unique(positions, axis=0)) == 10249 and positions.max() < 145


def test_small_digits_keep_mnists_brightness():
    x, labels, test_x, test_labels = dl.datasets.small_digits(50)
    assert (x.shape, test_x.shape) == ((500, 16, 16), (1000, 16, 16))
    assert set(np.bincount(labels)) == {50} and set(np.bincount(test_labels)) == {100}
    assert x.mean() == pytest.approx(0.13, abs=0.01) and x.max() <= 1
