"""A launch plan gives the bits that the operation's own Python gives, and steps aside for patches and debuggers."""

import contextlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

import deeplearn as dl
from deeplearn import ops
from deeplearn.inspection import back_ends
from deeplearn.ops.cpu import dense as cpu_dense
from deeplearn.ops.cpu import plans
from deeplearn.ops.cpu.recorder import current_recording
from deeplearn.ops.cpu.team import Program
from deeplearn.ops.dispatch import memory
from tests.ops.support import batch_sizes, dtypes, generators, guarded_results, layouts, normal, shapes, windows

CALLS = plans.CALLS_BEFORE_PLANNING + 2  # after so many, an outline has its plan


@pytest.fixture(autouse=True)
def on_the_cpu_without_earlier_plans():
    for planner in plans._planners:
        planner.forget()
    with ops.using("cpu"):
        yield


def without_plans():
    return mock.patch.object(plans.Planner, "call", lambda planner, args: planner.function(*args))


@contextlib.contextmanager
def counting_plans():
    with mock.patch.object(plans.Plan, "run", autospec=True, side_effect=plans.Plan.run) as run:
        yield run


def bits(results):
    if isinstance(results, tuple | list):
        return type(results), [bits(result) for result in results]
    return results.shape, results.strides, results.dtype, results.tobytes()


def warm_up(operation, *args):
    for _ in range(CALLS):
        operation(*args)


def assert_planned_alike(operation, first, second):
    """The plan is made with the first arguments, and used for the second."""
    warm_up(operation, *first)
    with counting_plans() as run, guarded_results():
        found = operation(*second)
    assert run.call_count == 1
    with without_plans():
        assert bits(found) == bits(operation(*second))


@given(generators, dtypes, windows(), batch_sizes, layouts, layouts)
def test_convolution_of_any_views(rng, dtype, drawn, N, x_layout, w_layout):
    window, H, W = drawn

    def draw():
        x, w = normal(rng, (2, H, W, N), dtype, x_layout), normal(rng, (*window.size, 2, 3), dtype, w_layout)
        dy = normal(rng, (3, *window.output_size(H, W), N), dtype, x_layout)
        return (x, w, normal(rng, [3], dtype), window), (x, dy, w, window, 0.5), (dy, w, x.shape, window)

    operations = ops.conv, ops.conv_backward_weights, ops.conv_backward_input
    for operation, first, second in zip(operations, draw(), draw(), strict=True):
        assert_planned_alike(operation, first, second)


@given(generators, dtypes, batch_sizes, batch_sizes, layouts, layouts)
def test_products_of_any_views_and_of_an_array_with_itself(rng, dtype, size, N, x_layout, w_layout):
    def draw():
        return normal(rng, (size, N), dtype, x_layout), normal(rng, (N, size), dtype, w_layout), None

    assert_planned_alike(ops.dense, draw(), draw())
    x, same = draw()[0], draw()[0]
    assert_planned_alike(ops.dense_backward_weights, (x, draw()[0]), (same, same))


@given(generators, dtypes, shapes, layouts)
def test_a_call_with_aliased_arguments_does_not_spoil_the_plan_for_separate_ones(rng, dtype, shape, layout):
    a, b = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    for first, second in [(a, a), (a, a[::-1]), (a, b), (a, b[::-1]), (b, b)]:
        for _ in range(CALLS + 1):
            np.testing.assert_array_equal(ops.subtract(first, second), first - second)


@pytest.mark.parametrize("case", back_ends.CASES)
def test_every_operation_gives_the_same_bits_for_other_values(case):
    def results(seed):
        draw = back_ends.Draw(np.float32)
        draw.rng = np.random.default_rng(seed)
        return [bits(result) for result in case(draw)]

    for _ in range(CALLS):
        results(seed=0)
    with counting_plans() as run:
        found = results(seed=1)
    with without_plans():
        assert run.called and found == results(seed=1)


def test_arguments_that_break_a_rule_are_still_refused():
    x, target = np.ones((3, 4)), np.ones((3, 4))
    warm_up(ops.assign, target, x)
    with pytest.raises(ValueError, match="must have the shape"):
        ops.assign(target[:2], x)
    with pytest.raises(TypeError, match="it is int64"):
        ops.assign(target, x.view(np.int64))
    target.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ops.assign(target, x)


def test_settings_that_are_equal_but_not_the_same_have_plans_of_their_own():
    x = np.ones(3)
    warm_up(ops.scale, x, 0.0)
    assert np.signbit(ops.scale(x, -0.0)).all()
    warm_up(ops.activate, x, "leaky_relu", 1)
    with pytest.raises(ValueError, match="alpha"):
        ops.activate(x, "leaky_relu", True)


