import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import ops
from deeplearn.training import Callback, Column, Evaluator, ProgressBar, Samples, Trainee, keeps_work, training_run
from deeplearn.training.learner import Learner
from tests.training.trainers import QUIET, deepnet, detector, layer_network, mlp, same_model

NO_MODEL = {"trainee": Trainee(weights=tuple, loss=lambda batch, tick: np.zeros(1)), "remedy": ""}


class Reader:
    """Data that is not an array, and so is streamed."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, indexes):
        return self.array[indexes]


@keeps_work()
def count_visits(device, count, wrap=np.asarray, **options):
    """Samples are one-hot rows, so summing the batches counts their visits. The log has a sum and a random number."""
    with ops.using(device):
        visits = ops.to_device(np.zeros(count))
        numbers = ops.to_device(np.arange(count, dtype=float)[None])
        samples = Samples(Column(wrap(np.eye(count)), np.float64))
        options = {"seed": 0, "values": 2, "snapshot": lambda: ops.to_numpy(visits, copy=True)} | options
        with training_run(samples, **NO_MODEL, **options) as run:
            for _epoch in run.epochs():
                for [x] in run.batches():
                    seen = ops.row_sums(x)
                    ops.assign(visits, ops.add(visits, seen))
                    run.report(ops.matmul(numbers, seen[:, None]), ops.uniform(*run.tick.noise(), (1,), np.float64))
        return ops.to_numpy(visits), run.progress


@given(st.integers(1, 40), st.integers(1, 50), st.integers(1, 3), st.sampled_from([np.asarray, Reader]))
def test_every_sample_is_used_once_an_epoch(device, count, batch_size, epochs, wrap):
    visits, progress = count_visits(device, count, wrap, epochs=epochs, batch_size=batch_size)
    assert (visits == epochs).all()
    assert len(progress.log) == progress.steps == epochs * -(-count // batch_size)


def test_order_and_noise_follow_the_seed_and_not_the_back_end(device):
    def log(device, **options):
        return count_visits(device, 30, epochs=2, batch_size=4, **options)[1].log

    np.testing.assert_array_equal(log(device), log("numpy"))
    np.testing.assert_array_equal(log(device), log(device, wrap=Reader))
    assert len(set(log(device)[:, 1])) == 16
    assert (log(device)[:8, 0] != log(device)[8:, 0]).any() and (log(device) != log(device, seed=1)).any()
    assert log(device, shuffle=False)[:2, 0].tolist() == [0 + 1 + 2 + 3, 4 + 5 + 6 + 7]


def test_a_resumed_run_goes_on_as_the_whole_one(device):
    whole = count_visits(device, 30, epochs=3, batch_size=4)[1].log
    rest = count_visits(device, 30, epochs=3, batch_size=4, resume=(1, 8))[1].log
    np.testing.assert_array_equal(rest, whole[8:])


class Watcher(Callback):
    def __init__(self, every=None, act=lambda progress: None):
        self.every, self.act, self.steps, self.epochs, self.closed = every, act, [], [], False

    def after_steps(self, progress, log):
        self.steps.append(progress.steps)
        self.act(progress)

    def after_epoch(self, progress):
        self.epochs.append(progress.epoch)

    def close(self, progress):
        self.closed = True


def test_a_callback_is_on_time_and_can_stop_the_run():
    watcher = Watcher(7, lambda progress: setattr(progress, "stop", progress.steps >= 70))
    visits, _ = count_visits("cpu", 30, epochs=5, batch_size=1, callbacks=[watcher])
    assert set(range(7, 71, 7)) <= set(watcher.steps)
    assert (visits.sum(), watcher.epochs, watcher.closed) == (70, [0, 1], True)


def test_ctrl_c_stops_between_steps_and_keeps_the_model():
    watcher = Watcher(5, lambda progress: progress.steps == 10 and signal.raise_signal(signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    try:
        with pytest.raises(KeyboardInterrupt, match=r"dl\.interrupted\(\)"):
            count_visits("cpu", 30, epochs=5, batch_size=1, callbacks=[watcher])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert dl.interrupted().sum() == 10 and watcher.closed


def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_step(device):
    with ops.using(device), pytest.raises(dl.Diverged, match="inf at step 21, in epoch 1"):
        samples = Samples(Column(np.where(np.arange(100) == 20, np.inf, 1), np.float64))
        with training_run(samples, epochs=9, batch_size=1, seed=0, shuffle=False, snapshot=list, **NO_MODEL) as run:
            for _epoch in run.epochs():
                for [loss] in run.batches():
                    run.report(loss)


def test_the_bar_shows_the_epoch_and_the_time_left(capsys):
    count_visits("cpu", 30, epochs=2, batch_size=4, callbacks=[ProgressBar()])
    last = capsys.readouterr().err.split("\r")[-1]
    assert "epoch 2/2 100%" in last and "left" in last and "loss=" in last


@given(st.integers(1, 40), st.integers(1, 50), st.sampled_from([np.asarray, Reader]))
def test_evaluating_in_batches_equals_evaluating_at_once(device, count, batch_size, wrap):
    x = np.arange(3.0 * count).reshape(count, 3)
    with ops.using(device):
        evaluator = Evaluator(lambda batch: [ops.combine(batch[0], 2)], Samples(Column(wrap(x), float)), batch_size)
        for _ in range(3):
            np.testing.assert_array_equal(evaluator.joined()[0], 2 * x.T)


@pytest.mark.parametrize("trainer", [layer_network, mlp, deepnet, detector])
def test_a_patched_update_runs_at_every_step_of_each_trainer(trainer, device, monkeypatch):
    run, update, steps = trainer(**QUIET | {"device": device}), Learner.update, []
    expected = run()

    def noting_update(learner, gradients, tick):
        steps.append(int(tick.steps[0]))
        update(learner, gradients, tick)

    monkeypatch.setattr(Learner, "update", noting_update)
    assert same_model(run(), expected)
    assert steps == list(range({layer_network: 9, mlp: 6, deepnet: 6, detector: 4}[trainer]))
