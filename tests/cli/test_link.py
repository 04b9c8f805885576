"""The link command: its files, its summary, and its questions."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from samples import catalogues, customers, link_set

SHOP, SUPPLIER, MATCHES = catalogues(45)
LINK = ["link", "shop.csv", "supplier.csv", "--id", "sku"]
TRUE, FALSE = min(MATCHES), ("s0", "p21")


@pytest.fixture(autouse=True)
def files(run):
    SHOP.to_csv("shop.csv", index=False)
    SUPPLIER.to_csv("supplier.csv", index=False)


class Keyboard(io.StringIO):
    """A terminal's input. A callable among its lines is run when its turn comes."""

    def __init__(self, *lines):
        self.lines = list(lines)

    def isatty(self):
        return True

    def readline(self):
        while self.lines and callable(self.lines[0]):
            self.lines.pop(0)()
        return f"{self.lines.pop(0)}\n" if self.lines else ""


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_links_go_to_standard_output_or_a_file_with_a_summary_beside_them(run):
    outcome = run(*LINK)
    assert link_set(printed(outcome)) == MATCHES
    summary = run(*LINK, "-o", "links.csv").out
    assert Path("links.csv").read_text() == outcome.out
    assert summary == f"{outcome.err}Saved links.csv\n"
    assert "Compared price (amount), name (text)." in summary
    assert f"Found {len(MATCHES)} links between {len(SHOP)} and {len(SUPPLIER)} records" in summary


def test_json_has_the_count_and_the_scores(run):
    Path("test.csv").write_text(
        f"a,b,label\n{TRUE[0]},{TRUE[1]},1\n{FALSE[0]},{FALSE[1]},1\ns0,p23,0\n"
    )
    found = json.loads(run(*LINK, "--test", "test.csv", "--json", "-o", "links.csv").out)
    scores = {"precision": 1, "recall": 0.5, "f1": pytest.approx(2 / 3)}
    assert found == {"n_links": len(MATCHES), "test": scores}


def test_one_table_gives_entities(run):
    table, person = customers(60, 20)
    table.to_csv("people.csv", index=False)
    outcome = run("link", "people.csv")
    assert printed(outcome)["entity"].tolist() == person.tolist()
    assert "60 entities among 80 records" in outcome.err


@pytest.mark.parametrize(
    "text",
    [
        "left,right,same\n{0},{1},0\n{2},{3},1\n",
        "Note;SAME;Right;Left\nhm;No;{1};{0}\n;Y;{3};{2}\n;;p21;s2\n",
        "{0},{1},false\n{2},{3},true\n",
        "label,right_id,left_id\n0,{1},{0}\n1,{3},{2}\n",
        "Checked in May\n\nshop,supplier,match\n{0},{1},n\n\n{2},{3},yes\n{2},{3},yes\n",
    ],
)
def test_pairs_are_read_as_users_save_them(run, text):
    Path("known.csv").write_text(text.format(*TRUE, *FALSE))
    links = link_set(printed(run(*LINK, "--pairs", "known.csv")))
    assert (TRUE in links, FALSE in links) == (False, True)


def test_questions_go_through_a_spreadsheet_and_back_though_ids_look_like_formulas(run):
    SHOP.assign(sku="=" + SHOP["sku"], name="@" + SHOP["name"]).to_csv(
        "shop.csv", index=False, sep=";"
    )
    SUPPLIER.to_csv("supplier.csv", index=False, sep=";")
    assert "Chose 5 pairs" in run(*LINK, "--sep", ";", "--ask", 5, "-o", "sheet.csv").out
    sheet = pd.read_csv("sheet.csv")
    assert sheet["same"].isna().tolist() == [True] * 5
    assert sheet["left"].str.startswith("'=").all()
    assert sheet["left_name"].str.startswith("'@").all()
    sheet.assign(same=["y", "n", None, "y", "n"]).to_excel("sheet.xlsx", index=False)
    outcome = run(*LINK, "--sep", ";", "--pairs", "sheet.xlsx")
    links = link_set(printed(outcome))
    assert [pair in links for pair in zip(sheet["left"], sheet["right"], strict=True)][::3] == [
        True
    ] * 2
    assert "with 4 labelled pairs" in outcome.err


def test_answers_are_never_replaced_by_new_questions_and_their_absence_is_pointed_out(run):
    for _ in range(2):
        assert run(*LINK, "--ask", 3, "-o", "sheet.csv").status == 0
    assert "sheet.csv has no answer in its column 'same'" in run(*LINK, "--pairs", "sheet.csv").err
    pd.read_csv("sheet.csv").assign(same="y").to_csv("sheet.csv", index=False)
    assert "sheet.csv holds answers" in run(*LINK, "--ask", 3, "-o", "sheet.csv").err
    assert pd.read_csv("sheet.csv")["same"].tolist() == ["y"] * 3


