import errno
import re
import tempfile
from pathlib import Path

from PIL import Image


def picture_named_in(out):
    return Path(re.search(r"layer to (.*)", out)[1])


def test_the_demo_trains_checks_and_draws(cli, tmp_path):
    status, out, _ = cli("demo")
    assert status == 0 and "equals the first map" in out
    assert float(re.search(r"Test error: ([\d.]+)%", out)[1]) < 15
    assert picture_named_in(out) == tmp_path / "deeplearn-demo.png"
    with Image.open(picture_named_in(out)) as picture:
        assert picture.width > 500


def test_in_a_read_only_folder_the_picture_goes_elsewhere(cli, tmp_path, tmp_path_factory, monkeypatch):
    touch = Path.touch

    def refuse_here(path, **options):  # permissions do not stop root, so the answer is staged
        if path.parent == tmp_path:
            raise PermissionError(errno.EACCES, "Permission denied")
        touch(path, **options)

    monkeypatch.setattr(Path, "touch", refuse_here)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("elsewhere")))
    status, out, _ = cli("demo")
    assert status == 0 and picture_named_in(out).is_file() and not list(tmp_path.iterdir())


def test_a_picture_that_cannot_be_written_is_refused_at_once(refused):
    assert "no folder" in refused("demo", "-o", "missing/demo.png")
    assert ".png" in refused("demo", "-o", "notes.txt")
