"""Prints, as JSON, each text that the GPU's twins would compile, with the sizes of its kernels' arguments.

No GPU is needed: a dummy takes CuPy's place, each twin is called, and the plain definition gives the result.
That spoils the process for other work, so test_compiling.py starts this file as a program of its own.
"""

import importlib
import inspect
import json
import sys
from types import SimpleNamespace

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.inspection import back_ends
from deeplearn.ops import dispatch
from deeplearn.ops.gpu.driver import KernelCall

functions = [None]  # a kernel's address is its place here
launched = {}


class DummyArray(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


class DummyModule:
    def __init__(self, code, options):
        self.code = code

    def get_function(self, name):
        functions.append((self.code, name))
        return SimpleNamespace(kernel=SimpleNamespace(ptr=len(functions) - 1))


def note_launch(call):
    code, name = functions[call.function]
    launched.setdefault(code, {})[name] = [value.nbytes for value in call.values]


def as_dummy(value):
    if isinstance(value, np.ndarray | np.floating):
        return np.asarray(value).view(DummyArray)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return value._make(map(as_dummy, value))
    return type(value)(map(as_dummy, value)) if isinstance(value, tuple | list) else value


def twin_then_plain(module, name, back_end, find_twin=dispatch._twin):
    twin = find_twin(module, name, "gpu")
    plain = inspect.unwrap(getattr(importlib.import_module(module), name))

    def run(*arguments):
        twin(*as_dummy(arguments))
        return plain(*arguments)

    return twin and run


def run_every_operation():
    with dl.ops.using("numpy"):
        for dtype in (np.float32, np.float64):
            for case in back_ends.CASES:
                list(case(back_ends.Draw(dtype)))
        dl.ops.moments(np.zeros((1, 100_000), np.float32))  # so long a sum takes a second kernel


def take_a_step_of_course_networks():
    """Their sizes choose other tiles and packs than the small cases do."""
    images, labels = np.zeros((128, 28, 28), np.uint8), np.arange(128) % 10
    options = {"seed": 0, "verbose": False, "device": "numpy"}

    x, y = images[:50].T, labels[:50]
    dl.cnntrain(dl.cnnsetup("6c-2s-12c-2s", x, y, seed=0), x, y, **options)
    dl.nntrain(dl.nnsetup([784, 100, 10], seed=0), images[:100].reshape(100, -1), labels[:100], **options)

    head = [L.FullyConnected(10), L.Softmax(), L.Classification()]
    stem = [L.ImageInput((28, 28, 1)), L.Conv2d(7, 32, stride=2, padding="same"), L.BatchNorm(), L.ReLU()]
    residual = [*stem, L.MaxPool2d(3, stride=2), L.ResidualBlock(64, stride=2), L.GlobalAveragePool2d(), *head]
    dl.train(dl.Network(residual, seed=0), images, labels, epochs=1, **options)

    recurrent = [L.SequenceInput(12), L.BiLSTM(100), L.GRU(200, output="last"), *head]
    dl.train(dl.Network(recurrent, seed=0), [np.ones((4, 12))] * 27, labels[:27], solver="adam", epochs=1, **options)


if __name__ == "__main__":
    sys.modules["cupy"] = SimpleNamespace(empty=DummyArray, RawModule=DummyModule)
    KernelCall.launch = note_launch
    dispatch._twin = twin_then_plain
    run_every_operation()
    take_a_step_of_course_networks()
    print(json.dumps(launched))
