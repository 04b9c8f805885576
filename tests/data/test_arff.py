from pathlib import Path

import pandas as pd
import pytest

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.arff import arff_frames

HEAD = "@relation fruit\n@attribute x numeric\n@attribute kind {b,a}\n@data\n"


def read(text):
    return pd.concat(arff_frames(text.splitlines(keepends=True), Path("a.arff")))


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def test_every_type_is_read_with_quotes_comments_and_missing_values(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 2)
    frame = read(
        "% a remark\r\n@RELATION two words\r\n"
        "@ATTRIBUTE\t'the weight'\tREAL % in grams\r\n"
        "@attribute 'the skin' { 'very smooth', 'rough, dry' }\r\n"
        "@attribute ripe{0,1}\r\n@attribute note string\r\n\r\n@DATA\r\n"
        "1.5, 'very smooth', 0, 'it\\'s 5 % é' % a remark\r\n% another\r\n"
        "?,?,?,?\r\n-2e3,\"rough, dry\",1,'?'\r\n"
    )
    assert cells(frame) == {
        "the weight": [1.5, None, -2000],
        "the skin": ["very smooth", None, "rough, dry"],
        "ripe": ["0", None, "1"],
        "note": ["it's 5 % é", None, "?"],
    }
    assert frame.dtypes.map(str).tolist() == ["float64", "category", "category", "str"]
    assert frame.index.tolist() == [9, 11, 12]


def test_a_sparse_row_leaves_out_zeros_and_first_categories():
    assert cells(read(HEAD + "{0 3}\n{1 a}\n{}\n{0 ?}\n")) == {
        "x": [3, 0, 0, None],
        "kind": ["b", "a", "b", "b"],
    }


@pytest.mark.parametrize("kind", ["integer", "numeric", "integer [0,9]"])
def test_numbers_are_neither_rounded_nor_cut(kind):
    frame = read(f"@attribute x {kind}\n@data\n{2**60 + 1}\n?\n1.5\n")
    assert cells(frame) == {"x": [2**60 + 1, None, 1.5]}


@pytest.mark.parametrize(
    ("pattern", "cell"),
    [
        ("", "2024-02-01T13:30:00"),
        ("\"yyyy-MM-dd'T'HH:mm:ss\"", "2024-02-01T13:30:00"),
        ("'yyyy-MM-dd\\'T\\'HH:mmZ'", "2024-02-01T14:30+0100"),
        ('"dd/MM/yy h:mm a"', "'01/02/24 1:30 PM'"),
        ("MMMddyyyyHHmm", "Feb0120241330"),
    ],
)
def test_dates_are_read_in_their_declared_format(pattern, cell):
    frame = read(f"@attribute at date {pattern}\n@data\n{cell}\n?\n")
    assert cells(frame) == {"at": [pd.Timestamp("2024-02-01 13:30"), None]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,a\n2,c\n", "Line 6 of a.arff, '2,c', has a value that its @attribute does not"),
        (HEAD + "1,a\n5%,a\n", "Line 6 of a.arff has '5%' for '@attribute x numeric'"),
        (HEAD + "1\n", "Line 5 .* no row of 2 values"),
        (HEAD + "{7 1}\n", "Line 5 .* no row of 2 values"),
        (HEAD + "1,a,{3}\n", "Line 5 .* leave out weights"),
        ("@attribute at date\n@data\nsoon\n", "Line 3 of a.arff has 'soon'"),
        ("@attribute bag relational\n", "Line 1 .* declares no attribute"),
        ("@attribute x {" + "a," * 60 + "b c}\n", "Line 1 .* declares no attribute"),
        ("a,b\n1,2\n", "Line 1 .* declares no attribute"),
        ("@attribute x numeric\n", "a.arff has no @data"),
        ("", "a.arff has no @data"),
    ],
)
def test_a_fault_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
