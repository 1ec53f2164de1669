import numpy as np
import pytest
from hypothesis import given

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops
from deeplearn.detection import (
    GroundTruth,
    evaluate,
    overlap,
    propose_regions,
    read_boxes,
    targets,
    train_fast_rcnn,
    train_faster_rcnn,
    train_rcnn,
)
from deeplearn.detection.learner import warp_boxes
from tests.ops.support import assert_gradient, generators

TRAINERS = [train_rcnn, train_fast_rcnn, train_faster_rcnn]
QUICK = {"seed": 0, "verbose": False, "regions": 60, "sampled": 16}


def shapes(count, seed):
    """Images of different sizes, each with a red tall block, a green wide one, both or neither."""
    rng, scenes = np.random.default_rng(seed), []
    for k in range(count):
        image, boxes, labels = rng.integers(0, 60, (48 + k % 3, 80 + k % 5, 3), np.uint8), [], []
        for channel, (label, w, h) in enumerate([("tall", 14, 26), ("wide", 28, 16)]):
            if k >> channel & 1 == 0:
                x, y = 40 * channel + rng.integers(40 - w), rng.integers(48 - h)
                image[y : y + h, x : x + w, channel] = 255
                boxes.append([x, y, w, h])
                labels.append(label)
        scenes.append((image, boxes, labels))
    return GroundTruth(*zip(*scenes, strict=True))


def tiny_network(**options):
    layers = [L.Conv2d(4, 8, stride=4), L.ReLU(), L.Conv2d(3, 16, padding=1), L.BatchNorm(), L.ReLU(name="map")]
    ending = [L.FullyConnected(2), L.Softmax(), L.Classification()]
    return dl.Network([L.ImageInput((16, 16, 3), mean=0.2, std=0.2), *layers, *ending], seed=0, **options)


@pytest.fixture(scope="module", params=TRAINERS)
def detector(request):
    return request.param(shapes(24, seed=0), tiny_network(), epochs=12, learn_rate=0.003, **QUICK)


def test_each_kind_learns_to_find_and_name_objects(detector):
    assert evaluate(detector, shapes(16, seed=1)).mean_average_precision > 0.9


@pytest.mark.parametrize("size", [(50, 70), (1, 1), (3, 200)])
def test_an_image_without_objects_gives_empty_arrays(detector, size):
    boxes, scores, labels = detector.detect(np.full(size, 30, np.uint8))
    assert (boxes.shape, scores.shape, labels.shape) == ((0, 4), (0,), (0,))


def test_proposals_and_their_scores_can_be_inspected(detector):
    image, true, _ = shapes(1, seed=2)[0]
    boxes, scores = detector.propose(image)
    regions = detector.classify_regions(image)
    assert len(boxes) == len(scores) <= 60 and (overlap(true, boxes).max(axis=1) > 0.5).all()
    np.testing.assert_array_equal(regions.boxes, boxes)
    np.testing.assert_allclose(regions.scores.sum(axis=1), 1, atol=1e-5)
    assert detector.classify_regions(image, true).scores.argmax(axis=1).tolist() == [1, 2]


def test_box_regression_corrects_a_box(detector):
    image, true, _ = shapes(1, seed=2)[0]
    off = true + np.array([2, 2, 1, 1])
    assert overlap(detector.classify_regions(image, off).refined, true).trace() > overlap(off, true).trace()


def test_loading_restores_the_detections(detector, tmp_path):
    dl.save(detector, tmp_path / "d.npz")
    loaded, image = dl.load(tmp_path / "d.npz"), shapes(1, seed=2).images[0]
    assert type(loaded) is type(detector) and loaded.history == detector.history
    for found, expected in zip(loaded.detect(image), detector.detect(image), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_back_end_takes_the_same_steps(trainer, device):
    net, image = tiny_network(dtype=np.float64), shapes(1, seed=2).images[0]
    plain, fast = (trainer(shapes(4, seed=0), net, epochs=1, device=d, **QUICK) for d in ("numpy", device))
    np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-6)
    scores = plain.classify_regions(image, device="numpy").scores
    np.testing.assert_allclose(fast.classify_regions(image, device=device).scores, scores, atol=1e-6)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_whole_step_has_the_gradient_of_finite_differences(trainer, monkeypatch):
    """The proposals are held still, since no gradient flows through a box. At a rate of 1, the first step is dw."""
    monkeypatch.setattr(
        dl.detection.FasterRCNN, "decode_proposals", lambda self, anchors, y, size: (anchors[::9], None)
    )
    options = QUICK | {"epochs": 1, "solver": "sgdm", "l2": 0, "augment": None, "device": "numpy"}
    truth, rng = shapes(1, seed=0), np.random.default_rng(0)
    start = trainer(truth, tiny_network(dtype=np.float64), learn_rate=0, **options)
    stepped = trainer(truth, start, learn_rate=1, **options)
    for name, net in start.networks.items():
        first = net[1].weights

        def loss(weights, net=net):
            net[1].weights = weights
            return trainer(truth, start, learn_rate=0, **options).history.loss[0]

        assert_gradient(first - stepped.networks[name][1].weights, loss, first, 1.0, rng)
        net[1].weights = first


