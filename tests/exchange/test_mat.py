import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse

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
    octave = b"# Created by Octave 7.3.0\n# name: x\n" * 9
    cut = source.read_bytes()[:3000]
    for content, kind in [(b"", "damaged"), (octave, "Octave's own"), (hdf5, "is a MATLAB v7.3"), (cut, "damaged")]:
        (tmp_path / "bad.mat").write_bytes(content)
        with pytest.raises(ValueError, match=f"{kind}.*'-v7'"):
            dl.load_mat(tmp_path / "bad.mat")


# SciPy cannot write what only MATLAB writes, so these functions build such files element by element.

CLASSES = {"cell": 1, "struct": 2, "double": 6, "single": 7, "uint8": 9, "int16": 10, "uint32": 13, "object": 17}
LOGICAL, COMPLEX = 0x200, 0x800


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def matrix(matlab_class, length, body, name="", flags=0):
    shape = b"" if matlab_class == "object" else element(5, struct.pack("<ii", 1, length))
    head = element(6, struct.pack("<II", CLASSES[matlab_class] | flags, 0)) + shape + element(1, name.encode())
    return element(14, head + body)


def stored_as_bytes(matlab_class, name="", flags=0):
    """The row [0 1 1], or [0 1+2i 1]."""
    imaginary = element(2, bytes([0, 2, 0])) if flags == COMPLEX else b""
    return matrix(matlab_class, 3, element(2, bytes([0, 1, 1])) + imaginary, name, flags)


def struct_of(name, **fields):
    names = element(5, struct.pack("<i", 8)) + element(1, b"".join(field.encode().ljust(8, b"\0") for field in fields))
    return matrix("struct", 1, names + b"".join(fields.values()), name)


def matlab_object(matlab_class, name=""):
    reference = matrix("uint32", 6, element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)))
    return matrix("object", 1, element(1, b"MCOS") + element(1, matlab_class.encode()) + reference, name)


def mat_file(folder, *variables):
    (folder / "a.mat").write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + b"".join(variables))
    return folder / "a.mat"


@pytest.mark.parametrize(
    ("matlab_class", "flags", "wanted"),
    [
        ("double", 0, np.float64([[0, 1, 1]])),
        ("single", 0, np.float32([[0, 1, 1]])),
        ("int16", 0, np.int16([[0, 1, 1]])),
        ("uint8", 0, np.uint8([[0, 1, 1]])),
        ("uint8", LOGICAL, np.array([[False, True, True]])),
        ("double", COMPLEX, np.complex128([[0, 1 + 2j, 1]])),
        ("single", COMPLEX, np.complex64([[0, 1 + 2j, 1]])),
    ],
)
def test_numbers_stored_as_bytes_get_their_matlab_class_at_any_depth(matlab_class, flags, wanted, tmp_path):
    inner = stored_as_bytes(matlab_class, flags=flags)
    nested = struct_of("s", field=inner, cell=matrix("cell", 2, inner + stored_as_bytes("double")))
    loaded = dl.load_mat(mat_file(tmp_path, stored_as_bytes(matlab_class, "x", flags), nested))
    for array in loaded["x"], loaded["s"]["field"], loaded["s"]["cell"][0]:
        np.testing.assert_array_equal(array, wanted, strict=True)
    assert loaded["s"]["cell"][1].dtype == np.float64


def test_sparse_matrices_and_version_4_hold_doubles(tmp_path):
    scipy.io.savemat(tmp_path / "4.mat", {"x": np.uint8([[3, 200]])}, format="4")
    np.testing.assert_array_equal(dl.load_mat(tmp_path / "4.mat", "x"), np.float64([[3, 200]]), strict=True)
    scipy.io.savemat(tmp_path / "5.mat", {"x": scipy.sparse.csc_array(np.uint8([[0, 200]]))})
    np.testing.assert_array_equal(dl.load_mat(tmp_path / "5.mat", "x").toarray(), np.float64([[0, 200]]), strict=True)


@pytest.mark.parametrize("matlab_class", ["SeriesNetwork", "DAGNetwork", "dlnetwork"])
def test_a_mathworks_network_is_named_with_the_way_to_open_it(matlab_class, tmp_path):
    path = mat_file(tmp_path, matlab_object(matlab_class, "net"), stored_as_bytes("double", "x"))
    for name in "net", None:
        with pytest.raises(ValueError, match=f"'net' .* is a {matlab_class} object.*exportONNXNetwork.*from_onnx"):
            dl.load_mat(path, name)
    assert dl.load_mat(path, "x").tolist() == [[0, 1, 1]]
    with pytest.raises(ValueError, match=matlab_class):
        dl.load_mat(mat_file(tmp_path, struct_of("results", net=matlab_object(matlab_class))))


def test_other_objects_are_refused_only_when_they_are_used(tmp_path):
    data = struct_of("data", x=stored_as_bytes("double"), names=matlab_object("string"))
    path = mat_file(tmp_path, matlab_object("table", "t"), data)
    assert dl.load_mat(path)["data"]["x"].tolist() == [[0, 1, 1]]
    with pytest.raises(ValueError, match="is a string object"):
        np.asarray(dl.load_mat(path, "data")["names"])
    with pytest.raises(ValueError, match=r"is a table object.*table2array"):
        dl.load_mat(path, "t")


def structs_in(tree):
    if isinstance(tree, dict):
        yield tree
    for item in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from structs_in(item)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_field_that_a_fork_added_is_refused_wherever_it_is(kind, tmp_path):
    path = tmp_path / "net.mat"
    dl.save_mat(path, {"net": MAKERS[kind]()}, transposed=False)
    tree = mat._from_matlab(scipy.io.loadmat(path)["net"], 0)
    structs = list(structs_in(tree))
    assert structs
    for part in structs:
        part["act_fun"] = "relu"
        dl.save_mat(path, {"net": tree})
        with pytest.raises(ValueError, match=r"'act_fun'.*fork.*rmfield"):
            dl.load_mat(path, "net", transposed=False)
        del part["act_fun"]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.mat")), ids=lambda file: file.stem)
def test_the_original_toolbox_is_never_taken_for_a_fork(file):
    assert dl.load_mat(file, transposed=False).keys() == recording(file.stem).keys()
