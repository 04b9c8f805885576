"""A message names keywords to a Python caller, and flags to a user of the command line."""

import re
import warnings
from pathlib import Path

import pytest

from marginlearn._base.errors import InputError, naming_flags
from marginlearn.data import read_items, read_table
from marginlearn.data.dataset.schema import Schema


def column(cells, name="x", sep=","):
    return f"y{sep}{name}\n" + "".join(f"a{sep}{cell}\n" for cell in cells)


PLAIN = column([1.5, 2.5])
# A file, the options that it is read with, and the remedy in Python and in a command.
CASES = {
    "title": ("Harvest\n" + PLAIN, {}, "pass header_row= to", "pass --header-row to"),
    "no header": (
        "1,2.5\n" * 3,
        {},
        "no_header=True or header_row=1",
        "--no-header or --header-row 1",
    ),
    "both": (PLAIN, {"no_header": True, "header_row": 1}, "or no_header=True,", "or --no-header,"),
    "ragged": (PLAIN + "a,1,2\n", {"sep": ","}, "quote= or header_row=", "--quote or --header-row"),
    "open quote": (PLAIN + '"a,1\n', {"sep": ","}, "pass quote='none'", "pass --quote none"),
    "repeated name": ("y,y\na,b\n", {}, "with header_row", "with --header-row."),
    "NUL": ("y,\0\n", {}, "pass encoding='utf-16-le'", "pass --encoding utf-16-le,"),
    "codec": (PLAIN, {"encoding": "morse"}, "name its encoding", "name its --encoding"),
    "LIBSVM": (PLAIN, {"format": "libsvm"}, "format='csv' for", "--format csv for"),
    "Parquet": (PLAIN, {"format": "parquet"}, "or pass format=", "or pass --format."),
    "format": (PLAIN, {"format": "cvs"}, "format cannot be", "--format cannot be"),
    "sep": (PLAIN, {"sep": ",,"}, "sep must be", "--sep must be"),
    "header row": (PLAIN, {"header_row": 0}, "header_row must be", "--header-row must be"),
    "decimal": (PLAIN, {"decimal": ";"}, "decimal must be", "--decimal must be"),
    "thousands": (PLAIN, {"thousands": "k"}, "thousands must be", "--thousands must be"),
    "comma": (
        column(["1,500", "2,250"], sep=";"),
        {"sep": ";"},
        "pass decimal=',' or else thousands=','.",
        'pass --decimal "," or else --thousands ",".',
    ),
    "point": (
        column(["1.500", "25"], sep=";"),
        {"sep": ";"},
        "pass decimal='.' or else thousands='.'.",
        'pass --decimal "." or else --thousands ".".',
    ),
    "serial numbers": (
        column(range(30)),
        {},
        "(id='x' or kind={'x': 'number'})",
        "(--id 'x' or --kind 'x=number')",
    ),
    "repeated ids": (
        column([*range(15)] * 2, "ref_id"),
        {},
        "(group='ref_id' or kind={'ref_id': 'category'})",
        "(--group 'ref_id' or --kind 'ref_id=category')",
    ),
    "free text": (column("abcdefghijkl"), {}, "text='x', id='x' ", "--text 'x', --id 'x' "),
    "images": (column(f"{n}.png" for n in range(20)), {}, "(image='x',", "(--image 'x',"),
    "vectors": (column(['"[1, 2, 3]"', "no"]), {}, "pass ignore='x'.", "pass --ignore 'x'."),
}


def message_of(path, options):
    def read():
        table = read_table(path, options, ["y"])
        read_items(Schema.infer(table, label="y"), table)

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
