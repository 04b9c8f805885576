"""Measure `marginlearn audit` beside cleanlab and scikit-learn, on faults that are planted.

Every side gets the same vectors: the model's own encoding of the rows.
"""

import argparse
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import LocalOutlierFactor

from marginlearn import Model

N_FLIPPED, N_SEEDS, TABLE_ROWS = 40, 3, 2000
CLASS_TABLES = ["credit", "churn", "cells", "hpc", "spambase", "phoneme", "splice"]
NUMBER_TABLES = ["concrete", "wine", "ames"]
OUTLIER_ROWS, RARE_SHARE = 5000, 0.01

Rows = Iterator[dict[str, Any]]


def import_cleanlab() -> Any:
    """It lies beside our own environment and not in another, so that scikit-learn is the same."""
    folder = Path(__file__).parents[1] / ".venv-cleanlab"
    if not find_spec("cleanlab") and not folder.exists():
        options = ["--quiet", "--no-deps", "--target", folder, "cleanlab==2.9.0", "termcolor"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)
    sys.path.append(str(folder))
    import cleanlab.multilabel_classification
    import cleanlab.rank

    return cleanlab


def load(data: Path, name: str) -> tuple[pd.DataFrame | np.ndarray, np.ndarray]:
    """Return a data set's items and its classes or numbers."""
    if name == "mnist":
        with np.load(data / "mnist" / "mnist.npz") as file:
            images, digits = file["x_train"][:20_000], file["y_train"][:20_000]
        return images.reshape(-1, 784).astype(np.float32) / 255, digits.astype(int)
    if name.startswith("banking77"):
        table = pd.read_csv(data / f"{name}.csv")
        return table[["text"]], pd.factorize(table["label"])[0]
    table = pd.read_csv(data / (name if name == "letter" else f"tables/{name}") / "train.csv")
    known = table.pop("letter" if name == "letter" else "target")
    return table, known.to_numpy(float) if name in NUMBER_TABLES else pd.factorize(known)[0]


def encoded(items: Any) -> np.ndarray:
    return Model().fit(items).embed(items)


def fit(method: str, items: Any, y: np.ndarray) -> Model:
    return Model(method).fit(
        items, y, text="text" if "text" in getattr(items, "columns", []) else None
    )


def take(items: Any, rows: np.ndarray) -> Any:
    return items[rows] if isinstance(items, np.ndarray) else items.iloc[rows].reset_index(drop=True)


def scores_of(model: Model, purpose: str) -> np.ndarray:
    """Return minus each row's rank, in the order of the rows."""
    return -model.audit(for_=purpose)["id"].to_numpy().argsort()


def means(rows: list[dict[str, float]], digits: int) -> dict[str, float]:
    return pd.DataFrame(rows).mean().round(digits).to_dict()


def labels(data: Path) -> Rows:
    """Wrong labels among the first 40, of 40 that were changed at random."""
    quality = import_cleanlab().rank.get_label_quality_scores
    for name in ["banking77/train_10shot", "letter", *CLASS_TABLES]:
        (items, truth), found = load(data, name), []
        for seed in range(20 if "/" in name else N_SEEDS):
            random = np.random.default_rng(seed)
            rows = random.permutation(len(truth))[:TABLE_ROWS]
            own, y, n_classes = take(items, rows), truth[rows], truth.max() + 1
            y[:N_FLIPPED] = (y[:N_FLIPPED] + random.integers(1, n_classes, N_FLIPPED)) % n_classes
            order = random.permutation(len(y))
            own, y = take(own, order), y[order]
            X, scores = encoded(own), {"ours": scores_of(fit("none", own, y), "labels")}
            peers = {
                "cleanlab, logistic": LogisticRegression(C=50 / X.var(axis=0).sum(), max_iter=300)
            }
            if "/" not in name:
                peers["cleanlab, boosting"] = HistGradientBoostingClassifier(
                    early_stopping=True, random_state=0
                )
            for peer, estimator in peers.items():
                scores[peer] = -quality(
                    y, cross_val_predict(estimator, X, y, method="predict_proba")
                )
            found.append({side: _hits(each, order) for side, each in scores.items()})
        yield {"data": name, **means(found, 1)}


