"""Every public function and method, on bad values, tensors and frames. `Model` has its own."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

import marginlearn
from marginlearn import SVC, Index, LinearSVC, NeighborsClassifier, deep, distances, report
from marginlearn._base.errors import InputError

N, NAMES = 24, ["a", "b"]
LABELS = np.arange(N) % 2
# Small whole numbers, which bfloat16 holds exactly.
ROWS = np.random.default_rng(0).integers(1, 30, (N, 2)) + 20.0 * LABELS[:, None]
OTHERS = (np.arange(N)[:, None] + [0, 2, 1]) % N
GOOD = {
    **dict.fromkeys(["X", "A", "Q", "samples", "embeddings"], ROWS),
    **dict.fromkeys(["B", "R"], ROWS[::-1] + 1),
    **dict.fromkeys(["y", "labels", "q_labels", "r_labels"], LABELS),
    **dict.fromkeys(["ids", "groups", "clusters"], np.arange(N)),
    "pairs": np.column_stack([OTHERS[:, 0], np.where(LABELS, OTHERS[:, 1], OTHERS[:, 2])]),
    "similar": LABELS,
    "triplets": OTHERS,
    "quadruplets": OTHERS[:, [0, 1, 0, 2]],
    "target_neighbors": OTHERS[:, 1:2],
    "sample_weight": 1.0 + LABELS,
    "distances": ROWS[:, 0],
}
SETTINGS = {"n_pairs": 9, "n_triplets": 9, "f": distances.minkowski}
QUICK = {"max_iter": 2, "max_steps": 1, "probability": True, "within_class": True}
HISTOGRAMS = np.column_stack([ROWS[:, 0], 64 - ROWS[:, 0]])
# Their input is no array, or is a training step's tensor, in which mixed precision needs NaN to
# pass. The labels of losses have a test of their own.
TAKE_NO_ARRAYS = {
    *("Linker", "Model", "NotSeparableError", "plot_history", "Augmentation", "gather_batch"),
    *("ReservoirTripletSampler", "MagnetSampler.record", "Index.remove"),
}
LOSSES = [name for name in deep.__all__ if name.endswith(("Loss", "Miner"))]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@dataclass
class Call:
    """A public callable. ``bind`` returns it, set up on the given rows if it needs any."""

    name: str
    bind: Callable
    arguments: dict
    takes_sparse: bool = False

    def __call__(self, set_up_on=None, **changes):
        return self.bind(set_up_on)(**self.arguments | changes)


def good_arguments(function, **special):
    """Raises KeyError for a new required argument, until it has a value above."""
    given = GOOD | SETTINGS | special
    return {
        name: given[name]
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
        and each.kind is not each.VAR_KEYWORD
        and (name in given or each.default is each.empty)
    }


def unfitted(kind):
    estimator = kind(marginlearn.PairMetric()) if kind is marginlearn.KernelMetric else kind()
    return estimator.set_params(**{k: v for k, v in QUICK.items() if k in estimator.get_params()})


@cache
def fitted(kind, form):
    rows = ROWS if form is None else form(ROWS)
    return (
        Index().add(rows, np.arange(N) + N) if kind is Index else unfitted(kind).fit(rows, LABELS)
    )


def method_of(kind, method, form):
    if method == "add":
        return fitted.__wrapped__(kind, form).add
    if method == "update":
        return kind(LABELS).update
    if method == "fit_triplets" and kind is marginlearn.KernelMetric:
        return kind(marginlearn.TripletMetric(max_iter=2)).fit_triplets
    return getattr(unfitted(kind) if method.startswith("fit") else fitted(kind, form), method)


def public_calls():
    packages = [getattr(marginlearn, name) for name in marginlearn.__all__]
    for package in [marginlearn, *filter(inspect.ismodule, packages)]:
        for name in sorted(set(package.__all__) - TAKE_NO_ARRAYS - set(LOSSES)):
            if not inspect.ismodule(member := getattr(package, name)):
                yield from (each for each in calls_of(name, member) if each.arguments)


def calls_of(name, member):
    if name == "plot_svm":

        def plot(form):
            return partial(report.plot_svm, fitted(SVC, form), ax=Figure().subplots())

        yield Call(name, plot, {"X": ROWS, "y": LABELS}, takes_sparse=True)
        return
    special = {"A": HISTOGRAMS, "B": HISTOGRAMS[::-1]}
    special = special if name in ("earth_mover", "kl_divergence") else {}
    is_estimator = inspect.isclass(member) and issubclass(member, BaseEstimator)
    if not is_estimator and member is not Index:
        yield Call(name, lambda _: member, good_arguments(member, **special))
    for method, function in inspect.getmembers(member, inspect.isfunction):
        if not method.startswith(("_", "set_")) and f"{name}.{method}" not in TAKE_NO_ARRAYS:
            arguments = good_arguments(function)
            if name == "OneClassSVM":  # It ignores y, as scikit-learn's does.
                arguments.pop("y", None)
            takes_sparse = is_estimator and get_tags(unfitted(member)).input_tags.sparse
            bind = partial(method_of, member, method)
            yield Call(f"{name}.{method}", bind, arguments, takes_sparse)


CALLS = [*public_calls()]
FRAMES = {
    "pandas": lambda rows, names=NAMES: pd.DataFrame(rows, columns=names),
    "polars": lambda rows, names=NAMES: pl.DataFrame(rows, schema=names, orient="row"),
    "arrow": lambda rows, names=NAMES: pa.table([*rows.T], names=names),
    "batch": lambda rows, names=NAMES: pa.record_batch([*rows.T], names=names),
    "numbered": lambda rows, names=NAMES: pd.DataFrame(rows, columns=[*map(NAMES.index, names)]),
}


def for_each(calls):
    """Run a test on these calls. Two estimators stand for the others in the quick tests."""

    def marks(name):
        is_quick = "." not in name or name.startswith(("Index.", "SVC.", "Verifier."))
        return [] if is_quick and name != "plot_svm" else [pytest.mark.slow]

    cases = [pytest.param(call, id=call.name, marks=marks(call.name)) for call in calls]
    return pytest.mark.parametrize("call", cases)


def spoiled(values, bad):
    values = values.astype(float if isinstance(bad, float) else object)
    values.reshape(N, -1)[[17, 20], -1] = bad
    return values


def outcome(result):
    """Reduce what a call returns to something that can be compared."""
    if isinstance(result, Index):
        return result.search(ROWS)
    if isinstance(result, BaseEstimator):
        for method in ["transform", "decision_function", "predict"]:
            if hasattr(result, method):
                return getattr(result, method)(ROWS)
        return result.threshold_
    if isinstance(result, torch.utils.data.Sampler):
        return len(result)
    return str(result) if hasattr(result, "verdict") else getattr(result, "viewLim", result)


def assert_same(found, expected):
    found, expected = (getattr(each, "bounds", each) for each in map(outcome, (found, expected)))
    if isinstance(expected, np.ndarray):  # Sparse rows are summed in another order.
        np.testing.assert_allclose(found, expected, atol=1e-9)
    else:
        np.testing.assert_equal(found, expected)


def test_the_walk_reaches_functions_methods_and_samplers():
    names = {call.name for call in CALLS}
    assert names > {"nmi", "LMNN.fit", "SVR.score", "Index.search", "MagnetSampler.update"}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
def test_a_bad_value_is_an_error_that_names_its_row(call):
    for name in call.arguments.keys() & GOOD.keys():
        for bad in [np.nan, -np.inf, None, pd.NA, "n/a"]:
            is_missing = pd.isna(bad)
            allowed = {
                "skips unlabelled rows": call.name.startswith("draw_") and is_missing,
                "may be infinite": name == "distances" and not is_missing and bad == -np.inf,
                "may be text": name == "ids" and isinstance(bad, str),
                "any token": call.name == "edit" and not isinstance(bad, float),
            }
            if any(allowed.values()):
                continue
            values = spoiled(call.arguments[name], bad)
            column = rf", column {values.shape[1] - 1}" if values.ndim == 2 else ""
            said = "A" if name == "samples" else name  # as the distance calls them
            message = rf"^Input {said} contains .* in row 17{column}, and 1 more bad value; .*\.$"
            forms = [values, values.tolist()]
            if call.takes_sparse and name in "XAB" and isinstance(bad, float):
                forms += [sparse.csr_array(values), sparse.coo_matrix(values)]
            for form in forms[: 1 if call.name == "edit" else None]:
                # A list of labels with some text gets a warning, which the tests make an error.
                may_warn = isinstance(bad, str) and isinstance(form, list) and values.ndim == 1
                expected = (InputError, UserWarning) if may_warn else InputError
                with pytest.raises(expected, match=message):
                    call(**{name: form})


@for_each(CALLS)
def test_a_tensor_gives_what_an_array_does(call):
    def strided(tensor):
        return torch.stack([tensor, tensor], dim=-1)[..., 0]

    def in_graph(tensor, dtype):
        return tensor.to(dtype).requires_grad_() if tensor.is_floating_point() else tensor

    expected = call()
    for form in [
        lambda tensor: strided(in_graph(tensor, torch.bfloat16)),
        lambda tensor: [*in_graph(tensor, torch.float16)],
        lambda tensor: in_graph(tensor.to_sparse(), torch.float64),
    ]:
        tensors = {
            name: form(torch.tensor(values.copy()))
            for name, values in call.arguments.items()
            if name in GOOD
        }
        assert_same(call(**tensors), expected)


@for_each(each for each in CALLS if each.arguments.keys() & set("XAQ") and ".fit" not in each.name)
def test_a_frame_is_never_read_by_position(call):
    names = [name for name in call.arguments if name in ("X", "A", "B", "Q", "R")]
    rows = call.arguments[last := names[-1]]
    expected = call()
    for kind, frame in FRAMES.items():
        frames = {name: frame(call.arguments[name]) for name in names}
        assert_same(call(frame, **frames), expected)
        if call.name == "triplet_accuracy" or (call.name, kind) == ("plot_svm", "numbered"):
            continue  # There are no names to match.
        swapped = frames | {last: frame(rows[:, ::-1], NAMES[::-1])}
        if "." in call.name and not call.name.startswith("Index"):
            with pytest.raises(ValueError, match="in the same order"):
                call(frame, **swapped)
        else:
            assert_same(call(frame, **swapped), expected)
        if kind != "numbered":
            with pytest.raises(InputError, match="NaN in row 17, column 'b'"):
                call(frame, **frames | {last: frame(spoiled(rows, np.nan))})


def test_frames_with_other_names_are_matched_by_position_with_a_warning():
    with pytest.warns(UserWarning, match="B lacks 'b' and adds 'c'; give both the same names"):
        found = distances.cosine(FRAMES["pandas"](ROWS), FRAMES["arrow"](ROWS, ["c", "a"]))
    np.testing.assert_allclose(found, distances.cosine(ROWS, ROWS), atol=1e-12)


def test_a_list_of_labels_with_text_and_numbers_is_read_as_text():
    with pytest.warns(UserWarning, match="all read as text"):
        fitted = marginlearn.NeighborsClassifier(1).fit([[0], [1], [2]], [1, 2, "other"])
    assert fitted.classes_.tolist() == ["1", "2", "other"]


def test_a_matrix_is_matched_to_the_rows_by_name():
    frame = FRAMES["pandas"](ROWS)
    found = distances.mahalanobis(frame, matrix=frame[["b", "a"]].cov())
    np.testing.assert_allclose(found, distances.mahalanobis(ROWS, matrix=np.cov(ROWS.T)))


def test_an_error_gives_a_frames_own_index_too():
    frame = FRAMES["pandas"](spoiled(ROWS, "n/a")).set_axis(np.arange(N) + 100)
    with pytest.raises(InputError, match=r"text 'n/a' in row 17 \(index '117'\), column 'b'"):
        LinearSVC().fit(frame, LABELS)


def test_rows_are_counted_from_the_first_when_they_are_predicted_in_blocks():
    queries = np.tile(ROWS, (5000, 1))
    queries[100_001, 0] = np.nan
    with pytest.raises(InputError, match="NaN in row 100001, column 0;"):
        fitted(SVC, None).decision_function(queries)


def test_a_short_row_and_a_masked_value_are_named():
    with pytest.raises(InputError, match="Row 1 of X has 1 value, and row 0 has 2"):
        fitted(SVC, None).predict([[1, 2], [3]])
    with pytest.raises(InputError, match="NaN in row 1, column 0"):
        fitted(SVC, None).predict(np.ma.masked_equal([[1, 2], [3, 4]], 3))


def test_a_wide_sparse_tensor_is_never_made_dense():
    places = [np.arange(100_000), np.arange(100_000) % 2]
    with torch.sparse.check_sparse_tensor_invariants():
        rows = torch.sparse_coo_tensor(np.array(places), torch.ones(100_000), (100_000, 1_000_000))
    assert LinearSVC().fit(rows, places[1]).score(rows, places[1]) == 1


@pytest.mark.parametrize(
    "estimator",
    [SVC(kernel=lambda A, B: A @ B.T), NeighborsClassifier(metric=torch.cdist)],
    ids=["kernel", "metric"],
)
def test_a_callers_own_function_gets_tensors_without_their_graph(estimator):
    rows = torch.tensor(ROWS / 64)
    expected = clone(estimator).fit(rows, LABELS).predict(rows)
    rows = rows.bfloat16().requires_grad_()
    np.testing.assert_array_equal(estimator.fit(rows, LABELS).predict(rows), expected)


def test_a_callers_own_kernel_gets_no_swapped_frame():
    svc = SVC(kernel=lambda A, B: np.asarray(A) @ np.asarray(B).T)
    svc.fit(FRAMES["pandas"](ROWS / 64), LABELS)
    with pytest.raises(ValueError, match="in the same order"):
        svc.predict(FRAMES["pandas"](ROWS, ["b", "a"]))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_names_a_missing_label_and_keeps_large_ones_apart(name):
    def made(classes):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return getattr(deep, name)(*(classes, 2) if name.startswith(("Arc", "Proxy")) else ())

    loss, rows = made(2), torch.tensor(ROWS)
    for labels in [spoiled(LABELS, None).tolist(), torch.tensor(spoiled(LABELS, np.nan))]:
        with pytest.raises(InputError, match=r"Input labels contains .* in row 17"):
            loss(rows, labels)
    expected = loss(rows, torch.tensor(LABELS))
    for labels in [pd.Series(LABELS + 2**60, dtype="Int64"), [*torch.tensor(LABELS)]]:
        torch.testing.assert_close(made(labels)(rows, labels), expected)


def test_a_reservoir_takes_equal_tensors_for_one_category():
    sampler = deep.ReservoirTripletSampler(lambda query, items: torch.ones(len(items)).bfloat16())
    stream = zip(range(N), torch.tensor(LABELS), torch.ones(N, requires_grad=True), strict=True)
    assert {(a % 2 == b % 2, a % 2 == c % 2) for a, b, c in sampler.sample(stream)} == {
        (True, False)
    }


LARGE = {
    "list": lambda values: values,
    "nullable": partial(pd.Series, dtype="UInt64"),
    "categorical": lambda values: pd.Series(values, dtype="UInt64").astype("category"),
    "polars": partial(pl.Series, dtype=pl.UInt64),
    "arrow": lambda values: pa.chunked_array([values], pa.uint64()),
}


@pytest.mark.parametrize("series", LARGE.values(), ids=LARGE)
@pytest.mark.parametrize("base", [2**60, 2**63 - 2, 2**63])
def test_large_labels_stay_apart(series, base):
    labels = [base + 1 + label for label in LABELS.tolist()]
    for kind in [SVC, LinearSVC, NeighborsClassifier, marginlearn.NearestClusterClassifier]:
        classifier = unfitted(kind).fit(ROWS, series(labels))
        assert classifier.classes_.tolist() == [base + 1, base + 2]
        assert classifier.score(ROWS, series(labels)) == fitted(kind, None).score(ROWS, LABELS)
    evaluation = marginlearn.evaluation
    assert evaluation.nmi(series(labels), LABELS) == 1
    expected = evaluation.retrieval_scores(ROWS, LABELS)
    assert evaluation.retrieval_scores(ROWS, series(labels)) == expected
    draw = partial(marginlearn.constraints.draw_triplets, n_triplets=9)
    np.testing.assert_array_equal(draw(series([*labels, None])), draw(LABELS))
    assert Index().add([[0], [1]], series(labels[:2])).search([[0]])[1].tolist() == [labels[:2]]


def test_a_label_in_two_unicode_forms_gets_a_warning():
    labels = np.array(["caf\u00e9", "cafe\u0301"])[LABELS]
    with pytest.warns(UserWarning, match="'caf\u00e9' are written in several Unicode forms"):
        assert len(NeighborsClassifier().fit(ROWS, labels).classes_) == 2
