"""Do whole jobs through the commands, with defaults, and print the table for docs/benchmarks.md."""

import argparse
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

Row = tuple[str, str, str]
TEXTS = ["--label", "label", "--text", "text"]


def run(*arguments: Any) -> str:
    print("marginlearn", *arguments, file=sys.stderr)
    command = [sys.executable, "-m", "marginlearn", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def table(*arguments: Any) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(run(*arguments)))


def fit(job: str, data: Any, test: Any, *flags: Any) -> Row:
    result = json.loads(run("fit", data, "--test", test, "-o", "m", "--json", *flags))
    return scored(f"{job} (`{result['method']}`)", result["test"])


def scored(job: str, scores: dict[str, Any]) -> Row:
    is_of_classes = "per_class" in scores
    shown = ["accuracy", "map_at_r"] if is_of_classes else ["roc_auc", "accuracy", "f1", "spearman"]
    shown += ["micro_f1"]
    model, unlearned = (
        ", ".join(f"{name} {value:.2%}" for name, value in scores[side].items() if name in shown)
        for side in ("model", "best_unlearned")
    )
    return job, model, unlearned


def calibration(test: Path) -> Iterator[Row]:
    truth, found = pd.read_csv(test), table("predict", "m", test)
    excess = found["confidence"] - (found["prediction"] == truth["label"])
    error = excess.groupby(np.ceil(10 * found["confidence"])).sum().abs().sum() / len(found)
    rejected = table("predict", "m", test, "--reject", 0.05)["rejected"].mean()
    rows = np.random.default_rng(0).integers(len(truth), size=(2, 50_000))
    a, b = (truth.iloc[each].reset_index() for each in rows)
    pd.DataFrame({"a": a["text"], "b": b["text"]}).to_csv("pairs.csv", index=False)
    same = table("verify", "m", "pairs.csv", "--false-accept", 0.01)["same"]
    yield (
        "the same: calibration",
        f"confidence is off by {error:.1%}; `--reject 0.05` rejects {rejected:.1%}; "
        f"`--false-accept 0.01` accepts {same[a['label'] != b['label']].mean():.2%}",
        "",
    )


def banking(data: Path) -> Iterator[Row]:
    train, test = data / "banking77" / "train.csv", data / "banking77" / "test.csv"
    yield fit("BANKING77", train, test, *TEXTS)
    yield from calibration(test)
    yield fit("BANKING77, 10 examples a class", train.with_stem("train_10shot"), test, *TEXTS)
    yield from calibration(test)


def banking_open(data: Path) -> Iterator[Row]:
    for part in ("train", "test"):
        frame = pd.read_csv(data / "banking77" / f"{part}.csv")
        is_old = frame["label"].isin(sorted(frame["label"].unique())[::2])
        frame[is_old].to_csv(f"old-{part}.csv", index=False)
        frame[~is_old].to_csv(f"new-{part}.csv", index=False)
    run("fit", "old-train.csv", *TEXTS, "--open-set", "-o", "m")
    old, new = (
        table("predict", "m", f"{age}-test.csv", "--reject", 0.05)["rejected"].mean()
        for age in ("old", "new")
    )
    job = "BANKING77, `--open-set` on every second class"
    yield f"{job}: `--reject 0.05`", f"rejects {old:.1%} of known rows and {new:.1%} of others", ""
    run("add", "m", "new-train.csv")
    yield scored(
        "the same: the new classes, after `add`",
        json.loads(run("evaluate", "m", "new-test.csv", "--json")),
    )


def banking_tfidf(data: Path) -> Iterator[Row]:
    train, test = data / "banking77" / "train.csv", data / "banking77" / "test.csv"
    yield fit("BANKING77, `--encoder tfidf`", train, test, *TEXTS, "--encoder", "tfidf")


def pairs(data: Path) -> Iterator[Row]:
    for job, name, flags in [
        ("STS-B graded pairs", "stsb", ["--pair", "text1", "text2", "--score", "score"]),
        ("TREC QA labelled pairs", "trecqa", ["--pair", "query", "text", "--same", "relevant"]),
    ]:
        yield fit(job, data / name / "train.csv", data / name / "test.csv", *flags)


def tags(data: Path) -> Iterator[Row]:
    train, test = data / "nlupp" / "train.csv", data / "nlupp" / "test.csv"
    for job, flags in {"NLU++": [], "NLU++, `--method logistic`": ["--method", "logistic"]}.items():
        yield fit(job, train, test, "--tags", "tags", "--text", "text", *flags)


def faces(data: Path) -> Iterator[Row]:
    with tarfile.open(data / "orl" / "orl.tar.gz") as archive:
        for person, number in np.ndindex(40, 10):
            name = f"s{person + 1}/{number + 1}.pgm"
            content = archive.extractfile(name).read()
            for part in ("train" if number < 5 else "test", "known" if person < 30 else "others"):
                Path(part, name).parent.mkdir(parents=True, exist_ok=True)
                Path(part, name).write_bytes(content)
    yield fit("ORL, `--encoder pixels`", "train", "test", "--encoder", "pixels")
    yield fit("ORL", "train", "test")
    outcomes = []
    for method in ("auto", "none"):
        run("fit", "known", "--open-set", "--method", method, "-o", "m")
        found = table("cluster", "m", "others")
        nmi = normalized_mutual_info_score(found["id"].str.split("/").str[0], found["cluster"])
        outcomes.append(f"NMI {nmi:.3f}, {found['cluster'].nunique()} clusters")
    yield "ORL, `--open-set` on 30 people, `cluster` on the other 10", *outcomes


def letter(data: Path) -> Iterator[Row]:
    yield fit(
        "letter", data / "letter" / "train.csv", data / "letter" / "test.csv", "--label", "letter"
    )


JOBS = {
    job.__name__: job for job in [letter, banking, banking_open, banking_tfidf, tags, pairs, faces]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    data = options.data.resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        print("| Job | Model | Best unlearned |\n|---|---|---|")
        for name in options.only:
            for row in JOBS[name](data):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
