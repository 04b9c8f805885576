import datetime
import sys

import openpyxl
import pandas as pd
import pytest
import xlwt
from odf import opendocument, table, text

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.workbooks import sheet_records

needs_caps = pytest.mark.skipif(sys.platform != "linux", reason="needs caps on a process")


def read(path, name=None, decimal="."):
    with path.open("rb") as file:
        return list(sheet_records(file, path, name, decimal))


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read_saved(book, folder, *options):
    book.save(folder / "a.xlsx")
    return read(folder / "a.xlsx", *options)


def save_ods(path, *rows):
    """Save rows of (repeats, cells), where each cell is (repeats, text)."""
    sheet = table.Table(name="data")
    for n_rows, cells in rows:
        sheet.addElement(row := table.TableRow(numberrowsrepeated=n_rows))
        for n_columns, value in cells:
            row.addElement(cell := table.TableCell(numbercolumnsrepeated=n_columns))
            if value:
                cell.setAttribute("valuetype", "string")
                cell.addElement(text.P(text=value))
    (book := opendocument.OpenDocumentSpreadsheet()).spreadsheet.addElement(sheet)
    book.save(str(path))
    return path


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheets_and_charts_are_passed_over(state, tmp_path):
    book = workbook(["secret"])
    book.create_chartsheet("chart").add_chart(openpyxl.chart.BarChart())
    book.create_sheet("data").append(["x"])
    book["Sheet"].sheet_state, book.active = state, 2
    with pytest.warns(UserWarning, match="Read sheet 'data'.*sheet= for 'Sheet'.$"):
        assert read_saved(book, tmp_path) == [["x"]]
    assert read_saved(book, tmp_path, "Sheet") == [["secret"]]


def test_a_sheet_is_named_in_any_case_and_unicode_form(tmp_path):
    (book := workbook(["x"])).create_sheet("Donn\xe9es").append(["y"])
    assert read_saved(book, tmp_path, "DONNE\u0301ES") == [["y"]]


def test_typed_cells_give_their_values_and_not_their_formats(tmp_path):
    day = datetime.datetime(2024, 2, 1, 13, 30)
    book = workbook(
        [0.25, 1234.5, 123456789012345, True, day, day.date(), day.time(), "#N/A", 1e30]
    )
    book.active["A1"].number_format, book.active["B1"].number_format = "0%", '"$"#,##0.00'
    assert read_saved(book, tmp_path, None, ",") == [
        [
            *["0,25", "1234,5", "123456789012345", "True"],
            *["2024-02-01 13:30:00", "2024-02-01", "13:30:00", "", "1e+30"],
        ]
    ]


def test_a_long_id_keeps_its_digits_with_a_warning_that_some_may_be_lost(tmp_path):
    with pytest.warns(UserWarning, match="Row 1 .* 1234567890123450000, .* as text") as caught:
        rows = read_saved(workbook([1234567890123450000], [1e16]), tmp_path)
    assert (rows, len(caught)) == ([["1234567890123450000"], ["10000000000000000"]], 1)


def test_a_cell_merged_down_a_column_belongs_to_each_row(tmp_path):
    frame = pd.DataFrame({"kind": ["a", "a", "b"], "n": [1, 2, 3], "x": [4, 5, 6]})
    frame.set_index(["kind", "n"]).to_excel(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="merged"):
        assert [row[0] for row in read(tmp_path / "a.xlsx")] == ["kind", "a", "a", "b"]


def test_merged_titles_and_tall_headers_are_not_repeated(tmp_path):
    book = workbook(["title"], ["x", "y"], [], [1, 2])
    for cells in ["A1:B1", "A2:A3", "B2:B3"]:
        book.active.merge_cells(cells)
    assert read_saved(book, tmp_path) == [["title", ""], ["x", "y"], ["", ""], ["1", "2"]]


def test_formulas_that_were_never_calculated_give_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="formulas that no spreadsheet has calculated"):
        read_saved(workbook([1, "=A1*2"]), tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [("\ufeff\n<html><table>", "is HTML or XML; open it"), ("a\tb\n1\t2\n", "format='csv'")],
)
def test_text_that_is_named_as_a_workbook_is_refused_with_the_remedy(content, message, tmp_path):
    (tmp_path / "a.xls").write_text(content, "utf-8")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.xls")


def test_a_password_is_named_as_the_cause(tmp_path):
    (book := xlwt.Workbook()).add_sheet("data").write(0, 0, "x")
    book.save(path := tmp_path / "a.xls")
    # The record that follows the first becomes FILEPASS, which announces encryption.
    path.write_bytes(path.read_bytes().replace(b"\xe1\0\2\0\xb0\4", b"\x2f\0\2\0\1\0", 1))
    with pytest.raises(InputError, match="password; save a copy without one"):
        read(path)


def test_the_empty_cells_that_libreoffice_repeats_to_the_edge_are_no_extent(tmp_path):
    rows = [(2, [(2, "a"), (16382, "")]), (1048574, [(16384, "")])]
    assert read(save_ods(tmp_path / "a.ods", *rows)) == [["a", "a"]] * 2


@needs_caps
@pytest.mark.parametrize(
    "rows",
    [
        [(1_000_000, [(16_000, "a")])],
        pytest.param([(1_000_000, [(90, "a")])], marks=pytest.mark.slow),
        [(1, [(1, "a")]), (1_000_000, [(1, "")]), (1, [(16_000, ""), (1, "stray")])],
    ],
)
def test_an_ods_file_that_repeats_past_the_limit_is_refused(rows, tmp_path):
    with pytest.raises(InputError, match="the limit is 50,000,000 cells"):
        read(save_ods(tmp_path / "a.ods", *rows))


def test_an_xls_file_is_held_to_the_limit(tmp_path, monkeypatch):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    sheet.write(0, 0, "x"), sheet.write(99, 9, "stray")
    book.save(tmp_path / "a.xls")
    assert read(tmp_path / "a.xls")[99][9] == "stray"
    monkeypatch.setattr(limits, "SHEET_CELLS", 999)
    with pytest.raises(InputError, match="row 100 and column 10, and the limit"):
        read(tmp_path / "a.xls")
