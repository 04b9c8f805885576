"""A mistake is one line that names the cause, exit status 2, and no harm to a saved model."""

import re
from pathlib import Path

import pytest

from marginlearn import LMNN, Model

from samples import fruit

FIT = "fit train.csv --label kind -o m"


@pytest.fixture(scope="module")
def model():
    return Model("none").fit(fruit(), "kind")


@pytest.fixture(autouse=True)
def _model_stays_whole(run, model):
    table = fruit()
    tables = {
        "train": table,
        "one": table.assign(kind="plum"),
        "lacking": table.drop(columns="acidity"),
        "unlabelled": table.drop(columns="kind"),
        "stray": table.astype(str).replace({"weight": {str(table["weight"][12]): "n/a yet"}}),
        "gap": table.assign(kind=table["kind"].mask(table.index == 3)),
        "others": table.assign(kind="fig"),
        "escape": table.rename(columns={"kind": "\x1b[2Jx\ny"}),
    }
    for name, each in tables.items():
        each.to_csv(f"{name}.csv", index=False)
    model.save("m")
    Path("cut").write_bytes(Path("m").read_bytes()[:-50])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit trian.csv --label kind -o m", "There is no file trian.csv"),
        ("fit . --label kind -o m", "is a folder"),
        (f"{FIT} --test nowhere.csv", "There is no file nowhere.csv"),
        ("predict nothing train.csv", "There is no file nothing"),
        ("fit train.csv --label knid -o m", "no column 'knid'. Did you mean 'kind'"),
        (f"{FIT} --ignore wieght", "Did you mean 'weight'"),
        ("fit train.csv --test train.csv -o m", "pass --label with one of 'kind', "),
        ("fit escape.csv --method lmnn -o m", "pass --label"),
        ("fit one.csv --label kind -o m", "only one class, 'plum'"),
        ("fit gap.csv --id kind -o m", "id is empty in row 5 of gap.csv"),
        ("fit train.csv --label weight -o m", "looks like an ID or a measurement"),
        (f"{FIT} --test lacking.csv", "lacking.csv lacks the column 'acidity'"),
        ("predict m lacking.csv", "lacks the column 'acidity'"),
        ("evaluate m unlabelled.csv", "no column 'kind'"),
        ("evaluate m others.csv", "None of the labels"),
        ("fit stray.csv --label kind -o m", "'weight' is numeric except for 'n/a yet' in row 14"),
        ("predict m stray.csv", "'weight' is numeric except for 'n/a yet' in row 14"),
        (f"{FIT} --id skin", "comes again in row"),
        ("info cut", "cut is damaged"),
        ("predict train.csv m", "train.csv is damaged or is not a marginlearn model"),
        (f"{FIT} --method lmmn", "Did you mean 'lmnn'"),
        (f"{FIT} --set n_neighbours=5", "Did you mean 'n_neighbors'"),
        (f"{FIT} --set n_neighbors=many", "n_neighbors must be a whole number"),
        (f"{FIT} --set 5", "NAME=VALUE"),
        (f"{FIT} --dimensions 9", "ask for 4 at most"),
        (f"{FIT} --dimensions 2 --method none", "takes no --dimensions"),
        (f"{FIT} --seed -1", "--seed must be"),
        (f"{FIT} --jobs two", "--jobs"),
        (f"{FIT} --lable kind", "--label"),
        ("fit train.csv --label kind", "--output"),
        ("fit train.csv --label kind -o absent/m", "no folder absent"),
        ("fit train.csv --label kind -o train.csv", "would replace an input"),
        ("predict m train.csv -o ./train.csv", "would replace an input"),
        ("embed m train.csv -o e.xls", "end the name with one of .npy"),
        ("predcit", "predict"),
    ],
)
def test_a_mistake_gets_one_line(run, command, message):
    outcome = run(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", outcome.err)
    assert outcome.err[:-1].isprintable()


def test_ctrl_c_while_learning_ends_quietly(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(LMNN, "_fit_pass", interrupt)
    outcome = run(*FIT.split(), "--method", "lmnn")
    assert (outcome.status, outcome.err.strip()) == (130, "")
