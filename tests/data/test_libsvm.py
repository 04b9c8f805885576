import gzip

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.data import dense_if_narrow, read_table

from samples import blobs

X, y = blobs(60, 5, apart=5)
X = np.where(np.median(X, axis=0) < X, X, 0).round(3)


def dumped(path, rows, zero_based):
    dump_svmlight_file(rows, y[: len(rows)], str(path), zero_based=zero_based, comment="a note")
    return path


@pytest.mark.parametrize("zero_based", [True, False])
def test_either_base_needs_no_label_and_keeps_its_width(zero_based, tmp_path):
    model = Model("none").fit(dumped(tmp_path / "train", X, zero_based))
    model.save(tmp_path / "m")
    narrow = X * [0, 1, 1, 1, 0]
    embedded = Model.load(tmp_path / "m").embed(dumped(tmp_path / "train.t", narrow, zero_based))
    np.testing.assert_allclose(embedded, (narrow - X.mean(axis=0)) / X.std(axis=0))
    with pytest.raises(InputError, match=r"Index . occurs in row \d+ .* the same base"):
        model.predict(dumped(tmp_path / "other", X, not zero_based))


def test_gzip_comments_query_ids_and_rows_without_entries_are_read(tmp_path):
    text = "# head\r\n+1 qid:3 4: .5 2:-1e2 # tail\r\n\r\n-1\r\n007\t2:3 \r\n"
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.encode()))
    frame = dense_if_narrow(read_table(tmp_path / "a.gz", {}), False).frame
    assert frame.to_dict("list") == {
        "2": [-100, 0, 3],
        "4": [0.5, 0, 0],
        "label": ["+1", "-1", "007"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:x", "has '3:x'"),
        ("1 3:1,5", "has '3:1,5'"),
        ("1 3:nan", "has '3:nan'"),
        ("1 -3:1", "has '-3:1'"),
        ("1 3", "has '3'"),
        ("1,2 3:1", "has '1,2'.*format='csv'"),
        ("1 3:1 3:2", "gives index 3 twice"),
    ],
)
def test_a_fault_gives_its_line(line, message, tmp_path):
    (tmp_path / "a.txt").write_text(f"1 1:1\n\n{line}\n")
    with pytest.raises(InputError, match=f"Line 3 of .* {message}"):
        read_table(tmp_path / "a.txt", {})
