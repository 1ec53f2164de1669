import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import deeplearn as dl
from deeplearn import ops
from deeplearn.data import BrokenPicture, Preparation, as_folder, picture_files
from deeplearn.data.splits import split_each_label
from deeplearn.io import store
from deeplearn.training.samples import Column, Samples

# Four flat quarters, so that any turn or mirroring shows.
QUARTERS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]], np.uint8)
COLOR = QUARTERS.repeat(16, axis=0).repeat(32, axis=1)
GREY = np.asarray(Image.fromarray(COLOR).convert("L"))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path, **options)
    return path


@pytest.fixture
def pets(tmp_path):
    """Picture i is flat, with the value 10 i. Sizes differ, and the dogs are in colour."""
    for i in range(10):
        shape, label = ((6 + i, 9), "cat") if i < 4 else ((8, 5 + i, 3), "dog")
        save(tmp_path / label / f"{i}.png", np.full(shape, 10 * i, np.uint8))
    return tmp_path


def test_files_labels_and_pictures_share_one_order(pets):
    images = dl.ImageFolder(pets)
    assert [file.stem for file in images.files] == list("0123456789")
    assert images.count_each_label() == {"cat": 4, "dog": 6} and list(images.classes) == ["cat", "dog"]
    assert [picture[0, 0, 0] for picture in images] == list(range(0, 100, 10))
    assert images[0].shape == (6, 9, 1) and images[np.int64(-1)].shape == (8, 14, 3)
    part = images[[7, 1]]
    assert list(part.labels) == ["dog", "cat"] and part[0][0, 0, 0] == 70
    assert len(images[images.labels == "dog"]) == 6 and "dog       6" in repr(images)


def test_hidden_and_stray_files_are_left_out_and_upper_case_is_not(pets):
    save(pets / "dog" / "PHOTO.JPG", COLOR)
    save(pets / ".ipynb_checkpoints" / "a.png", COLOR)
    save(pets / "__MACOSX" / "dog" / "a.png", COLOR)
    save(pets / "overview.png", COLOR)
    for name in ("._0.png", ".DS_Store", "Thumbs.db", "notes.txt"):
        (pets / "cat" / name).write_bytes(b"stray")
    (pets / "empty").mkdir()
    with pytest.warns(UserWarning, match="overview.png"):
        assert dl.ImageFolder(pets).count_each_label() == {"cat": 4, "dog": 7}


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_linked_folders_are_followed_but_not_in_circles(pets, tmp_path_factory):
    elsewhere = save(tmp_path_factory.mktemp("elsewhere") / "a.png", COLOR).parent
    (pets / "fish").symlink_to(elsewhere)
    (pets / "cat" / "back").symlink_to(pets)
    assert dl.ImageFolder(pets).count_each_label() == {"cat": 4, "dog": 6, "fish": 1}


def test_both_spellings_of_an_accent_give_one_label(tmp_path):
    save(tmp_path / "cafe\u0301" / "a.png", GREY)
    assert list(dl.ImageFolder(tmp_path).classes) == ["caf\u00e9"]


def turned_by_a_camera():
    picture = Image.fromarray(np.rot90(COLOR))
    picture.getexif()[0x0112] = 6
    return picture, {"exif": picture.getexif(), "quality": 95, "subsampling": 0}