def test_ids_are_found_without_their_leading_zeros_and_an_opposite_label_is_refused(run):
    Path("t.csv").write_text("id,name\n007,Ann Lee\n008,Bo Wu\n")
    Path("known.csv").write_text("7,8,1\n")
    outcome = run("link", "t.csv", "--id", "id", "--pairs", "known.csv")
    assert printed(outcome)["entity"].tolist() == [0, 0]
    assert "Warning" not in outcome.err
    Path("known.csv").write_text("left,right,different\n7,8,1\n")
    assert "could mean either" in run("link", "t.csv", "--id", "id", "--pairs", "known.csv").err


def test_each_answer_is_saved_at_once_and_can_be_undone(run, monkeypatch):
    seen = []

    def look():
        seen.append(pd.read_csv("known.csv")["same"].tolist())

    keys = [
        "undo",
        "y",
        look,
        "what",
        "N",
        look,
        "u",
        look,
        "skip",
        "n",
        "n",
        "yes",
        "y",
        "y",
        look,
        "y",
    ]
    monkeypatch.setattr(sys, "stdin", Keyboard(*keys))
    outcome = run(*LINK, "--ask", 8, "--pairs", "known.csv")
    assert seen == [[1], [1, 0], [1], [1, 0, 0, 1, 1, 1]]
    assert len(link_set(pd.read_csv("known.csv"))) == 7
    assert "Saved 7 answers in known.csv" in outcome.err
    first = pd.read_csv("known.csv")["left"][0]
    assert SHOP.set_index("sku")["name"][first].split()[-1] in outcome.err


@pytest.mark.parametrize(
    ("before", "start"),
    [
        ("a;b;ok\ns0;p21;no\n", "a;b;ok\ns0;p21;no\n"),
        ("note,same,left,right\nhm,0,s0,p21\n", "note,same,left,right\nhm,0,s0,p21\n,1,s"),
        ("a,b\ns0,p21\n", "a,b,same\ns0,p21,1\n"),
        ("left,right,same\n", "left,right,same\ns"),
    ],
)
def test_answers_join_a_file_of_pairs_in_its_own_layout(run, monkeypatch, before, start):
    Path("known.csv").write_text(before)
    monkeypatch.setattr(sys, "stdin", Keyboard("y", "q"))
    assert run(*LINK, "--ask", 3, "--pairs", "known.csv").status == 0
    assert Path("known.csv").read_text().startswith(start)
    assert len(Path("known.csv").read_text().splitlines()) == len(before.splitlines()) + 1


def test_a_cell_cannot_steer_the_terminal(run, monkeypatch):
    SHOP.assign(name="\x1b[2J[red]" + SHOP["name"]).to_csv("shop.csv", index=False)
    monkeypatch.setattr(sys, "stdin", Keyboard("q"))
    shown = run(*LINK, "--ask", 1, "--pairs", "known.csv").err
    assert r"\x1b[2J[red]" in shown
    assert not Path("known.csv").exists()


@pytest.mark.slow
def test_ctrl_c_on_a_real_terminal_loses_no_answer():
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "marginlearn", *LINK, "--ask", "9", "--pairs", "known.csv"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        for key in [b"y\n", b"n\n", b""]:
            shown = b""
            while b"(q)uit: " not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, key)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert process.returncode == 130
    assert pd.read_csv("known.csv")["same"].tolist() == [1, 0]


def test_a_saved_linker_links_the_same_and_next_months_file(run):
    first = run(*LINK, "--save", "shop.linker")
    assert run("link", "shop.csv", "supplier.csv", "--model", "shop.linker").out == first.out
    SHOP[:5].to_csv("new.csv", index=False)
    links = link_set(printed(run("link", "new.csv", "--model", "shop.linker")))
    assert links == {pair for pair in MATCHES if pair[0] in {*SHOP["sku"][:5]}}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o shop.csv", "would replace an input; give -o"),
        ("--save supplier.csv", "would replace an input; give --save"),
        ("--save a.csv -o a.csv", "-o and --save name one file"),
        ("-o links.xls", "end the name with"),
        ("--match name", "--match takes LEFT=RIGHT"),
        ("--threshold 2", "--threshold must be a number from 0 to 1"),
        ("--ask 0", "--ask must be a whole number"),
        ("--ask 5", "--ask needs a file for its answers"),
        ("--ask 5 --pairs known.xlsx", "end the name with"),
        ("--ask 5 --json", "--ask cannot go with --json"),
        ("--model shop.csv", "is not a marginlearn linker"),
        ("--pairs none.csv", "There is no file none.csv"),
        ("--test none.csv", "There is no file none.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, monkeypatch, flags, message):
    monkeypatch.setattr(sys, "stdin", Keyboard())
    outcome = run(*LINK, *flags.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert sorted(map(str, Path().iterdir())) == ["shop.csv", "supplier.csv"]


def test_fit_with_two_tables_of_items_points_here(run):
    outcome = run("fit", "p.csv", "--items", "shop.csv", "--items", "supplier.csv", "-o", "m")
    assert "marginlearn link LEFT RIGHT" in outcome.err
