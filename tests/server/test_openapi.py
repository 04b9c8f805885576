"""Requests made up from the OpenAPI description get the replies that it describes."""

import subprocess
import sys

import pytest

from marginlearn import Linker, Model

from samples import blobs, catalogues, tickets

# A body that fits the description may still lack the model's columns, and is rightly refused.
FLAGS = ["--checks", "all", "--exclude-checks", "positive_data_acceptance", "--max-examples", "40"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "vector", "linker"])
def test_schemathesis_finds_no_fault(start, tmp_path, kind):
    if kind == "linker":
        server = start(Linker().fit(*catalogues(30)[:2], id="sku"), token="s3cret")
    elif kind == "text":
        model = Model("none+knn", "tfidf").fit(tickets(), "topic", text="message")
        server = start(model, "--allow-edits", token="s3cret")
    else:
        server = start(Model("none+knn").fit(*blobs(d=2)), "--allow-edits", token="s3cret")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [*FLAGS, "--seed", "0", "--header", "Authorization: Bearer s3cret", "--no-color"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr + server.log
    assert server.log == ""
