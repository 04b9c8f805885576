import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marginlearn import Model, __version__, cli

from samples import fruit

FIT = ["fit", "train.csv", "--label", "kind", "-o", "m"]


@pytest.fixture(autouse=True)
def _tables(run):
    fruit().to_csv("train.csv", index=False)
    fruit(30, seed=1).to_csv("test.csv", index=False)


def percentages(text, row):
    line = next(line for line in text.splitlines() if line.startswith(row))
    return [float(number) / 100 for number in re.findall(r"([\d.]+)%", line)]


@pytest.mark.slow
def test_the_demo_beats_euclidean_distance(run):
    out = run("demo").out
    gains = np.subtract(percentages(out, "model"), percentages(out, "baseline"))
    assert len(gains) == 3
    assert (gains > 0).all()


def test_fit_and_evaluate_report_the_same_scores_as_text_and_as_json(run):
    text = run(*FIT, "--test", "test.csv", "--method", "lmnn")
    fitted = json.loads(run(*FIT, "--test", "test.csv", "--method", "lmnn", "--json").out)
    scores = json.loads(run("evaluate", "m", "test.csv", "--json").out)
    assert (text.status, text.err) == (0, "")
    assert fitted == {"method": "lmnn", "n_train": 60, "test": scores}
    assert scores["n"] == 30
    for side in ["model", "best_unlearned", "baseline"]:
        expected = [scores[side][key] for key in ["accuracy", "precision_at_1", "map_at_r"]]
        for out in [text.out, run("evaluate", "m", "test.csv").out, run("info", "m").out]:
            assert percentages(out, side.replace("_", " ")) == pytest.approx(expected, abs=1e-4)


def test_predict_writes_what_python_returns_to_a_file_or_to_standard_output(run):
    run(*FIT)
    printed = run("predict", "m", "test.csv").out
    assert run("predict", "m", "test.csv", "-o", "p.csv").out == ""
    assert Path("p.csv").read_text(encoding="utf-8") == printed
    assert printed.startswith("id,prediction,confidence\n0,")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), Model.load("m").predict("test.csv"))


def test_probabilities_follow_the_usual_columns_and_take_no_name_of_theirs(run):
    fruit().replace({"kind": {"plum": "id"}}).to_csv("train.csv", index=False)
    run(*FIT)
    found = pd.read_csv(io.StringIO(run("predict", "m", "test.csv", "--probabilities").out))
    assert list(found) == ["id", "prediction", "confidence", "apple", "class id", "pêche"]
    expected = Model.load("m").predict_proba("test.csv")
    np.testing.assert_allclose(found.iloc[:, 3:], expected, atol=1e-6)


def test_the_commands_use_no_private_part_of_a_model():
    private = [name for name in dir(Model()) if re.match("_[a-z]", name)]
    source = "".join(path.read_text() for path in Path(cli.__file__).parent.glob("*.py"))
    assert private
    assert [name for name in private if re.search(rf"\.{name}\b", source)] == []


@pytest.mark.parametrize(
    ("name", "read"), [("e.npy", np.load), ("e.csv", pd.read_csv), ("e.parquet", pd.read_parquet)]
)
def test_embed_writes_the_rows_in_order(run, name, read):
    run(*FIT, "--dimensions", 2)
    run("embed", "m", "test.csv", "-o", name)
    np.testing.assert_allclose(read(name), Model.load("m").embed(fruit(30, seed=1)))


def test_flags_reach_the_model(run):
    table = fruit().assign(ref=[f"r{n}" for n in range(60)], tree=np.arange(60) // 2)
    Path("odd.txt").write_text(
        "Harvest\n" + table.to_csv(index=False, sep=":", decimal=","), "utf-16"
    )
    reading = "--format csv --sep : --decimal , --header-row 2 --encoding utf-16"
    columns = "--label KIND --id ref --group tree --ignore skin --ignore acidity"
    learning = "--method LMNN --set n_neighbors=5 --set push_weight=0.25 --set form=diagonal"
    assert (
        run(*f"fit odd.txt -o m {reading} {columns} {learning} --seed 4 --jobs 1".split()).err == ""
    )
    info = json.loads(run("info", "m", "--json").out)
    assert (info["features"], info["id"]) == ({"weight": "number"}, "ref")
    assert (
        info["settings"].items()
        >= {"n_neighbors": 5, "push_weight": 0.25, "form": "diagonal"}.items()
    )


def test_a_setting_with_commas_is_a_list(run):
    fruit().to_csv("fruit.csv", index=False)
    run(
        *[
            "fit",
            "fruit.csv",
            "-o",
            "m",
            "--label",
            "kind",
            "--method",
            "itml",
            "--set",
            "bounds=1,4.5",
        ]
    )
    assert json.loads(run("info", "m", "--json").out)["settings"]["bounds"] == [1, 4.5]


def test_labels_come_back_as_typed_and_formulas_stay_text(run):
    typed = ["007", "NA", "None", "1.0", "-3", "=1+1", "[red]x[/red]"]
    rows = [
        f"{label},{10 * place + step / 10}"
        for place, label in enumerate(typed)
        for step in range(5)
    ]
    Path("train.csv").write_text("\n".join(["kind,x", *rows]))
    run(*FIT)
    predictions = pd.read_csv(
        io.StringIO(run("predict", "m", "train.csv").out), dtype=str, na_filter=False
    )
    assert predictions["prediction"].tolist()[::5] == [*typed[:5], "'=1+1", typed[6]]
    assert "[red]x[/red]" in run("info", "m").out


def test_a_warning_is_one_line_and_is_said_once(run):
    pd.concat([fruit(), fruit(2).assign(kind="fig")]).to_csv("train.csv", index=False)
    outcome = run(*FIT, "--method", "lmnn")
    assert outcome.status == 0
    assert (
        outcome.err
        == "Warning: Class 'fig' has 2 rows, so it gets 1 target neighbour instead of 3.\n"
    )


def test_help_and_version_import_nothing_heavy(run):
    script = """
import atexit, sys
atexit.register(lambda: print({"numba", "numpy", "pandas", "sklearn"} & set(sys.modules)))
from marginlearn.cli import main
main(["fit", "--help"])
"""
    out = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "header-row" in out
    assert out.endswith("set()\n")
    assert run("--version").out == f"marginlearn {__version__}\n"