def test_values_that_numpy_copies_are_read_at_every_call():
    misaligned = np.zeros(25, np.uint8)[1:].view(np.float64)
    warm_up(ops.copy, np.zeros(3))
    for i in range(2 * CALLS):
        misaligned[:] = i
        assert ops.copy(misaligned).tolist() == [i] * 3
        assert ops.scale(np.array(i, float), 2) == ops.scale(np.float64(i), 2) == 2 * i


def test_a_patch_of_the_python_around_a_kernel_takes_effect_at_every_call(monkeypatch):
    x, w, product, calls = np.ones((20, 20)), np.ones((20, 20)), cpu_dense._product, []
    warm_up(ops.dense, x, w)
    monkeypatch.setattr(cpu_dense, "_product", lambda *args: calls.append(1) or product(*args))
    for _ in range(2 * CALLS):
        ops.dense(x, w)
    assert len(calls) == 2 * CALLS


def test_a_module_that_a_plan_passes_through_can_be_sent_to_another_process():
    warm_up(ops.dense, np.ones((20, 20)), np.ones((20, 20)))
    assert pickle.loads(pickle.dumps(cpu_dense)) is cpu_dense


def test_a_patched_definition_a_debugger_and_the_numpy_device_come_before_a_plan(monkeypatch):
    x = np.ones(3)
    warm_up(ops.activate, x, "tanh_opt")
    before = ops.activate(x, "tanh_opt")
    with counting_plans() as run:
        with ops.using("numpy"):
            ops.activate(x, "tanh_opt")
        with mock.patch.object(sys, "gettrace", lambda: lambda: None):
            ops.activate(x, "tanh_opt")
        monkeypatch.setattr(ops.activation, "A", 2 * ops.activation.A)
        np.testing.assert_allclose(ops.activate(x, "tanh_opt"), 2 * before)
    assert not run.called


def test_a_recording_gets_the_launches_of_an_operation_that_has_a_plan():
    target, x = np.zeros(3), np.ones(3)
    warm_up(ops.assign, target, x)
    recording = mock.Mock()
    token = current_recording.set(recording)
    ops.assign(target, x)
    current_recording.reset(token)
    assert recording.note.call_count == 1


def test_threads_share_plans():
    def products(seed):
        rng = np.random.default_rng(seed)
        with ops.using("cpu"):
            return [bits(ops.dense(normal(rng, (90, 200)), normal(rng, (70, 90)))) for _ in range(3 * CALLS)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(products, range(4)))
    with without_plans():
        assert found == [products(seed) for seed in range(4)]


def test_the_number_of_plans_is_bounded(monkeypatch):
    monkeypatch.setattr(plans, "MAX_OUTLINES", 4)
    for size in range(1, 20):
        warm_up(ops.copy, np.ones(size))
    sizes = [len(table) for each in plans._planners for table in (each.plans, each._drafts, each._calls)]
    assert 0 < max(sizes) <= 4


def test_a_plan_keeps_no_argument_alive_and_overwrites_no_result():
    x = np.ones(3000)
    references = sys.getrefcount(x)
    results = [ops.copy(x) for _ in range(2 * CALLS)]
    assert sys.getrefcount(x) == references
    assert len({memory.address(result) for result in results}) == len(results)


def test_the_toolbox_steps_give_the_same_bits_and_notice_an_edit(monkeypatch):
    x, y = np.random.default_rng(0).random((14, 14, 9)), np.arange(9) % 3

    def after_steps(net):
        for _ in range(CALLS + 2):
            net = dl.cnnapplygrads(dl.cnnbp(dl.cnnff(net, x), y))
        return bits([parameter.get() for parameter in net.parameters()])

    net = dl.cnnsetup("3c3-2s-4c3-2m", x, y, seed=0)
    with counting_plans() as run:
        found = after_steps(net)
    with without_plans():
        assert run.called and found == after_steps(net)
    monkeypatch.setattr(sys.modules["deeplearn.toolbox.cnn.cnnff"], "sigm", np.zeros_like)
    assert not dl.cnnff(net, x).o.any()


def test_a_program_runs_its_launches_as_often_as_it_is_told():
    w, dw, rate, recording = np.zeros(10**5), np.ones(10**5), np.ones(1), mock.Mock()
    token = current_recording.set(recording)
    ops.update([ops.Slot(w, dw)], ops.Rule("sgd"), rate)
    current_recording.reset(token)
    launch = recording.note.call_args.args[0]
    Program([]).run(3)
    Program([launch, launch]).run(50)
    assert (w == -101).all()
