"""Export models of real tables, and compare ONNX Runtime's answers for the test rows with ours."""

import argparse
import re
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from tables import NUMBERS, tables

from marginlearn import Model

BATCH_ROWS = 256
HEADINGS = ["Table", "Method", "Test rows", "Other class", "Answer", "Embedding", "File", "One row"]


def feed_of(rows: pd.DataFrame, inputs: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        each["name"]: rows[each["columns"][0]].astype("str").fillna("").to_numpy(object)
        if each["kind"] == "category"
        else rows[each["columns"][0]].to_numpy(float)
        for each in inputs
    }


def gap(found: Any, expected: Any) -> str:
    """Return the largest difference, as a share of the largest value."""
    return f"{np.abs(found - np.asarray(expected)).max() / np.abs(np.asarray(expected)).max():.0e}"


def compare(model: Model, rows: pd.DataFrame, path: Path) -> list[str]:
    """Return the cells of a model's line, from "Other class" on."""
    described, settings = model.export(path), onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    feed = feed_of(rows, described["inputs"])

    def run(start: int, count: int) -> tuple[list[Any], float]:
        batch = {name: each[start : start + count] for name, each in feed.items()}
        before = time.process_time()
        return session.run(None, batch), time.process_time() - before

    parts = [run(start, BATCH_ROWS)[0] for start in range(0, len(rows), BATCH_ROWS)]
    found = dict(
        zip(described["outputs"], map(np.concatenate, zip(*parts, strict=True)), strict=True)
    )
    answers, seconds = model.predict(rows), np.median([run(row, 1)[1] for row in range(20)])
    if "classes" in described:
        n_other = np.sum(found["prediction"] != answers["prediction"].to_numpy())
        cells = [str(n_other), gap(found["probabilities"], model.predict_proba(rows))]
    else:
        names = ["prediction", "low", "high"]
        cells = ["", gap(np.column_stack([found[name] for name in names]), answers[names])]
    cells.append(gap(found["embedding"], model.embed(rows)))
    return [*cells, f"{path.stat().st_size / 1e6:.1f} MB", f"{1000 * seconds:.1f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--large", action="store_true", help="letter, a9a and all of diamonds.csv")
    parser.add_argument("--only", default="", help="a pattern to find in a table's name")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--rows", type=int, help="fit on a sample of so many rows")
    parser.add_argument("--models", type=Path, help="a folder in which fitted models are kept")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, train, test in tables(options.data, options.large):
            if options.rows and options.rows < len(train):
                train = train.sample(options.rows, random_state=0)
            for method in options.methods if re.search(options.only, name) else []:
                path = Path(options.models or scratch, f"{name}-{method}-{len(train)}.model")
                if not path.exists():
                    keyword = "target" if name in NUMBERS else "label"
                    Model(method).fit(train, **{keyword: "target"}).save(path)
                model = Model.load(path)
                cells = [name, model.info()["method"], f"{len(test):,}"]
                cells += compare(model, test, Path(scratch, "model.onnx"))
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
