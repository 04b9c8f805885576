"""Kills, full disks, closed streams and Ctrl-C, all of them real."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from marginlearn._base.files import atomic_write

from samples import fruit

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")

ROOM = 200
WRITERS = {
    "fit fruit.csv --label kind --method none -o a.model": "a.model",
    "add a.model fruit.csv": "a.model",
    "predict a.model fruit.csv -o out.csv": "out.csv",
    "search a.model fruit.csv -o out.json": "out.json",
    "cluster a.model fruit.csv -o out.parquet": "out.parquet",
    "embed a.model fruit.csv -o out.npy": "out.npy",
    "report a.model fruit.csv -o page.html": "page.html",
}
# The system signals a write that passes the size limit, which is the moment to kill. Each command
# runs in a fork, to spare its imports.
KILLED = f"""
import json, os, resource, signal, sys
import marginlearn.report._page
from marginlearn import Model
from marginlearn.cli import main

Model.load("a.model")
for command in sys.argv[1:]:
    if not os.fork():
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
        main(command.split())
    status = os.waitstatus_to_exitcode(os.wait()[1])
    litter = [name for name in os.listdir() if name.endswith(".tmp")]
    print(json.dumps([status, [*map(os.path.getsize, litter)]]), flush=True)
    for name in litter:
        os.utime(name, (0, 0))  # as if left long ago
"""
INTERRUPTED = """
import signal, sys, time

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def plain():
    signal.raise_signal(signal.SIGINT)

def disguised():
    try:
        plain()
    except KeyboardInterrupt:
        pass
    raise ImportError("initialization failed")

def swallowed():
    Finalised()
    for _ in range(3000):
        time.sleep(0.01)

def swallowed_and_disguised():
    Finalised()
    raise RuntimeError("no compiled object yet")

class Finder:
    def find_spec(self, name, *_):
        if name == module:
            globals()[how]()

_, module, how = sys.argv
sys.meta_path.insert(0, Finder())
from marginlearn.cli import main
try:
    main(["demo"])
finally:
    time.sleep(0.05)
"""


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run([sys.executable, "-B", *arguments], env=buffered, **options)


@pytest.fixture
def written(run):
    """The folder after every command has written its file once."""
    fruit(24).to_csv("fruit.csv", index=False)
    for command in WRITERS:
        assert run(*command.split()).status == 0
    return contents()


@pytest.mark.slow
def test_a_kill_during_any_write_leaves_the_old_file_and_litter_does_not_pile_up(written, run):
    outcomes = map(json.loads, python("-c", KILLED, *WRITERS).stdout.splitlines())
    assert list(outcomes) == [[-signal.SIGKILL, [ROOM]]] * len(WRITERS)
    assert contents().items() > written.items()
    assert run("add", "a.model", "fruit.csv").status == 0
    assert contents().keys() == written.keys()


def test_the_file_of_a_living_writer_is_not_taken_for_litter(tmp_path):
    with atomic_write(tmp_path / "slow") as slow:
        for part in [b"first ", b"second"]:
            with atomic_write(tmp_path / "quick") as quick:
                quick.write(part)
            slow.write(part)
            slow.flush()
    assert (tmp_path / "slow").read_bytes() == b"first second"


def test_a_full_disk_is_one_line_that_names_the_file_and_loses_nothing(written, run, full_disk):
    for command, name in WRITERS.items():
        with full_disk(ROOM):
            outcome = run(*command.split())
        assert (outcome.status, outcome.err) == (
            2,
            f"Error: Cannot write {name} (File too large); free some space, or write to another "
            "disk.\n",
        )
        assert contents() == written


def test_a_failed_write_is_not_lost_on_a_library_that_hides_it(tmp_path, full_disk):
    def write():
        with atomic_write(tmp_path / "out") as file, suppress(OSError):
            file.write(bytes(10**6))

    with full_disk(ROOM), pytest.raises(OSError, match=r"too large.*out"):
        write()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Only Linux has /dev/full.")
def test_a_full_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = python("-m", "marginlearn", "--version", stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left on device); free some space" in done.stderr


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_a_pipe_without_a_reader_ends_a_command_quietly(flag):
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "marginlearn", flag, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_command_works_with_its_streams_closed_from_the_start(run, monkeypatch):
    fruit(24).to_csv("fruit.csv", index=False)
    for command in next(iter(WRITERS)), "predict a.model fruit.csv":
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", None)  # as Python leaves them then
            patch.setattr(sys, "stderr", None)
            assert run(*command.split()).status == 0
            sys.stdout.close()
            sys.stderr.close()


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("typer", "plain"),
        *(("numpy", how) for how in ["disguised", "swallowed", "swallowed_and_disguised"]),
    ],
)
def test_ctrl_c_during_the_first_imports_shows_no_traceback(module, how):
    def from_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    done = python("-c", INTERRUPTED, module, how, preexec_fn=from_a_terminal)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
