"""Real server processes, on the loopback address."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from marginlearn import Model

from samples import fruit


@dataclass
class Server:
    process: subprocess.Popen
    path: Path
    url: str
    client: httpx.Client

    @property
    def log(self):
        return self.path.with_suffix(".log").read_text()

    def post(self, route, items=None, **keys):
        return self.client.post(route, json=keys if items is None else {"items": items, **keys})

    def results(self, route, items=None, **keys):
        response = self.post(route, items, **keys)
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def begin(self, route, length):
        """Send the headers of a request, and return the connection to send its body on."""
        connection = socket.create_connection(("127.0.0.1", self.client.base_url.port), 60)
        head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
        return connection


@contextmanager
def serving(path, *flags, token=""):
    command = [sys.executable, "-m", "marginlearn", "serve", path, "--port", "0", *flags]
    environment = {"MARGINLEARN_TOKEN": token, "MARGINLEARN_CACHE": str(path.parent / "cache")}
    with (
        path.with_suffix(".log").open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | environment
        ) as process,
    ):
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, path.with_suffix(".log").read_text()
            with httpx.Client(base_url=url[0], timeout=120, trust_env=False) as client:
                yield (server := Server(process, path, url[0], client))
            assert "Traceback" not in server.log
        finally:
            process.kill()


@pytest.fixture(scope="session")
def fruit_model():
    table = fruit().assign(code=[f"f/{number}" for number in range(60)])
    return Model("none+knn").fit(table, "kind", id="code")


@pytest.fixture(scope="session")
def shared(tmp_path_factory, fruit_model):
    fruit_model.save(path := tmp_path_factory.mktemp("served") / "served.model")
    with serving(path, "--allow-edits") as server:
        yield server


@pytest.fixture
def server(shared, fruit_model):
    """The one server that most tests share. A test saves to its ``path`` to serve another model."""
    fruit_model.save(shared.path)
    return shared


@pytest.fixture
def start(tmp_path):
    """Start a server of a test's own, for a model, a linker or a file."""
    with ExitStack() as stack:

        def start(served, *flags, token=""):
            if not isinstance(path := served, Path):
                served.save(path := tmp_path / "own.model")
            return stack.enter_context(serving(path, *flags, token=token))

        yield start
