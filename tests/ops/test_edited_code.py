"""Whatever a user edits, patches or subclasses takes effect at every step."""

import bdb
import contextlib
import cProfile
import importlib
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops
from deeplearn.classifiers.mlp import Perceptron
from deeplearn.conversion import as_network
from deeplearn.ops.dispatch import originals

X = np.random.default_rng(0).normal(size=(80, 4))
STEPS = 40


def network(*middle):
    start = [L.FeatureInput(4), L.FullyConnected(4), L.BatchNorm(decay=0.1), L.ReLU()]
    return dl.Network([*start, *middle, L.FullyConnected(2), L.Softmax(), L.Classification()], seed=0)


def losses(net, device="cpu", **options):
    return dl.train(
        net, X, X[:, 0] > 0, batch_size=8, epochs=4, seed=0, verbose=False, device=device, **options
    ).history.loss


def test_the_record_of_original_code_is_up_to_date():
    message = "If the edit is meant for release, and the kernels match it, run: python -m deeplearn.ops.dispatch"
    assert originals.RECORD.read_text(encoding="utf-8") == originals.present_record(), message


def test_unedited_layers_are_replayed_and_so_are_subclasses_that_add_no_code():
    class Renamed(L.Tanh):
        pass

    losses(network(Renamed()))
    assert dl.replay_status() == "The steps were replayed."


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (L.ReLU, "forward"),
        (L.ReLU, "backward"),
        (L.Softmax, "backward"),
        (L.Classification, "loss"),
        (L.FullyConnected, "backward"),
        (ops, "update"),
        (ops, "activate_backward"),
        (ops, "cross_entropy"),
    ],
)
def test_a_patched_method_or_operation_runs_at_every_step(owner, name, device, monkeypatch):
    net, calls, original = network(), [], getattr(owner, name)
    wanted = losses(net, device)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    np.testing.assert_allclose(losses(net, device), wanted, rtol=1e-3)
    assert len(calls) >= STEPS
    status = "test_edited_code.py is your own code" if owner is ops or device == "gpu" else "replayed around"
    assert device == "numpy" or status in dl.replay_status()


def test_a_mock_counts_every_step():
    with mock.patch.object(ops, "update", wraps=ops.update) as update:
        losses(network())
    assert update.call_count == STEPS


def test_a_patch_made_during_training_takes_effect(monkeypatch):
    calls, update = [], ops.update

    def patch_after_first_epoch(net):
        monkeypatch.setattr(ops, "update", lambda *args: calls.append(1) or update(*args))

    losses(network(), callbacks=[patch_after_first_epoch])
    assert len(calls) == STEPS - 10


def test_a_setting_that_changes_is_read_at_every_step():
    def run(device):
        now = {"alpha": 0.1}

        class Annealed(L.LeakyReLU):
            alpha = property(lambda self: now["alpha"], lambda self, value: None)

        return losses(network(L.FullyConnected(4), Annealed()), device, callbacks=[lambda _: now.update(alpha=0.9)])

    np.testing.assert_allclose(run("cpu"), run("numpy"), rtol=1e-3)


def test_a_block_runs_at_every_step():
    calls = []

    class Counting(L.Block):
        def forward(self, x, run):
            calls.append(1)
            return run(L.Tanh(), x)

    net = network(Counting())
    calls.clear()
    losses(net)
    assert len(calls) >= STEPS and "Counting.forward" in dl.replay_status()


def test_a_patched_constant_or_helper_changes_the_definitions_that_use_it(monkeypatch):
    x, window = np.ones((1, 2, 2, 1)), ops.Window((2, 2))
    with ops.using("cpu"):
        before = ops.activate(x, "tanh_opt")
        monkeypatch.setattr(ops.activation, "A", 2 * ops.activation.A)
        np.testing.assert_allclose(ops.activate(x, "tanh_opt"), 2 * before)
        assert ops.mean_pool(x, window) == 1
        taps = ops.Window.taps
        monkeypatch.setattr(ops.Window, "taps", lambda *args: [(u, v, [0], slice(1)) for u, v, *_ in taps(*args)])
        assert ops.mean_pool(np.arange(4.0).reshape(x.shape), window) == 0
        monkeypatch.undo()
        assert ops.is_original(ops.activate) and ops.is_original(ops.mean_pool)


@pytest.mark.parametrize(
    ("old", "new", "is_original"),
    [
        ("return y if b is None", "# a remark\n    return  y  if b is None", True),
        ('"""\n    >>> import numpy', '"""Other words.\n    >>> import numpy', True),
        ("y = w @ x", "y = 2 * w @ x", False),
    ],
)
def test_only_a_change_of_the_code_itself_is_an_edit(old, new, is_original, tmp_path, monkeypatch):
    source = inspect.getsource(sys.modules[ops.dense.__module__])
    assert old in source
    (tmp_path / "my_dense.py").write_text(source.replace(old, new))
    monkeypatch.syspath_prepend(tmp_path)
    copy = importlib.import_module("my_dense")
    del sys.modules["my_dense"]
    assert copy.dense.definition.is_original() == is_original