def load_tags(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return NLU++'s texts, and a column of 0 and 1 for each tag."""
    table = pd.concat([pd.read_csv(data / "nlupp" / f"{each}.csv") for each in ("train", "test")])
    table = table.reset_index(drop=True)
    return table[["text"]], table["tags"].str.get_dummies(";")


def tags(data: Path) -> Rows:
    """Changed rows among the first 40, of 40 that lost a tag, gained one, or both."""
    quality = import_cleanlab().multilabel_classification.get_label_quality_scores
    items, truth = load_tags(data)
    X = Model("knn").fit(items, tags=truth, text="text").embed(items)
    for name, losses_and_gains in {"lost": [1], "gained": [0], "swapped": [1, 0]}.items():
        found = []
        for seed in range(N_SEEDS):
            random, marks = np.random.default_rng(seed), truth.to_numpy().copy()
            changed = random.choice(np.flatnonzero(marks.any(axis=1)), N_FLIPPED, replace=False)
            for row, mark in product(changed, losses_and_gains):
                marks[row, random.choice(np.flatnonzero(truth.iloc[row] == mark))] ^= 1
            given = pd.DataFrame(marks, columns=truth.columns)
            ours = Model("knn").fit(items, tags=given, text="text").audit(for_="labels")[:N_FLIPPED]
            peer = OneVsRestClassifier(LogisticRegression(C=50 / X.var(axis=0).sum()))
            folds = KFold(shuffle=True, random_state=0)
            chances = cross_val_predict(peer, X, marks, cv=folds, method="predict_proba")
            theirs = quality([np.flatnonzero(each).tolist() for each in marks], chances).argsort()
            hits = ours[ours["id"].isin(changed)]
            right = [";".join(truth.columns[each == 1]) for each in truth.to_numpy()[hits["id"]]]
            found.append(
                {
                    "ours": len(hits),
                    "of them put right": np.sum(hits["suggestion"] == right),
                    "cleanlab, logistic": np.isin(theirs[:N_FLIPPED], changed).sum(),
                }
            )
        yield {"a tag": name, **means(found, 1)}


def numbers(data: Path) -> Rows:
    """Wrong numbers among the first 40, of 40 that were replaced by another row's."""
    for name in NUMBER_TABLES:
        (items, truth), found = load(data, name), []
        for seed in range(N_SEEDS):
            random = np.random.default_rng(seed)
            rows = random.permutation(len(truth))[:TABLE_ROWS]
            own, y, order = take(items, rows), truth[rows], random.permutation(len(rows))
            y[order < N_FLIPPED] = random.choice(truth, N_FLIPPED)
            boosted = cross_val_predict(HistGradientBoostingRegressor(), encoded(own), y)
            ours = scores_of(Model("knn").fit(own, target=y), "labels")
            found.append(
                {"ours": _hits(ours, order), "boosting's residuals": _hits(abs(y - boosted), order)}
            )
        yield {"data": name, **means(found, 1)}


def _hits(scores: np.ndarray, order: np.ndarray) -> int:
    return int(np.sum(order[np.argsort(-scores, kind="stable")[:N_FLIPPED]] < N_FLIPPED))


def outliers(data: Path) -> Rows:
    """ROC AUC for a class that is cut to 1% of the rows, as a mean over the classes."""
    for name in ["letter", "mnist", "phoneme", "spambase", "hpc"]:
        (items, y), found = load(data, name), []
        for rare in range(y.max() + 1):
            random = np.random.default_rng(rare)
            usual = random.permutation(np.flatnonzero(y != rare))[:OUTLIER_ROWS]
            few = random.permutation(np.flatnonzero(y == rare))[: round(RARE_SHARE * len(usual))]
            rows = random.permutation(np.append(usual, few))
            model = Model().fit(own := take(items, rows))
            X = model.embed(own)
            scores = {
                "ours": scores_of(model, "outliers"),
                "LOF": -LocalOutlierFactor().fit(X).negative_outlier_factor_,
                "Isolation Forest": -IsolationForest(random_state=0).fit(X).score_samples(X),
            }
            found.append({side: roc_auc_score(y[rows] == rare, s) for side, s in scores.items()})
        wins = sum(max(each, key=each.get) == "ours" for each in found)
        yield {"data": name, **means(found, 3), "classes won": f"{wins} of {len(found)}"}


def duplicates(data: Path) -> Rows:
    """The share of 100 altered copies that join their source, and of other rows flagged."""
    random = np.random.default_rng(0)
    texts = pd.read_csv(data / "banking77" / "train_10shot.csv")[["text"]]
    cuts = [random.integers(len(each)) for each in texts["text"][:700:7]]
    typos = [text[:n] + text[n + 1 :] for text, n in zip(texts["text"][:700:7], cuts, strict=True)]
    digits, cells = load(data, "mnist")[0][:5000], load(data, "cells")[0]
    cells = cells.select_dtypes("number")
    cases = {
        "banking77, case and punctuation": (
            texts,
            texts[:700:7].map(lambda t: t.upper().rstrip("?.")),
        ),
        "banking77, a letter dropped": (texts, pd.DataFrame({"text": typos})),
        "mnist, noise of 0.05": (digits, digits[:700:7] + random.normal(0, 0.05, (100, 784))),
        "cells, noise of 0.02 deviations": (
            cells,
            cells[:700:7] + random.normal(0, 0.02, (100, cells.shape[1])) * cells.std().to_numpy(),
        ),
    }
    for name, (items, copies) in cases.items():
        is_array = isinstance(items, np.ndarray)
        both = (
            np.vstack([items, copies])
            if is_array
            else pd.concat([items, copies], ignore_index=True)
        )
        found = Model().fit(both).audit(for_="duplicates").sort_values("id")
        kept, n = found["suggestion"].fillna(found["id"]).to_numpy(), len(items)
        yield {
            "data": name,
            "found": np.mean(kept[n:] == kept[:700:7]).round(2),
            "others flagged": np.mean(kept[:n] != np.arange(n)).round(4),
        }


def next_rows(data: Path) -> Rows:
    """Accuracy after labelling a batch of 150 rows of a pool of 2,000, from no labels or some."""
    for name, method in {
        "banking77/test": "logistic",
        "letter": "svm",
        "mnist": "svm",
        "churn": "svm",
        "spambase": "logistic",
        "splice": "logistic",
    }.items():
        items, y = load(data, name)
        for n_known in [0, 150]:
            found = []
            for seed in range(N_SEEDS):
                rows = np.random.default_rng(seed).permutation(len(y))[:4000]
                known, pool, test = np.split(rows, [n_known, min(n_known + 2000, len(rows) - 700)])
                if n_known:
                    model = fit(method, take(items, known), y[known])
                    ranked = model.audit(take(items, pool), "next")
                else:
                    ranked = Model().fit(take(items, pool)).audit(for_="next")
                accuracy = {}
                for side, picks in {"ours": pool[ranked["id"][:150]], "random": pool[:150]}.items():
                    train = np.append(known, picks)
                    answers = fit(method, take(items, train), y[train]).predict(take(items, test))
                    accuracy[side] = 100 * np.mean(answers["prediction"] == y[test])
                found.append(accuracy)
            yield {"data": name, "labels before": n_known, **means(found, 1)}


def next_tags(data: Path) -> Rows:
    """Micro F1 on NLU++ after tagging 100 more rows of a pool of 400, from 100 that have tags."""
    (items, truth), found = load_tags(data), []

    def fitted(rows: np.ndarray) -> Model:
        return Model("kernel-ridge").fit(take(items, rows), tags=take(truth, rows), text="text")

    for seed in range(2 * N_SEEDS):
        known, pool, test = np.split(
            np.random.default_rng(seed).permutation(len(items)), [100, 500]
        )
        ranked, scores = fitted(known).audit(take(items, pool), "next"), {}
        for side, picks in {"ours": pool[ranked["id"][:100]], "random": pool[:100]}.items():
            answers = fitted(np.append(known, picks)).predict(take(items, test))["prediction"]
            given = answers.str.get_dummies(";").reindex(columns=truth.columns, fill_value=0)
            scores[side] = 100 * f1_score(take(truth, test), given, average="micro")
        found.append(scores)
    yield means(found, 1)


def scale(data: Path) -> Rows:
    """Processor time and added memory, for 128 features and 10 classes. A tenth are copies."""
    for n_rows in [25_000, 100_000]:
        random = np.random.default_rng(0)
        y = random.integers(10, size=n_rows)
        hidden = 2 * random.normal(size=(10, 16))[y] + random.normal(size=(n_rows, 16))
        X = hidden @ random.normal(size=(16, 128)) + 0.3 * random.normal(size=(n_rows, 128))
        X[::10], y[::10] = X[0] + 1e-3 * random.normal(size=(n_rows // 10, 128)), y[0]
        model, row = Model("logistic").fit(X := X.astype(np.float32), y), {}
        for purpose in ["labels", "duplicates", "outliers", "next"]:
            tracemalloc.start()
            start = time.process_time()
            model.audit(X + 1 if purpose == "next" else None, purpose)
            peak = tracemalloc.get_traced_memory()[1]
            row[purpose] = f"{time.process_time() - start:.1f} s, {peak / 1e6:.0f} MB"
            tracemalloc.stop()
        yield {"rows": n_rows, **row}


PARTS: dict[str, Callable[[Path], Rows]] = {
    "labels": labels,
    "tags": tags,
    "numbers": numbers,
    "duplicates": duplicates,
    "outliers": outliers,
    "next": next_rows,
    "next-tags": next_tags,
    "scale": scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="The folder of data sets.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=[*PARTS])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.only:
        print(f"\n{PARTS[name].__doc__}")
        for row in PARTS[name](arguments.data):
            print("; ".join(f"{key}: {value}" for key, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
