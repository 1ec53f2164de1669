import numpy as np
import pytest
import scipy.io

import deeplearn as dl
from deeplearn.exchange import mat
from tests.toolbox.recorded import FOLDER, assert_same, network, recording

rng = np.random.default_rng(0)
IMAGES, ROWS, LABELS = rng.random((8, 12, 6)), rng.random((6, 9)), np.arange(6) % 3
QUIET, DOUBLE = {"seed": 0, "verbose": False}, {"dtype": np.float64}


def trained_cnn(layers="2c3-2m-3c2", x=IMAGES, **options):
    return dl.cnntrain(dl.cnnsetup(layers, x, LABELS, seed=0, **DOUBLE, **options), x, LABELS, momentum=0.5, **QUIET)


def trained_scae():
    layers = [{"outputmaps": 2, "inputkernel": (3, 1), "scale": (1, 2)}, {"outputmaps": 1, "inputkernel": 1}]
    return dl.scaetrain(dl.scaesetup(layers, IMAGES.T, seed=0, **DOUBLE), IMAGES.T, rounds=2, **QUIET)


MAKERS = {
    "cnn": trained_cnn,
    "colour cnn": lambda: trained_cnn("1c1", rng.random((4, 5, 3, 6))),
    "nn": lambda: dl.nntrain(dl.nnsetup([9, 1, 3], output="softmax", **DOUBLE), ROWS, LABELS, ROWS, LABELS, **QUIET)[0],
    "sae": lambda: dl.saetrain(dl.saesetup([9, 4, 2], activation_function="sigm", **DOUBLE), ROWS, **QUIET),
    "dbn": lambda: dl.dbntrain(dl.dbnsetup([4, 1], ROWS, momentum=0.5, **DOUBLE), ROWS, **QUIET),
    "rbm": lambda: MAKERS["dbn"]().rbm[0],
    "scae": trained_scae,
    "cae": lambda: trained_scae().cae[0],
}


def flat(tree, path=""):
    if isinstance(tree, dict | list):
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {name: leaf for key, item in items for name, leaf in flat(item, f"{path}/{key}").items()}
    return {path: tree}


@pytest.mark.parametrize("kind", MAKERS)
def test_every_kind_comes_back_from_npz_and_mat(kind, tmp_path):
    net = MAKERS[kind]()
    wanted = flat(net.description())
    dl.save(net, tmp_path / "net.npz")
    np.testing.assert_equal(flat(dl.load(tmp_path / "net.npz").description()), wanted)
    assert repr(dl.load(tmp_path / "net.npz")) == repr(net)

    wanted = {name: leaf for name, leaf in wanted.items() if not {"loss", "err", "rL"} & set(name.split("/"))}
    for transposed in (False, True):
        dl.save_mat(tmp_path / "net.mat", {"net": net}, transposed=transposed)
        loaded = flat(dl.load_mat(tmp_path / "net.mat", "net", transposed=transposed, **DOUBLE).description())
        np.testing.assert_equal({name: loaded[name] for name in wanted}, wanted)


def test_transposed_networks_read_transposed_images(tmp_path):
    cnn, cae = trained_cnn(), trained_scae().cae[0]
    dl.save_mat(tmp_path / "net.mat", {"cnn": cnn, "cae": cae}, transposed=True)
    theirs = dl.load_mat(tmp_path / "net.mat", transposed=False, **DOUBLE)
    assert_same(dl.cnnff(theirs["cnn"], IMAGES.swapaxes(0, 1)).o, dl.cnnff(cnn, IMAGES).o)
    outputs = dl.caedown(dl.caeup(theirs["cae"], IMAGES.T.swapaxes(1, 2))).o
    assert_same(outputs.swapaxes(2, 3), dl.caedown(dl.caeup(cae, IMAGES.T)).o)


@pytest.mark.parametrize("case", ["cnn_6c2s12c2s", "nn_sparsity_warm", "sae", "rbm", "dbn"])
def test_what_we_write_has_every_field_of_the_original_in_its_shape_and_type(case, tmp_path):
    dl.save_mat(tmp_path / "net.mat", {"net0": network(case, inputsize=(28, 28))}, transposed=False)
    ours = flat(mat._from_matlab(scipy.io.loadmat(tmp_path / "net.mat")["net0"], 0))
    for name, theirs in flat(recording(case)["net0"]).items():
        np.testing.assert_array_equal(ours[name], theirs, err_msg=name, strict=True)


def test_a_cnn_that_is_not_square_needs_its_size_to_be_transposed():
    case = "cnn_nonsquare_scale3"
    with pytest.raises(ValueError, match="inputsize="):
        network(case, transposed=True)
    x, wanted = recording(case)["x"].swapaxes(0, 1), recording(case)["net_ff"]["o"]
    for net in (network(case, transposed=True, inputsize=(20, 14)), network(case, "net_ff", transposed=True)):
        assert_same(dl.cnnff(net, x).o, wanted)


def test_plain_values_keep_their_type(tmp_path):
    pixels = rng.integers(0, 256, (5, 784), np.uint8)
    dl.save_mat(tmp_path / "data.mat", {"train_x": pixels, "opts": {"name": "é", "sizes": [1, 2]}})
    np.testing.assert_array_equal(dl.load_mat(tmp_path / "data.mat", "train_x"), pixels, strict=True)
    assert dl.load_mat(tmp_path / "data.mat")["opts"] == {"name": "é", "sizes": [1, 2]}


def test_a_refused_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "net.mat"
    path.write_text("old")
    for variables, options, message in [
        ({"cnn": trained_cnn()}, {}, "transposed=True"),
        ({"cnn": trained_cnn(activation="relu")}, {"transposed": False}, "uses relu"),
        ({"_x": 1}, {}, "cannot use the name"),
        ({"x": None}, {}, "NoneType"),
        (trained_cnn(), {}, "names and values"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            dl.save_mat(path, variables, **options)
    assert path.read_text() == "old"


def test_unreadable_files_say_what_to_do(tmp_path):
    source = FOLDER / "cnn_mnist_1epoch.mat"
    with pytest.raises(ValueError, match="transposed=True"):
        dl.load_mat(source, "cnn")
    with pytest.raises(ValueError, match="Did you mean 'cnn'"):
        dl.load_mat(source, "CNN")
    hdf5 = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400)
    for content in (b"", b"# Created by Octave 7.3.0\n# name: x\n" * 9, hdf5, source.read_bytes()[:3000]):
        (tmp_path / "bad.mat").write_bytes(content)
        with pytest.raises(ValueError, match="'-v7'"):
            dl.load_mat(tmp_path / "bad.mat")
