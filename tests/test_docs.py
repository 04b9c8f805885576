"""The examples in the README and the manual run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from samples import draw_shapes, signal_among_noise, tickets

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("marginlearn ")
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


def write_texts_and_images():
    table = tickets(75).set_axis(["text", "label"], axis=1)
    table.to_csv("tickets.csv", index=False)
    tickets(5, seed=1)["message"].rename("text").to_csv("inbox.csv", index=False)
    tickets(3, ["loan"]).set_axis(table.columns, axis=1).to_csv("new-queue.csv", index=False)
    judged = tickets(240, seed=2)["message"].to_numpy().reshape(-1, 2, 3)
    first, second = judged[:, 0].ravel(), judged[:, 1, [0, 2, 1]].ravel()
    pairs = pd.DataFrame({"first": first, "second": second, "duplicate": [1, 0, 0] * 40})
    pairs.to_csv("judged.csv", index=False)
    pairs.iloc[:3, :2].to_csv("candidates.csv", index=False)
    draw_shapes("faces", 4, ["bar", "disc", "ring", "frame"])
    Path("party").mkdir()
    for number, path in enumerate(sorted(Path("faces").glob("*/0-0.png"))):
        shutil.copy(path, f"party/{number}.png")
    Path("photo-pairs.csv").write_text("left,right\nparty/0.png,party/1.png\n")


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page, run):
    for seed, name in enumerate(["train.csv", "test.csv"]):
        X, y = signal_among_noise(90, seed=seed)
        pd.DataFrame(X).assign(letter=["ABC"[code] for code in y]).to_csv(name, index=False)
    if page.name == "walkthroughs.md":
        write_texts_and_images()
    for command in commands(page):
        outcome = run(*command)
        assert (outcome.status, outcome.err) == (0, "")


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
