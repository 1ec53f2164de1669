import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import deeplearn as dl


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 9))
def test_each_epoch_has_every_sample_once_with_its_own_target(count, batch_size, seed):
    batches = dl.batches(np.arange(count), -np.arange(count), batch_size=batch_size, seed=seed)
    for _ in range(2):
        xs, ts = zip(*batches, strict=True)
        assert len(xs) == len(batches) and sorted(np.concatenate(xs)) == list(range(count))
        assert np.array_equal(np.concatenate(xs), -np.concatenate(ts))


def test_a_seed_repeats_the_epochs_which_differ_from_each_other():
    first, second = (dl.batches(np.arange(50), batch_size=50, seed=1) for _ in range(2))
    orders = [[next(iter(each)).tolist() for _ in range(2)] for each in (first, second)]
    assert orders[0] == orders[1] and orders[0][0] != orders[0][1]


def test_containers_keep_their_kind_and_stay_in_step():
    frame = pd.DataFrame({"n": range(6)}, index=range(9, 3, -1))
    sequences, texts = [np.full((n + 1, 1), n) for n in range(6)], list("012345")
    for rows, series, (items, words), named in dl.batches(frame, frame.n, (sequences, texts), {"n": range(6)}):
        wanted = rows.n.tolist()
        assert series.tolist() == [item[0, 0] for item in items] == list(map(int, words)) == list(named["n"]) == wanted


def test_a_folder_brings_its_labels_and_a_learner_reads_it(tmp_path):
    for n in range(6):
        (tmp_path / str(n % 2)).mkdir(exist_ok=True)
        Image.fromarray(np.full((4, 4), 255 * (n % 2), np.uint8)).save(tmp_path / str(n % 2) / f"{n}.png")
    learner = dl.Learner(dl.Network([dl.layers.ImageInput((4, 4), normalization="none"), dl.layers.GlobalMaxPool2d()]))
    for pictures, labels in dl.batches(dl.ImageFolder(tmp_path), batch_size=3, seed=0):
        y, saved = learner.forward(pictures)
        assert y.ravel().tolist() == list(map(int, labels))
        assert learner.backward(saved, y)[0].shape == (3, 4, 4, 1)


@pytest.mark.parametrize(
    ("data", "message"),
    [((np.ones(5), np.ones(4)), r"lengths are \[5, 4\]"), ((np.ones(5), 2), "batch_size=2"), ((), "no samples")],
)
def test_mistakes_are_named(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.batches(*data)


def test_train_leaves_the_batches_as_they_were():
    batches = dl.batches(np.arange(8.0)[:, None], np.arange(8.0), batch_size=2, seed=0)
    net = dl.Network([dl.layers.FeatureInput(1), dl.layers.FullyConnected(1), dl.layers.Regression()], seed=0)
    first, second = (dl.train(net, batches, epochs=2, seed=0, verbose=False) for _ in range(2))
    assert first.history == second.history and batches.epoch == 0
