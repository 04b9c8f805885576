"""A table gives the same items however it was saved, or else a message that names the cause."""

import csv
import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn._base.errors import InputError
from marginlearn.data import Schema, read_items, read_table

from samples import fruit

FRUIT = fruit()
CSV = FRUIT.to_csv(index=False)
ROWS = CSV.partition("\n")[2]
SUMS = f"{FRUIT['weight'].sum()},{FRUIT['acidity'].sum()}"


def read(path, expected=("kind",), **options):
    table = read_table(path, options, expected)
    schema = Schema.infer(table, label="kind")
    items = read_items(schema, table).rename(columns=str.lower)
    return items.assign(kind=table.frame[schema.label].str.strip().to_numpy())[FRUIT.columns]


def save(folder, content, name="fruit.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


SAME = {
    "tabs": (CSV.replace(",", "\t"), {}),
    "spaces": (CSV.replace(",", "  "), {}),
    "single quotes": (FRUIT.to_csv(index=False, quoting=1, quotechar="'"), {"quote": "'"}),
    "doubled line ends": (CSV.replace("\n", "\r\r\n"), {}),
    "NumPy's header": ("# " + CSV.replace(",", " "), {}),
    "bars": (CSV.replace(",", "|"), {}),
    "spaces after commas": (CSV.replace(",", ", "), {}),
    "old Mac line ends": (CSV.replace("\n", "\r"), {}),
    "all quoted": (FRUIT.to_csv(index=False, quoting=1), {}),
    "trailing commas": (CSV.replace("\n", ",\n"), {}),
    "mixed case in a category": (CSV.replace("smooth", "Smooth ", 7), {}),
    "typographic minus": (CSV.replace("-", "\N{MINUS SIGN}"), {}),
}


@pytest.mark.parametrize("way", SAME)
def test_a_text_file_gives_the_clean_result(way, tmp_path):
    content, options = SAME[way]
    pd.testing.assert_frame_equal(read(save(tmp_path, content), **options), FRUIT)


NOTED = {
    "title": ("Harvest\n\n" + CSV, r"Skipped row 1 .* title \('Harvest'\)"),
    "title with a comma": ("Harvest, 2024\n" + CSV.replace(",", ";"), "Skipped row 1 .* title"),
    "padded title": ("Harvest,,,\n" + CSV, "Skipped row 1 .* title"),
    "details": ("# Exported\nYear,2024\n,,,\n" + CSV, "Skipped rows 1, 2 .* title"),
    "separator line": ("sep=;\n" + CSV.replace(",", ";"), "Skipped row 1 "),
    "group names": ("Tree,,Taste,\n" + CSV, "Skipped row 1 "),
    "units": (CSV.replace("skin\n", "skin\n,g,pH,\n"), "Skipped row 2 .* header"),
    "one unit": (CSV.replace("skin\n", "skin\n,g,-,\n"), "Skipped row 2 .* header"),
    "header again": (
        CSV.replace("\nplum", "\nkind,weight,acidity,skin\nplum", 1),
        "row 4 .* again",
    ),
    "joined with a mark": (
        CSV.replace("\nplum", "\n\ufeffkind,weight,acidity,skin\nplum", 1),
        "again",
    ),
    "ruled line": (CSV.replace("skin\n", "skin\n----,--,--,----\n"), "Skipped row 2 "),
    "empty row": (CSV.replace("\nplum", "\n,,,\nplum", 1), "Skipped row 4 .* as empty"),
    "source": (CSV + "\nSource: the orchard,,,\n(60 rows)\n", "Skipped rows 63, 64 .* notes"),
    "named total": (CSV + f"Total,{SUMS},\n", "Skipped row 62 .* totals"),
    "unnamed total": (CSV + f",{SUMS},\n", "Skipped row 62 .* totals"),
    "stale total": (CSV + "Total,51000,,\n", "Skipped row 62 .* totals"),
    "total and mean": (CSV + f"Total,{SUMS},\nMean,1000,0,\n", "Skipped rows 62, 63 .* totals"),
    "mean": (
        CSV + f"Average,{FRUIT['weight'].mean():.1f},{FRUIT['acidity'].mean()},\n",
        "Skipped row 62 .* totals",
    ),
    "spill": (
        CSV.replace("\n", ",,\n").replace("rough,,", "rough,or,so", 1),
        r"In row \d+ .* without a name",
    ),
    "decimal commas": (FRUIT.to_csv(index=False, sep=";", decimal=","), r"read '\d+,\d' as "),
}


@pytest.mark.parametrize("expected", [(), ("kind",)])
@pytest.mark.parametrize("way", NOTED)
def test_a_file_with_one_sensible_reading_gives_the_clean_result_and_one_line(
    way, expected, tmp_path
):
    content, message = NOTED[way]
    with pytest.warns(UserWarning, match=message) as caught:
        pd.testing.assert_frame_equal(read(save(tmp_path, content), expected), FRUIT)
    assert len(caught) == 1


def test_the_expected_names_find_a_header_below_full_rows(tmp_path):
    with pytest.warns(UserWarning, match="Skipped row 1 "):
        pd.testing.assert_frame_equal(read(save(tmp_path, "tree,tree,taste,taste\n" + CSV)), FRUIT)


@pytest.mark.parametrize("name", ["Average", "Total", "Mean"])
def test_a_last_row_is_not_left_out_for_its_name_alone(name, tmp_path):
    assert read(save(tmp_path, CSV + f"plum,1050,0.5,{name}\n"))["skin"][60] == name.lower()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tsv", lambda path: FRUIT.to_csv(path, sep="\t", index=False)),
        ("a.txt", lambda path: FRUIT.to_csv(path, sep="\t", index=False)),
        ("a.data", lambda path: path.write_bytes(CSV.encode())),
        ("lines.txt", lambda path: FRUIT.to_json(path, orient="records", lines=True)),
        ("A.CSV", lambda path: path.write_bytes(CSV.encode())),
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(CSV.encode()))),
        ("a.parquet", FRUIT.to_parquet),
        ("index.parquet", FRUIT.set_index("kind").to_parquet),
        ("a.xlsx", lambda path: FRUIT.to_excel(path, index=False)),
        ("offset.xlsx", lambda path: FRUIT.to_excel(path, index=False, startrow=2, startcol=1)),
    ],
)
def test_every_format_gives_the_clean_result(name, write, tmp_path):
    write(tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), FRUIT)


