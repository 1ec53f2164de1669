"""Equal numbers give equal answers, whatever their type or container, or an error that names the fix."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.data.columns import named
from deeplearn.io import store
from tests.reliability.kinds import stored_file

pytestmark = pytest.mark.filterwarnings("ignore:.*stuck near 0")
QUIET = {"seed": 0, "verbose": False}
RNG = np.random.default_rng(0)
LABELS = np.arange(40) % 2
COUNTS = RNG.integers(0, 17, (40, 8, 8))
PIXELS = RNG.integers(0, 256, (40, 8, 8)).astype(np.uint8)


def head():
    return [L.FullyConnected(2), L.Softmax(), L.Classification()]


def rows(x):
    return x.reshape(len(x), -1)


def reloaded(model, folder):
    dl.save(model, folder / "model.npz")
    return dl.load(folder / "model.npz")


def train_layers(start, x):
    return dl.train(dl.Network([start, *head()], seed=0), x, LABELS, epochs=2, learn_rate=1e-5, **QUIET)


def train_cnn(x):
    x = np.moveaxis(x, 0, -1)
    return dl.cnntrain(dl.cnnsetup("2c3-2s", x, LABELS, seed=0), x, LABELS, alpha=0.01, **QUIET)


def train_nn(x):
    return dl.nntrain(dl.nnsetup([x.shape[1], 3, 2], learningRate=1e-3, seed=0), x, LABELS, **QUIET)[0]


def predict_rows(model, x):
    return model.predict(rows(x))


# Each door: how it trains on pictures (N, 8, 8), and how it predicts.
DOORS = {
    "ImageInput": (lambda x: train_layers(L.ImageInput((8, 8)), x), dl.Network.predict),
    "FeatureInput": (lambda x: train_layers(L.FeatureInput(64), rows(x)), predict_rows),
    "cnntrain": (train_cnn, lambda cnn, x: dl.cnnff(cnn, np.moveaxis(x, 0, -1)).o),
    "nntrain": (lambda x: train_nn(rows(x)), lambda nn, x: dl.nnoutput(nn, rows(x))),
    "mlp": (lambda x: dl.mlp(rows(x), LABELS, iters=3, **QUIET), predict_rows),
    "nnrbf": (lambda x: dl.nnrbf(rows(x), LABELS, 2, **QUIET), predict_rows),
    "deepnet": (lambda x: dl.deepnet(x, LABELS, ["conv", [8, 8, 1, 2]], epochs=1, **QUIET), dl.Pipeline.predict),
}
every_door = pytest.mark.parametrize(("train", "predict"), DOORS.values(), ids=DOORS)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=2e-4, equal_nan=False)


@every_door
@pytest.mark.parametrize("x", [COUNTS, COUNTS % 2], ids=["counts", "zeros and ones"])
def test_small_whole_numbers_mean_the_same_as_uint8(train, predict, x, tmp_path):
    of_bytes = reloaded(train(np.uint8(x)), tmp_path)
    wanted = predict(train(x.astype(float)), x.astype(float))
    for dtype in (np.uint8, np.int64, np.float32):
        assert_close(predict(of_bytes, x.astype(dtype)), wanted)


@every_door
@pytest.mark.parametrize("x", [COUNTS, PIXELS], ids=["counts", "0..255"])
def test_after_training_on_larger_floats_uint8_is_taken_as_it_is(train, predict, x):
    model = train(x.astype(float))
    assert_close(predict(model, np.uint8(x)), predict(model, x.astype(float)))


@every_door
def test_uint8_pixels_mean_value_over_255_in_every_batch(train, predict):
    of_bytes, of_floats = train(PIXELS), train(PIXELS / 255)
    for x in (PIXELS, PIXELS[:2] // 40, 0 * PIXELS[:2]):
        assert_close(predict(of_bytes, x), predict(of_floats, x / 255))
        assert_close(predict(of_floats, x), predict(of_bytes, x / 255))


@every_door
@pytest.mark.parametrize(
    ("trained_on", "given", "fix"),
    [
        (PIXELS, np.uint8(PIXELS > 127), r"x\.astype\(float\)"),
        (PIXELS / 255, np.uint8(PIXELS > 127), r"x\.astype\(float\)"),
        (PIXELS, PIXELS.astype(int), "Divide by 255"),
        (PIXELS, PIXELS.astype(int) // 20, "Divide by 255"),
        (PIXELS / 255, PIXELS.astype(float), "Divide by 255"),
        (PIXELS.astype(float), PIXELS / 255, "Do not divide"),
        (PIXELS.astype(float), PIXELS > 127, "Do not divide"),
        (PIXELS / 64 - 2, PIXELS.astype(float), "as in training"),
        (PIXELS / 127.5 - 1, PIXELS, "Scale them as the training data"),
        (PIXELS / 64 - 2, PIXELS, "Scale them as the training data"),
    ],
)
def test_another_scale_is_refused_with_its_fix(train, predict, trained_on, given, fix, tmp_path):
    with pytest.raises(ValueError, match=fix):
        predict(reloaded(train(trained_on), tmp_path), given)


@every_door
def test_masked_values_are_missing(train, predict):
    model = train(PIXELS / 255)
    with pytest.raises(ValueError, match="masked"):
        predict(model, np.ma.masked_greater(PIXELS / 255, 0.99))
    assert_close(predict(model, np.ma.masked_greater(PIXELS / 255, 2)), predict(model, PIXELS))


def test_a_given_mean_says_what_unit_the_pixels_have():
    in_bytes, in_fractions = (L.ImageInput((8, 8), mean=127.5 * unit, std=60 * unit) for unit in (1, 1 / 255))
    assert_close(train_layers(in_bytes, PIXELS).predict(PIXELS), train_layers(in_fractions, PIXELS).predict(PIXELS))


def test_a_mat_file_keeps_the_kind_and_the_names(tmp_path):
    nn = train_nn(pd.DataFrame(np.uint8(rows(COUNTS)[:, :2] % 2), columns=["a", "long name"]))
    dl.save_mat(tmp_path / "nn.mat", {"nn": nn})
    again = dl.load_mat(tmp_path / "nn.mat", "nn")
    assert (again.input_kind, again.column_names) == ("numbers", ["a", "long name"])


def test_an_rbm_takes_zeros_and_ones_as_uint8():
    x = rows(COUNTS % 2)
    of_bytes, of_floats = (dl.dbntrain(dl.dbnsetup([3], x), x.astype(t), **QUIET).rbm[0] for t in (np.uint8, float))
    assert_close(dl.rbmup(of_bytes, np.uint8(x)), dl.rbmup(of_floats, x))
    assert_close(dl.rbmdown(of_bytes, np.uint8([[0, 1, 1]])), dl.rbmdown(of_floats, [[0, 1, 1]]))


def test_sequences_are_held_to_the_scale_of_their_training():
    net = dl.Network([L.SequenceInput(8), L.GRU(2, output="last"), *head()], seed=0)
    net = dl.train(net, PIXELS / 255, LABELS, epochs=1, **QUIET)
    with pytest.raises(ValueError, match="Divide by 255"):
        net.predict(PIXELS)


def test_a_file_means_what_its_bytes_mean(tmp_path):
    Image.fromarray(PIXELS[0]).save(file := tmp_path / "a.png")
    for x in (PIXELS / 255, PIXELS.astype(float)):
        net = train_layers(L.ImageInput((8, 8)), x)
        assert_close(net.predict(file), net.predict(x[0]))
        assert_close(dl.detection.scan(net, file).scores[0], net.predict(x[0]))
    with pytest.raises(ValueError, match="Scale them as the training data"):
        train_layers(L.ImageInput((8, 8)), PIXELS / 64 - 2).predict(file)


def test_a_nearly_black_file_is_still_pixels(tmp_path):
    Image.fromarray(PIXELS[0] % 2).save(file := tmp_path / "a.png")
    net = train_layers(L.ImageInput((8, 8), normalization="none"), PIXELS)
    assert_close(net.activations(file, 0)[0, :, :, 0], PIXELS[0] % 2 / 255)


def test_a_palette_picture_gives_its_colours():
    picture = Image.fromarray(np.moveaxis(PIXELS[:3], 0, -1)).quantize(8)
    net = dl.Network([L.ImageInput((8, 8, 3)), *head()], seed=0)
    assert_close(net.predict([picture]), net.predict(np.asarray(picture.convert("RGB"))))


def test_a_stored_network_without_a_kind_reads_any_uint8_as_pixels(tmp_path):
    tree = train_layers(L.ImageInput((8, 8), normalization="none"), PIXELS).description()
    del tree["layers"][0]["attributes"]["input_kind"], tree["layers"][0]["attributes"]["origin"]
    store.write(tmp_path / "net.npz", tree)
    net = reloaded(dl.load(tmp_path / "net.npz"), tmp_path)
    assert_close(net.activations(PIXELS % 2, 0)[..., 0], PIXELS % 2 / 255)
    assert dl.load(stored_file("image_network"))[0].origin is None


@pytest.mark.parametrize(("targets", "white"), [(PIXELS, 255), (PIXELS % 2, 1), (PIXELS % 5, 1)])
def test_uint8_targets_are_pixels_unless_they_are_masks(targets, white):
    net = dl.Network([L.ImageInput((8, 8)), L.Conv2d(1, 1), L.Regression()], seed=0)
    assert net.trace(PIXELS, targets).loss == pytest.approx(net.trace(PIXELS, targets / white).loss)


def test_uint8_rows_for_a_sigmoid_to_rebuild_are_pixels_and_other_responses_are_not():
    x = rows(PIXELS)
    net = dl.Network([L.FeatureInput(64), L.FullyConnected(64), L.Sigmoid(), L.Regression()], seed=0)
    assert net.trace(x / 255, x).loss == pytest.approx(net.trace(x / 255, x / 255).loss)
    nn = dl.nnsetup([64, 64], seed=0)
    assert pytest.approx(dl.nnff(nn, x / 255, x / 255).L) == dl.nnff(nn, x / 255, x).L
    pair = x[:, :2]
    net = dl.Network([L.FeatureInput(2), L.FullyConnected(2), L.Regression()], seed=0)
    assert net.trace(pair, pair.copy()).loss == pytest.approx(net.trace(pair, pair.astype(float)).loss)
    nn = dl.nnsetup([2, 2], output="linear", seed=0)
    assert pytest.approx(dl.nnff(nn, pair, pair.astype(float)).L) == dl.nnff(nn, pair, pair.copy()).L


@every_door
def test_dim_pictures_are_pixels_also_as_rows(train, predict):
    assert_close(predict(train(PIXELS // 4), PIXELS // 4 / 255), predict(train(PIXELS // 4 / 255), PIXELS // 4))


def test_a_table_may_hold_an_outlier_and_a_frame_of_uint8_holds_measurements():
    x = RNG.random((40, 3))
    p = dl.nnrbf(x, LABELS, 2, **QUIET)
    assert_close(p.predict(np.vstack([x, [35, 0, 0]]))[:-1], p.predict(x))
    with pytest.raises(ValueError, match="astype"):
        p.predict(np.uint8([[2, 0, 3]]))
    frame = pd.DataFrame(rows(PIXELS)[:, :2], columns=["a", "b"])
    p = dl.nnrbf(frame, LABELS, 2, **QUIET)
    assert_close(p.predict(frame.astype({"a": int})), p.predict(frame))


def test_a_pillow_picture_is_turned_upright_as_its_file_is(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PIXELS[0]).save(file := tmp_path / "a.png", exif=exif)
    net = train_layers(L.ImageInput((8, 8)), PIXELS)
    with Image.open(file) as picture:
        assert_close(net.activations([picture], 0), net.activations(file, 0))


def test_zscore_and_normalize_agree_across_types():
    z, mu, sigma = dl.zscore(rows(COUNTS).astype(float))
    assert_close(dl.normalize(np.uint8(rows(COUNTS)), mu, sigma), z)
    assert_close(dl.normalize(rows(COUNTS), *dl.zscore(np.uint8(rows(COUNTS)))[1:]), z)
    z, mu, sigma = dl.zscore(rows(PIXELS))
    assert_close(dl.normalize(rows(PIXELS) / 255, mu, sigma), z)
    with pytest.raises(ValueError, match="Divide x by 255"):
        dl.normalize(rows(PIXELS).astype(float), mu, sigma)


# Columns with names

FRAME = pd.DataFrame(RNG.random((40, 3)), columns=["a", "b", "c"])
TABLE_DOORS = {
    "FeatureInput": (lambda x: train_layers(L.FeatureInput(3), x), dl.Network.predict),
    "nntrain": (train_nn, dl.nnoutput),
    "saetrain": (lambda x: dl.saeunfoldtonn(dl.saetrain(dl.saesetup([3, 2], seed=0), x, **QUIET)), dl.nnoutput),
    "dbntrain": (lambda x: dl.dbntrain(dl.dbnsetup([2], x), x, batchsize=5, **QUIET).rbm[0], dl.rbmup),
    "mlp": (lambda x: dl.mlp(x, LABELS, iters=3, **QUIET), dl.Pipeline.predict),
}
WAYS_TO_ROW_7 = {
    "index": lambda t: t[7],
    "two indexes": lambda t: t[7:8, :],
    "ellipsis": lambda t: t[[7], ...],
    "reordered": lambda t: t[7:8, [1, 0, 2]],
    "reshape": lambda t: t[7].reshape(1, -1),
    "new axis": lambda t: t[7][None],
    "copy": lambda t: copy.deepcopy(t[7:8].copy()),
    "pickle": lambda t: pickle.loads(pickle.dumps(t[7:8])),
    "astype": lambda t: t.astype(np.float32)[7:8],
    "arithmetic": lambda t: np.nan_to_num(2 * t[7:8] / 2),
    "take": lambda t: np.take(t, [7], axis=0),
    "where": lambda t: np.where(t > -1, t, 0)[7],
    "standardised": lambda t: ((t - t[:, ::-1].mean(0)) / t[:, ::-1].std(0) * t.std(0) + t.mean(0))[7],
    "stacked": lambda t: np.vstack([t[:2, ::-1], t[7:9]])[2],
    "list of rows": lambda t: [t[7]],
    "row of a frame": lambda t: pd.DataFrame(t, columns=t.columns).assign(note="text").iloc[7],
    "nullable frame": lambda t: pd.DataFrame(t, columns=t.columns).convert_dtypes().iloc[7:8],
}


@pytest.mark.parametrize(("train", "predict"), TABLE_DOORS.values(), ids=TABLE_DOORS)
def test_columns_are_matched_by_name_however_a_row_was_taken(train, predict, tmp_path):
    model = reloaded(train(FRAME), tmp_path)
    wanted = predict(model, FRAME.to_numpy()[7:8])
    backwards = named(FRAME.to_numpy()[:, ::-1], ["c", "b", "a"])
    for way, take in WAYS_TO_ROW_7.items():
        np.testing.assert_allclose(predict(model, take(backwards)), wanted, atol=1e-6, err_msg=way)
    with pytest.raises(ValueError, match="no column 'c'"):
        predict(model, FRAME.rename(columns={"c": "d"}))


def test_new_rows_without_a_header_need_no_place_for_the_label():
    p = dl.nnrbf(named(FRAME.to_numpy(), ["1", "2", "3"]), LABELS, 2, **QUIET)
    assert_close(p.predict(named(FRAME.to_numpy(), ["0", "1", "2"])), p.predict(FRAME.to_numpy()))


def test_sequences_match_their_columns_by_name(tmp_path):
    net = dl.Network([L.SequenceInput(3), L.GRU(2), L.FullyConnected(3), L.Regression()], seed=0)
    backwards, targets = FRAME[["c", "b", "a"]], [FRAME.to_numpy()] * 2
    mixed = reloaded(dl.train(net, [FRAME, backwards], targets, epochs=1, **QUIET), tmp_path)
    plain = dl.train(net, targets, targets, epochs=1, **QUIET)
    assert_close(mixed.predict(backwards), plain.predict(targets[0]))
    assert_close(mixed.forecast(backwards, observed=backwards), plain.forecast(targets[0], observed=targets[0]))


def test_estimators_normalize_and_scatter_keep_the_names():
    pytest.importorskip("sklearn")
    table = named(FRAME.to_numpy(), ["a", "b", "c"])
    estimator = dl.sklearn.MLPClassifier(iters=3, random_state=0).fit(table, LABELS)
    assert_close(estimator.predict_proba(table[:, ::-1]), estimator.predict_proba(table))
    z, mu, sigma = dl.zscore(FRAME)
    assert_close(dl.normalize(table[:, ::-1], mu, sigma), z)
    p = dl.mlp(FRAME[["a", "b"]], FRAME["a"] > 0.5, **QUIET)
    upright, swapped = (dl.plot.scatter(FRAME[list(names)], FRAME["a"] > 0.5, p) for names in ("ab", "ba"))
    assert_close(swapped.axes[0].images[0].get_array().swapaxes(0, 1), upright.axes[0].images[0].get_array())


# Values far from zero

SECONDS = RNG.uniform(0, 60, (40, 1))
STAMPS = np.hstack([1.7e9 + SECONDS, SECONDS])


@pytest.mark.parametrize("normalization", ["zerocenter", "zscore", "rescale-zero-one"])
def test_time_stamps_keep_their_seconds(normalization, tmp_path):
    net = reloaded(train_layers(L.FeatureInput(2, normalization=normalization), STAMPS), tmp_path)
    assert_close(*net.activations(STAMPS, 0).T)
    steps = dl.Network([L.SequenceInput(2, normalization=normalization), L.FullyConnected(1), L.Regression()], seed=0)
    assert_close(*dl.train(steps, STAMPS, SECONDS, epochs=1, learn_rate=1e-5, **QUIET).activations(STAMPS, 0).T)


def test_a_given_mean_keeps_its_seconds_and_onnx_refuses_to_lose_them(tmp_path):
    net = reloaded(dl.Network([L.FeatureInput(2, mean=[1.7e9 + 30, 30], std=10), *head()]), tmp_path)
    assert_close(net.activations(STAMPS, 0), np.hstack([SECONDS - 30] * 2) / 10)
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="too coarse for feature 0"):
        dl.to_onnx(net, tmp_path / "net.onnx")


def test_numbers_beyond_float32_are_refused():
    with pytest.raises(ValueError, match="float32 cannot hold"):
        dl.Network([L.FeatureInput(1), *head()]).predict([[1e300]])


# Layouts


@pytest.fixture(scope="module")
def digits():
    return dl.datasets.mnist("images", dtype=np.uint8)[2][:60, :, :, 0]


TAKE_PICTURES = {
    "Augmenter": lambda x: dl.Augmenter(rotate=10).apply(x),
    "montage": dl.plot.montage,
    "mistakes": lambda x: dl.plot.mistakes(x, np.zeros(len(x)), np.ones(len(x))),
    "predictions": lambda x: dl.plot.predictions(x, np.zeros(len(x))),
    "heatmaps": lambda x: dl.plot.heatmaps(x, np.zeros(x.shape[:3])),
    "deepnet": lambda x: dl.deepnet(x, np.arange(x.shape[-1]) % 2, ["conv", [28, 28, 1, 2]]),
}


@pytest.mark.parametrize("call", TAKE_PICTURES.values(), ids=TAKE_PICTURES)
def test_the_toolbox_layout_is_refused_with_the_right_advice(call, digits):
    for x in (digits, digits[:28], digits[:10], digits[:, :, 4:24], digits[..., None]):
        with pytest.raises(ValueError, match=r"np\.moveaxis\(\w+, -1, 0\)"):
            call(np.moveaxis(x, 0, -1))


def test_pictures_with_their_samples_first_pass_whatever_their_number(digits):
    for x in (digits[:28], digits[:28, :, 4:24], digits[:28, :, :, None], digits[:1]):
        assert_close(dl.Augmenter(rotate=(180, 180)).apply(x), x[:, ::-1, ::-1] / 255)


@pytest.mark.parametrize(("table", "axis"), [(np.eye(3)[LABELS], 1), (np.eye(3)[:, LABELS], 0)])
def test_one_hot_labels_get_advice_for_their_own_layout(table, axis):
    for call in (dl.plot.confusion, dl.confusion_matrix, lambda true, said: dl.plot.mistakes(PIXELS, true, said)):
        with pytest.raises(ValueError, match=rf"argmax\(axis={axis}\)"):
            call(table, LABELS)


def test_a_table_with_labels_is_not_one_image():
    with pytest.raises(ValueError, match="table"):
        dl.cnnsetup("2c3", RNG.random((40, 12)), LABELS)
