from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import Twice, classifier, convnet, pictures, same_arrays, train

X, LABELS = pictures()


@pytest.fixture(scope="module")
def trained():
    return train(convnet(L.Dropout(0.1), L.ResidualBlock(4, name="block")), X, LABELS, epochs=25)


def test_a_prediction_does_not_depend_on_its_batch_or_its_device(trained, device):
    whole = trained.predict(X, device="numpy")
    np.testing.assert_allclose(trained.predict(X, batch_size=5, device=device), whole, atol=1e-5)
    np.testing.assert_allclose(np.concatenate([trained.predict(x, device=device) for x in X]), whole, atol=1e-5)
    assert (trained.classify(X, device=device) == LABELS).all()


def test_bytes_views_and_lists_predict_alike(trained):
    pixels = (X * 255).astype(np.uint8)
    wanted = trained.predict(pixels / 255)
    for x in (pixels, np.asfortranarray(pixels), pixels[::-1].copy()[::-1], (pixels / 255).tolist(), list(pixels)):
        np.testing.assert_allclose(trained.predict(x), wanted, atol=1e-5)


def test_a_grey_image_needs_no_channel_axis():
    net, x = classifier(size=(6, 5)), X[..., :1]
    np.testing.assert_array_equal(net.predict(x[..., 0]), net.predict(x))
    np.testing.assert_array_equal(net.predict(x[0, :, :, 0]), net.predict(x[:1]))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.moveaxis(X, -1, 1), r"channels come first: pass np.moveaxis\(x, 1, -1\)"),
        (np.moveaxis(X[0], -1, 0), r"np.moveaxis\(x, 0, -1\)"),
        (np.moveaxis(X, 0, -1), "samples come last"),
        (X.reshape(24, -1), r"x.reshape\(-1, 6, 5, 2\)"),
        (X[:, :4], r"must have the shape \(N, 6, 5, 2\)"),
        (X[:0], "empty"),
        (X * 255, "Divide by 255"),
        (np.where(X > 0.99, np.nan, X), "finite"),
    ],
    ids=range(8),
)
def test_misread_data_is_refused(trained, x, message):
    with pytest.raises(ValueError, match=message):
        trained.predict(x)


def test_classifying_with_an_untrained_network_warns():
    with pytest.warns(UserWarning, match="net = dl.train"):
        classifier().classify(X)


def test_activations_are_those_of_the_trace_inside_blocks_too(trained):
    trace = trained.trace(X)
    for name in ("in", "norm", "relu", "block", "block/norm1", "block/add", "softmax1", "out"):
        np.testing.assert_allclose(trained.activations(X, name), trace[name].y, atol=1e-4, err_msg=name)
    assert trained.activations(X, "norm").min() < 0
    np.testing.assert_array_equal(trained.activations(X, 1, rows=True), trained.activations(X, "conv").reshape(24, -1))


def test_a_trace_holds_the_chain_rule_and_changes_nothing(trained):
    before = trained.copy()
    trace = trained.trace(X, LABELS)
    np.testing.assert_array_equal(trace["conv"].dy, trace["norm"].dx)
    np.testing.assert_allclose(trace["block"].dx, trace["block/conv1"].dx + trace["block/add"].dx[1], atol=1e-7)
    np.testing.assert_array_equal(trace["block"].dy, trace["block/relu2"].dy)
    np.testing.assert_allclose(trace["fc"].dy, (trace["out"].y - (LABELS[:, None] == trained.classes)) / 24, atol=1e-6)
    assert same_arrays(trained, before)


def test_a_shared_layer_has_a_record_for_each_call_and_the_sum_of_their_gradients():
    trace = classifier(Twice(L.Conv2d(1, 2), name="twice")).trace(X, np.arange(24) % 3)
    first, second = trace["twice/inner"], trace["twice/inner#2"]
    np.testing.assert_array_equal(first.y, second.x)
    total = first.gradients["weights"] + second.gradients["weights"]
    np.testing.assert_allclose(trace.gradients["twice/inner"]["weights"], total)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net["conv"].weights.__imul__(-1),
        lambda net: net["block/norm1"].variance.__imul__(9),
        lambda net: net["in"].std.fill(3),
        lambda net: setattr(net["fc"], "weights", np.eye(3, 24)),
        lambda net: setattr(net["norm"], "epsilon", 1),
        lambda net: setattr(net["conv"], "padding", [2, 0, 2, 0]),
        lambda net: setattr(net["block"], "relu1", L.Tanh()),
    ],
)
def test_repeated_predictions_follow_every_change_to_the_network(trained, change):
    net = trained.copy()
    before = [net.predict(X[0]) for _ in range(4)][-1]
    change(net)
    for _ in range(4):
        np.testing.assert_allclose(net.predict(X[0]), net.predict(X[0], device="numpy"), atol=1e-5)
    assert not np.allclose(net.predict(X[0]), before)


def test_a_setting_that_no_longer_suits_the_weights_is_refused():
    net = dl.Network([L.ImageInput((6, 5, 2)), L.FullyConnected(3)])
    net.predict(X)
    net[1].units = 6
    with pytest.raises(ValueError, match=r"weights of shape \(3, 60\)"):
        net.predict(X)


def test_an_untrained_network_is_traced_with_the_labels_that_it_will_be_trained_on():
    assert convnet().trace(X, LABELS).loss == convnet().trace(X, np.arange(24) % 3).loss


def test_threads_can_share_a_network(trained):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(trained.predict, [*X] * 4))
    np.testing.assert_allclose(np.concatenate(results), np.tile(trained.predict(X), (4, 1)), atol=1e-5)


def test_a_file_is_classified_with_the_preparation_of_training(tmp_path):
    x, labels = pictures(size=(6, 12, 3))
    for number, (picture, label) in enumerate(zip((x * 255).astype(np.uint8), labels, strict=True)):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / "data" / label / f"{number}.png")
    folder = dl.ImageFolder(tmp_path / "data", fit="crop")
    net = train(convnet(size=(6, 6, 3)), folder, validation=folder, augment=dl.Augmenter(reflect_x=True), epochs=6)
    dl.save(net, tmp_path / "net.npz")
    net = dl.load(tmp_path / "net.npz")
    cropped = np.asarray(Image.open(folder.files[0]))[:, 3:9]
    np.testing.assert_allclose(net.predict(str(folder.files[0])), net.predict(cropped), atol=1e-6)
    assert (net.classify(folder) == folder.labels).mean() == pytest.approx(net.history.validation_accuracy[-1])


def test_pixels_divided_by_255_twice_are_refused_but_dark_pictures_are_not():
    x, labels = pictures()
    net = train(classifier(), x, labels)
    with pytest.raises(ValueError, match="divided by 255 twice"):
        net.predict(x / 255)
    for dark in (0 * x, x / 50, np.uint8(5 * x)):
        assert net.predict(dark).shape == (24, 3)


def test_a_network_of_numbered_classes_works_with_folders_named_by_those_numbers(tmp_path):
    x, labels = pictures(size=(6, 5, 3), classes=[2, 10, 1])
    for number, (picture, label) in enumerate(zip(x, labels, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(np.uint8(255 * picture)).save(tmp_path / str(label) / f"{number}.png")
    folder = dl.ImageFolder(tmp_path)
    net = train(classifier(size=(6, 5, 3)), x, labels, epochs=20)
    assert (net.classify(folder) == folder.labels).all()
    further = train(net, folder, validation=folder)
    assert further.history.validation_accuracy[-1] == 1 and (further.classify(x) == labels).all()
