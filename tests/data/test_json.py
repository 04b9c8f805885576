import json
from pathlib import Path
from types import MappingProxyType

import pandas as pd
import pytest

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.json_lines import json_frames, records_frame

COLUMNS = {"id": [2**60 + 1, 2**60 + 2, 3], "kind": ["a", "# é, ]", "// b"]}
FRAME = pd.DataFrame(COLUMNS)
ROWS = FRAME.to_dict("records")
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(text, name="a.json", block=2**20):
    blocks = (text[start : start + block] for start in range(0, len(text), block))
    return pd.concat(json_frames(blocks, Path(name)))


def cells(frame):
    return frame.where(frame.notna(), None).to_dict("list")


SAVED = {
    "lines": "\n".join(LINES),
    "carriage returns": "\r".join(LINES) + "\r",
    "one line": "".join(LINES),
    "trailing commas": ",\r\n".join(LINES) + ",\r\n",
    "pretty objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "pretty list": json.dumps(ROWS, indent=2),
    "list with a trailing comma": "[\n" + ",\n".join(LINES) + ",\n]",
    "commas before braces": "\n".join(line[:-1] + ",\n}" for line in LINES),
    "several lists": json.dumps(ROWS[:1]) + "\n" + json.dumps(ROWS[1:]),
    "fences": "```json\n" + "\n".join(LINES) + "\n```",
    "comments": "# a {\n/* b\nc */\n" + " // d\n".join(LINES) + "\n# e",
    "joined files": "\n\ufeff".join(LINES),
    **{each: FRAME.to_json(orient=each) for each in ["columns", "index", "split", "table"]},
}


@pytest.mark.parametrize("block", [1, 7, 2**20])
@pytest.mark.parametrize("way", SAVED)
def test_json_as_people_save_it_gives_the_same_rows(way, block):
    assert cells(read(SAVED[way], block=block)) == COLUMNS


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"data": ROWS}, "the list 'data' as the rows"),
        ({"n": 3, "tags": ["a"], "result": {"items": ROWS}}, "the list 'result.items'"),
        (COLUMNS, "each list as a column"),
    ],
)
def test_rows_inside_one_object_are_read_with_a_warning(document, said):
    with pytest.warns(UserWarning, match=said):
        assert cells(read(json.dumps(document))) == COLUMNS


@pytest.mark.filterwarnings("ignore:In a.json, read each object")
@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_an_index_of_names_is_kept_as_a_column(orient):
    text = FRAME.set_axis(["x", "y", "z"]).to_json(orient=orient)
    assert cells(read(text)) == {"column 1": ["x", "y", "z"]} | COLUMNS


@pytest.mark.parametrize(
    "row",
    [
        {"vector": [1, 2]},
        {"a": [1, 2], "b": [3, 4]},
        {"text": "a", "spans": [{"at": 1}]},
        {"home": {"x": 1}, "work": {"x": 2}},
    ],
)
def test_json_lines_may_have_a_single_row(row):
    assert cells(read(json.dumps(row), "a.jsonl")) == cells(records_frame([row]))


def test_rows_are_numbered_by_line_and_read_a_chunk_at_a_time(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 2)
    blocks = iter(['{"a": 1}\n\n{"a": 2}\n', '{"a": 3}\n'])
    assert next(json_frames(blocks, Path("a.jsonl"))).index.tolist() == [1, 3]
    assert list(blocks) == ['{"a": 3}\n']


def test_nan_is_missing_and_integers_of_any_length_are_exact():
    assert cells(read(f'{{"a": NaN}}\n{{"a": {10**30 + 1}}}')) == {"a": [None, 10**30 + 1]}


@pytest.mark.parametrize("chunk_rows", [1, 9])
def test_keys_that_differ_in_case_or_form_between_rows_are_one_column(chunk_rows, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", chunk_rows)
    with pytest.warns(UserWarning, match="Read the key") as caught:
        frame = read('{"\xe9": 1}\n{"E\u0301": 2}\n{"E\u0301": 3}\n{"\xe9": 4}')
    assert (cells(frame), len(caught)) == ({"\xe9": [1, 2, 3, 4]}, 1)


def test_keys_that_share_a_row_are_different_columns():
    assert cells(read('{"x": 1}\n{"X": 2}\n{"x": 3, "X": 4}')) == {
        "x": [1, None, 3],
        "X": [None, 2, 4],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": 2,\n', "Line 3 of a.json is not JSON"),
        ('{"a": 1\n{"a": 2}\n', "Line 1 of a.json is not JSON"),
        ("{\"a\": 1}\n{'a': 2}", "Line 2 of a.json is not JSON"),
        ('[{"a": 1},\n{"a": 2},', "its list is never closed"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2 of a.json has two values for 'a'"),
        ('{"a.b": 1, "a": {"b": 2}}', "Row 1 of a.json has two values for 'a.b'"),
        ("[[1, 2], [3, 4]]", "Row 1 of a.json is not an object"),
        (json.dumps({"train": ROWS, "test": ROWS}), "several lists of objects, 'train', 'test'"),
        ('{"a": {"x": 1, "y": 2}, "b": {"x": 3, "y": 4}}', "may be rows or columns"),
        ('{"columns": ["a", "a"], "data": [[1, 2]]}', "do not name each cell"),
        pytest.param("[" * 100_000, "too large", id="deep"),
    ],
)
def test_json_that_could_be_misread_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_records_are_flattened_and_keep_integers_with_gaps_exact():
    records = iter([{"id": 2**60 + 1, 0: MappingProxyType({"b": "x"})}, {0: {"b": "y"}}])
    assert cells(records_frame(records)) == {"id": [2**60 + 1, None], "0.b": ["x", "y"]}
