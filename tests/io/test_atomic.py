"""Places that cannot be written to are found by trying, and the error names the user's file."""

import errno
import os
from unittest import mock

import pytest

from deeplearn.io.atomic import check_writable, replacing


def save(path):
    with replacing(path) as file:
        file.write(b"new")


def failing(function, number):
    """Make a function of `os` fail as the system would. Real permissions do not stop root."""

    def fail(path, *_):
        raise OSError(number, os.strerror(number), str(path))

    return mock.patch.object(os, function, fail)


@pytest.mark.parametrize("attempt", [check_writable, save])
@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_read_only_folder_is_refused_although_os_access_allows_it(tmp_path, attempt, number):
    assert os.access(tmp_path, os.W_OK)
    with pytest.raises(PermissionError, match=r"net\.npz: its folder is read-only"), failing("open", number):
        attempt(tmp_path / "net.npz")


def test_a_disk_with_no_room_for_another_file_is_found_before_the_work(tmp_path):
    with pytest.raises(OSError, match="No space") as caught, failing("open", errno.ENOSPC):
        check_writable(tmp_path / "net.npz")
    assert caught.value.filename == str(tmp_path / "net.npz")


def test_checking_changes_no_file(tmp_path):
    old = tmp_path / "old.npz"
    old.write_bytes(b"old")
    check_writable(old)
    check_writable(tmp_path / "new.npz")
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == b"old"


def test_a_file_that_another_program_holds_open_is_named_and_left_whole(tmp_path):
    marks = tmp_path / "marks.csv"
    marks.write_bytes(b"old")
    locked = open(marks, "rb") if os.name == "nt" else failing("replace", errno.EACCES)  # noqa: SIM115
    with pytest.raises(PermissionError, match=r"marks\.csv: .*open in another program"), locked:
        save(marks)
    assert list(tmp_path.iterdir()) == [marks] and marks.read_bytes() == b"old"
