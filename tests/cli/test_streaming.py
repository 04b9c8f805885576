"""`predict`, `search` and `embed` write their answers as they make them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marginlearn import Model
from marginlearn.data import limits as _limits
from marginlearn.data.formats import text as _text

from samples import fruit, peak_megabytes

TABLE = fruit(24, seed=1)
READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "json": lambda name: pd.read_json(name, precise_float=True),
    "jsonl": lambda name: pd.read_json(name, lines=True, precise_float=True),
}
PREDICT = [sys.executable, "-m", "marginlearn", "predict", "m"]
# As in a user's shell: what is buffered at the exit is flushed once more.
BUFFERED = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}


@pytest.fixture(autouse=True)
def model(run, monkeypatch):
    monkeypatch.setattr(_limits, "CHUNK_ROWS", 5)
    TABLE.to_csv("a.csv", index=False)
    (model := Model("none").fit(fruit(), "kind")).save("m")
    return model


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_written_in_parts_is_the_table_that_python_returns(run, model, suffix):
    table = TABLE.assign(acidity=TABLE["acidity"] + 99 * (TABLE.index < 5))
    table.to_csv("a.csv", index=False)
    expected = model.predict(table, reject=0.1)
    assert expected["rejected"][:5].all()  # The first part has no prediction to show their type.
    run("predict", "m", "a.csv", "--reject", 0.1, "-o", name := f"out.{suffix}")
    pd.testing.assert_frame_equal(READERS[suffix](name), expected)
    run("search", "m", "a.csv", "-o", name)
    pd.testing.assert_frame_equal(READERS[suffix](name), model.search(table))


def test_an_array_written_in_parts_is_the_file_that_numpy_writes(run, model):
    run("embed", "m", "a.csv", "-o", "out.npy")
    np.save("whole.npy", model.embed(TABLE))
    assert Path("out.npy").read_bytes() == Path("whole.npy").read_bytes()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl", "out.npy"])
def test_a_late_fault_leaves_the_old_file(run, name):
    Path("a.csv").write_text(TABLE.to_csv(index=False) + "plum,3\n", "utf-8")
    Path(name).write_text("old")
    outcome = run("embed", "m", "a.csv", "-o", name)
    assert (outcome.status, outcome.err[:13]) == (2, "Error: Row 26")
    assert (Path(name).read_text(), len(list(Path().iterdir()))) == ("old", 3)


@pytest.mark.parametrize("command", ["predict", "search", "embed"])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(run, monkeypatch, command):
    monkeypatch.setattr(_limits, "CHUNK_ROWS", 250)
    monkeypatch.setattr(_text, "_BLOCK_BYTES", 2**12)

    def peak(n):
        fruit(n).assign(note="x" * 200).to_csv("a.csv", index=False)
        return peak_megabytes(lambda: run(command, "m", "a.csv", "-o", "out.parquet"))

    assert peak(750) * 1.3 > peak(3000)
    assert len(pd.read_parquet("out.parquet")) >= 3000


@pytest.mark.slow
def test_a_closed_pipe_ends_predict_quietly_before_the_end_of_its_input():
    header, rows = TABLE.to_csv(index=False).split("\n", 1)
    Path("a.csv").write_text(f"{header}\n{rows * 3000}a last row that would be refused\n", "utf-8")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PREDICT, "a.csv"], env=BUFFERED, **pipes) as process:
        assert process.stdout.readline() == b"id,prediction,confidence\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.slow
def test_a_full_disk_under_standard_output_is_one_line():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(
            [*PREDICT, "a.csv"], stdout=full, stderr=subprocess.PIPE, env=BUFFERED
        )
    assert done.returncode == 2
    assert re.fullmatch(b"Error: .*(No space left|disk is full).*\n", done.stderr)


@pytest.mark.parametrize("command", [["predict", "m", "a.csv"], ["info", "m", "--json"]])
@pytest.mark.slow
def test_unbuffered_output_that_is_cut_short_is_one_line(command, full_disk):
    with Path("out").open("wb") as file, full_disk(100):
        done = subprocess.run(
            [sys.executable, "-m", "marginlearn", *command],
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
    assert done.returncode == 2
    assert re.fullmatch(b"Error: Cannot write the output .*\n", done.stderr)
