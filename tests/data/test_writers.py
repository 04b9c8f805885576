import csv
import io
import os

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn._base.files import atomic_write
from marginlearn.data.writing import as_csv, write_table


def through_csv(cells):
    text = b"".join(as_csv(pd.DataFrame({"id": [0], "cell": [cell]}) for cell in cells)).decode()
    return [row[1] for row in csv.reader(io.StringIO(text, newline=""))][1:]


@pytest.mark.parametrize("cell", ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "\t1", "\r=1"])
def test_text_that_a_spreadsheet_would_run_stays_text(cell):
    assert through_csv([cell]) == [f"'{cell}"]


@pytest.mark.parametrize("cell", ["-1", "+1", "-2.5e-3", -7, -0.5, "a=b", 'say "hi",\nthen'])
def test_numbers_and_harmless_text_are_unchanged(cell):
    assert through_csv([cell]) == [str(cell)]


@given(st.lists(st.text(st.sampled_from("=+-@\t\r\n \",'a1é"), max_size=6), min_size=1, max_size=4))
def test_no_cell_spills_into_another(cells):
    for written, cell in zip(through_csv(cells), cells, strict=True):
        assert written in (cell, f"'{cell}")


@pytest.mark.parametrize(
    ("suffix", "read"), [(".parquet", pd.read_parquet), (".json", pd.read_json)]
)
def test_formats_that_run_nothing_are_exact(suffix, read, tmp_path):
    frame = pd.DataFrame({"prediction": ["=1+1", "é"]})
    write_table([frame[:1], frame[1:]], tmp_path / f"a{suffix}")
    pd.testing.assert_frame_equal(read(tmp_path / f"a{suffix}"), frame)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(fault, tmp_path):
    (path := tmp_path / "a").write_text("old")

    def write():
        with atomic_write(path) as file:
            file.write(b"half")
            raise fault

    with pytest.raises(fault):
        write()
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a": "old"}


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_keeps_a_link_and_the_files_permissions(tmp_path):
    (path := tmp_path / "a").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
