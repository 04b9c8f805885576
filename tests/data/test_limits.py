"""Input past a limit is refused by name, within a cap on memory and time."""

import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pandas as pd
import pytest

# The caps come after the imports, so that they measure the reading alone.
READ_UNDER_CAPS = """
import json, resource, sys, time
from pathlib import Path
import pyarrow
from marginlearn._base.errors import InputError
from marginlearn.data import read_items, read_table
from marginlearn.data.dataset.schema import Schema

pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # The others reserve gigabytes ahead.
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**31,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60,) * 2)
messages = {}
for name in sys.argv[1:]:
    try:
        table = read_table(name, {})
        read_items(Schema.infer(table), table)
    except InputError as error:
        messages[name] = str(error)
print(json.dumps(messages))
"""


def categories(n_rows, n_values, n_columns):
    cells = [f"word {row % n_values} word" for row in range(n_rows)]
    return pd.DataFrame({f"c{n}": cells for n in range(n_columns)}).to_csv(index=False).encode()


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def array_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(64)


def png_header(side):
    chunks = [b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def workbook_with_a_far_cell():
    sheet = (book := openpyxl.Workbook()).active
    sheet["A1"], sheet["A2"], sheet["XFD1048576"] = "x", 1, "stray"
    book.save(file := io.BytesIO())
    return file.getvalue()


PAST_A_LIMIT = {
    "free-text.csv": (lambda: categories(100_000, 100_000, 1), "looks like an ID or free text"),
    "huge.png": (lambda: png_header(60_000), "more than 120,000,000 pixels"),
    "rows.csv.gz": (lambda: gzip.compress(b"x\n") + gzip.compress(b"\n" * 2**20) * 5000, "unpacks"),
    "bomb.xlsx": (lambda: zipped("xl/sharedStrings.xml", bytes(2**25)), "unpacks to more than"),
    "bomb.npz": (lambda: zipped("x.npy", bytes(2**25)), "unpacks to more than"),
    "far.xlsx": (workbook_with_a_far_cell, "row 1,048,576 and column 16,384, and the limit"),
    "line.jsonl": (lambda: b'{}\n{"x": "' + b"a" * 11_000_000, "Line 2 .* 10,000,000 characters"),
    "cell.csv": (lambda: b'x\n"' + (b"a" * 999 + b"\n") * 11_000, r"Line 2 .* limit \(10000000"),
    "wide.csv": (lambda: b"x," * 200_000, "more than 100,000 columns"),
    "short.npy": (lambda: array_header((10**9, 100)), "cut short"),
    "short.npz": (lambda: zipped("x.npy", array_header((10**9, 100))), "cut short"),
    "hollow.npy": (lambda: array_header((10**15, 0)), "no rows of data"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs caps on a process")
@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(tmp_path):
    for name, (make, _) in PAST_A_LIMIT.items():
        (tmp_path / name).write_bytes(make())
    command = [sys.executable, "-c", READ_UNDER_CAPS, *PAST_A_LIMIT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    for name, (_, expected) in PAST_A_LIMIT.items():
        assert re.search(expected, messages[name]), name
