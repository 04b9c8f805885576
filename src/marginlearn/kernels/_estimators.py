"""The estimators: a blend of kernel ridge regressions, each under a metric that it has learned."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn._base.checks import (
    checked_labelled_rows,
    checked_queries,
    checked_weights,
    encode_classes,
    seeded,
)
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.scoring import ClassifierMixin, RegressorMixin
from marginlearn._base.settings import (
    check_choice,
    check_flag,
    check_integer,
    check_n_jobs,
    check_several_classes,
)
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import Workers, row_blocks, start_workers
from marginlearn.kernels import _blend
from marginlearn.kernels._features import Features
from marginlearn.kernels._machine import Machine
from marginlearn.kernels._training import TrainingRows, split_in_halves
from marginlearn.kernels._trees import Forest
from marginlearn.neighbors._derived import derived_from

MOST_TREE_CLASSES = 10
_LOGIT_SCALE = 3.0  # brings the trees' log-odds to about the spread of the machines' scores
_BLOCK_CELLS = 2**24


class MetricKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the classifier and the regressor share."""

    metric: str
    expand: bool
    trees: bool
    n_steps: int
    n_iterations: int
    max_exact_rows: int
    n_jobs: int | None
    verbose: bool
    random_state: int | np.random.RandomState | None

    def transform(self, X: Any) -> Floats:
        """Return the rows in the learned space: each machine's, weighted by its share."""
        check_is_fitted(self)
        with start_workers(self.n_jobs):
            return self._embed(self._features.transform(checked_queries(self, X)))

    def _fit_members(self, X: Floats, Y: Floats, weights: Floats, classes: Floats | None) -> Floats:
        """Fit all members to standardised outputs, and return their out-of-sample scores."""
        seed = int(seeded(self.random_state).randint(2**30))
        self._rows, self._features = X.copy(), Features.fit(X, self.expand)
        Z, Y = self._features.transform(X, np.float32), Y.astype(np.float32)
        halves = split_in_halves(np.random.default_rng(seed).permutation(len(Z)))
        with start_workers(self.n_jobs) as workers:
            rows = TrainingRows(self._features, Z, Y, weights, self.max_exact_rows, workers)
            jobs: list[Callable[[], tuple[Any, Floats]]] = []
            if self.metric != "full":
                jobs.append(partial(rows.fit_diagonal, halves, self.n_steps, seed))
            if self.metric != "diagonal":
                jobs += [partial(rows.fit_full, *each, self.n_iterations) for each in halves]

            def fit_trees() -> tuple[Forest, Floats]:
                targets = Y if classes is None else classes
                forest, scores = Forest.fit(X, targets, weights, classes is not None, seed, workers)
                return forest, scores / (1 if classes is None else _LOGIT_SCALE)

            n_machines = len(jobs)
            has_trees = self.trees and Y.shape[1] <= MOST_TREE_CLASSES and len(halves) > 1
            found = self._run(jobs + [fit_trees] * has_trees, workers)
        self._machines = [machine for machine, _ in found[:n_machines]]
        self._forest = found[-1][0] if has_trees else None
        return self._by_member([scores for _, scores in found], np.sum)

    def _run(self, jobs: list[Callable[[], Any]], workers: Workers) -> list[Any]:
        with progress("Fitting kernels", show=self.verbose, total=len(jobs)) as advance:

            def run(job: Callable[[], Any]) -> Any:
                result = job()
                advance("")
                return result

            return workers.map(run, jobs)

    def _by_member(self, scores: list[Floats], combine: Any) -> Floats:
        """Stack the scores, with those of the full metrics as one member."""
        members = np.array([*self._members, *[-1] * (self._forest is not None)])
        groups = [np.flatnonzero(members == each) for each in dict.fromkeys(members)]
        return np.stack([combine([scores[n] for n in each], axis=0) for each in groups], axis=-1)

    @property
    def _members(self) -> list[int]:
        """Each machine's position among the members of the blend."""
        has_diagonal = self._machines[0].metric.linear is not None
        return [int(has_diagonal and number > 0) for number in range(len(self._machines))]

    def _finish(self, weights: Floats) -> None:
        """Record the blend's weights, and what follows from them."""
        self._weights = weights
        names = ["diagonal"] * (self.metric != "full") + ["full"] * (self.metric != "diagonal")
        self.blend_ = dict(zip([*names, "trees"], (weights / weights.sum()).tolist(), strict=False))
        Z = self._features.transform(self._rows[:: 1 + len(self._rows) // 1000])
        shares = np.bincount(self._members) ** -1.0 * (weights[: len(names)] + 1e-9)
        variances = [
            machine.metric.embed(Z, True).var(axis=0).sum() or 1 for machine in self._machines
        ]
        self._scales = np.sqrt(shares[self._members] / shares[self._members].sum() / variances)
        self._n_features_out = self._embed(Z[:1]).shape[1]
        # A column's part in the squared distances, were it independent of the others.
        covariances = Z.T @ Z * np.equal.outer(self._features.columns, self._features.columns)
        parts = np.zeros(Z.shape[1])
        for machine, scale in zip(self._machines, self._scales, strict=True):
            L = machine.metric.whole_map * scale
            parts += (
                L * L * covariances.diagonal() if L.ndim == 1 else (covariances @ L * L).sum(axis=1)
            )
        parts = np.bincount(self._features.columns, parts, self.n_features_in_).clip(0)
        self.feature_importances_ = parts / parts.sum() if parts.any() else parts + 1 / len(parts)

    def _embed(self, Z: Floats) -> Floats:
        pairs = zip(self._machines, self._scales, strict=True)
        return np.hstack([machine.metric.embed(Z, True) * scale for machine, scale in pairs])

    def _scores(self, X: Any) -> Floats:
        """Return the members' scores, in the shape (rows, outputs, members)."""
        check_is_fitted(self)
        return self._unchecked_scores(checked_queries(self, X))

    def _unchecked_scores(self, X: Floats) -> Floats:
        with start_workers(self.n_jobs) as workers:
            blocks = row_blocks(len(X), max(256, _BLOCK_CELLS // len(self._features.columns)))
            return np.concatenate([self._block_scores(X[rows], workers) for rows in blocks])

    def _block_scores(self, X: Floats, workers: Workers) -> Floats:
        Z, pairs = (
            self._features.transform(X),
            zip(self._machines, self._kept_points(), strict=True),
        )
        scores = [self._machine_scores(machine, points, Z, workers) for machine, points in pairs]
        if self._forest is not None:
            scale = _LOGIT_SCALE if hasattr(self, "classes_") else 1
            scores.append(self._forest.predict(X, workers) / scale)
        return self._by_member(scores, np.mean)

    def _machine_scores(
        self, machine: Machine, kept: Floats | None, Z: Floats, workers: Workers
    ) -> Floats:
        scores = np.empty((len(Z), machine.experts[0].coefficients.shape[1]))

        def answer(route: tuple[int, Ints]) -> None:
            expert, rows = route
            points = self._points(machine, expert) if kept is None else kept
            scores[rows] = machine.predict(machine.experts[expert], points, Z[rows], workers)

        workers.map(answer, machine.route(Z))
        return scores

    def _points(self, machine: Machine, expert: int) -> Floats:
        rows = self._rows[machine.experts[expert].rows]
        return machine.metric.embed(self._features.transform(rows))

    @derived_from("_machines", "_rows")
    def _kept_points(self) -> list[Floats | None]:
        """Embed the rows of the exact machines. Those of many experts would take much memory."""
        return [None if each.experts[1:] else self._points(each, 0) for each in self._machines]

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Any, Floats]:
        check_choice("metric", self.metric, ["both", "full", "diagonal"])
        for name in ["expand", "trees", "verbose"]:
            check_flag(name, getattr(self, name))
        check_integer("n_steps", self.n_steps, 0)
        check_integer("n_iterations", self.n_iterations, 0)
        check_integer("max_exact_rows", self.max_exact_rows, 16)
        check_n_jobs(self.n_jobs)
        X, y = checked_labelled_rows(self, X, y, order="C")
        if not (weights := checked_weights(sample_weight, len(X))).any():
            raise InputError("Every sample weight is zero; give some rows a weight above zero.")
        return X, y, weights


class MetricKernelClassifier(ClassifierMixin, MetricKernel):
    """A kernel machine for classes that learns the distance inside its kernel.

    It needs no scaling of the columns, and no tuning. Two kinds of metric are learned, and blended
    by their leave-one-out predictions, which also calibrate the probabilities.

    Parameters
    ----------
    metric : {"both", "full", "diagonal"}, default="both"
        "diagonal" weighs each feature by marginal likelihood. "full" also mixes features, by the
        gradients of the fitted function.
    expand : bool, default=True
        Give each numeric column also as its rank and as quantile bins. Without it the columns keep
        their relative scales, which suits pixels and embeddings.
    trees : bool, default=False
        Add gradient-boosted trees to the blend, for up to ten classes.
    n_steps : int, default=80
        Of the diagonal metric's optimiser.
    n_iterations : int, default=2
        Of the full metric.
    max_exact_rows : int, default=8000
        An exact solve takes 4 bytes times the square of this. More rows are shared among local
        machines of half that size.
    class_weight : "balanced" or dict, optional
    n_jobs : int, optional
        Threads. The result does not depend on it.
    verbose : bool, default=False
        Show progress.
    random_state : int or RandomState, optional
        ``None`` acts as a fixed seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the learned squared distance.
    blend_ : dict
        The share of each member in the blend.
    leave_one_out_ : ndarray of shape (n_samples, n_classes)
        Each training row's probabilities from the other rows. From 600 rows on, the diagonal
        metric has seen the row, so they are slightly optimistic.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from marginlearn import MetricKernelClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MetricKernelClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        metric: str = "both",
        *,
        expand: bool = True,
        trees: bool = False,
        n_steps: int = 80,
        n_iterations: int = 2,
        max_exact_rows: int = 8000,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.metric = metric
        self.expand = expand
        self.trees = trees
        self.n_steps = n_steps
        self.n_iterations = n_iterations
        self.max_exact_rows = max_exact_rows
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows ``X`` and their classes ``y``. Rows of weight zero are left out."""
        X, y, weights = self._checked(X, y, sample_weight)
        encode_classes(y)
        kept = (weights := weights * compute_sample_weight(self.class_weight, y)) > 0
        self.classes_, codes = encode_classes(y[kept])
        check_several_classes(self.classes_)
        weights = weights[kept] / weights[kept].mean()
        classes = np.equal.outer(codes, np.arange(len(self.classes_))).astype(np.float32)
        classes = classes[:, 1:] if len(self.classes_) == 2 else classes
        # Class weights are only to move the boundary, which the calibration does.
        own = weights / compute_sample_weight(self.class_weight, y)[kept]
        own /= own.mean()
        means = np.average(classes, axis=0, weights=own)
        centred = classes - means.astype(np.float32)
        spread = float(np.sqrt(np.average(np.square(centred).mean(axis=1), weights=own)))
        scores = self._fit_members(X[kept], centred / spread, own, classes)
        self._means, self._spread = (
            np.append(1 - means, means) if len(means) == 1 else means,
            spread,
        )
        with start_workers(self.n_jobs):
            fits = [
                _blend.class_weights(self._log_odds(scores, link), codes, weights)
                for link in _blend.LINKS
            ]
            best = int(np.argmin([loss for loss, _, _ in fits]))
            self._link, self._offsets = _blend.LINKS[best], fits[best][2]
            self._finish(fits[best][1])
        self.leave_one_out_ = np.empty((len(X), len(self.classes_)))
        self.leave_one_out_[kept] = self._probabilities(scores)
        if not kept.all():
            self.leave_one_out_[~kept] = self._probabilities(self._unchecked_scores(X[~kept]))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities, in the order of ``classes_``."""
        return self._probabilities(self._scores(X))

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _log_odds(self, scores: Floats, link: float) -> Floats:
        """Put the members' scores on one scale. Two classes each get half of their one score."""
        is_binary, n_kernels = scores.shape[1] == 1, len({*self._members})
        scores = np.concatenate([-scores, scores], axis=1) if is_binary else scores.copy()
        own = scores[..., :n_kernels]
        own[:] = _blend.linked(own, self._means, self._spread, link)
        return scores / (1 + is_binary)

    def _probabilities(self, scores: Floats) -> Floats:
        logits = (self._log_odds(scores, self._link) * self._weights).sum(axis=2)
        return softmax(logits + self._offsets, axis=1)


class MetricKernelRegressor(RegressorMixin, MetricKernel):
    """A kernel machine for numbers that learns the distance inside its kernel.

    The arguments and attributes are those of `MetricKernelClassifier`, without ``class_weight`` and
    ``classes_``. ``leave_one_out_`` has one number for each row. A positive target with a long tail
    is fitted as its logarithm, and is then never predicted outside its range.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from marginlearn import MetricKernelRegressor
    >>> X, y = make_friedman1(400, random_state=0)  # Only the first five columns matter.
    >>> model = MetricKernelRegressor().fit(X, y)
    >>> sorted(model.feature_importances_.argsort()[-5:].tolist())
    [0, 1, 2, 3, 4]
    """

    def __init__(
        self,
        metric: str = "both",
        *,
        expand: bool = True,
        trees: bool = False,
        n_steps: int = 80,
        n_iterations: int = 2,
        max_exact_rows: int = 8000,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.metric = metric
        self.expand = expand
        self.trees = trees
        self.n_steps = n_steps
        self.n_iterations = n_iterations
        self.max_exact_rows = max_exact_rows
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows ``X`` and their numbers ``y``. Rows of weight zero are left out."""
        X, y, weights = self._checked(X, y, sample_weight)
        kept, unit = (
            weights > 0,
            power_of_two_scale(np.abs(y := checked_numbers(y, "y", ensure_2d=False)).max()),
        )
        y, weights = y[kept] * unit, weights[kept] / weights[kept].mean()
        is_logged = bool(y.min() > 0 and y.max() > 3 * y.min() and scipy.stats.skew(y) > 1)
        fitted = np.log(y) if is_logged else y
        mean = np.average(fitted, weights=weights)
        spread = np.sqrt(np.average((fitted - mean) ** 2, weights=weights))
        self._target = {"unit": unit, "mean": mean, "spread": spread, "factor": 1.0}
        self._log_range = [fitted.min(), fitted.max()] if is_logged else None
        Y = ((fitted - mean) / (spread or 1))[:, None]
        scores = self._fit_members(X[kept], Y, weights, None)
        with start_workers(self.n_jobs):
            self._finish(_blend.number_weights(self._by_unit(scores), y, weights))
        if is_logged:  # The mean of a logarithm is below the logarithm of the mean.
            self._target["factor"] = (weights @ y) / (weights @ self._numbers(scores) * unit)
        self.leave_one_out_ = np.empty(len(X))
        self.leave_one_out_[kept] = self._numbers(scores)
        if not kept.all():
            self.leave_one_out_[~kept] = self._numbers(self._unchecked_scores(X[~kept]))
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        return self._numbers(self._scores(X))

    def _by_unit(self, scores: Floats) -> Floats:
        values = scores[:, 0] * self._target["spread"] + self._target["mean"]
        return values if self._log_range is None else np.exp(values.clip(*self._log_range))

    def _numbers(self, scores: Floats) -> Floats:
        blended = (self._by_unit(scores) * self._weights).sum(axis=1)
        return blended * self._target["factor"] / self._target["unit"]
