"""AdamW, weight decay and schedules by step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.training import solvers
from deeplearn.training.solvers import Solver
from tests.network.examples import classifier, convnet, pictures, same_arrays, train

X, LABELS = pictures()


def line(weight=1, bias=1):
    net = dl.Network([L.FeatureInput(1), L.FullyConnected(1, name="fc"), L.Regression()], dtype=np.float64)
    net["fc"].weights, net["fc"].bias = [[weight]], [bias]
    return net


def test_adamw_decays_once_and_spares_biases_unless_their_factor_says_otherwise(device):
    def after_a_step_without_gradient(net, **options):
        fc = train(net, [0], [1], solver="adamw", epochs=1, learn_rate=0.5, device=device, **options)["fc"]
        return fc.weights.item(), fc.bias.item()

    assert after_a_step_without_gradient(line()) == pytest.approx((0.995, 1))
    assert after_a_step_without_gradient(line(), weight_decay=0.5, clip=1e-3) == pytest.approx((0.75, 1))
    assert after_a_step_without_gradient(line().with_factors("fc", l2=2), weight_decay=0.5) == pytest.approx((0.5, 0.5))


def test_sgd_is_sgdm_without_momentum():
    assert same_arrays(train(convnet(), X, LABELS, solver="sgd"), train(convnet(), X, LABELS, momentum=0))


@given(warmup=st.integers(0, 20), falling=st.integers(1, 50), floor=st.floats(0, 0.9))
def test_cosine_rises_to_one_and_then_falls_to_its_floor(warmup, falling, floor):
    factors = np.array([dl.Cosine(warmup, warmup + falling, floor)(step) for step in range(warmup + falling + 2)])
    np.testing.assert_allclose(factors[:warmup] * warmup, np.arange(warmup) + 1)
    assert factors[warmup] == pytest.approx(1)
    assert (np.diff(factors[warmup:-1]) < 0).all()
    assert factors[-2] == factors[-1] == floor


@pytest.mark.parametrize("table", [7, solvers.RATE_TABLE])
@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        (dl.Cosine(warmup=5), dl.Cosine(warmup=5, steps=60)),
        (dl.Cosine(steps=30, floor=0.5), dl.Cosine(steps=30, floor=0.5)),
        (dl.ByStep(lambda step: 1 / (1 + step)), lambda step: 1 / (1 + step)),
    ],
)
def test_a_schedule_by_step_sets_each_steps_rate(schedule, factor, table, device, monkeypatch):
    monkeypatch.setattr(solvers, "RATE_TABLE", table)
    options = {"solver": "sgd", "learn_rate": 0.1, "epochs": 3, "batch_size": 1, "device": device}
    net = train(line(bias=0), np.zeros(20), np.ones(20), schedule=schedule, **options)
    np.testing.assert_allclose(net.history.learn_rate, [0.1 * factor(step) for step in range(60)])
    np.testing.assert_allclose(np.sqrt(2 * net.history.loss[1:]), np.cumprod(1 - net.history.learn_rate[:-1]))


def test_steps_are_replayed_while_a_users_schedule_is_asked_once_for_each():
    asked = []
    schedule = dl.ByStep(lambda step: asked.append(step) or 1)
    train(convnet(), X, LABELS, solver="adamw", schedule=schedule, epochs=10, batch_size=8, device="cpu")
    assert dl.replay_status() == "The steps were replayed."
    assert asked == list(range(30))


def test_a_run_that_is_resumed_goes_on_along_its_cosine(tmp_path, device):
    options = {"solver": "adamw", "schedule": dl.Cosine(warmup=4), "epochs": 5, "device": device}
    whole = train(convnet(), X, LABELS, checkpoint=tmp_path, **options)
    resumed = train(convnet(), X, LABELS, resume=tmp_path / "epoch_0002.npz", **options)
    assert same_arrays(resumed, whole)
    assert resumed.history == whole.history


def test_a_solver_gives_the_rates_of_a_loop_without_an_end():
    assert Solver.of().rate_at(7) == 0.01
    assert Solver.of("adam", schedule=dl.ByStep(lambda step: step)).rate_at(7) == pytest.approx(0.007)
    with pytest.raises(ValueError, match=r"dl\.Cosine\(warmup=3, steps="):
        Solver.of(schedule=dl.Cosine(3)).rate_at(0)
    for by_epoch in (dl.Piecewise(), lambda epoch: 1):
        with pytest.raises(ValueError, match=r"counts epochs.*dl\.ByStep"):
            Solver.of(schedule=by_epoch).rate_at(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "adam", "weight_decay": 0.1}, "solver='adamw'.*l2=0.1"),
        ({"solver": "adamw", "weight_decay": -1}, "weight_decay must be"),
        ({"solver": "sgd", "momentum": 0.9}, "has no momentum"),
        ({"schedule": dl.Cosine}, r"dl\.Cosine\(\.\.\.\)"),
        ({"schedule": dl.ByStep(lambda step: 1 - step)}, "factor must be a finite number of at least 0"),
    ],
)
def test_wrong_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        train(classifier(), X, LABELS, **options)


def test_wrong_schedules_are_explained():
    for options, message in [({"warmup": 0.1}, "counts steps"), ({"warmup": 9, "steps": 5}, "includes the warm-up")]:
        with pytest.raises(ValueError, match=message):
            dl.Cosine(**options)
    with pytest.raises(ValueError, match="factor of learn_rate"):
        dl.Cosine(floor=2)
    with pytest.raises(TypeError, match="takes a function"):
        dl.ByStep([1, 0.5])
