import numpy as np
import pytest

import deeplearn as dl


@pytest.fixture
def draw(tmp_path):
    return lambda *args, **options: dl.plot.scatter(*args, **options, file=tmp_path / "scatter.png")


def test_a_region_has_the_colour_of_its_class(draw):
    x, labels = np.array([[0, 9], [1, 9], [0, 0], [1, 0]]), ["top", "top", "$low_", "$low_"]
    figure = draw(x, labels, dl.nnrbf(x, labels, 1))
    axes = figure.axes[0]
    regions = axes.images[0].get_array()
    for dots, region in zip(axes.collections, (regions[0, 0], regions[-1, 0]), strict=True):
        np.testing.assert_allclose(region, 0.78 + 0.22 * dots.get_facecolor()[0, :3])
    assert axes.images[0].origin == "lower"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$low_", "top"]


def test_soft_outputs_and_single_units_get_a_panel_each(draw):
    x, labels = dl.datasets.fruit(30)
    p = dl.nnrbf(x, labels, 2, seed=0)

    def titles(figure):
        return [axes.get_title() for axes in figure.axes if axes.images]

    assert titles(draw(x, labels, p, outputs=True)) == ["apple", "banana", "stone"]
    assert titles(draw(x, labels, p[0], outputs=[4])) == ["Output 4"]
    assert len(titles(draw(x, labels, p[0]))) == 6
    with pytest.raises(ValueError, match="outputs 0 to 2"):
        draw(x, labels, p, outputs=3)
    with pytest.raises(ValueError, match="two features"):
        draw(np.c_[x, x], labels)
