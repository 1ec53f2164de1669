import functools
import hashlib
import http.server
import io
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

import deeplearn as dl


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A small stand-in for the flowers, on this machine. `flowers` is pointed at it."""
    archive = tmp_path / "served" / "flower_photos.tgz"
    archive.parent.mkdir()
    photo = io.BytesIO()
    Image.new("RGB", (12, 9), "red").save(photo, "JPEG")
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("LICENSE.txt", "daisy/1.jpg", "roses/1.jpg", "roses/2.jpg"):
            member = tarfile.TarInfo(f"flower_photos/{name}")
            member.size = len(photo.getvalue())
            tar.addfile(member, io.BytesIO(photo.getvalue()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(dl.datasets, "FLOWERS_URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        monkeypatch.setattr(dl.datasets, "FLOWERS_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
        yield archive
        server.shutdown()


def test_the_flowers_are_downloaded_once(served, tmp_path):
    home = tmp_path / "home"
    assert dl.datasets.flowers(home).count_each_label() == {"daisy": 1, "roses": 2}
    assert [path.name for path in home.iterdir()] == ["flower_photos"]
    served.unlink()
    assert dl.datasets.flowers(home, size=8)[0].shape == (8, 8, 3)
    assert len(dl.datasets.flowers(home / "flower_photos")) == 3


@pytest.mark.parametrize("fault, cause", [("changed", "SHA256"), ("missing", "404")])
def test_a_failed_download_is_explained_and_leaves_nothing(served, tmp_path, fault, cause):
    served.write_bytes(served.read_bytes()[:-10])
    if fault == "missing":
        served.unlink()
    with pytest.raises(OSError, match=f"unpack it in .*{cause}"):
        dl.datasets.flowers(tmp_path / "home")
    assert list((tmp_path / "home").iterdir()) == []


def test_digit_folders_hold_mnists_own_pixels_and_keep_existing_files(tmp_path):
    x, labels, _, _ = dl.datasets.mnist("images", dtype=np.uint8)
    images = dl.ImageFolder(dl.datasets.digit_folders(tmp_path / "digits", per_class=3))
    indexes = [int(file.stem) for file in images.files]
    assert images.count_each_label() == dict.fromkeys("0123456789", 3)
    np.testing.assert_array_equal(images.read_all(), x[indexes])
    np.testing.assert_array_equal(images.labels.astype(int), labels[indexes])
    images.files[0].write_bytes(b"edited")
    dl.datasets.digit_folders(tmp_path / "digits", per_class=3)
    assert images.files[0].read_bytes() == b"edited"
    with pytest.raises(ValueError, match="up to 5421"):
        dl.datasets.digit_folders(tmp_path, per_class=6000)
