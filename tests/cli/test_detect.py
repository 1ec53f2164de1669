import numpy as np
import pytest
from PIL import Image

import deeplearn as dl


@pytest.fixture
def photo(tmp_path):
    """MNIST's first five test digits, dark on light, in two lines."""
    page, digits = np.zeros((100, 130), np.uint8), dl.datasets.mnist("images", dtype=np.uint8)[2]
    for k in range(5):
        page[10 + k // 3 * 50 :, 5 + k % 3 * 42 :][:28, :28] = digits[k, :, :, 0]
    Image.fromarray(255 - page).resize((260, 200)).save(tmp_path / "page.jpg")
    return tmp_path / "page.jpg"


def test_it_prints_the_digits_in_reading_order_and_writes_the_picture(cli, photo):
    status, out, [note] = cli("detect", photo)
    assert status == 0 and [line.split("\t")[0] for line in out.splitlines()] == ["label", *"72104"]
    drawn = np.array(Image.open("page-detected.jpg"))
    assert drawn.shape == (200, 260, 3) and np.ptp(drawn, axis=2).max() > 100 and "page-detected.jpg" in note


def test_it_replaces_no_file_unasked(cli, refused, photo):
    before = photo.read_bytes()
    assert "--overwrite" in refused("detect", photo, "-o", photo) and photo.read_bytes() == before
    assert "--overwrite" in refused("detect", "--rebuild", photo)
    assert [cli("detect", photo)[2][0].split()[-1] for _ in range(2)] == ["page-detected.jpg", "page-detected-2.jpg"]


def test_it_takes_a_saved_detector(cli, refused, photo):
    detector = dl.detection.train_faster_rcnn(dl.detection.digit_scenes(2, seed=0), epochs=1, seed=0, verbose=False)
    dl.save(detector, "d.npz")
    status, out, _ = cli("detect", photo, "--detector", "d.npz", "--threshold", 0.01, "-o", "out.png")
    assert status == 0 and len(out.splitlines()) == 1 + len(detector.detect(photo, threshold=0.01).boxes) > 1
    dl.save(detector.networks["head"], "net.npz")
    assert "not a detector" in refused("detect", photo, "--detector", "net.npz")


def test_bad_input_gets_one_line(refused, photo, tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    assert "is not a picture" in refused("detect", "notes.png")
    assert "No such file" in refused("detect", "missing.png")
    assert ".png or .jpg" in refused("detect", photo, "-o", "out.txt")
    assert "threshold" in refused("detect", photo, "--threshold", 80)


def test_a_turned_photograph_gives_the_boxes_of_the_upright_one(cli, photo):
    upright, exif = Image.open(photo), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    _, out, notes = cli("detect", "turned.png")
    assert out == cli("detect", photo, "-o", "upright.png")[1] and "belong to the upright picture" in notes[0]
    with Image.open("turned-detected.png") as drawn, Image.open("upright.png") as wanted:
        assert not drawn.getexif() and np.array_equal(drawn, wanted)
