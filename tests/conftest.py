import os
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from hypothesis import settings

from marginlearn.cli import main
from marginlearn.compute._threads import start_workers

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before any test imports ONNX Runtime
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def workers():
    with start_workers(2) as pool:
        yield pool


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return Outcome(exit.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def full_disk():
    """Inside ``with full_disk(room)``, the system refuses to let a file grow past so many bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def full_disk(room):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return full_disk


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"
    monkeypatch.setenv("MARGINLEARN_CACHE", str(folder))
    return folder