@pytest.mark.parametrize(
    "name, picture, options, expected",
    [
        ("cmyk.jpg", Image.fromarray(COLOR).convert("CMYK"), {"quality": 95}, COLOR),
        ("cmyk.tif", Image.fromarray(COLOR).convert("CMYK"), {}, COLOR),
        ("palette.png", Image.fromarray(COLOR).quantize(4), {}, COLOR),
        ("palette.gif", Image.fromarray(COLOR).quantize(4), {}, COLOR),
        ("alpha.png", Image.fromarray(COLOR).convert("RGBA"), {}, COLOR),
        ("plain.bmp", Image.fromarray(COLOR), {}, COLOR),
        ("plain.webp", Image.fromarray(COLOR), {"lossless": True}, COLOR),
        ("png_named.jpg", Image.fromarray(COLOR), {"format": "PNG"}, COLOR),
        ("exif.jpg", *turned_by_a_camera(), COLOR),
        ("exif.tif", turned_by_a_camera()[0], {"tiffinfo": {0x0112: 6}}, COLOR),
        ("16.png", Image.fromarray(GREY.astype(np.uint16) * 257), {}, GREY),
        ("16.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), {}, GREY),
        ("16.pgm", Image.fromarray(GREY.astype(np.int32) * 257), {}, GREY),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), {}, GREY),
        ("grey_alpha.png", Image.fromarray(GREY).convert("LA"), {}, GREY),
        ("one_bit.png", Image.fromarray(GREY > 100), {}, (GREY > 100) * 255),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_file_reads_as_a_viewer_shows_it(tmp_path, name, picture, options, expected):
    read = Preparation().read(save(tmp_path / name, picture, **options))
    assert read.dtype == np.uint8 and read.shape == np.atleast_3d(expected).shape
    np.testing.assert_allclose(read.astype(int), np.atleast_3d(expected), atol=3 if name.endswith("jpg") else 0)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_every_exif_orientation_is_applied_once(tmp_path, tag, suffix):
    exif = Image.Exif()
    exif[0x0112] = tag
    file = save(tmp_path / f"a.{suffix}", COLOR, exif=exif)
    with open(file, "rb") as stream:
        wanted = np.asarray(ImageOps.exif_transpose(Image.open(stream)))
    np.testing.assert_array_equal(Preparation().read(file), wanted)
    assert picture_files.picture_header(file) == (wanted.shape[:2], tag)


def test_a_malformed_exif_tag_beside_the_orientation_does_no_harm(tmp_path):
    turned = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + resolution_as_text + bytes(4)
    file = save(tmp_path / "a.jpg", np.rot90(COLOR), exif=exif, quality=95, subsampling=0)
    np.testing.assert_allclose(Preparation().read(file).astype(int), COLOR, atol=3)


def colour_png(path, values):
    """Pillow cannot write colour with 16 bits."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = b"IHDR" + struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND"))
    return path


RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)


def test_deep_pictures_that_would_lose_their_detail_are_refused(tmp_path):
    for file in [
        save(tmp_path / "12 bits.png", RAMP),
        save(tmp_path / "10 bits.tif", RAMP // 4),
        save(tmp_path / "thermal.tif", 29000 + RAMP // 2),
        save(tmp_path / "mask.png", RAMP % 2),
        colour_png(tmp_path / "colour.png", np.dstack([RAMP] * 3)),
    ]:
        with pytest.raises(BrokenPicture, match=r"lose nearly all its detail.*values / 4095"):
            Preparation().read(file)


def test_deep_pictures_are_never_stretched_to_their_own_range(tmp_path):
    for values in RAMP * 16, RAMP * 4, RAMP % 9 * 257, np.full_like(RAMP, 1000):
        assert (Preparation().read(save(tmp_path / "a.png", values))[:, :, 0] == np.rint(values / 257)).all()
    assert (Preparation().read(colour_png(tmp_path / "a.png", np.dstack([RAMP * 4] * 3)))[:, :, 0] == RAMP // 64).all()


def test_files_that_declare_twelve_bits_are_read_with_that_white(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 64 64 4095\n" + RAMP.astype(">u2").tobytes())
    tags = {256: 64, 257: 64, 258: 12, 259: 1, 262: 1, 273: 110, 278: 64, 279: 6144}
    directory = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    pixels = bytes.fromhex("".join(f"{value:03x}" for value in RAMP.flat))
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + directory + bytes(4) + pixels)
    for name in "a.pgm", "a.tif":
        np.testing.assert_allclose(Preparation().read(tmp_path / name)[:, :, 0], RAMP / 4095 * 255, atol=0.51)


@pytest.mark.parametrize(
    "folders",
    [
        ["train/cat", "train/dog", "test/cat"],
        ["pets/Training/cat", "pets/Training/dog", "pets/Valid/cat", "other"],
        ["cat/train", "cat/val", "dog/train", "dog/val"],
        ["train", "test"],
    ],
)
def test_a_set_that_is_already_split_is_not_mixed_again(tmp_path, folders):
    for folder in folders:
        save(tmp_path / folder / "a.png", GREY)
        (tmp_path / folder / "a.wav").touch()
    for reader in dl.ImageFolder, dl.SoundFolder:
        with pytest.raises(ValueError, match=r"already split .* Open each part"):
            reader(tmp_path)


@pytest.mark.parametrize("classes", [["car", "train"], ["car", "test tube", "train"]])
def test_a_class_may_be_called_train(tmp_path, classes):
    for name in classes:
        save(tmp_path / name / "a.png", GREY)
    assert dl.ImageFolder(tmp_path).classes.tolist() == classes


def test_transparent_parts_are_white(tmp_path):
    alpha = save(tmp_path / "a.png", np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 9, 9, 255]]], np.uint8))
    keyed = save(tmp_path / "b.gif", Image.fromarray(np.array([[0, 9]], np.uint8)).convert("P"), transparency=0)
    assert Preparation(channels=1).read(alpha).ravel().tolist() == [255, 127, 9]
    assert Preparation(channels=1).read(keyed).ravel().tolist() == [255, 9]


def test_each_fit_keeps_the_part_that_it_names(tmp_path):
    thirds = save(tmp_path / "a.png", np.array([[50, 100, 150]], np.uint8).repeat(30, axis=0).repeat(30, axis=1))
    resize, crop, pad, center = (
        Preparation(9, 1, fit).read(thirds)[:, :, 0] for fit in ("resize", "crop", "pad", "center")
    )
    assert resize[0, [0, 4, 8]].tolist() == pad[4, [0, 4, 8]].tolist() == [50, 100, 150]
    assert (crop[:, 1:-1] == 100).all() and (center == 100).all() and not pad[:3].any() and not pad[6:].any()
    with pytest.raises(BrokenPicture, match="too small"):
        Preparation(40, 1, "center").read(thirds)


def test_a_large_jpeg_decoded_small_matches_the_same_png(tmp_path):
    large = COLOR.repeat(20, axis=0).repeat(20, axis=1)
    jpeg, png = (Preparation((20, 30), 3).read(save(tmp_path / name, large)) for name in ("a.jpg", "a.png"))
    assert np.abs(jpeg.astype(int) - png).mean() < 2


def test_a_stored_preparation_reads_a_file_as_training_did(pets, tmp_path):
    reader = dl.ImageFolder(pets, fit="pad").reader((5, 7, 3))
    store.write(tmp_path / "p.npz", reader.preparation.description())
    trained = Preparation.from_description(store.read(tmp_path / "p.npz"))
    assert trained == Preparation((5, 7), 3, "pad")
    later = as_folder(str(pets / "cat" / "3.png")).reader((5, 7, 3), trained)
    np.testing.assert_array_equal(later.data()[0], reader.data()[3])


@pytest.mark.parametrize("kept", [0, 3, 10])
def test_the_cache_is_bounded_and_changes_no_batch(pets, kept, monkeypatch):
    reader = dl.ImageFolder(pets, cache_bytes=kept * 48).reader((4, 4, 3))
    data = reader.data()
    assert isinstance(data, np.ndarray) == (kept == 10)
    reads, read = [], Preparation.read
    monkeypatch.setattr(Preparation, "read", lambda self, path: reads.append(path) or read(self, path))
    order = np.random.default_rng(0).permutation(10)
    with ops.using("numpy"):
        samples = Samples(Column(reader.data(), np.float32, axes=(0, 3, 1, 2)))
        samples.load(order)
        (batch,) = samples.take(ops.Rows.of(order), None)
    np.testing.assert_allclose(batch, np.broadcast_to(order * 10 / 255, (3, 4, 4, 10)), rtol=1e-6)
    assert len(reads) == 10 - kept


def test_the_default_cache_holds_the_flowers_at_full_size(pets):
    reader = dl.ImageFolder.of_files([pets / "cat" / "0.png"] * 3670).reader((224, 224, 3))
    assert len(reader._cache) == 3670


def test_a_file_that_is_saved_again_is_read_again(pets):
    images = dl.ImageFolder(pets)
    assert images.reader((4, 4, 1)).data()[0].max() == 0
    save(pets / "cat" / "0.png", np.full((30, 30), 77, np.uint8))
    assert images.reader((4, 4, 1)).data()[0].min() == 77


@pytest.mark.parametrize("cache_bytes", [0, 10**6])
def test_every_broken_picture_is_named_at_once(pets, cache_bytes):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    cut = save(pets / "cat" / "cut.jpg", noise)
    cut.write_bytes(cut.read_bytes()[:-3000])
    (pets / "dog" / "empty.png").touch()
    (pets / "dog" / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    images = dl.ImageFolder(pets, cache_bytes=cache_bytes)
    with pytest.raises(BrokenPicture, match=r"3 of 13 .*cut\.jpg.*empty\.png.*phone\.HEIC"):
        images.reader((4, 4, 3)).data()


def test_huge_pictures_and_values_without_a_known_white_are_refused(tmp_path, monkeypatch):
    with pytest.raises(BrokenPicture, match=r"must lie in 0\.\.1"):
        Preparation().read(save(tmp_path / "a.tif", GREY.astype(np.float32)))
    monkeypatch.setattr(picture_files, "MAX_PIXELS", 100)
    with pytest.raises(BrokenPicture, match="limit is 100"):
        Preparation().read(save(tmp_path / "a.png", GREY))


def test_read_all_joins_grey_and_colour_but_not_sizes(pets):
    assert dl.ImageFolder(pets, size=(4, 6)).read_all().shape == (10, 4, 6, 3)
    assert dl.ImageFolder(pets, 4, "gray").read_all()[:, 0, 0, 0].tolist() == list(range(0, 100, 10))
    with pytest.raises(ValueError, match="Give the ImageFolder a size"):
        dl.ImageFolder(pets).read_all()


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=60), st.integers(1, 99), st.integers(0, 9))
def test_a_split_gives_each_sample_to_one_part_and_rounds_halves_up(labels, percent, seed):
    labels = np.array(labels)
    first, rest = split_each_label(labels, [percent / 100], np.random.default_rng(seed))
    assert sorted([*first, *rest]) == list(range(len(labels))) and list(first) == sorted(first)
    for label in "abc":
        assert np.sum(labels[first] == label) == (percent * np.sum(labels == label) + 50) // 100


def test_splits_by_count_and_by_several_fractions(pets):
    images = dl.ImageFolder(pets, size=4)
    train, rest = images.split_each_label(3)
    assert train.count_each_label() == {"cat": 3, "dog": 3} and len(rest) == 4 and rest[0].shape[:2] == (4, 4)
    assert train.files == images.split_each_label(3)[0].files != images.split_each_label(3, seed=1)[0].files
    assert [file.stem for file in images.split_each_label(1, shuffle=False)[0].files] == ["0", "4"]
    assert [len(part) for part in images.split_each_label(0.5, 0.25)] == [5, 3, 2]
    assert [len(part) for part in images.split_each_label(0.7, 0.2, 0.1)] == [7, 2, 1]


def test_as_folder_takes_paths_and_leaves_arrays_alone(pets):
    assert len(as_folder(pets)) == 10 and as_folder(pets / "cat").labels is None
    assert as_folder([pets / "dog" / "9.png", str(pets / "cat" / "0.png")])[0][0, 0, 0] == 90
    assert as_folder(np.zeros((2, 2))) is as_folder([np.zeros(2)]) is as_folder([]) is None


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda path: dl.ImageFolder(path / "absent"), "no folder"),
        (lambda path: dl.ImageFolder(path / "cat" / "0.png"), "is a file"),
        (lambda path: dl.ImageFolder(Path(__file__).parent), "no pictures"),
        (lambda path: dl.ImageFolder(path, colour="rgb"), "Did you mean 'color'"),
        (lambda path: dl.ImageFolder(path, size=(4, 4, 3)), "height, width"),
        (lambda path: dl.ImageFolder(path, size=5).reader((4, 4, 3)), "takes 4x4x3"),
        (lambda path: dl.ImageFolder(path).reader((4, 4, 2)), "network takes"),
        (lambda path: dl.ImageFolder(path)[:0].reader((4, 4, 3)), "is empty"),
        (lambda path: dl.ImageFolder(path).split_each_label(5), "cat has only 4"),
        (lambda path: dl.ImageFolder(path).split_each_label(0.5, 2), "all fractions"),
        (lambda path: dl.ImageFolder(path).split_each_label(0.7, 0.7), "at most 1"),
        (lambda path: dl.ImageFolder(path / "cat").split_each_label(0.5), "no classes"),
        (lambda path: dl.ImageFolder.of_files([path / "cat" / "0.png"], [1, 2]), "1 files"),
        (lambda path: as_folder(path / "absent.png"), "no file"),
    ],
)
def test_mistakes_are_explained(pets, call, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        call(pets)
