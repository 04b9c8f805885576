"""Compare `auto` and the metric kernel with CatBoost, histogram boosting and xRFM on tables.

Every method has its defaults and two threads. It needs: pip install catboost xrfm
"""

import argparse
import contextlib
import io
import re
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_svmlight_file, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from marginlearn import MetricKernelClassifier, MetricKernelRegressor, Model

THREADS = 2
NUMBERS = {"ames", "concrete", "compactiv", "wine", "diamonds", "all diamonds"}
Predict = Callable[[pd.DataFrame], Any]  # gives probabilities in the order of the codes, or numbers


def words_of(X: pd.DataFrame) -> list[str]:
    return [name for name in X if X[name].dtype.kind not in "iuf"]


def encoder_for(X: pd.DataFrame) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("words", words, words_of(X))], remainder=numbers).fit(X)


def answers(estimator: Any, is_classes: bool, prepare: Predict) -> Predict:
    return lambda X: (estimator.predict_proba if is_classes else estimator.predict)(prepare(X))


def catboost(X: pd.DataFrame, y: Any, is_classes: bool) -> Predict:
    from catboost import CatBoostClassifier, CatBoostRegressor

    def prepare(rows: pd.DataFrame) -> Any:
        return rows.assign(**{name: rows[name].fillna("").astype(str) for name in words_of(X)})

    quiet = {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
    estimator = (CatBoostClassifier if is_classes else CatBoostRegressor)(**quiet)
    return answers(estimator.fit(prepare(X), y, cat_features=words_of(X)), is_classes, prepare)


def boosting(X: pd.DataFrame, y: Any, is_classes: bool) -> Predict:
    def prepare(rows: pd.DataFrame) -> Any:
        return rows.astype(dict.fromkeys(words_of(X), "category"))

    kind = HistGradientBoostingClassifier if is_classes else HistGradientBoostingRegressor
    return answers(kind(random_state=0).fit(prepare(X), y), is_classes, prepare)


def xrfm(X: pd.DataFrame, y: Any, is_classes: bool) -> Predict:
    import torch
    from xrfm import xRFM

    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    encoder, mean, deviation = encoder_for(X), y.mean(), y.std()

    def prepare(rows: pd.DataFrame) -> Any:
        return torch.tensor(encoder.transform(rows), dtype=torch.float32)

    # It needs validation rows, and a standardised target.
    fitted, checked = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
    rows = prepare(X)
    targets = (
        torch.tensor(y) if is_classes else torch.tensor((y - mean) / deviation).float()[:, None]
    )
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        estimator = xRFM(device="cpu")
        estimator.fit(rows[fitted], targets[fitted], rows[checked], targets[checked])
    predict = answers(estimator, is_classes, prepare)
    return predict if is_classes else lambda rows: mean + deviation * np.ravel(predict(rows))


def estimator(X: pd.DataFrame, y: Any, is_classes: bool, metric: str = "both") -> Predict:
    encoder = encoder_for(X)
    kind = MetricKernelClassifier if is_classes else MetricKernelRegressor
    return answers(
        kind(metric, n_jobs=THREADS).fit(encoder.transform(X), y), is_classes, encoder.transform
    )


def auto(X: pd.DataFrame, y: Any, is_classes: bool) -> Predict:
    model = Model().fit(X, **{"label" if is_classes else "target": y}, jobs=THREADS)
    return model.predict_proba if is_classes else lambda rows: model.predict(rows)["prediction"]


METHODS = {
    "CatBoost": catboost,
    "histogram boosting": boosting,
    "xrfm": xrfm,
    "full metric": partial(estimator, metric="full"),
    "estimator": estimator,
    "auto": auto,
}


def tables(folder: Path, is_large: bool) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield each table's name, training rows and test rows. The answer is in ``target``."""
    for path in [] if is_large else sorted((folder / "tables").iterdir()):
        yield path.name, pd.read_csv(path / "train.csv"), pd.read_csv(path / "test.csv")
    if not is_large:
        return
    parts = [pd.read_csv(folder / "letter" / f"{part}.csv") for part in ("train", "test")]
    yield "letter", *(part.rename(columns={"letter": "target"}) for part in parts)
    parts = [load_svmlight_file(folder / "a9a" / name) for name in ("a9a", "a9a.t")]
    yield "a9a", *(pd.DataFrame(X.toarray()).add_prefix("x").assign(target=y) for X, y in parts)
    if (path := folder / "diamonds.csv").exists():
        whole = pd.read_csv(path).rename(columns={"price": "target"}).sample(frac=1, random_state=0)
        yield "all diamonds", whole[: len(whole) * 7 // 10], whole[len(whole) * 7 // 10 :]


def measure(method: str, name: str, train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """Return the loss, the share of errors, and the seconds of the fit."""
    is_classes, y, truth = name not in NUMBERS, train["target"], test["target"].to_numpy()
    if is_classes:
        y, classes = pd.factorize(y, sort=True)
        truth = classes.get_indexer(truth)
    X, start = train.drop(columns="target").reset_index(drop=True), time.perf_counter()
    predict = METHODS[method](X, np.asarray(y), is_classes)
    seconds = time.perf_counter() - start
    found = np.asarray(predict(test.drop(columns="target").reset_index(drop=True)), float)
    if not is_classes:
        return [np.sqrt(np.mean((found - truth) ** 2)), np.nan, seconds]
    chances = found[np.arange(len(truth)), truth].clip(1e-15)
    return [-np.log(chances).mean(), np.mean(found.argmax(axis=1) != truth), seconds]


def growth() -> None:
    """Print the estimator's error, time and memory on ever more rows of 30 columns."""
    X, y = make_friedman1(520_000, 30, random_state=0)
    truth = y + 4 * np.sin(12 * X[:, 5] * X[:, 6]) * np.cos(6 * X[:, 7])
    y = truth + np.random.default_rng(0).standard_normal(len(y))
    print("| Rows | RMSE from the truth | Fit | Peak memory |\n|---|---|---|---|")
    for n in [8000, 32_000, 125_000, 500_000]:
        start = time.perf_counter()
        fitted = MetricKernelRegressor(n_jobs=THREADS).fit(X[:n], y[:n])
        seconds, errors = time.perf_counter() - start, fitted.predict(X[-20_000:]) - truth[-20_000:]
        peak, error = (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            np.mean(errors**2) ** 0.5,
        )
        print(f"| {n:,} | {error:.3f} | {seconds:.0f} s | {peak:.1f} GB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--large", action="store_true", help="letter, a9a and all of diamonds.csv")
    parser.add_argument("--growth", action="store_true", help="synthetic rows, with no peer")
    parser.add_argument("--only", default="", help="a pattern to find in a table's name")
    parser.add_argument("--methods", nargs="+", default=[*METHODS], choices=METHODS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(THREADS)
    if options.growth:
        growth()
        return
    if options.data is None:
        parser.error("pass --data or --growth")
    first, *others = options.methods
    print(f"| Table | {first} |", " | ".join(f"{each} ÷" for each in others), "|")
    print("|---" * (2 + len(others)) + "|")
    results = []
    for name, train, test in tables(options.data, options.large):
        if not re.search(options.only, name):
            continue
        for method in [] if results else options.methods:  # Importing and compiling are not timed.
            measure(method, name, train[:700], train[:700])
        results.append([measure(method, name, train, test) for method in options.methods])
        (loss, errors, seconds), *rest = found = np.array(results[-1])
        own = f"{loss:,.4g}{'' if np.isnan(errors) else f', {errors:.2%}'}, {seconds:.1f} s"
        print(
            f"| {name} | {own} |",
            " | ".join(ratios(each / found[0]) for each in rest),
            "|",
            flush=True,
        )
    found = np.array(results)
    means = np.exp(np.nanmean(np.log(found[:, 1:] / found[:, :1]), axis=0))
    print("| geometric mean | |", " | ".join(map(ratios, means)), "|")


def ratios(values: Any) -> str:
    loss, errors, seconds = values
    return f"{loss:.3f}{'' if np.isnan(errors) else f', {errors:.2f}'}, {seconds:.2f}×"


if __name__ == "__main__":
    main()