def test_an_edit_in_the_package_changes_a_fused_layer(tmp_path):
    shutil.copytree(originals.PACKAGE, tmp_path / "deeplearn", ignore=shutil.ignore_patterns("__pycache__", "_*s"))
    file = tmp_path / "deeplearn/ops/activation.py"
    file.write_text(file.read_text().replace("return np.maximum(x, 0)", "return np.clip(x, 0, 0.25)"))
    program = """if True:
        import numpy as np, deeplearn as dl
        from deeplearn import layers as L
        net = dl.Network([L.FeatureInput(3), L.BatchNorm(), L.ReLU(), L.Regression()])
        print(net.predict(np.ones((900, 3)), device="cpu").max())"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == "0.25" and "activate or something that it uses has been edited" in done.stderr


def test_an_edited_operation_does_not_leak_into_the_toolbox_function_that_it_stands_in_for(monkeypatch):
    x = np.random.default_rng(0).random((6, 6, 2))
    cnn = dl.cnnsetup("2c3", x, [0, 1], seed=0)
    wanted = dl.cnnff(cnn, x, device="numpy").o
    definitions = sys.modules["deeplearn.ops.conv"]
    im2col = definitions.im2col
    monkeypatch.setattr(definitions, "im2col", lambda *args: 2 * im2col(*args))
    np.testing.assert_allclose(dl.cnnff(cnn, x, device="cpu").o, wanted, atol=1e-6)


class Breakpoints(bdb.Bdb):
    """A debugger that counts its stops, and goes on."""

    def __init__(self, *functions):
        super().__init__()
        self.stops = {function.__name__: 0 for function in functions}
        for function in functions:
            code = inspect.unwrap(function).__code__
            self.set_break(str(Path(code.co_filename)), max(line for *_, line in code.co_lines() if line))

    def user_line(self, frame):
        if frame.f_code.co_name in self.stops and self.break_here(frame):
            self.stops[frame.f_code.co_name] += 1
        self.set_continue()


def test_breakpoints_in_steps_and_definitions_fire_each_time():
    debugger, net, tracer = Breakpoints(ops.dense_backward_weights, L.ReLU.backward), network(), sys.gettrace()
    with contextlib.ExitStack() as on_exit:
        on_exit.callback(debugger.clear_all_breaks)
        on_exit.callback(sys.settrace, tracer)
        debugger.runcall(losses, net)
    assert debugger.stops == {"dense_backward_weights": 2 * STEPS, "backward": STEPS}
    assert "a debugger is attached" in dl.replay_status()


def test_a_profiler_or_an_editors_debugger_without_breakpoints_changes_nothing(monkeypatch):
    cProfile.Profile().runcall(losses, network())
    assert dl.replay_status() == "The steps were replayed."
    debugger = SimpleNamespace(breakpoints={"mine.py": {}})
    monkeypatch.setitem(sys.modules, "pydevd", SimpleNamespace(get_global_debugger=lambda: debugger))
    losses(network())
    assert dl.replay_status() == "The steps were replayed."
    debugger.breakpoints["mine.py"][3] = "a breakpoint"
    losses(network())
    assert "a debugger is attached" in dl.replay_status()


def test_tools_that_rebuild_a_toolbox_network_refuse_only_edits_that_change_its_outputs(monkeypatch):
    module = importlib.import_module("deeplearn.toolbox.cnn.cnnff")
    x = np.random.default_rng(0).random((8, 10, 3))
    net = dl.cnnsetup("2c3-2s", x, np.eye(3), seed=0)
    mean = module.subsample_mean

    monkeypatch.setattr(module, "subsample_mean", lambda a, scale: mean(a, scale))
    assert as_network(net)[0].predict(np.moveaxis(x, -1, 0)) == pytest.approx(dl.cnnff(net, x).o.T, abs=1e-5)
    monkeypatch.setattr(module, "subsample_mean", lambda a, scale: 2 * mean(a, scale))
    with pytest.raises(ValueError, match="has been edited"):
        as_network(net)


def test_tools_that_rebuild_an_nn_refuse_an_edited_nnff(monkeypatch):
    module = importlib.import_module("deeplearn.toolbox.nn.nnff")
    nn = dl.nnsetup([4, 3, 2], seed=0)
    monkeypatch.setattr(module, "added_by_a_student", lambda: None, raising=False)
    assert as_network(nn)[0].predict(np.ones((1, 4))).shape == (1, 2)
    monkeypatch.setattr("deeplearn.conversion.edits.nnoutput", lambda nn, x: np.ones((len(x), 2)))
    with pytest.raises(ValueError, match="has been edited"):
        as_network(nn)


def test_the_activations_of_an_edited_mlp_are_refused(monkeypatch):
    x, labels = dl.datasets.fruit()
    pipeline = dl.mlp(x, labels, iters=20, seed=0, verbose=False)
    forward = Perceptron.forward

    monkeypatch.setattr(Perceptron, "forward", lambda self, x: forward(self, x))
    assert pipeline.activations(x, "output") == pytest.approx(pipeline.predict(x), abs=1e-5)
    monkeypatch.setattr(Perceptron, "forward", lambda self, x: forward(self, -x))
    with pytest.raises(ValueError, match="has been edited"):
        pipeline.activations(x, "hidden")


def test_a_relu_of_another_kind_is_not_fused_with_batch_norm():
    x = np.random.default_rng(0).normal(size=(4, 3))
    patched = L.ReLU()
    patched.kind = "tanh"
    outputs = []
    for activation in (patched, L.Tanh()):
        net = dl.Network([L.FeatureInput(3), L.BatchNorm(), activation, L.FullyConnected(1), L.Regression()], seed=0)
        outputs.append(dl.train(net, x, x[:, :1], epochs=2, seed=0, verbose=False).predict(x))
    assert outputs[0] == pytest.approx(outputs[1], abs=1e-5)
