import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.detection import pyramid, scan

ENDING = [L.FullyConnected(3), L.Softmax(), L.Classification()]


def network(size, *layers, dtype=np.float32):
    return dl.Network([L.ImageInput(size, mean=0.4, std=0.3), *layers, *ENDING], seed=0, dtype=dtype)


def picture(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def one_by_one(predict, image, size, step):
    rows, columns = (range(0, image.shape[axis] - size[axis] + 1, step) for axis in (0, 1))
    windows = np.array([image[i : i + size[0], j : j + size[1]] for i in rows for j in columns])
    return predict(windows).reshape(len(rows), len(columns), -1)


sliding_layers = st.one_of(
    st.builds(L.Conv2d, st.sampled_from([1, 2, (3, 2)]), st.just(2), stride=st.integers(1, 2)),
    st.builds(L.Conv2d, st.just(2), st.just(2), dilation=st.just(2)),
    st.builds(L.MaxPool2d, st.integers(2, 3), stride=st.integers(1, 3)),
    st.builds(L.AveragePool2d, st.just(2), stride=st.just(2)),
    st.sampled_from([L.Tanh(), L.BatchNorm(), L.Dropout(0.5)]),
)


@settings(max_examples=20)
@given(
    st.lists(sliding_layers, max_size=2),
    st.sampled_from([[], [L.GlobalAveragePool2d()], [L.FullyConnected(4), L.Tanh()]]),
    st.integers(1, 6),
    st.tuples(st.integers(0, 14), st.integers(0, 14), st.sampled_from([1, 3])),
)
def test_scan_gives_the_scores_of_classifying_each_window(device, layers, top, step, more):
    net, image = network((11, 13, more[2]), *layers, *top), picture(11 + more[0], 13 + more[1], more[2])
    expected = one_by_one(lambda x: net.predict(x, device="numpy"), image, (11, 13), step)
    np.testing.assert_allclose(scan(net, image, step=step, device=device).scores, expected, atol=1e-5)


@pytest.mark.parametrize("step", [1, 3, 4])
def test_several_scales_score_as_each_does_alone(device, step):
    net, image = network((9, 7, 3), L.Conv2d(3, 2, stride=2), L.BatchNorm(), L.ReLU()), picture(40, 33, 3)
    scales = [0.5, 4, 1, 0.1, 0.3]
    levels = scan(net, image, scales=scales, step=step, margin=1, device=device).levels
    assert [level.scale for level in levels] == [0.5, 4, 1, 0.3]
    for level in levels:
        alone = scan(net, image, scales=level.scale, step=step, margin=1, device=device).scores
        np.testing.assert_allclose(level.scores, alone, atol=1e-5)
    expected = one_by_one(net.predict, image, (9, 7), step)
    np.testing.assert_allclose(scan(net, image, step=step, device=device).scores, expected, atol=1e-5)


def test_tiles_leave_no_seams():
    net, image = network((6, 6, 1), L.Conv2d(3, 2), L.MaxPool2d(2, stride=2), dtype=np.float64), picture(30, 1100) / 255
    np.testing.assert_allclose(scan(net, image, step=1).scores, one_by_one(net.predict, image, (6, 6), 1), atol=1e-12)


@pytest.mark.parametrize("layers", ["3c-2s-4c-2m", "2c3"])
def test_a_toolbox_cnn_is_scanned_as_cnnff_would(layers):
    x, image = np.zeros((20, 24, 3)), picture(33, 30)
    cnn = dl.cnnsetup(layers, x, np.eye(3), seed=0)
    expected = one_by_one(lambda x: dl.cnnff(cnn, np.moveaxis(x, 0, -1)).o.T, image, (20, 24), 2)
    np.testing.assert_allclose(scan(cnn, image).scores, expected, atol=1e-5)


@pytest.mark.parametrize("layer", [L.Conv2d(3, 2, padding="same"), L.ResidualBlock(2), L.GroupNorm(1)])
def test_a_network_whose_windows_cannot_share_is_still_right(layer):
    net, image = network((6, 6, 1), layer), picture(11, 12)
    with pytest.warns(UserWarning, match="one by one"):
        scores = scan(net, image).scores
    np.testing.assert_allclose(scores, one_by_one(net.predict, image, (6, 6), 2), atol=1e-5)


@pytest.fixture(scope="module")
def square_finder():
    """Its class "square" likes a window of 8x8 that is white within a black rim of one pixel."""
    ending = [L.FullyConnected(2), L.Softmax(), L.Classification(classes=["nothing", "square"])]
    net = dl.Network([L.ImageInput((8, 8), normalization="none"), *ending])
    net[1].weights, net[1].bias = [np.zeros(64), np.pad(np.ones((6, 6)), 1, constant_values=-1).ravel()], [28, 0]
    return net


def test_the_pyramid_finds_each_size_at_its_place(square_finder):
    image = np.zeros((60, 80))
    image[11:17, 5:11] = image[32:44, 52:64] = 1
    result = scan(square_finder, image, scales=pyramid(1, 0.05, ratio=0.5), step=1, margin=1)
    boxes, _, labels = result.detections(background="nothing").in_reading_order()
    assert boxes.tolist() == [[4, 10, 8, 8], [50, 30, 16, 16]] and labels.tolist() == ["square"] * 2
    heat = result.heat_map("square")
    assert heat.shape == image.shape and min(heat[13:15, 7:9].max(), heat[37:39, 57:59].max()) > 0.5 > heat[50, 10]
    assert len(dl.plot.heat_map(image, heat).axes) == 3


def test_an_image_smaller_than_the_window_gives_nothing(square_finder):
    result = scan(square_finder, np.zeros((5, 50)))
    assert result.scores.size == 0 and result.detections().boxes.shape == (0, 4) and not result.heat_map().any()


def test_a_file_its_bytes_and_its_floats_scan_alike(tmp_path):
    net, image = network((6, 6, 1), L.Conv2d(3, 2)), picture(12, 14, 3)
    Image.fromarray(image).save(tmp_path / "a.png")
    for same in tmp_path / "a.png", image / 255, np.dstack([image, np.full((12, 14), 255, np.uint8)]):
        np.testing.assert_allclose(scan(net, same).scores, scan(net, image).scores, atol=0.01)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((2, 20, 20)), {}, "one image"),
        (np.full((20, 20), np.nan), {}, "finite"),
        (np.zeros((20, 20)), {"step": 0}, "step"),
        (np.zeros((20, 20)), {"scales": [1, -1]}, "scale"),
        (np.zeros((20, 20)), {"scales": 1e4}, "limit"),
    ],
)
def test_bad_input_is_refused(square_finder, image, options, message):
    with pytest.raises(ValueError, match=message):
        scan(square_finder, image, **options)
