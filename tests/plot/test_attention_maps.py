import numpy as np
import pytest

import deeplearn as dl

WEIGHTS = np.random.default_rng(0).dirichlet(np.ones(7), size=(3, 7))  # (heads, queries, keys)


def test_each_head_is_drawn_against_its_tokens_without_the_padding(tmp_path):
    figure = dl.plot.attention(WEIGHTS * (np.arange(7) < 3), "a $\n", ["$x_$", " to", "z"], file=tmp_path / "a.png")
    for panel, head in zip(figure.axes, WEIGHTS, strict=False):
        np.testing.assert_array_equal(panel.images[0].get_array(), head[:4, :3])
        assert [label.get_text() for label in panel.get_yticklabels()] == ["a", "␣", "$", "\\n"]
        assert [label.get_text() for label in panel.get_xticklabels()] == ["$x_$", "␣to", "z"]


@pytest.mark.parametrize(
    ("weights", "query", "expected"),
    [
        (WEIGHTS[0], None, WEIGHTS[0, 0, 1:]),
        (WEIGHTS[0], 4, WEIGHTS[0, 4, 1:]),
        (WEIGHTS[0, 1:, 1:], None, WEIGHTS[0, 1:, 1:].mean(axis=0)),
    ],
)
def test_weights_lie_on_their_patches_with_or_without_a_class_token(weights, query, expected, tmp_path):
    figure = dl.plot.attention(weights, image=np.eye(8, 12), query=query, file=tmp_path / "a.png")
    np.testing.assert_allclose(figure.axes[0].images[1].get_array(), expected.reshape(2, 3))


@pytest.mark.parametrize(
    ("weights", "options", "words"),
    [
        (WEIGHTS[None], {}, r"by_head\[\"weights\"\]\[0\]"),
        (WEIGHTS - 1, {}, "never negative"),
        (WEIGHTS, {"tokens": "the cat sat"}, "words as a list"),
        (WEIGHTS[:, :3], {"tokens": "abc"}, "source_tokens"),
        (WEIGHTS, {"image": np.eye(8)}, "no grid of square patches"),
        (WEIGHTS, {"tokens": ["the", "cat"]}, "not padding"),
        (WEIGHTS, {"query": 1}, "image="),
    ],
)
def test_what_cannot_be_drawn_is_refused(weights, options, words):
    with pytest.raises(ValueError, match=words):
        dl.plot.attention(weights, **options)
