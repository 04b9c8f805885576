"""A picture of a support vector machine on two features."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_labels, checked_like
from marginlearn.svm import SVC

_GRID = 300


def plot_svm(svc: SVC, X: Any, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw a fitted `SVC` over its training rows ``X`` and ``y``, and return the axes.

    Support vectors get a ring whose area grows with their α. With two classes, the line is the
    boundary and the grey tube is where ``|f(x)| < 1``. With more, each class's region is tinted.
    Without ``ax``, it starts a new figure.
    """
    check_is_fitted(svc)
    if svc.kernel == "precomputed" or svc.shape_fit_[1:] not in [(2,), [2]]:
        raise InputError("plot_svm needs a fit on two features; reduce the data to two first.")
    names = getattr(svc, "feature_names_in_", None)
    points = checked_like(X.toarray() if sparse.issparse(X) else X, "X", names, "the SVC")
    labels = checked_labels(y, "y")
    if points.shape != tuple(svc.shape_fit_) or labels.shape != (len(points),):
        raise InputError("plot_svm needs the X and y that the SVC was fitted on; pass those.")
    ax = plt.subplots()[1] if ax is None else ax
    colours = [f"C{code % 10}" for code in range(len(svc.classes_))]

    room = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.linspace(points.min(axis=0) - room, points.max(axis=0) + room, _GRID).T
    grid: Any = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    if names is not None:
        grid = pd.DataFrame(grid, columns=names)
        ax.set_xlabel(names[0], parse_math=False)
        ax.set_ylabel(names[1], parse_math=False)
    if len(colours) == 2:
        values = svc.decision_function(grid).reshape(_GRID, _GRID)
        ax.contourf(across, up, values, [-1, 1], colors="0.5", alpha=0.15)
        ax.contour(
            across,
            up,
            values,
            [-1, 0, 1],
            colors="0.2",
            linestyles=["--", "-", "--"],
            linewidths=[0.7, 1.5, 0.7],
        )
    else:
        codes = np.searchsorted(svc.classes_, svc.predict(grid)).reshape(_GRID, _GRID)
        # As an image, because placing the legend would look at every cell of a mesh.
        ax.imshow(
            to_rgba_array(colours, alpha=0.15)[codes],
            extent=(across[0], across[-1], up[0], up[-1]),
            origin="lower",
            aspect="auto",
        )

    xs, ys = points.T
    dots = [
        ax.scatter(xs[labels == label], ys[labels == label], s=14, color=colour)
        for label, colour in zip(svc.classes_, colours, strict=True)
    ]
    alphas = np.asarray(abs(svc.dual_coef_).sum(axis=0)).ravel()
    areas = 40 + 260 * alphas / alphas.max(initial=np.finfo(float).tiny)
    rings = ax.scatter(
        xs[svc.support_],
        ys[svc.support_],
        s=areas,
        facecolors="none",
        edgecolors="0.2",
        linewidths=0.8,
    )
    legend = ax.legend([*dots, rings], [*map(str, svc.classes_), "support vector, sized by α"])
    for text in legend.get_texts():
        text.set_parse_math(False)  # A label such as $5 to $9 is not a formula.
    return ax
