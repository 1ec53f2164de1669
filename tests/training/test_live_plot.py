import numpy as np
import pytest
from PIL import Image

import deeplearn as dl
from deeplearn.training.steps import Stepper
from tests.training.trainers import QUIET, deepnet, detector, layer_network, nntrain

PLOTTING = [layer_network, nntrain, deepnet, detector]


@pytest.mark.parametrize("trainer", PLOTTING)
def test_a_file_name_gets_the_picture(trainer, tmp_path):
    trainer(plot=tmp_path / "progress.png", **QUIET)()
    pixels = np.asarray(Image.open(tmp_path / "progress.png").convert("RGB"), int)
    assert np.sum(pixels[..., 2] - pixels[..., 0] > 50) > 200  # the blue of the training curve


@pytest.mark.parametrize("trainer", PLOTTING)
def test_a_plot_that_cannot_be_made_is_refused_before_training(trainer, tmp_path, monkeypatch):
    monkeypatch.delattr(Stepper, "take_steps")
    with pytest.raises(FileNotFoundError, match="no folder"):
        trainer(plot=str(tmp_path / "missing" / "progress.png"), **QUIET)()
    for wrong in ("none", "training-progress", "progress.txt", 2, [True]):
        with pytest.raises(ValueError, match="plot must be True"):
            trainer(plot=wrong, **QUIET)()


def test_a_run_that_diverges_leaves_its_picture(tmp_path):
    with pytest.raises(dl.Diverged):
        layer_network(1e7, plot=tmp_path / "progress.svg", **QUIET)()
    assert "<svg" in (tmp_path / "progress.svg").read_text()
