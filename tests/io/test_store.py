import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from deeplearn.io import replacing, store

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    arrays.arrays(st.sampled_from(["f4", "f8", "i8", "u1", "?", "U3"]), arrays.array_shapes(min_dims=0, min_side=0)),
)
trees = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3))


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, dict):
        assert list(a) == list(b)
        assert_same(list(a.values()), list(b.values()))
    elif isinstance(a, list):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        assert repr(a) == repr(b)


def archive_of(path, members=(), **description):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        fields = {"format": "deeplearn", "version": 1, "tree": None, "arrays": {}} | description
        archive.writestr("description.json", json.dumps(fields))
        for name, content in dict(members).items():
            archive.writestr(name, content)
    return path


@given(trees)
def test_reading_gives_back_what_was_written(tmp_path, tree):
    store.write(tmp_path / "tree", tree)
    assert_same(store.read(tmp_path / "tree"), tree)


def test_views_tuples_and_numpy_scalars_are_stored_and_numpy_opens_the_file(tmp_path):
    w = np.arange(12.0).reshape(3, 4).T[::2]
    store.write(tmp_path / "a.npz", {"w": w, "size": (np.int64(2), np.float32(0.5))})
    tree = store.read(tmp_path / "a.npz")
    assert_same(tree, {"w": w, "size": [2, 0.5]})
    assert tree["w"].flags.writeable
    with np.load(tmp_path / "a.npz") as plain:
        np.testing.assert_array_equal(plain["0.w"], w)


@pytest.mark.parametrize("value", [object(), {1: 2}, np.array([None]), 1j])
def test_what_cannot_be_stored_is_named_and_the_old_file_stays(tmp_path, value):
    store.write(tmp_path / "a.npz", "old")
    with pytest.raises(TypeError, match="layers"):
        store.write(tmp_path / "a.npz", {"layers": [value]})
    assert store.read(tmp_path / "a.npz") == "old"


def test_no_changed_byte_or_cut_gives_a_wrong_tree_or_a_raw_error(tmp_path):
    path, tree = tmp_path / "a.npz", {"w": np.arange(5.0), "kind": "net"}
    store.write(path, tree)
    whole = path.read_bytes()
    refused = 0
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 0x11]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_same(store.read(path), tree)
            except store.StoreError:
                refused += 1
    assert refused > len(whole)


def test_foreign_and_newer_files_say_so(tmp_path):
    np.savez(tmp_path / "plain.npz", x=np.ones(3))
    (tmp_path / "net.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    for path, message in [
        (tmp_path / "plain.npz", "np.load"),
        (tmp_path / "net.mat", "load_mat"),
        (archive_of(tmp_path / "other.npz", format="other"), "not a file that dl.save wrote"),
        (archive_of(tmp_path / "new.npz", version=2), "newer deeplearn"),
    ]:
        with pytest.raises(store.StoreError, match=message):
            store.read(path)


def test_oversized_and_overdeep_files_are_refused(tmp_path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(store.StoreError, match="does not hold an array"):
        store.read(archive_of(tmp_path / "a.npz", {"w.npy": header.getvalue()}, arrays={"w.npy": []}))
    with pytest.raises(store.StoreError, match="nested"):
        store.read(archive_of(tmp_path / "a.npz", tree=json.loads("[" * 200 + "]" * 200)))
    monkeypatch.setattr(store, "MAX_GROWTH_BYTES", 1000)
    with pytest.raises(store.StoreError, match="too large"):
        store.read(archive_of(tmp_path / "a.npz", {"w.npy": bytes(100_000)}))


def test_a_pickled_array_is_not_loaded(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{"a": 1}]))
    with pytest.raises(store.StoreError):
        store.read(archive_of(tmp_path / "a.npz", {"w.npy": pickled.getvalue()}, arrays={"w.npy": []}))


def test_killing_a_save_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "net.npz"
    store.write(path, {"w": np.ones(3)})
    script = """
import sys, numpy as np
from deeplearn.io import store
def stall(member, array, **options):
    member.write(bytes(100_000))
    print("halfway", flush=True)
    sys.stdin.read()
np.lib.format.write_array = stall
store.write(sys.argv[1], {"w": np.zeros(3)})
"""
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"halfway"
        child.kill()
        child.wait()
    assert_same(store.read(path), {"w": np.ones(3)})


def test_a_failed_write_leaves_no_draft_behind(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and file modes")
def test_replacing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_or_a_folder_as_the_name_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        store.write(tmp_path / "absent" / "a.npz", 1)
    with pytest.raises(IsADirectoryError, match="file name"):
        store.write(tmp_path, 1)
