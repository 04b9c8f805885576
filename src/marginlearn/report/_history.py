"""A picture of how a network's training went."""

from typing import Any

from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted


def plot_history(metric: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted `DeepMetric`'s loss and held-out score by step, and return the loss's axes.

    Without ``ax``, it starts a new figure.
    """
    check_is_fitted(metric, "history_")
    history, ax = metric.history_, plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.plot(history["step"], history["loss"], ".-", color="C0")
    ax.set_xlabel("step")
    ax.set_ylabel("training loss", color="C0")
    if "score" in history:
        right = ax.twinx()
        right.plot(history["step"], history["score"], ".-", color="C1")
        right.set_ylabel("held-out score", color="C1")
        right.axvline(metric.best_step_, color="0.5", linestyle="--", label="weights kept")
        right.legend(loc="center right")
    return ax