@pytest.mark.parametrize("word", ["敌簿拒蓝敌", "яблоко", "37 ℃ 😀", "é charset=windows-1252"])
def test_utf8_is_never_taken_for_another_encoding(word, tmp_path):
    assert read(save(tmp_path, CSV.replace("pêche", word)))["kind"][1] == word


def test_a_workbook_of_several_sheets_says_which_was_read(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        fruit(seed=1).to_excel(book, sheet_name="old", index=False)
        FRUIT.to_excel(book, sheet_name="new", index=False)
    with pytest.warns(UserWarning, match="Read sheet 'old'.*sheet= for 'new'"):
        read(path)
    pd.testing.assert_frame_equal(read(path, sheet="new"), FRUIT)
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read(path, sheet="nev")


REFUSED = {
    "short row": (CSV + "plum,3\n", "Row 62 .* has 2 cells, but the header in row 1 has 4"),
    "two short rows": (CSV + "plum,3\n" + ROWS + "fig\n" + ROWS, "Row 62 .* and row 123,"),
    "long row": (CSV + "plum,3,4,rough,5\n", "Row 62 .* has 5 cells"),
    "open quote": (CSV.replace("plum", '"plum', 1), "Line 4 .* stray quotation mark"),
    "repeated name": (CSV.replace("acidity", "weight"), "more than one column named 'weight'"),
    "another separator": (CSV.replace(",", ":"), "single column.*separator to sep"),
    "a web page": ("<html>\n<p>a, b</p>\n", "format of .* is unknown.*csv, tsv, jsonl"),
    "header alone": (CSV.splitlines()[0], "no rows of data"),
    "NUL": (CSV.replace("plum", "pl\0um"), "NUL characters"),
    "empty": ("", "no rows of data"),
}


@pytest.mark.parametrize("way", REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_the_remedy(way, tmp_path):
    content, message = REFUSED[way]
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_points_to_the_option(name, tmp_path):
    with pytest.raises(InputError, match="format="):
        read(save(tmp_path, CSV, name))


def test_an_unknown_text_format_gets_the_list_of_those_that_are_read(tmp_path):
    with pytest.raises(InputError, match=r"unknown.* csv, tsv, jsonl, parquet, excel, numpy, arff"):
        read(save(tmp_path, ">seq1\nACGT\n>seq2\nTTGA\n", "a.fasta"))


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("text,y\r\r\na,\r\r\nb,\r\r\nc,\r\r\n", {}, [["a", ""], ["b", ""], ["c", ""]]),
        ("text\nhello\n1\n2\n3\n4\n", {}, [[each] for each in ["hello", *"1234"]]),
        ("1.5,,,\n1,2,3,a\n", {"no_header": True}, [["1.5", "", "", ""], [*"123a"]]),
        ("0,5;2,0;a\n1,5;3,0;b\n", {"no_header": True}, [["0,5", "2,0", "a"], ["1,5", "3,0", "b"]]),
        (
            '1  2.0  3  4 4\t"a b"\n5  6.0  7  8 8\t"c"\n',
            {"no_header": True},
            [["1", "2.0", *"344", "a b"], ["5", "6.0", *"788c"]],
        ),
    ],
)
def test_rows_that_only_resemble_notes_units_or_titles_are_kept(content, options, rows, tmp_path):
    assert (
        read_table(save(tmp_path, content), options, ["text", "5"]).frame.to_numpy().tolist()
        == rows
    )


