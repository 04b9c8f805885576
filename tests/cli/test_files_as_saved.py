"""A file as people save it gives the clean file's answers, or a message with the flag that does."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from marginlearn import Model

from samples import fruit

DAYS = pd.date_range("2024-01-03", periods=30, freq="5D")
TABLE = fruit(30).assign(picked_on=DAYS.strftime("%Y-%m-%d"), seeds=[1200, 950, 1100] * 10)
CSV = TABLE.to_csv(index=False)


class Form(NamedTuple):
    content: str | bytes
    message: str = ""  # what is said without the flags
    flags: str = ""


def with_days(spelling):
    return TABLE.assign(picked_on=DAYS.strftime(spelling)).to_csv(index=False)


def grouped(mark, sep=","):
    seeds = [f"{count:,}".replace(",", mark) for count in TABLE["seeds"]]
    return TABLE.assign(seeds=seeds).to_csv(index=False, sep=sep, decimal=".,"[sep == ";"])


FORMS = {
    "semicolons": Form(CSV.replace(",", ";")),
    "semicolons and decimal commas": Form(
        TABLE.to_csv(index=False, sep=";", decimal=","),
        "Warning: .*read '\\d+,\\d' as",
        "--decimal ,",
    ),
    "a byte-order mark": Form(CSV.encode("utf-8-sig")),
    "UTF-16 with tabs": Form(CSV.replace(",", "\t").encode("utf-16")),
    "UTF-16 with no mark": Form(
        CSV.encode("utf-16-le"), "Error: .*--encoding", "--encoding utf-16-le"
    ),
    "Windows-1252": Form(CSV.encode("cp1252"), "Warning: .*--encoding", "--encoding cp1252"),
    "CRLF": Form(CSV.replace("\n", "\r\n")),
    "blank rows": Form("\n" + CSV.replace("\n", "\n\n", 5) + ",,,,,\n\n"),
    "a title": Form("Harvest\n\n" + CSV, "Warning: .*title.*--header-row", "--header-row 3"),
    "a padded title": Form("Harvest,,,,,\n" + CSV, "Warning: .*--header-row", "--header-row 2"),
    "spaces and capitals in the header": Form(
        CSV.replace("kind,weight", " KIND ,Weight").replace("picked_on", "Picked On")
    ),
    "dates with points": Form(with_days("%d.%m.%Y")),
    "dates with the day first": Form(with_days("%d/%m/%Y")),
    "dates with the month first": Form(with_days("%m/%d/%Y")),
    "dates with names": Form(with_days("%b %d, %Y")),
    "commas between thousands": Form(grouped(","), "Warning: .*'1,200' as 1200", "--thousands ,"),
    "spaces between thousands": Form(
        grouped("\N{NO-BREAK SPACE}"), "Warning: .*200' as 1200", "--thousands ' '"
    ),
    "points between thousands": Form(
        grouped(".", ";"), "Warning: .*'1.200' as 1200", "--thousands ."
    ),
}
REFUSED = {
    "years of two digits": (with_days("%d/%m/%y"), "row 2 .* YYYY-MM-DD"),
    "points that may mark thousands": (
        TABLE.assign(seeds="1.200", weight=1, acidity=2).to_csv(index=False, sep=";"),
        "could mark decimals or thousands",
    ),
}
COMMANDS = {
    "fit": "fit a.csv --label kind --method none -o new.model",
    "predict": "predict clean.model a.csv -o out.csv",
}


@pytest.fixture(scope="module")
def clean():
    return Model("none").fit(TABLE, "kind")


@pytest.fixture(params=COMMANDS)
def command(request, run, clean):
    clean.save("clean.model")
    return COMMANDS[request.param].split()


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.slow
def test_a_form_gives_the_clean_answers_by_itself_or_with_its_flags(run, clean, command, name):
    content, message, flags = FORMS[name]
    Path("a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    outcome = run(*command)
    assert re.fullmatch(f"{message}.*\n" if message else "", outcome.err)
    if flags and outcome.status == 0:
        check_answers(command, clean)
    outcome = run(*command, *shlex.split(flags))
    assert (outcome.status, outcome.err) == (0, "")
    check_answers(command, clean)


def check_answers(command, clean):
    if command[0] == "fit":
        pd.testing.assert_frame_equal(Model.load("new.model").search(TABLE), clean.search(TABLE))
    else:
        pd.testing.assert_frame_equal(pd.read_csv("out.csv"), clean.predict(TABLE))


@pytest.mark.parametrize("name", REFUSED)
def test_a_form_that_could_be_misread_is_refused_with_its_cause(run, command, name):
    content, message = REFUSED[name]
    Path("a.csv").write_text(content, "utf-8")
    outcome = run(*command)
    assert outcome.status == 2
    assert re.fullmatch(f"Error: .*{message}.*\n", outcome.err)
