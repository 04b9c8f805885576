"""The LMNN estimator: settings, checks and passes."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import encode_classes, seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.settings import (
    check_choice,
    check_flag,
    check_integer,
    check_n_jobs,
    check_number,
)
from marginlearn.compute._progress import Advance, progress
from marginlearn.compute._threads import Workers, start_workers
from marginlearn.mahalanobis._lbfgs import warn_of_failure
from marginlearn.mahalanobis._linear import (
    LinearMetric,
    checked_examples,
    strongest,
    tidy_components,
    warn_of_no_convergence,
)
from marginlearn.mahalanobis._lmnn.objective import Problem
from marginlearn.mahalanobis._lmnn.sdp import solve_convex
from marginlearn.mahalanobis._lmnn.solver import Solver
from marginlearn.mahalanobis._lmnn.start import INITS, initial_map, whiten
from marginlearn.mahalanobis._lmnn.targets import check_class_sizes, check_targets, choose_targets


class LMNN(LinearMetric):
    """Large margin nearest neighbour: a metric under which kNN classifies well.

    Each row pulls its target neighbours in, and pushes rows of other classes out until they are
    farther than every target by a margin. The solver needs no scaling, but targets are chosen by
    Euclidean distance: put a scaler in front of columns in mixed units.

    Parameters
    ----------
    n_neighbors : int, default=3
        Target neighbours for each row.
    n_components : int, optional
        Output dimensions. By default, as many as there are features.
    push_weight : float, default=0.5
        The weight of the push term, above 0 and at most 1. The pull term gets the rest.
    form : {"full", "diagonal"}, default="full"
        A diagonal map learns one weight for each feature. With ``n_components`` it keeps that
        many of the strongest features, and weighs them again.
    n_passes : int, default=1
        Each further pass chooses targets again in the learned space, and goes on from there.
    solver : {"lbfgs", "sdp"}, default="lbfgs"
        "sdp" goes on from where L-BFGS ends, and solves the convex problem in ``M`` until the
        duality gap is within ``tol``. A limit on the rank is not convex, so with ``n_components``
        the optimum's widest outputs are only one more start for L-BFGS.
    init : {"auto", "identity", "pca", "lda", "random"} or array, default="auto"
        The start. "auto" and "lda" whiten the differences between target neighbours, and for
        fewer components keep the directions in which class means lie farthest apart. From 200
        features on, they stretch those directions as far as lowers the objective. "identity"
        and "pca" start from Euclidean distance, on the leading principal axes for fewer
        components. An array of shape (n_components, n_features) is used as it is.
    max_iter : int, default=1000
        The most steps of each solver in one pass.
    tol : float, default=5e-4
        Stop when the last quarter of the steps gained less than this share of the objective.
    warm_start : bool, default=False
        Start from the last fit's ``components_``, if there is one.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or RandomState, optional
        Seeds the samples of rows that the solver uses. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map. For the full form, outputs are uncorrelated on the training rows, widest first.
    target_neighbors_ : ndarray of shape (n_samples, n_neighbors)
        The last pass's targets, as row numbers. -1 pads the rows of a class that is too small.
    objective_ : float
        The last pass's objective, as a sum over every target and every impostor.
    n_iter_ : int
        Steps taken in all passes.
    converged_ : bool
        Whether every pass met ``tol``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from marginlearn import LMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> LMNN(n_components=2).fit_transform(X, y).shape
    (150, 2)
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        n_components: int | None = None,
        push_weight: float = 0.5,
        form: str = "full",
        n_passes: int = 1,
        solver: str = "lbfgs",
        init: str | ArrayLike = "auto",
        max_iter: int = 1000,
        tol: float = 5e-4,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.push_weight = push_weight
        self.form = form
        self.n_passes = n_passes
        self.solver = solver
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, target_neighbors: ArrayLike | None = None) -> Self:
        """Learn the map from rows ``X`` and their classes ``y``.

        ``target_neighbors`` replaces the first pass's choice of targets. It has one row for each
        row of ``X``, holding the numbers of other rows in the same class, or -1 for none.
        """
        self._check_settings()
        X, labels, classes = checked_examples(self, X, y)
        components = self._given_start(X.shape[1])
        if target_neighbors is None:
            check_class_sizes(labels, classes, self.n_neighbors)
            targets = None
        else:
            targets = check_targets(target_neighbors, classes)
        self.n_iter_, self.converged_, self._losses = 0, True, np.empty(0)
        with start_workers(self.n_jobs) as workers, progress("LMNN", show=self.verbose) as advance:
            if targets is None:
                targets = choose_targets(X, classes, self.n_neighbors, workers)
            failed = self._fit_pass(X, classes, targets, components, workers, advance)
        for _ in range(self.n_passes - 1):
            failed |= self._add_pass(X, classes)
        if failed:
            warn_of_failure(type(self).__name__, stacklevel=2)
        elif not self.converged_:
            warn_of_no_convergence(self, stacklevel=3)
        return self

    def _add_pass(self, X: Floats, y: Ints) -> bool:
        """Add one pass to a fit on the same rows, just as if ``n_passes`` had been one more."""
        X, classes = np.ascontiguousarray(X, np.float64), encode_classes(y)[1]
        k = self.target_neighbors_.shape[1]
        with start_workers(self.n_jobs) as workers, progress("LMNN", show=self.verbose) as advance:
            targets = choose_targets(X @ self.components_.T, classes, k, workers)
            return self._fit_pass(X, classes, targets, self.components_, workers, advance)

    def _fit_pass(
        self,
        X: Floats,
        classes: Ints,
        targets: Ints,
        components: Floats | None,
        workers: Workers,
        advance: Advance,
    ) -> bool:
        """Set the fitted attributes, and return whether the solver failed."""
        n_components, diagonal = self._output_size(X.shape[1]), self.form == "diagonal"
        random = seeded(self.random_state)
        coordinates = whiten(X, targets, diagonal, workers)
        problem = Problem(coordinates.points, classes, targets, float(self.push_weight), workers)
        solver = Solver(problem, self.max_iter, self.tol, random, advance)
        if components is None:
            rough = initial_map(str(self.init), problem, coordinates, n_components, random)
            solution = solver.solve(solver.warm_up(rough))
        else:
            solution = solver.solve(coordinates.to_solver(components))
        if self.solver == "sdp":
            convex = solve_convex(problem, solution, self.max_iter, self.tol, random, advance)
            is_low_rank = len(solution.L) < solution.L.shape[-1]
            solution = solver.solve_narrowed(convex, solution) if is_low_rank else convex
        kept = np.arange(n_components)
        if diagonal and n_components < X.shape[1]:
            kept = strongest(np.abs(solution.L) * problem.points.std(axis=0), n_components)
            solution = solver.solve_again(solution, kept)
        components = coordinates.to_components(solution.L, workers)
        self.components_ = tidy_components(
            components[kept] if diagonal else components, n_components
        )
        self.target_neighbors_, self.objective_ = targets, solution.objective
        self.n_iter_ += solution.n_steps
        self._losses = np.append(self._losses, solver.losses)
        self.converged_ &= solution.converged
        return solution.failed

    def _given_start(self, n_features: int) -> Floats | None:
        shape = self._output_size(n_features), n_features
        if self.warm_start and hasattr(self, "components_"):
            start, source = self.components_, "The last fit, which warm_start continues,"
        elif isinstance(self.init, str):
            return None
        else:
            start, source = checked_numbers(self.init, "init"), "init"
        if start.shape != shape:
            raise InputError(
                f"{source} has shape {start.shape}, but (n_components, n_features) is {shape}; "
                "make them agree."
            )
        if not start.any():
            raise InputError(f"{source} is all zero, where the gradient vanishes; start elsewhere.")
        return start

    def _check_settings(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_integer("n_passes", self.n_passes, 1)
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)
        check_number("push_weight", self.push_weight, 0, 1)
        if self.push_weight == 0:
            raise InputError(
                "push_weight=0 would collapse all rows to a point; use a value above 0."
            )
        check_choice("solver", self.solver, ["lbfgs", "sdp"])
        if isinstance(self.init, str):
            check_choice("init", self.init, INITS)
        check_flag("warm_start", self.warm_start)
        check_n_jobs(self.n_jobs)
