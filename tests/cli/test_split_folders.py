from pathlib import Path

import pytest
from PIL import Image

import deeplearn as dl

SHADES = {"dark": 30, "light": 220}


def write(pattern, count, shades=SHADES):
    for name, shade in shades.items():
        folder = Path("data", pattern.format(name))
        folder.mkdir(parents=True, exist_ok=True)
        for n in range(count):
            Image.new("L", (4, 4), shade + n).save(folder / f"{name}{n}.png")


@pytest.fixture
def seen(monkeypatch):
    """The files that training was given, and those that it validated on."""
    files, train = {}, dl.train

    def watched(net, x, *, validation, **options):
        files.update(training=x.files, validation=validation.files if validation else ())
        return train(net, x, validation=validation, **options)

    monkeypatch.setattr(dl, "train", watched)
    return files


@pytest.mark.parametrize(
    "layout",
    [
        ("train/{}", "val/{}", "test/{}"),
        ("Training/{}", "VALIDATION/{}", "Testing/{}"),
        ("set/training_set/{}", "set/valid/{}", "set/seg_test/seg_test/{}"),
        ("train/{}", "dev/{}", "holdout/{}"),
        ("{}/train", "{}/val", "{}/test"),
    ],
)
def test_each_part_is_used_for_its_own_purpose(cli, seen, layout):
    for pattern, count in zip(layout, (5, 3, 2), strict=True):
        write(pattern, count)
    status, out, _ = cli("train", "data", "--epochs", 1)
    assert status == 0 and dl.load("net.npz").classes.tolist() == list(SHADES)
    for role, pattern in ("training", layout[0]), ("validation", layout[1]):
        assert set(seen[role]) == {file.absolute() for file in Path("data").glob(pattern.format("*") + "/*.png")}
    assert "the 6 pictures held out" in out and "the 4 test pictures" in out


def test_the_test_pictures_are_scored_but_never_seen_in_training(cli, seen):
    write("train/{}", 8)
    write("test/{}", 3, {"dark": 220, "light": 30})  # wrongly labelled, so that their score is known
    out = cli("train", "data")[1]
    assert (len(seen["training"]), seen["validation"]) == (16, ()) and "the 6 test pictures: 0.0%" in out
    cli("train", "data", "--hold-out", 0.25, "--epochs", 1, "--overwrite")
    assert [file.parts[-3] for file in seen["validation"]] == ["train"] * 4


def test_test_pictures_without_classes_are_left_out(cli, seen):
    write("train/{}", 7)
    write("test", 2)
    status, _, [note, *_] = cli("train", "data", "--epochs", 1)
    assert status == 0 and "Left out" in note and (len(seen["training"]), len(seen["validation"])) == (12, 2)


def test_an_unknown_folder_of_the_same_classes_is_not_trained_on(cli, seen):
    write("train/{}", 4)
    write("unseen/{}", 2)
    status, _, [note, *_] = cli("train", "data", "--epochs", 1, "--hold-out", 0)
    assert status == 0 and "Left out 4 pictures" in note and len(seen["training"]) == 8
    with pytest.raises(ValueError, match="already split into train and another folder"):
        dl.ImageFolder("data")


def test_classes_whose_names_mention_a_part_are_no_split(cli):
    shades = {"covid_test_neg": 30, "covid_test_pos": 120, "training_set": 220}
    write("{}", 2, shades)
    assert dl.ImageFolder("data").classes.tolist() == list(shades)


def test_faults_in_a_split_are_named_before_training(refused, seen):
    write("train/{}", 2)
    write("test/{}", 2)
    Path("data/test/dark/broken.png").touch()
    assert "broken.png" in refused("train", "data")
    write("val/{}", 2, {"Dark": 30, "light": 220})
    assert "'Dark', which no training picture has" in refused("train", "data")
    assert "Leave out --hold-out" in refused("train", "data", "--hold-out", 0.2)
    assert not seen
