"""Reading the recordings of the original toolbox, and other helpers of these tests."""

from pathlib import Path

import numpy as np

import deeplearn as dl
from deeplearn.exchange import mat

FOLDER = Path(__file__).parent / "recordings"


def recording(name):
    """Every variable as plain dicts, lists and arrays."""
    return {key: mat._from_matlab(value, 0) for key, value in mat._read(FOLDER / f"{name}.mat").items()}


def network(name, variable="net0", **options):
    return dl.load_mat(FOLDER / f"{name}.mat", variable, **{"transposed": False, "dtype": np.float64} | options)


def assert_same(ours, theirs, name=""):
    """To 1e-9, apart from MATLAB's axes of length 1."""
    np.testing.assert_allclose(
        np.squeeze(ours),
        np.squeeze(theirs).astype(float),
        rtol=0,
        atol=1e-9,
        equal_nan=False,
        err_msg=name,
        strict=True,
    )


def assert_fields(ours, struct, names):
    for name in names.split():
        assert_same(getattr(ours, name), struct[name], name)


def replaced(module, old, new, name):
    """The function `name` of a student's copy of a module, with one piece of its text changed."""
    source = Path(module.__file__).read_text()
    assert source.count(old) == 1
    variables = {"__name__": "mine"}
    exec(source.replace(old, new), variables)
    return variables[name]


def arrays_of(net):
    found = []
    net.mapped(found.append)
    return found


def assert_replayed(train):
    train()
    assert dl.replay_status() == "The steps were replayed."