def test_a_given_network_is_cut_copied_and_stays_frozen():
    net = tiny_network().freeze("conv1")
    before = net["conv2"].weights.copy()
    backbone = train_fast_rcnn(shapes(4, seed=0), net, epochs=1, **QUICK).networks["backbone"]
    assert backbone.layers[-1].name == "map" and (net["conv2"].weights == before).all()
    assert (backbone["conv1"].weights == net["conv1"].weights).all() and (backbone["conv2"].weights != before).any()


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    "layers", [[L.Conv2d(5, 4), L.MaxPool2d(2, stride=2)], [L.ResidualBlock(4, stride=2) for _ in range(5)]]
)
def test_unpadded_and_residual_networks_serve_as_backbones(trainer, layers):
    net = dl.Network([L.ImageInput((64, 64, 1)), *layers, L.FullyConnected(1), L.Regression()], seed=0)
    detector = trainer(shapes(2, seed=0), net, epochs=1, **QUICK)
    assert detector.stride.max() <= 16 and len(detector.detect(np.zeros((37, 51)), threshold=0).boxes)


def test_large_objects_are_scaled_down_and_boxes_come_back_in_the_users_pixels():
    def enlarged(truth):
        return GroundTruth(
            [i.repeat(6, 0).repeat(6, 1) for i in truth.images], [6 * b for b in truth.boxes], truth.labels
        )

    truth = enlarged(shapes(24, seed=0))
    assert train_faster_rcnn(truth[:2], epochs=1, **QUICK).scale < 0.5
    detector = train_faster_rcnn(truth, tiny_network(), scale=1 / 6, epochs=12, learn_rate=0.003, **QUICK)
    assert evaluate(detector, enlarged(shapes(8, seed=1))).mean_average_precision > 0.9


def test_a_users_proposal_function_is_used_and_is_asked_for_after_loading(tmp_path):
    def halves(image):
        return [[0, 0, 40, 48], [40, 0, 40, 48], [500, 500, 9, 9]], [0.1, 0.9, 1]

    detector, image = train_rcnn(shapes(2, seed=0), proposals=halves, epochs=1, **QUICK), np.zeros((48, 80))
    assert detector.propose(image)[0].tolist() == [[40, 0, 40, 48], [0, 0, 40, 48]]
    dl.save(detector, tmp_path / "d.npz")
    with pytest.raises(ValueError, match="proposals = halves"):
        dl.load(tmp_path / "d.npz").detect(image)
    detector.proposals = lambda image: ([], [])
    assert detector.detect(image).boxes.shape == (0, 4)


def test_validation_is_recorded_and_a_callback_can_stop():
    truth, enough = shapes(4, seed=0), lambda detector: detector.history.epoch[-1] == 2
    history = train_faster_rcnn(truth, tiny_network(), validation=truth, callbacks=[enough], **QUICK).history
    assert len(history.loss) == 8 and len(history.validation_mean_ap) == 2 and history.stop_reason == "callback"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"proposals": print}, "only for R-CNN and Fast"),
        ({"network": tiny_network(), "feature_layer": "fc1"}, "must give a map"),
        ({"truth": shapes(4, seed=0)[3:]}, "no boxes"),
        ({"truth": "boxes.csv"}, "as read_boxes gives"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train_faster_rcnn(**{"truth": shapes(2, seed=0)} | options)


@given(generators)
def test_augmentation_moves_a_box_with_its_object(rng):
    image = np.zeros((1, 1, 60, 90))
    image[..., 20:32, 30:55] = 1
    [where] = dl.Augmenter(reflect_x=True, rotate=20, shift=5, scale=(0.8, 1.2)).draw_maps(60, 90, rng, 1)
    rows, columns = np.nonzero(ops.warp(image, ops.Rows.of([0]), where[..., None], np.zeros(1))[0, :, :, 0] > 0.3)
    [(x, y, w, h)], _ = warp_boxes(np.array([[30.0, 20, 25, 12]]), where, (60, 90))
    np.testing.assert_allclose(
        [x, y, x + w, y + h], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.1
    )


@given(generators)
def test_sampling_labels_boxes_by_their_overlap_and_leaves_no_object_out(rng):
    boxes, true = rng.uniform(5, 40, (200, 4)), np.array([[10.0, 10, 25, 25], [60, 60, 4, 4]])
    chosen, classes, _ = targets.sample(boxes, true, np.array([1, 2]), 400, (0.3, 0.5), rng)
    ious = overlap(boxes[chosen], true)
    assert (ious[classes == 0] < 0.3).all() and (ious[classes == 1, 0] >= 0.5).all()
    assert (classes == 2).sum() == overlap(boxes, true)[:, 1].any() and len(set(chosen)) == len(chosen)


def test_proposals_without_a_network_put_an_object_first():
    image = np.zeros((120, 160))
    image[40:72, 90:122] = 1
    boxes, scores = propose_regions(image, count=50)
    assert len(boxes) == 50 and overlap(boxes[scores.argmax()], [90, 40, 32, 32]) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "epochs", "least"), [(train_rcnn, 5, 0.6), (train_fast_rcnn, 5, 0.6), (train_faster_rcnn, None, 0.85)]
)
def test_the_blood_cells_are_found(shared, trainer, epochs, least):
    train, test = (read_boxes(shared / "data/blood_cells/boxes.csv", split=split) for split in ("train", "test"))
    assert evaluate(trainer(train, epochs=epochs, seed=0, verbose=False), test).mean_average_precision >= least
