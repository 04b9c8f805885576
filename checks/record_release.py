"""Record a release: its public interface, small model files that it writes, and their answers.

    python checks/record_release.py COMMIT

Run it once for each release, in the test environment, and commit the new folder
tests/released/COMMIT. The tests beside that folder then hold all later code to it. The commit is
unpacked into a temporary folder and run from there, so the state of the checkout does not matter.
When a release can write a new kind of model, first add one to `cases`.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
# What only fitting reads lies here, and is not kept.
TRAIN = Path("../train")
N_QUERIES = 9


@dataclass(frozen=True)
class Data:
    """The files that one kind of model is fitted on and run on."""

    train: object
    supervision: dict  # keywords of `fit`
    queries: str
    pairs: str  # for `verify`
    added: str
    removed: list
    test: str | None = None  # for `evaluate` and `report`, if not the queries
    options: dict = field(default_factory=dict)  # of each command that needs some
    more_steps: tuple = ()


@dataclass(frozen=True)
class Case:
    data: Data
    method: str
    settings: dict = field(default_factory=dict)  # keywords of `Model`
    keywords: dict = field(default_factory=dict)  # of `fit`
    expected: dict = field(default_factory=dict)  # of `info`; seeds are tried until it holds
    added_before_saving: str | None = None
    is_neural: bool = False


def step(command, data=None, **options):
    return {"command": command, "data": data, "options": options}


def write(frame, path):
    frame.to_csv(path, index=False, lineterminator="\n")
    return str(path)


def blobs(random, codes, width, spread):
    """Draw rows around a centre for each class, with one direction of large shared noise."""
    centres = np.random.default_rng(width).normal(size=(16, width))
    noise = random.normal(size=(len(codes), width)) * spread
    return centres[codes] + noise + 1.5 * random.normal(size=(len(codes), 1))


def id_pairs(name, ids):
    return write(pd.DataFrame({"a": ids[:8], "b": ids[[3, 2, 8, 9, 10, 6, 12, 11]]}), name)


def numeric_table(name, classes, n_train, width=4, spread=0.6):
    """Write a table of numbers without ids. The last two classes are left for `add`."""
    random, n_known = np.random.default_rng(0), len(classes) - 2

    def rows(codes):
        values = blobs(random, codes, width, spread).round(4)
        frame = pd.DataFrame(values, columns=[f"x{number}" for number in range(width)])
        return frame.assign(kind=np.array(classes)[codes])

    train = rows(np.arange(n_train) % n_known)
    # Queries of the classes that `add` brings, and one far from everything.
    queries = rows(np.append(np.arange(N_QUERIES) % n_known, [n_known, n_known + 1, 0]))
    queries.loc[len(queries) - 1, "x0"] += 15
    write(rows(np.array([n_known + 1] * 2)), f"{name}-small-class.csv")
    return Data(
        write(train, TRAIN / f"{name}.csv"),
        {"label": "kind"},
        write(queries, f"{name}-queries.csv"),
        id_pairs("row-pairs.csv", np.arange(13)),
        write(rows(np.array([0, 1, n_known, n_known, n_known])), f"{name}-added.csv"),
        [0, 4, 5],
    )


def mixed_table():
    """Write a table with ids, dates, categories and blanks."""
    random = np.random.default_rng(1)

    def rows(codes, first):
        values, n = blobs(random, codes, 3, 0.5), len(codes)
        days = pd.to_timedelta(codes * 60 + random.integers(200, size=n), unit="D")
        regions = np.array(["north", "south", "west"])[(codes + (random.random(n) < 0.4)) % 3]
        frame = pd.DataFrame(
            {
                "customer": [f"c{first + number}" for number in range(n)],
                "joined": (pd.Timestamp("2021-03-01") + days).strftime("%Y-%m-%d"),
                "region": regions,
                "income": (40_000 + 6_000 * values[:, 0]).round(2),
                "visits": (20 + 3 * values[:, 1]).round().astype(int),
                "rating": values[:, 2].round(3),
                "plan": np.array(["basic", "plus", "première", "trial"])[codes],
            }
        )
        for start, name in enumerate(["income", "region", "joined"], 1):
            frame.loc[start::13, name] = None
        return frame

    train = rows(np.arange(90) % 3, 0)
    queries = rows(np.append(np.arange(N_QUERIES) % 3, 3), 100)
    queries.loc[5, "region"] = "overseas"
    queries.to_csv(
        "table-european.txt",
        index=False,
        sep=";",
        decimal=",",
        encoding="cp1252",
        lineterminator="\n",
    )
    reading = {"format": "csv", "sep": ";", "decimal": ",", "encoding": "cp1252", "header_row": 1}
    return Data(
        write(train, TRAIN / "table.csv"),
        {"label": "plan", "id": "customer"},
        write(queries, "table-queries.csv"),
        id_pairs("table-pairs.csv", train["customer"].to_numpy()),
        write(rows(np.array([0, 1, 3, 3, 3, 3, 3, 3]), 200), "table-added.csv"),
        ["c0", "c4", "c5"],
        more_steps=(step("predict", "table-european.txt", **reading),),
    )


def float32_array():
    """Write arrays of float32, with their labels in files of their own."""
    random = np.random.default_rng(2)

    def save(stem, codes):
        np.save(f"{stem}.npy", (3 + blobs(random, codes, 8, 0.8)).astype(np.float32))
        np.save(f"{stem}-labels.npy", codes.astype(np.int64))
        return f"{stem}.npy", {"label": f"{stem}-labels.npy"}

    train, supervision = save(TRAIN / "array", np.arange(60) % 3)
    queries, labels = save("array-queries", np.arange(N_QUERIES) % 3)
    added, added_labels = save("array-added", np.array([0, 3, 3]))
    options = {"evaluate": labels, "report": labels, "add": added_labels}
    return Data(train, supervision, queries, "row-pairs.csv", added, [0, 4, 5], options=options)


def texts():
    """Write short messages on four topics."""
    random = np.random.default_rng(3)
    topics = {
        "billing": "invoice refund charged payment receipt",
        "delivery": "parcel courier delayed tracking address",
        "login": "password locked account reset username",
        "praise": "thanks wonderful helpful delighted friendly",
    }
    common = ["please", "today", "again", "urgent", "order", "still", "yesterday", "customer"]

    def rows(codes):
        names = np.array([*topics])[codes]
        words = [
            [*random.choice(topics[name].split(), 2, False), *random.choice(common, 3, False)]
            for name in names
        ]
        return pd.DataFrame({"message": [" ".join(each) for each in words], "topic": names})

    train, queries = rows(np.arange(30) % 3), rows(np.arange(N_QUERIES) % 3)
    messages = np.append(queries["message"], train["message"])
    return Data(
        write(train, TRAIN / "texts.csv"),
        {"label": "topic", "text": "message"},
        write(queries, "texts-queries.csv"),
        id_pairs("texts-pairs.csv", messages),
        write(rows(np.array([0, 3, 3])), "texts-added.csv"),
        [0, 4, 5],
        more_steps=(step("search", query="my parcel is delayed again", k=3),),
    )


def images():
    """Write folders of small images, each class with its own bright part."""
    random = np.random.default_rng(4)
    parts = {"top": np.s_[:12], "left": np.s_[:, :12], "middle": np.s_[8:24, 8:24]}
    parts["bottom"] = np.s_[20:]

    def folder(path, counts, stem):
        for name, count in zip(parts, counts, strict=True):
            for number in range(count):
                pixels = np.kron(random.integers(120, size=(4, 4, 3)), np.ones((8, 8, 1), int))
                pixels[parts[name]] += 90
                Path(path, name).mkdir(parents=True, exist_ok=True)
                image = Image.fromarray(pixels.astype(np.uint8))
                image.save(Path(path, name, f"{stem}{number}.png"))
        return str(path)

    stored = [f"{name}/{number}.png" for number in range(5) for name in [*parts][:3]]
    return Data(
        folder(TRAIN / "images", [5, 5, 5, 0], ""),
        {},
        folder("images-queries", [2, 2, 2, 0], "query-"),
        id_pairs("images-pairs.csv", np.array(stored)),
        folder("images-added", [1, 0, 0, 2], "added-"),
        stored[:2],
        more_steps=(step("search", query="images-queries/top/query-0.png", k=3),),
    )


def constraints(form):
    """Write a table of items, and same/different pairs, graded pairs or triplets of their ids."""
    random = np.random.default_rng(5)

    def items(codes, prefix):
        frame = pd.DataFrame(blobs(random, codes, 4, 0.4).round(4), columns=[*"wxyz"])
        return frame.assign(id=[f"{prefix}{number}" for number in range(len(codes))])

    def rows(frame, size, n):
        """Relate items within blocks of ``size``, whose even and odd rows are two classes."""
        ids, first = frame["id"].to_numpy(), random.integers(len(frame), size=n)

        def partner(parity):
            offset = 2 * random.integers(1, size // 2, size=n) + parity
            return first // size * size + (first + offset) % size

        if form == "triplet":
            return pd.DataFrame({"x": ids[first], "near": ids[partner(0)], "far": ids[partner(1)]})
        differs = np.arange(n) % 2
        value = 1 - differs if form == "same" else (4 - 3 * differs + random.random(n)).round(2)
        return pd.DataFrame({"left": ids[first], "right": ids[partner(differs)], form: value})

    stored = items(np.arange(72) // 6 % 4 * 2 + np.arange(72) % 2, "item-")
    queries = items(np.arange(12) // 6 * 2 + np.arange(12) % 2, "query-")
    added = items(np.arange(3), "added-")
    columns = {"pair": ["left", "right"], form: form}
    if form == "triplet":
        columns = {"triplet": ["x", "near", "far"]}
    test_items = {"items": write(queries, "items-queries.csv")}
    return Data(
        write(rows(stored, 6, 200), TRAIN / f"{form}.csv"),
        columns | {"items": write(stored, TRAIN / "items.csv")},
        "items-queries.csv",
        id_pairs("items-pairs.csv", stored["id"].to_numpy()),
        write(added, "items-added.csv"),
        ["item-0", "item-4", "item-5"],
        write(rows(queries, 6, 24), f"{form}-test.csv"),
        {"evaluate": test_items, "report": test_items},
        (step("verify", f"{form}-test.csv", pair=[*rows(queries, 6, 2)][:2], **test_items),),
    )


def cases():
    """Write the data into the current folder, and name the models to fit on it."""
    two = numeric_table("two", ["no", "yes", "maybe", "never"], 60, spread=1.0)
    three = numeric_table("three", ["ash", "birch", "cedar", "elm", "fir"], 60)
    wide = numeric_table("wide", ["ash", "birch", "cedar", "elm", "fir"], 120, 10, 1.6)
    many = numeric_table("many", [f"person {number}" for number in range(14)], 96, spread=0.3)
    array = float32_array()
    network = {"dimensions": 3, "set": {"hidden": [8], "max_steps": 60}, "device": "cpu"}
    return {
        "table-auto": Case(mixed_table(), "auto"),
        "knn": Case(three, "lmnn"),
        "energy": Case(three, "lmnn+energy"),
        "multi-metric": Case(three, "multi-metric"),
        "clusters": Case(three, "lfda+clusters"),
        "svm-two-classes": Case(two, "svm"),
        "svm-three-classes": Case(three, "covariance+svm"),
        "linear-svm": Case(three, "linear-svm"),
        "logistic": Case(two, "nca+logistic"),
        "blend": Case(array, "adapter+blend"),
        "head-reads-vectors": Case(wide, "auto", expected={"head_reads": "vectors"}),
        "float32-array": Case(array, "covariance"),
        "tfidf": Case(texts(), "logistic", {"encoder": "tfidf"}),
        "pixels": Case(images(), "none", {"encoder": "pixels"}),
        "open-set": Case(many, "auto", {"open_set": True}),
        "small-added-class": Case(three, "lmnn+svm", added_before_saving="three-small-class.csv"),
        "same-pairs": Case(constraints("same"), "itml"),
        "graded-pairs": Case(constraints("score"), "pair-metric"),
        "triplets": Case(constraints("triplet"), "triplet-metric"),
        "neural": Case(three, "triplet", keywords=network, is_neural=True),
    }


def sessions(data):
    """List the steps to record. Each session starts from the file as it was saved."""

    def on(command, path):
        return step(command, path, **data.options.get(command, {}))

    answers = [step("predict", data.queries), step("search", data.queries, k=3), step("info")]
    return {
        "use": [
            *answers,
            step("predict", data.queries, reject=0.2),
            step("verify", data.pairs),
            step("verify", data.pairs, false_accept=0.1),
            step("cluster", data.queries),
            step("cluster", data.queries, n_clusters=3),
            step("embed", data.queries),
            on("evaluate", data.test or data.queries),
            *data.more_steps,
        ],
        "add": [on("add", data.added), *answers],
        "remove": [step("remove", data.removed), *answers],
        "report": [on("report", data.test or data.queries)],
    }


def fit(case):
    from marginlearn import Model

    for seed in range(30):
        model = Model(case.method, random_state=seed, **case.settings)
        model.fit(case.data.train, **case.data.supervision, **case.keywords)
        if model.info().items() >= case.expected.items():
            return model.add(case.added_before_saving) if case.added_before_saving else model
    sys.exit(f"No seed gives a model with {case.expected}; change its data.")


def record_answers(path, case):
    """Run every session in Python, and check that the command line agrees."""
    from released import answers

    recorded = sessions(case.data)
    for name, steps in recorded.items():
        copy = shutil.copyfile(path, TRAIN / path.name)
        found = answers.in_python(copy, steps)
        steps = [each | {"answer": answer} for each, answer in zip(steps, found, strict=True)]
        printed = answers.on_command_line(copy, steps)
        faults = answers.session_differences(steps, printed, {"default": 1e-9})
        for each in steps:
            may_refuse = each["command"] == "predict" and "items" in case.data.supervision
            if answers.REFUSED in each["answer"] and not may_refuse:
                faults.append(f"{each['command']}: {each['answer']}")
        if faults:
            sys.exit("\n".join([f"{path.stem}, {name}:", *faults]))
        recorded[name] = steps
    answers.VECTORS.unlink()
    return {"is_neural": case.is_neural, "sessions": recorded}


def write_json(record, path):
    """Write indented JSON, with each innermost list or object on one line."""
    text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)
    innermost = r"[\[{]\n(?:.*[^\[{\n]\n)*? *[\]}]"
    text = re.sub(innermost, lambda found: re.sub(r"(,?)\n *", _comma, found[0]), text)
    path.write_text(text + "\n", "utf-8")


def _comma(found):
    return ", " if found[1] else ""


def record(folder, commit):
    """Fill the folder from the marginlearn that this process imports."""
    from released import interface

    described = {"python": interface.describe_python(), "commands": interface.describe_commands()}
    (folder / "data").mkdir(parents=True)
    write_json({"commit": commit, **described}, folder / "interface.json")
    with contextlib.chdir(folder / "data"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # such as that the rows are few
        TRAIN.mkdir()
        for name, case in cases().items():
            path = folder / f"{name}.model"
            fit(case).save(path)
            write_json(record_answers(path, case), path.with_suffix(".json"))
            print(f"{path.name}: {path.stat().st_size:,} bytes", flush=True)
        shutil.rmtree(TRAIN)


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit", help="the released commit, or its tag")
    parser.add_argument("--unpacked", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.unpacked:
        import marginlearn

        if not Path(marginlearn.__file__).is_relative_to(arguments.unpacked):
            sys.exit(f"Python imports {marginlearn.__file__} in place of the release.")
        record(arguments.unpacked / "record", arguments.commit)
        return
    commit = git("rev-parse", "--verify", f"{arguments.commit}^{{commit}}").decode().strip()
    target = ROOT / "tests" / "released" / commit[:7]
    if target.exists():
        sys.exit(f"{target} is already there, and a record is never written again.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        git("archive", "--output", str(folder / "release.zip"), commit, "src")
        shutil.unpack_archive(folder / "release.zip", folder)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(folder / "src"), str(ROOT / "tests")]),
            "MARGINLEARN_CACHE": str(folder / "cache"),
        }
        command = [sys.executable, __file__, commit, "--unpacked", str(folder)]
        if status := subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(status)
        shutil.move(folder / "record", target)
    print(f"Recorded {target.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
