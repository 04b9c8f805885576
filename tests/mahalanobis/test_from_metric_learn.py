"""The tables in docs/from-metric-learn.md name every class of metric-learn, and their calls run."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import marginlearn
from marginlearn.constraints import draw_pairs, draw_triplets

from samples import blobs

PAGE = (Path(__file__).parents[2] / "docs/from-metric-learn.md").read_text("utf-8")
LINES = dict(re.findall(r"^\| `([^`]+)`[^|]*\| `([^`]+)` \|$", PAGE, re.MULTILINE))
CLASSES = {"Constraints", "Covariance", "LFDA", "LMNN", "MLKR", "NCA"} | {
    name + ending
    for name in ["ITML", "LSML", "MMC", "RCA", "SCML", "SDML"]
    for ending in ["", "_Supervised"]
}


@pytest.fixture(scope="module")
def names():
    X, y = blobs()
    (pairs, similar), triplets = draw_pairs(y, 100), draw_triplets(y, 50)
    found = {name: getattr(marginlearn, name) for name in marginlearn.__all__}
    found |= {"X": X, "y": y, "numbers": X[:, 0], "chunks": np.arange(90) % 30 - 1}
    found |= {"pairs": pairs, "same": np.where(similar, 1, -1), "triplets": triplets}
    found |= {"quadruplets": triplets[:, [0, 1, 0, 2]], "w": np.ones(50), "basis": np.eye(4)}
    found |= {"n": 2, "m": 50, "k": 2, "j": 5, "r": 0.3, "g": 1.0, "b": (1, 9), "t": 2}
    found |= {"eta": 1e-4, "s": 0.01, "learner": marginlearn.RCA().fit(X, y)}
    return found | {"make_pipeline": make_pipeline}


def test_every_class_has_a_line_and_every_line_is_read():
    assert {call.partition("(")[0] for call in LINES} >= CLASSES
    assert len(LINES) == len(re.findall(r"^\| `", PAGE, re.MULTILINE))


@pytest.mark.parametrize("call", LINES.values())
def test_a_line_runs_and_gives_finite_answers(call, names):
    found = eval(call, dict(names))
    if isinstance(found, BaseEstimator):
        found = found if hasattr(found, "components_") else found.fit(names["X"], names["y"])
        found = (getattr(found, "predict_proba", None) or found.transform)(names["X"])
        assert np.ptp(found) > 0
    assert np.isfinite(found[0] if isinstance(found, tuple) else found).all()
