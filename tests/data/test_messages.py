"""A message names keywords to a Python caller, and flags to a user of the command line."""

import re
import warnings
from pathlib import Path

import pytest

from marginlearn._base.errors import InputError, naming_flags
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.formats.reading import read_table


def column(cells, name="x", sep=","):
    return f"y{sep}{name}\n" + "".join(f"a{sep}{cell}\n" for cell in cells)


PLAIN = column([1.5, 2.5])
# A file, the options that it is read with, and the remedy in Python and in a command.
CASES = {
    "title": (
        "Harvest\n" + PLAIN,
        {"sep": ","},
        "header_row=2, or sep=",
        "--header-row 2, or --sep",
    ),
    "lone column": ("Harvest\n" + PLAIN, {"sep": ","}, "pass sep='tab'.", "pass --sep tab."),
    "padded title": ("Harvest,2024\n" + PLAIN, {}, "pass header_row=2.", "pass --header-row 2."),
    "ragged": (PLAIN + "a,1,2\n", {"sep": ","}, "sep= or header_row=", "--sep or --header-row"),
    "open quote": (PLAIN + '"a,1\n', {"sep": ","}, "pass sep=", "pass --sep."),
    "repeated name": ("y,y\na,b\n", {}, "with header_row=", "with --header-row."),
    "NUL": ("y,\0\n", {}, "or encoding='utf-16-le'", "--format, or --encoding utf-16-le."),
    "codec": (PLAIN, {"encoding": "morse"}, "name its encoding", "name its --encoding"),
    "LIBSVM": (PLAIN, {"format": "libsvm"}, "format='csv' for", "--format csv for"),
    "Parquet": (PLAIN, {"format": "parquet"}, "or pass format=", "or pass --format."),
    "format": (PLAIN, {"format": "cvs"}, "format cannot be", "--format cannot be"),
    "sep": (PLAIN, {"sep": ",,"}, "sep must be", "--sep must be"),
    "header row": (PLAIN, {"header_row": 0}, "header_row must be", "--header-row must be"),
    "decimal": (PLAIN, {"decimal": ";"}, "decimal must be", "--decimal must be"),
    "thousands": (PLAIN, {"thousands": "k"}, "thousands must be", "--thousands must be"),
    "one mark": (PLAIN, {"thousands": "."}, "set decimal too", "set --decimal too"),
    "comma": (
        column(["1,500", "2,250"], sep=";"),
        {"sep": ";"},
        "pass decimal=',' or else thousands=','.",
        'pass --decimal "," or else --thousands ",".',
    ),
    "point": (
        column(["1.500", "25"], sep=";"),
        {"sep": ";"},
        "pass decimal='.' or else decimal=',', thousands='.'.",
        'pass --decimal "." or else --decimal "," --thousands ".".',
    ),
    "serial numbers": (
        column(range(30)),
        {},
        "pass id='x', ignore='x' or kind={'x': 'number'}.",
        "pass --id 'x', --ignore 'x' or --kind 'x=number'.",
    ),
    "repeated ids": (
        column([*range(15)] * 2, "ref_id"),
        {},
        "to id, group or ignore, or confirm it with kind={'ref_id': 'number'}.",
        "to --id, --group or --ignore, or confirm it with --kind 'ref_id=number'.",
    ),
    "free text": (column("abcdefghijkl"), {}, "id='x', text='x', ", "--id 'x', --text 'x', "),
    "images": (column(f"{n}.png" for n in range(20)), {}, "image='x' to", "--image 'x' to"),
    "vectors": (column(['"[1, 2, 3]"', "no"]), {}, "pass ignore='x'.", "pass --ignore 'x'."),
}


def message_of(path, options):
    def read():
        table = read_table(path, options)
        Schema.infer(table, label="y", id=None, group=None, ignore=[]).read_items(table)

    with warnings.catch_warnings(action="error"), pytest.raises((InputError, UserWarning)) as said:
        read()
    return str(said.value)


@pytest.mark.parametrize("case", CASES)
def test_a_remedy_is_spelled_as_its_reader_would_write_it(case, tmp_path, monkeypatch):
    content, options, keywords, flags = CASES[case]
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(content)
    with naming_flags():
        assert flags in message_of("a.csv", options)
    in_python = message_of("a.csv", options)
    assert keywords in in_python
    assert not re.search("--[a-z]", in_python)
