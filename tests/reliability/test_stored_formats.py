"""The files in stored/ are never made again: each must always load, and answer as it did when it was saved."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.classifiers.pipeline import Step
from deeplearn.exchange import stored
from deeplearn.inspection.layer_cases import LAYER_CASES
from deeplearn.io import store
from tests.reliability.kinds import KINDS, STORED, answer_file, stored_file


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.npz")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_stored_file_answers_as_it_did(file):
    _, answer = KINDS[file.stem]
    np.testing.assert_allclose(np.ravel(answer(dl.load(file))), np.loadtxt(answer_file(file)), rtol=1e-4, atol=1e-5)


def test_the_present_format_has_a_file_with_each_kind_of_object_and_step():
    trees = [store.read(stored_file(name)) for name in KINDS]
    assert {tree["kind"] for tree in trees} == set(stored.KINDS)
    assert {step["type"] for tree in trees for step in tree.get("steps", [])} >= {
        name for name, kind in Step.kinds.items() if kind.__module__.startswith("deeplearn")
    }


def test_every_layer_in_a_stored_file_still_has_a_row_of_test_cases():
    """A newer layer needs no file here: tests/layers/test_every_layer.py stores and loads each row."""
    trees = [store.read(stored_file(name)) for name in KINDS]
    found = {layer["type"] for tree in trees if tree["kind"] == "network" for layer in tree["layers"]}
    assert len(found) >= 34 and found <= {case.kind.__name__ for case in LAYER_CASES}
