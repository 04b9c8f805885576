"""A first row that looks like data is never silently taken for names, nor names for data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from marginlearn import Model
from marginlearn.data import read_table

RANDOM = np.random.default_rng(0)
IRIS = load_iris(as_frame=True).frame
NAMED_IRIS = IRIS.assign(target=np.array(["setosa", "versicolor", "virginica"])[IRIS["target"]])
MESSAGES = pd.DataFrame(
    {
        "spam": ["ham", "spam"] * 15,
        "text": [f"see you at {n} for lunch {'x' * n}" for n in range(30)],
    }
)
SPECTRA = pd.DataFrame(RANDOM.random((30, 6)), columns=np.arange(900.5, 906))


def read(frame, folder, expected=(), header=True, **options):
    """Return the table as it is read, and all that is said of it."""
    frame.to_csv(folder / "a.csv", index=False, header=header)
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = read_table(folder / "a.csv", options, expected)
    return table.frame, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("expected", [(), ["1"]])
@pytest.mark.parametrize(
    "frame",
    [
        IRIS,
        NAMED_IRIS,
        NAMED_IRIS.mask(np.eye(150, 5, 1, bool), "?"),
        MESSAGES,
        pd.DataFrame(RANDOM.choice([*"abc"], (40, 5))),
        pd.DataFrame(
            {"day": pd.date_range("2024", periods=20), "id": [f"p{n}" for n in range(20)]}
        ),
    ],
)
def test_a_table_without_a_header_keeps_its_first_row(frame, expected, tmp_path):
    found, said = read(frame, tmp_path, expected, header=False)
    assert found.columns.tolist() == [str(n + 1) for n in range(frame.shape[1])]
    assert len(found) == len(frame)
    assert "no_header=True or header_row=1" in said
    told, said = read(frame, tmp_path, expected, header=False, no_header=True)
    assert (told.equals(found), said) == (True, "")


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (NAMED_IRIS, []),
        (MESSAGES, ["spam", "text"]),
        (IRIS.set_axis(range(5), axis=1), ["4"]),
        (IRIS.iloc[:, :3].set_axis(range(3), axis=1), ["0", "1", "2"]),
        (NAMED_IRIS.set_axis([*range(2020, 2024), "kind"], axis=1), ["kind"]),
        (SPECTRA.assign(kind=["a", "b"] * 15), ["kind"]),
        (SPECTRA, [*map(str, SPECTRA)]),
        (pd.DataFrame(RANDOM.choice([*"abc"], (40, 2)), columns=["left", "right"]), []),
        (pd.DataFrame({"What did you like about it?": MESSAGES["text"], "stars": 4}), []),
        (NAMED_IRIS[:1], []),
        (IRIS.iloc[:, :3].set_axis([400, 402, 404], axis=1), ["400", "402", "404"]),
    ],
)
def test_a_header_is_taken_without_a_word(frame, expected, tmp_path):
    found, said = read(frame, tmp_path, expected)
    assert (found.columns.tolist(), len(found), said) == ([*map(str, frame)], len(frame), "")


@pytest.mark.parametrize(
    "frame",
    [NAMED_IRIS.mask(np.eye(150, 5, 4, bool), "rare"), pd.DataFrame([[0, 1], [3, 2], [5, 9]])],
)
def test_a_first_row_that_may_be_either_is_pointed_out(frame, tmp_path):
    assert "may be data" in read(frame, tmp_path, header=False)[1]


def test_a_model_of_numbered_columns_needs_no_flag_to_predict(tmp_path):
    MESSAGES.to_csv(path := tmp_path / "a.tsv", sep="\t", index=False, header=False)
    model = Model("none", "tfidf").fit(path, "1", text="2", no_header=True)
    path.write_text("?\tOk\n")
    with pytest.warns(UserWarning, match="read as data"):
        np.testing.assert_array_equal(model.embed(path), model.embed(["Ok"]))


def test_columns_numbered_from_0_are_never_taken_for_those_from_1(tmp_path):
    IRIS.to_csv(tmp_path / "a.csv", index=False, header=False)
    model = Model("none").fit(tmp_path / "a.csv", "5", no_header=True)
    frame = pd.read_csv(tmp_path / "a.csv", header=None)
    with pytest.raises(ValueError, match=r"numbered from 0, and .* from 1"):
        model.predict(frame)
    with pytest.warns(UserWarning, match="by position"):
        embedded = model.embed(frame.iloc[:, :4])
    np.testing.assert_array_equal(embedded, model.embed(tmp_path / "a.csv", no_header=True))


def test_a_first_pair_of_known_ids_is_not_silently_a_header(tmp_path):
    ids = [a + b + c for a in "abcdef" for b in "ghijk" for c in "lmnop"]
    model = Model("none").fit(IRIS, "target", id=ids)
    (tmp_path / "a.csv").write_text("agl,agm\nbgl,fkp\n")
    with pytest.warns(UserWarning, match="may be a pair; pass no_header=True"):
        model.verify(tmp_path / "a.csv")
    pairs = [("agl", "agm"), ("bgl", "fkp")]
    pd.testing.assert_frame_equal(
        model.verify(tmp_path / "a.csv", no_header=True), model.verify(pairs)
    )
