"""`check_writable` refuses just the places where an atomic write would fail."""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from marginlearn._base.errors import InputError
from marginlearn._base.files import atomic_write, check_writable

pytestmark = pytest.mark.skipif(not hasattr(os, "setresuid"), reason="needs Linux's users")

NOBODY = 65534


@contextmanager
def ordinary_user():
    """Permissions do not bind root, so its tests act as another user for a moment."""
    if os.getuid():
        yield
        return
    try:
        os.setresuid(NOBODY, NOBODY, 0)
    except OSError:
        pytest.skip("there is no other user to act as")
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.fixture(autouse=True)
def _folders(monkeypatch):
    """Only its owner can enter pytest's own temporary folder."""
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        monkeypatch.chdir(top)
        for name, mode in {"open": 0o777, "shut": 0o555, "hidden": 0, "sticky": 0o1777}.items():
            (folder := Path(name)).mkdir()
            for file, file_mode in {"file": 0o666, "read-only": 0o444}.items():
                (folder / file).write_text("old")
                (folder / file).chmod(file_mode)
            os.mkfifo(folder / "pipe")
            (folder / "pipe").chmod(0o666)
            for target in ["open/file", "shut/file", "shut/new", "absent/file"]:
                (folder / f"to-{target.replace('/', '-')}").symlink_to(f"../{target}")
            (folder / "loop").symlink_to("loop")
            folder.chmod(mode)
        yield
        monkeypatch.undo()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("shut/file", "denied in the folder .*shut"),
        ("shut/new", "denied in the folder .*shut"),
        ("open/to-shut-file", "denied in the folder .*shut"),
        ("open/to-shut-new", "denied in the folder .*shut"),
        ("open/to-absent-file", "no folder .*absent"),
        ("absent/file", "no folder absent"),
        ("open/file/new", "no folder open/file"),
        ("open/read-only", "permission is denied"),
        ("hidden/file", "Permission denied"),
        ("open/loop", "symbolic links"),
        ("open", "it is a folder"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused_with_the_cause(path, message):
    with ordinary_user(), pytest.raises(InputError, match=f"Cannot write {path}: .*{message}"):
        check_writable(path)


@pytest.mark.parametrize("path", ["open/file", "open/new", "shut/to-open-file", "sticky/new"])
def test_a_place_that_passes_is_written(path):
    with ordinary_user():
        for content in [b"first", b"second"]:
            with atomic_write(path) as file:
                file.write(content)
    assert Path(path).read_text() == "second"


@pytest.mark.parametrize("path", ["shut/pipe", os.devnull])
def test_a_pipe_or_a_device_needs_no_writable_folder(path):
    with ordinary_user():
        check_writable(path)


def test_a_replaced_file_keeps_its_mode_and_a_new_one_follows_the_umask():
    Path("open/file").chmod(0o640)
    Path("open/usual").touch()
    for path in ["open/file", "open/new"]:
        with atomic_write(path) as file:
            file.write(b"new")
    assert Path("open/file").stat().st_mode & 0o777 == 0o640
    assert Path("open/new").stat().st_mode == Path("open/usual").stat().st_mode


def test_a_write_removes_the_temporary_files_that_were_left_a_day_ago():
    for name, hours in {
        ".marginlearn-old.tmp": 25,
        ".marginlearn-new.tmp": 23,
        "a.tmp": 25,
    }.items():
        Path("open", name).touch()
        os.utime(Path("open", name), (time.time() - 3600 * hours,) * 2)
    with atomic_write("open/file"):
        pass
    assert {path.name for path in Path("open").glob("*.tmp")} == {".marginlearn-new.tmp", "a.tmp"}
