"""What a loop on dl.Learner computes. Loops run long enough for their passes to be replayed."""

import copy
import pickle
import signal

import numpy as np
import pandas as pd
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.own_loop.examples import (
    IMAGES,
    LABELS,
    ROWS,
    TARGETS,
    Noisy,
    arrays,
    assert_same_arrays,
    convolutional,
    dense,
    fit,
)

OPTIONS = [
    {"solver": "sgdm"},
    {"solver": "rmsprop", "clip": 0.5, "clip_method": "global-l2norm", "epsilon": 1e-4},
    {"solver": "adamw", "weight_decay": 0.1, "epsilon": 1e-4, "schedule": dl.Cosine(warmup=3, steps=12)},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("middle", [[L.Dropout(0.3)], [Noisy(), L.Dropout(0.3), Noisy(), L.BatchNorm(decay=0.2)]])
def test_a_loop_equals_train_step_for_step(device, options, middle):
    net = convolutional(*middle, end=[L.Softmax(), L.Classification()])
    trained = dl.train(net, IMAGES, LABELS, epochs=2, batch_size=8, seed=3, verbose=False, device=device, **options)
    learner, losses = dl.Learner(net, inputs=IMAGES, seed=3, device=device, **options), []
    batches = dl.batches(IMAGES, np.eye(3)[LABELS], batch_size=8, seed=3)
    for _ in range(2):
        for x, t in batches:
            y, saved = learner.forward(x)
            losses.append(-(t * np.log(y)).sum() / len(x))
            learner.update(learner.backward(saved, -t / y / len(x))[1])
    np.testing.assert_allclose(losses, trained.history.loss, rtol=1e-9)
    found, wanted = arrays(learner), arrays(trained)
    for key in wanted.keys() - {("norm", "mean"), ("norm", "variance")}:
        np.testing.assert_allclose(found[key], wanted[key], atol=1e-9, err_msg=str(key))
    assert device != "cpu" or learner.replay_status().startswith("The steps were replayed")


def test_gradients_are_those_of_a_trace_on_every_pass(device):
    net = convolutional(end=[L.Regression()])
    learner, t = dl.Learner(net, inputs=IMAGES, device=device), np.eye(3)[LABELS[:8]]
    for start in range(0, 48, 4):
        x = np.roll(IMAGES, start, axis=0)[:8]
        trace = learner.network().trace(x, t)
        y, saved = learner.forward(x)
        dx, gradients = learner.backward(saved, (y - t) / 8)
        np.testing.assert_allclose(dx, trace[net[0].name].dx, atol=1e-12)
        assert gradients.keys() == trace.gradients.keys()
        assert (gradients - trace.gradients).norm() < 1e-12
        learner.update(gradients)
    assert device == "numpy" or learner.replay_status() == "The steps were replayed."


def test_several_passes_are_alive_at_once_and_can_be_played_again(device):
    learner = dl.Learner(dense(), device=device)
    for _ in range(10):
        parts = [learner.forward(ROWS[i : i + 16]) for i in (0, 16, 32)]
        y, saved = learner.forward(ROWS)
        _, whole = learner.backward(saved, y - TARGETS)
        for _ in range(2):
            pairs = zip(parts, np.split(TARGETS, 3), strict=True)
            total = sum(learner.backward(saved, y - t)[1] for (y, saved), t in pairs)
            assert (total - whole).norm() < 1e-12 < whole.norm()
        learner.update(whole / 48)


def test_more_live_passes_than_are_replayed_stay_apart():
    learner = dl.Learner(dense())
    for _ in range(5):
        passes = [learner.forward(row) for row in ROWS]
        total = sum(learner.backward(saved, y - t)[1] for (y, saved), t in zip(passes, TARGETS, strict=True))
        y, saved = learner.forward(ROWS)
        assert (total - learner.backward(saved, y - TARGETS)[1]).norm() < 1e-11
        learner.update(total / 48)


def test_results_are_not_overwritten_by_later_passes(device):
    learner, kept = dl.Learner(dense(), device=device), []
    for step in range(10):
        y, saved = learner.forward(ROWS + step)
        dx, gradients = learner.backward(saved, y)
        results = [y, dx, gradients["first"]["weights"]]
        kept += [(array, array.copy()) for array in results]
        learner.update(gradients / 1000)
    assert all(np.array_equal(*pair) for pair in kept)


def test_skipping_gradients_changes_no_others(device):
    learner = dl.Learner(convolutional().freeze("conv"), device=device)
    for _ in range(8):
        y, saved = learner.forward(IMAGES)
        only_dx, nothing = learner.backward(saved, y, gradients=False)
        no_dx, only_gradients = learner.backward(saved, y, dx=False)
        dx, gradients = learner.backward(saved, y)
        assert no_dx is None and nothing == {} and list(gradients) == ["norm", "head"]
        assert np.array_equal(dx, only_dx) and (gradients - only_gradients).norm() == 0


def test_dropout_is_fresh_at_each_pass_and_off_outside_training(device):
    learner = dl.Learner(dense(L.Dropout(0.5)), seed=0, device=device)
    assert len({learner.forward(ROWS)[0].tobytes() for _ in range(10)}) == 10
    for _ in range(6):
        np.testing.assert_allclose(learner.forward(ROWS, training=False)[0], learner.network().predict(ROWS))


def test_frozen_layers_stay_even_if_they_are_given_gradients(device):
    net = convolutional(end=[L.Regression()]).freeze("conv", "norm")
    learner = dl.Learner(net, device=device)
    learner.update(net.trace(IMAGES, np.eye(3)[LABELS]).gradients)
    trained = fit(learner, IMAGES, np.eye(3)[LABELS]).network()
    changed = {path for (path, name), array in arrays(trained).items() if (array != arrays(net)[path, name]).any()}
    assert changed == {net[0].name, "head"}


def test_a_frozen_network_still_gives_dx(device):
    net = dense().freeze("first", "last")
    learner = dl.Learner(net, device=device)
    y, saved = learner.forward(ROWS)
    dx, gradients = learner.backward(saved, np.ones_like(y))
    moved = net.predict(ROWS + [1e-6, 0, 0, 0]) - net.predict(ROWS - [1e-6, 0, 0, 0])  # noqa: RUF005
    np.testing.assert_allclose(dx[:, 0], moved.sum(axis=1) / 2e-6, atol=1e-8)
    with pytest.raises(ValueError, match="nothing to learn"):
        learner.update(gradients)


def test_the_statistics_of_the_network_suit_its_latest_weights(device):
    learner = dl.Learner(convolutional(), learn_rate=0.05, device=device)
    reused = np.empty((16, 6, 6, 2))
    for x, t in [*dl.batches(IMAGES, np.eye(3)[LABELS], batch_size=16, shuffle=False)] * 3:
        reused[...] = x
        fit(learner, reused, t, steps=1)
        learner.forward(x / 2)  # a pass without gradients does not count
    net = learner.network()
    np.testing.assert_allclose(net[0].mean, IMAGES[:16].mean(axis=(0, 1, 2)))
    z = net.activations(IMAGES, "conv")
    np.testing.assert_allclose(net["norm"].mean, z.mean(axis=(0, 1, 2)), atol=1e-12)
    np.testing.assert_allclose(net["norm"].variance, z.var(axis=(0, 1, 2)), atol=1e-12)


def test_an_optimiser_of_your_own_equals_the_built_in_one(device):
    built_in = fit(dl.Learner(dense(), solver="sgd", learn_rate=0.1, l2=0, device=device), steps=9)
    learner = dl.Learner(dense(), device=device)
    held = learner["first"].weights
    for _ in range(9):
        y, saved = learner.forward(ROWS)
        _, gradients = learner.backward(saved, (y - TARGETS) / 48)
        held -= 0.1 * gradients["first"]["weights"]
        learner["first"].bias -= 0.1 * gradients["first"]["bias"]
        for name in ("weights", "bias"):
            setattr(learner["last"], name, getattr(learner["last"], name) - 0.1 * gradients["last"][name])
    assert_same_arrays(learner, built_in, 1e-12)
    assert learner.network().trained


def test_an_array_that_was_replaced_is_left_alone(device):
    learner = dl.Learner(dense(), device=device)
    first, y = learner["first"].weights, learner.forward(ROWS)[0]
    learner["first"].weights = first + 1
    assert not np.allclose(learner.forward(ROWS)[0], y)
    learner["first"].weights = first
    assert np.array_equal(learner.forward(ROWS)[0], y)


def test_settings_that_are_changed_between_steps_take_effect(device):
    learner = fit(dl.Learner(dense(L.Dropout(0.5, name="drop")), solver="adam", device=device))
    learner["drop"].probability, learner["first"].frozen = 0, True
    before = arrays(learner)
    np.testing.assert_allclose(learner.forward(ROWS)[0], learner.network().predict(ROWS))
    assert np.array_equal(fit(learner)["first"].weights, before["first", "weights"])
    learner["first"].frozen = False
    assert not np.array_equal(fit(learner)["first"].weights, before["first", "weights"])
    before, learner.learn_rate = learner.network(), 0
    assert_same_arrays(fit(learner), before)


def test_a_patch_takes_effect_in_the_middle_of_a_loop(monkeypatch):
    learner = fit(dl.Learner(dense()))
    monkeypatch.setattr(L.Tanh, "forward", lambda self, x, ctx: (0 * x, 0 * x))
    assert np.array_equal(learner.forward(ROWS)[0], np.tile(learner["last"].bias, (48, 1)))


def test_sequences_give_and_take_lists(device):
    layers = [L.SequenceInput(2), L.GRU(3, output="sequence"), L.FullyConnected(1), L.Regression()]
    learner = dl.Learner(dl.Network(layers, seed=0, dtype=np.float64), device=device)
    rng = np.random.default_rng(0)
    for _ in range(8):
        x = [rng.normal(size=(T, 2)) for T in rng.permutation([17, 3, rng.integers(1, 17)])]
        t = [item[:, :1] ** 2 for item in x]
        trace, count = learner.network().trace(x, t), sum(map(len, x))
        y, saved = learner.forward(x)
        dx, gradients = learner.backward(saved, [(a - b) / count for a, b in zip(y, t, strict=True)])
        assert (gradients - trace.gradients).norm() < 1e-12
        for item, found, wanted in zip(x, dx, next(iter(trace.values())).dx, strict=True):
            np.testing.assert_allclose(found, wanted[: len(item)], atol=1e-12)
        learner.update(gradients)


def test_several_inputs_and_outputs_are_tuples(device):
    chains = [
        [L.FeatureInput(4, name="a"), L.Concatenation(name="join"), L.FullyConnected(2, name="fc"), L.Regression()],
        [L.FeatureInput(2, name="b")],
        [L.FullyConnected(1, name="side"), L.Regression()],
    ]
    net = dl.Network(chains, [("b", "join"), ("b", "side")], seed=0, dtype=np.float64)
    learner = dl.Learner(net, device=device)
    (y, other), saved = learner.forward((ROWS, TARGETS))
    (da, db), gradients = learner.backward(saved, (y, None))
    np.testing.assert_allclose(np.hstack([da, db]), y @ net["fc"].weights)
    assert other.shape == (48, 1) and list(gradients) == ["fc"]


def test_dx_has_the_shape_in_which_x_was_given():
    learner = dl.Learner(dl.Network([L.ImageInput((6, 6)), L.FullyConnected(1)], seed=0))
    for x in (IMAGES[..., 0], IMAGES[..., :1], IMAGES[0, ..., 0], IMAGES[..., 0].tolist()):
        y, saved = learner.forward(x)
        assert learner.backward(saved, y[:, 0])[0].shape == np.shape(x)


def test_inputs_may_grow_but_pixels_on_another_scale_are_refused():
    learner = dl.Learner(convolutional())
    for scale in (1e-3, 1, 1e-3):
        learner.forward(scale * IMAGES)
    assert learner.network().input_scale.largest == IMAGES.max()
    pixels, learner = (255 * IMAGES).astype(np.uint8), dl.Learner(convolutional())
    np.testing.assert_allclose(learner.forward(pixels)[0], learner.forward(pixels / 255)[0], atol=1e-12)
    with pytest.raises(ValueError, match="Divide by 255"):
        learner.forward(pixels + 0.5)


@pytest.mark.parametrize("how", ["file", "deepcopy", "pickle"])
def test_a_stored_or_copied_learner_goes_on_exactly(device, how, tmp_path):
    options = {"solver": "adamw", "schedule": dl.Cosine(warmup=3, steps=30), "seed": 1, "device": device}
    learner = fit(dl.Learner(convolutional(L.Dropout(0.2), Noisy()), **options), IMAGES, np.eye(3)[LABELS])
    if how == "file":
        dl.save(learner, tmp_path / "learner.npz")
        other = dl.load(tmp_path / "learner.npz", layers=[Noisy]).copy(device=device)
    else:
        other = copy.deepcopy(learner) if how == "deepcopy" else pickle.loads(pickle.dumps(learner))
    for each in (learner, other):
        fit(each, IMAGES[:9], np.eye(3)[LABELS[:9]], steps=6)
    assert other.steps == 14
    assert_same_arrays(learner, other)


def test_a_schedule_of_your_own_must_be_handed_back_after_loading(tmp_path):
    schedule = dl.ByStep(lambda step: 1 / (1 + step))
    learner = fit(dl.Learner(dense(), schedule=schedule))
    dl.save(learner, tmp_path / "learner.npz")
    loaded = dl.load(tmp_path / "learner.npz")
    with pytest.raises(ValueError, match=r"learner.schedule = dl.ByStep"):
        fit(loaded)
    loaded.schedule = schedule
    assert_same_arrays(fit(loaded), fit(learner))


def test_adam_counts_the_updates_of_each_parameter(device):
    """With a constant gradient, each of Adam's steps has the size of the learning rate."""
    learner = dl.Learner(dense().freeze("first"), solver="adam", learn_rate=0.01, l2=0, device=device)
    ones = {name: {"bias": np.ones_like(learner[name].bias)} for name in ("first", "last")}
    for step in range(40):
        learner["first"].frozen = step < 20
        learner.update({"first": ones["first"]} if step % 3 == 1 and step >= 20 else ones)
        learner = learner.copy() if step == 30 else learner
    np.testing.assert_allclose(learner["first"].bias, -0.01 * 20, rtol=1e-5)
    np.testing.assert_allclose(learner["last"].bias, -0.01 * 34, rtol=1e-5)


def test_dx_follows_the_columns_of_a_data_frame():
    frame, learner = pd.DataFrame(ROWS, columns=list("abcd")), dl.Learner(dense())
    wanted = learner.backward(learner.forward(frame)[1], TARGETS)[0]
    shuffled = frame.assign(unused=1.0)[["c", "unused", "a", "d", "b"]]
    found = learner.backward(learner.forward(shuffled)[1], TARGETS)[0]
    assert np.array_equal(found, np.insert(wanted[:, [2, 0, 3, 1]], 1, 0, axis=1))
    np.testing.assert_allclose(learner.backward(learner.forward(shuffled.iloc[0])[1], TARGETS[:1])[0], found[0])


def test_a_first_look_at_one_sample_does_not_fix_the_input_statistics(device):
    net = dl.Network([L.FeatureInput(4, normalization="zscore"), L.FullyConnected(2)], seed=0, dtype=np.float64)
    learner = dl.Learner(net, device=device)
    y, saved = learner.forward(ROWS[:1])
    with pytest.raises(ValueError, match="inputs=x"):
        learner.backward(saved, y)
    fit(fit(learner, ROWS[:30], TARGETS[:30]))
    np.testing.assert_allclose(learner[0].std, ROWS[:30].std(axis=0))


def test_ctrl_c_waits_for_the_end_of_an_update(monkeypatch):
    wanted, learner, update = fit(dl.Learner(dense()), steps=1), dl.Learner(dense()), dl.ops.update
    monkeypatch.setattr(dl.ops, "update", lambda *args: (signal.raise_signal(signal.SIGINT), update(*args)))
    with pytest.raises(KeyboardInterrupt):
        fit(learner)
    assert learner.steps == 1
    assert_same_arrays(learner, wanted)
