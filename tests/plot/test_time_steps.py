import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plot.png"


def test_gates_leave_out_the_padding_and_keep_text_as_text(file):
    net = dl.Network([L.SequenceInput(dl.Vocabulary("$\\a_")), L.GRU(5)], seed=0)
    by_step = net.trace(["aaaaaaaaa", "$\\a_$"])["gru1"].by_step
    figure = dl.plot.gates(by_step, 1, text="$\\a_$", file=file)
    panels = {axes.get_ylabel(): axes for axes in figure.axes if axes.images}
    assert list(panels) == ["reset", "update", "candidate", "hidden"]
    np.testing.assert_array_equal(panels["update"].images[0].get_array(), by_step["update"][1, :5].T)
    with pytest.raises(ValueError, match="Did you mean 'update'"):
        dl.plot.gates(by_step, show="updat", file=file)


def test_a_forecast_starts_after_the_past_and_gives_its_error(file):
    figure = dl.plot.forecast(np.arange(10), {"_$mine$": [13, 8]}, true=[10, 11], file=file)
    assert figure.axes[0].lines[1].get_xdata().tolist() == [10, 11]
    assert figure.legends[0].get_texts()[1].get_text() == "_$mine$, RMSE 3"


def test_gradient_flow_averages_over_the_sequences_that_reach_a_step(file):
    figure = dl.plot.gradient_flow([[[3, 4], [0, 2]], [[0, 1], [0, 0]]], file=file)
    assert figure.axes[0].lines[0].get_ydata().tolist() == [3, 2]


def test_a_sequence_has_a_panel_for_each_named_feature_and_row_of_labels(file):
    figure = dl.plot.sequence(np.eye(3, 2), {"true": list("aba")}, names=["heat", "light"], file=file)
    assert [axes.get_ylabel() for axes in figure.axes] == ["heat", "light", "true"]
    assert figure.axes[2].lines[0].get_ydata().tolist() == [0, 1, 0]


def test_both_transforms_are_drawn_in_decibels(file):
    tone = np.sin(np.arange(500))
    assert dl.plot.spectrogram(*dl.spectrogram(tone), file=file).axes[0].get_yscale() == "linear"
    axes = dl.plot.spectrogram(*dl.cwt(tone), file=file).axes[0]
    assert axes.get_yscale() == "log" and abs(np.median(axes.collections[0].get_array().data.max(axis=0))) < 0.5
