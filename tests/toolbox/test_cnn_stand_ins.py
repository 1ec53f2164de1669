"""The NumPy in cnnff.py and cnnbp.py is the definition. A fast function stands in only for what is unedited."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import ops
from deeplearn.toolbox.cnn import cnnbp, cnnff

X, Y = np.random.default_rng(0).random((10, 10, 12)), np.arange(12) % 3
OPTIONS = {"batchsize": 4, "numepochs": 3, "seed": 0, "verbose": False}
LAYERS = "2c3-2s-3c3-2m"  # which use every function of both files
DEFINITIONS = {
    name: function
    for module in (cnnff, cnnbp)
    for name, function in vars(module).items()
    if hasattr(function, "definition")
}


@st.composite
def arguments(draw):
    """Arguments for each of the functions. The maps that are pooled hold few values, so that maxima tie."""
    inputs, outputs, h, w, H, W, scale = (draw(st.integers(1, 4)) for _ in range(7))
    N, dtype = draw(st.integers(1, 20)), draw(st.sampled_from([np.float32, np.float64]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))

    def normal(*shape):
        return rng.normal(size=shape).astype(dtype)

    a, k, d = normal(inputs, H + h - 1, W + w - 1, N), normal(inputs, outputs, h, w), normal(outputs, H, W, N)
    unpooled = normal(outputs, H * scale, W * scale, N).round()
    fv, ffW, od = normal(inputs, N), normal(outputs, inputs), normal(outputs, N)
    return {
        "convolve": (a, k, normal(outputs)),
        "subsample_mean": (unpooled, scale),
        "subsample_max": (unpooled, scale),
        "output_layer": (fv, ffW, normal(outputs)),
        "output_error": (dl.sigm(od), normal(outputs, N), N),
        "output_layer_backward": (od, fv, ffW, N),
        "kernel_gradients": (d, a, k, N),
        "convolve_backward": (d, k),
        "expand_over_blocks": (d, scale),
        "route_to_maxima": (d, rng.integers(0, scale**2, d.shape, np.int32), scale),
    }


@pytest.mark.parametrize("name", DEFINITIONS)
@given(drawn=arguments())
def test_each_stand_in_agrees_with_its_definition(name, device, drawn):
    given = drawn[name]
    wanted = DEFINITIONS[name].definition.function(*given)
    with ops.using(device):
        on_device = [ops.to_device(value) if isinstance(value, np.ndarray) else value for value in given]
        results = getattr(ops.toolbox, name)(*on_device)
        pairs = zip(results, wanted, strict=True) if isinstance(wanted, tuple) else [(results, wanted)]
        tolerance = 1e-4 if given[0].dtype == np.float32 else 1e-11
        for result, expected in pairs:
            assert result.shape == expected.shape
            np.testing.assert_allclose(ops.to_numpy(result), expected, tolerance, tolerance, equal_nan=False)


def copied(module, folder, old="", new=""):
    """The pass in a student's copy of a module, with one piece of its text changed."""
    file, source = folder / Path(module.__file__).name, Path(module.__file__).read_text()
    assert not old or source.count(old) == 1
    file.write_text(source.replace(old, new))
    return runpy.run_path(str(file))[file.stem]


def train_and_list_definitions(**options):
    """A trained network, and the name of each definition that ran, once for each call."""
    calls, profiler = [], sys.getprofile()

    def note(frame, event, argument):
        code = frame.f_code
        if event == "call" and code.co_name in DEFINITIONS and Path(code.co_filename).stem in ("cnnff", "cnnbp"):
            calls.append(code.co_name)

    net = dl.cnnsetup(LAYERS, X, Y, seed=0, dtype=np.float64)
    sys.setprofile(note)
    try:
        return dl.cnntrain(net, X, Y, **OPTIONS, **options), calls
    finally:
        sys.setprofile(profiler)


def test_the_definitions_run_on_the_numpy_device_and_not_on_the_cpu():
    plain, calls = train_and_list_definitions(device="numpy")
    assert set(calls) == set(DEFINITIONS)
    fast, calls = train_and_list_definitions(device="cpu")
    assert not calls and dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(fast.layers[1].k, plain.layers[1].k, atol=1e-12)


def test_an_edited_function_runs_at_every_step_while_the_others_stay_fast(tmp_path):
    bp = copied(cnnbp, tmp_path, "axis=2) / scale**2", "axis=2) * 0")
    net, calls = train_and_list_definitions(ff=copied(cnnff, tmp_path), bp=bp, device="cpu")
    assert set(calls) == {"expand_over_blocks"} and len(calls) >= 9
    start = dl.cnnsetup(LAYERS, X, Y, seed=0, dtype=np.float64)
    assert (net.layers[1].k == start.layers[1].k).all()  # no delta gets through the mean pooling
    assert (net.layers[3].k != start.layers[3].k).all()


def test_an_edit_of_the_forward_pass_changes_the_maps(tmp_path):
    ff = copied(cnnff, tmp_path, "z = b[j]\n", "z = b[j] + 1\n")
    net = dl.cnnsetup("2c3", X, Y, activation="linear", seed=0)
    np.testing.assert_allclose(ff(net, X).layers[1].a, dl.cnnff(net, X).layers[1].a + 1, atol=1e-5)


@pytest.mark.parametrize(("old", "new"), [("z = b[j]\n", "z = b[j]  # the bias\n\n"), ("Each output map", "Every map")])
def test_a_comment_or_a_docstring_is_no_edit(old, new, tmp_path):
    _, calls = train_and_list_definitions(ff=copied(cnnff, tmp_path, old, new), device="cpu")
    assert not calls


def test_a_patch_of_convn_takes_effect(monkeypatch):
    monkeypatch.setattr(cnnff, "convn", lambda a, k, shape: 0 * dl.convn(a, k, shape))
    assert (dl.cnnff(dl.cnnsetup("2c3", X, Y, seed=0), X, device="cpu").layers[1].a == 0.5).all()


def test_an_edited_loss_may_be_a_python_number(tmp_path):
    bp = copied(cnnbp, tmp_path, "L = np.sum(e**2) / (2 * N)", "L = 7")
    np.testing.assert_allclose(train_and_list_definitions(bp=bp, device="cpu")[0].rL, 7)


def test_passes_that_call_the_operations_directly_train_alike(device):
    """Students hold copies of these two files, so all that they import must stay."""
    folder = Path(__file__).parent / "passes_on_ops"
    passes = {role: runpy.run_path(str(folder / f"cnn{role}.txt"))[f"cnn{role}"] for role in ("ff", "bp")}
    wanted, _ = train_and_list_definitions(device=device)
    for chosen in (passes, {"ff": passes["ff"]}, {"bp": passes["bp"]}):
        net, _ = train_and_list_definitions(device=device, **chosen)
        np.testing.assert_allclose(net.layers[1].k, wanted.layers[1].k, atol=1e-12)