def test_rs_names_of_rows_have_no_name_in_the_header(tmp_path):
    content = FRUIT.to_csv(sep=" ", index_label=False)
    with (
        pytest.warns(UserWarning, match="one name short"),
        pytest.warns(UserWarning, match="Left out"),
    ):
        pd.testing.assert_frame_equal(read(save(tmp_path, content, "a.txt")), FRUIT)


def test_a_cover_sheet_is_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["A harvest", "of fruit"]}).to_excel(book, sheet_name="cover")
        FRUIT.to_excel(book, sheet_name="data", index=False)
    with pytest.warns(UserWarning, match="Read sheet 'data'"):
        pd.testing.assert_frame_equal(read(path), FRUIT)


@pytest.mark.parametrize("title", ["", "Songs\n"])
@pytest.mark.filterwarnings("ignore:Skipped row 1 ")
def test_lists_in_cells_are_not_taken_for_columns(title, tmp_path):
    frame = read_table(save(tmp_path, title + "n,tags\n" + "1,a|b|c\n2,d|e|f\n" * 9), {}).frame
    assert frame.to_dict("list") == {"n": ["1", "2"] * 9, "tags": ["a|b|c", "d|e|f"] * 9}


@pytest.mark.parametrize(
    "texts",
    [
        ['"Not today," she said', '"Fine"', "plain"],
        ['"an open quote', "between", 'a closing one"'],
        ["plain"] * 6000 + ['"late', "and never closed"],
    ],
)
def test_quotation_marks_in_a_plain_tsv_are_text(texts, tmp_path):
    content = "n\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert read_table(save(tmp_path, content, "a.tsv"), {}).frame["text"].tolist() == texts


@given(st.lists(st.text('ab"\t\n', max_size=6).map(lambda text: f"<{text}>"), min_size=1))
def test_a_tsv_that_quotes_its_cells_is_read_as_written_when_told_so(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "quoted.tsv"
    pd.DataFrame({"text": texts}).to_csv(path, sep="\t", index_label="n")
    assert read_table(path, {"quote": '"', "sep": "\t"}).frame["text"].tolist() == texts


def test_a_spreadsheets_tsv_keeps_its_quoted_lines_and_marks(tmp_path):
    texts = ["Dear all,\nthanks", 'say "hi"', '"Hi," I said', "a\tb"]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "a.tsv", sep="\t", index_label="n")
    assert read_table(tmp_path / "a.tsv", {}).frame["text"].tolist() == texts


def test_rows_that_stray_quotation_marks_merge_in_a_csv_are_pointed_out(tmp_path):
    path = save(tmp_path, 'n,size\n1,"big\n2,small\n3,12"\n4,tiny\n')
    with pytest.warns(UserWarning, match="3 lines from line 2 .* quote='none'"):
        read_table(path, {})
    assert read_table(path, {"quote": "none"}).frame["size"].tolist() == [
        '"big',
        "small",
        '12"',
        "tiny",
    ]


def test_a_long_cell_leaves_the_limit_of_the_csv_module_alone(tmp_path):
    before = csv.field_size_limit(1000)
    try:
        frame = read_table(save(tmp_path, f'n,text\n1,"{"word " * 400_000}"\n'), {}).frame
        assert (len(frame["text"].iloc[0]), csv.field_size_limit()) == (2_000_000, 1000)
    finally:
        csv.field_size_limit(before)


def test_class_folders_of_texts_are_a_table(tmp_path):
    files = {"a/1.txt": "één".encode("utf-16"), "a/10.txt": b"ten", "a/2.TXT": b"", "b/1.txt": b"x"}
    for name, content in {**files, "README.txt": b"no item"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert read_table(tmp_path, {}).frame.to_dict("split") == {
        "index": ["a/1.txt", "a/2.TXT", "a/10.txt", "b/1.txt"],
        "columns": ["text", "label"],
        "data": [["één", "a"], ["", "a"], ["ten", "a"], ["x", "b"]],
    }
    for name in ["a/1.txt", "b/1.txt"]:
        (tmp_path / name).write_bytes(b"\0")
    with pytest.raises(InputError, match=r"a.1\.txt holds NUL.*b.1\.txt holds NUL"):
        read_table(tmp_path, {})
