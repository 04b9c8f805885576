"""The examples in the README and the manual run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from samples import signal_among_noise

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


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page, run):
    for seed, name in enumerate(["train.csv", "test.csv"]):
        X, y = signal_among_noise(90, seed=seed)
        pd.DataFrame(X).assign(letter=["ABC"[code] for code in y]).to_csv(name, index=False)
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
