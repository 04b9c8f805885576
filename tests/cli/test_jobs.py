"""The commands for texts, images and pairs, and their mistakes."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from marginlearn import Model
from marginlearn.data.columns import images as _images
from marginlearn.data.encoders.pretrained import Pretrained

from samples import draw_shapes, fruit, judged_pairs, tickets

TEXT = "--label topic --text message -o x"
PAIRS = "--pair a b --same same --items items.csv --text message -o x"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    table = tickets().assign(id=[f"t{n}" for n in range(60)])
    pairs = judged_pairs(table["topic"].to_numpy(), 50)
    pairs[["a", "b"]] = "t" + pairs[["a", "b"]].astype(str)
    inline = pairs.replace(table.set_index("id")["message"].to_dict())
    tables = {
        "train": table,
        "plain": table.drop(columns="id"),
        "items": table.drop(columns="topic"),
        "twice": table.drop(columns="topic").replace({"t9": "t2"}),
        "pairs": pairs,
        "unknown": pairs.assign(b=["t0", "t99"] * 25),
        "strangers": pd.DataFrame({"a": ["x1"], "b": ["x2"]}),
        "alike": pairs.assign(same="yes"),
        "maybe": pairs.assign(same=["1", "0", "maybe", "1", "0"] * 10),
        "gap": inline.assign(b=inline["b"].mask(inline.index == 1)),
        "paths": pd.DataFrame({"file": ["shapes/bar/0-0.png", "shapes/no.png"], "kind": [1, 2]}),
    }
    for name, each in tables.items():
        each.to_csv(folder / f"{name}.csv", index=False)
    for name in ["shapes", "broken", "huge", "split/train", "split/test"]:
        draw_shapes(folder / name, 2)
    (broken := folder / "broken/ring/0-1.png").write_bytes(broken.read_bytes()[:90])
    Image.new("1", (200, 200)).save(folder / "huge/bar/big.png")
    (folder / "bad.jsonl").write_text('{"a": 1}\n\n{"a": 2,\n')
    np.save(folder / "x.npy", np.eye(4))
    Model("none", "tfidf").fit(table, "topic", text="message", id="id").save(folder / "texts")
    Model("none").fit(fruit(), "kind").save(folder / "table")
    Model("none", "tfidf").fit(
        pairs, pair=["a", "b"], same="same", items=tables["items"], text="message"
    ).save(folder / "judged")
    return folder


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit broken -o x", "image broken/ring/0-1.png is damaged"),
        ("fit shapes --test broken -o x", "image broken/ring/0-1.png is damaged"),
        ("fit huge -o x", "huge/bar/big.png has more than .* pixels"),
        ("fit shapes/bar --open-set -o x", "has no subfolders"),
        ("fit split -o x", "look like parts of a data set"),
        ("fit paths.csv --label kind --image file -o x", "no.png, in row 3 of paths.csv, does not"),
        ("fit shapes --prompt a -o x", "--prompt is for a pretrained text encoder"),
        ("fit plain.csv --label topic -o x", "free text .--text 'message'"),
        (f"fit plain.csv {TEXT} --encoder pixels", "fits no one kind of column"),
        (f"fit plain.csv {TEXT} --text topic", "'topic' is given two parts"),
        (f"fit plain.csv {TEXT} --report absent/r.html", "no folder absent"),
        (f"fit plain.csv {TEXT} --report x", "name one file"),
        (f"fit plain.csv {TEXT} --items items.csv", "--items holds what the ids"),
        ("fit bad.jsonl --label a -o x", "Line 3 of bad.jsonl is not JSON"),
        ("fit x.npy --method svm -o x", "pass --label with a file"),
        (
            f"fit unknown.csv {PAIRS}",
            "id 't99' in row 3 of unknown.csv .* is not among .* items.csv",
        ),
        (f"fit pairs.csv {PAIRS} --test unknown.csv", "id 't99' in row 3"),
        (f"fit pairs.csv {PAIRS.replace('items.csv', 'twice.csv')}", "'t2' comes again in row 11"),
        (f"fit alike.csv {PAIRS}", "All pairs in alike.csv are the same"),
        (f"fit maybe.csv {PAIRS}", "'maybe' in row 4 of maybe.csv .* says neither"),
        (f"fit pairs.csv {PAIRS} --method lmnn", "cannot learn from pairs"),
        (f"fit pairs.csv {PAIRS} --label same", "Pass only one .* not --label with --pair"),
        ("fit pairs.csv --pair a b -o x", "--pair with --same; --pair with --score"),
        (f"fit pairs.csv {PAIRS} --items twice.csv", "--items is given more than once"),
        (f"fit pairs.csv {PAIRS} --test pairs.csv --test=alike.csv", "--test is given more"),
        ("verify texts pairs.csv --pair a b --pair b a", "--pair is given more than once"),
        (f"fit pairs.csv {PAIRS} --score-by log-loss", "--score-by cannot be 'log-loss'"),
        ("fit pairs.csv --pair a a --same same -o x", "not all different"),
        ("fit pairs.csv --pair a b --same same -o x", "look like ids.*--items"),
        ("fit gap.csv --pair a b --same same -o x", "text in column 'b' is empty in row 3"),
        ("predict judged items.csv", "has no classes"),
        ("predict texts train.csv --reject 5", "--reject must be a number from 0 to 1"),
        ("search texts", "either a table of rows, or --query"),
        ("search table --query plum", "--query is for a model of one text or image"),
        ("verify judged unknown.csv", "id 't99' in row 3"),
        ("verify texts unknown.csv", "id 't99' in row 3"),
        ("verify texts strangers.csv", "id 'x1' in row 2"),
        ("verify texts train.csv", "pass --pair"),
        ("evaluate judged alike.csv", "All pairs"),
        ("cluster texts train.csv --n-clusters 61", "60 rows cannot make 61"),
        ("add texts train.csv", "already has the id 't0' of row 2"),
        ("add texts plain.csv", "no column 'id'"),
        ("add nothing train.csv", "There is no file"),
        ("remove texts t1 t99", "no item with the id 't99'"),
        (f"remove table {' '.join(str(n) for n in range(60) if n % 3)}", "one class"),
        ("report texts train.csv -o texts", "would replace an input"),
    ],
)
def test_a_mistake_is_one_line_before_anything_is_encoded(
    run, folder, monkeypatch, command, message
):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Pretrained, "transform", lambda *_: pytest.fail("encoded"))
    monkeypatch.setattr(_images, "MOST_PIXELS", 10_000)

    def contents():
        return {p: p.read_bytes() for p in Path().glob("[!.]*") if p.is_file()}

    before, outcome = contents(), run(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", outcome.err)
    assert contents() == before


def test_each_command_prints_the_columns_that_python_returns(run, folder, monkeypatch):
    monkeypatch.chdir(folder)
    model = Model.load("texts")
    for command, columns, expected in [
        (
            "search texts train.csv -k 2",
            "query,rank,id,label,distance",
            model.search("train.csv", 2),
        ),
        (
            "search texts --query refund",
            "query,rank,id,label,distance",
            model.search(query="refund"),
        ),
        (
            "verify texts pairs.csv --false-accept 0.2",
            "a,b,distance,same",
            model.verify("pairs.csv", false_accept=0.2),
        ),
        ("cluster texts train.csv --n-clusters 3", "id,cluster", model.cluster("train.csv", 3)),
    ]:
        out = run(*command.split()).out
        assert out.startswith(f"{columns}\n")
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected)
    assert run("search", "texts", "--query", "=1+1").out.splitlines()[1].startswith("'=1+1,1,")
    assert list(json.loads(run("evaluate", "judged", "pairs.csv", "--json").out)) == [
        "n",
        "model",
        "baseline",
        "best_unlearned",
    ]


def test_a_rejected_row_is_empty_in_every_format(run):
    fruit().assign(kind=np.arange(60) % 3).to_csv("train.csv", index=False)
    fruit(2).assign(weight=[900, 9e9]).to_json("new.jsonl", orient="records", lines=True)
    Model("none").fit(pd.read_csv("train.csv"), "kind").save("m")
    command = ["predict", "m", "new.jsonl", "--reject", 0.05]
    assert re.fullmatch(
        r"id,prediction,confidence,rejected\n0,\d,[\d.]+,False\n1,,0.0,True\n", run(*command).out
    )
    run(*command, "-o", "p.json"), run(*command, "-o", "p.parquet")
    assert json.loads(Path("p.json").read_text())[1]["prediction"] is None
    assert pd.read_parquet("p.parquet")["prediction"].isna().tolist() == [False, True]
