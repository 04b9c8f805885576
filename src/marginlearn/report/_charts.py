"""Lay the charts out, in coordinates from 0 to 100. The page's style sheet colours them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE

from marginlearn._base.arrays import Floats
from marginlearn.compute._scatter import reciprocal
from marginlearn.report._findings import Curve, PairDistances, Regression, Rejection

_BINS = 40
THUMBNAIL_SIDE = 6.6
_CELLS = 14  # along a side of the grid of thumbnails


@dataclass(frozen=True)
class Plot:
    paths: list[str]
    ticks: list[tuple[float, str]]  # along the bottom
    levels: list[tuple[float, str]]  # down from the top
    mark: float | None = None


def map_of(points: Floats) -> list[list[float]]:
    """Place points by t-SNE, or by their principal axes if they are too few for it."""
    centred = points - points.mean(axis=0)
    centred = np.pad(centred / (np.abs(centred).max() or 1), [(0, 0), (0, 1)])
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    flat = np.pad(left * sizes, [(0, 0), (0, 1)])[:, :2]
    if len(np.unique(centred, axis=0)) > 10:
        start = (1e-4 * flat / flat[:, 0].std()).astype(np.float32)
        start += np.random.default_rng(0).normal(0, 1e-6, start.shape).astype(np.float32)
        perplexity = min(30, len(points) / 4)
        flat = TSNE(perplexity=perplexity, init=start, max_iter=600).fit_transform(centred)
    flat = flat.astype(float) - (flat.min(axis=0) + flat.max(axis=0)) / 2
    return (50 + 92 * flat * reciprocal(np.ptp(flat, axis=0))).round(1).tolist()


def thumbnails(points: list[list[float]], pictured: list[int]) -> dict[int, list[float]]:
    """Return the corner of a thumbnail for as many of these points as have room.

    Each takes the nearest free cell of a grid, if that is its own or one beside it. So none hides
    another, and a tight group still shows several.
    """
    step, placed = 100 / _CELLS, {}
    centres = (np.indices((_CELLS, _CELLS)).reshape(2, -1).T + 0.5) * step
    for place in pictured:
        gaps = np.hypot(*(centres - points[place]).T)
        if len(gaps) and gaps.min() < 1.5 * step:
            placed[place] = (centres[gaps.argmin()] - THUMBNAIL_SIDE / 2).round(1).tolist()
            centres = np.delete(centres, gaps.argmin(), axis=0)
    return placed


def accuracies(found: Rejection) -> Plot:
    """Draw the accuracy in per cent against the share rejected, by confidence and by distance."""
    curves = 100 * np.array([found.by_confidence, found.by_distance])
    (low, high), most = _range(curves.ravel()), curves.shape[1] - 1
    xs = np.linspace(0, 100, most + 1)
    paths = [_path(xs, 100 * (high - each) / (high - low)) for each in curves]
    return Plot(
        paths, _ticks(0, most), [each for each in _levels(low, high) if float(each[1]) <= 100]
    )


def histograms(distances: PairDistances) -> Plot:
    """Draw each kind of pair to its own total, so that the rarer one shows."""
    both = np.append(distances.same, distances.different)
    threshold = None if distances.threshold is None else max(distances.threshold, 0)
    top = max(float(np.quantile(both, 0.995)), threshold or 0) * 1.03 or 1
    edges = np.linspace(0, top, _BINS + 1)
    shares = [
        np.histogram(each, edges)[0] / (len(each) or 1)
        for each in (distances.same, distances.different)
    ]
    xs, highest = np.repeat(100 * edges / top, 2), np.max(shares) or 1
    paths = [_path(xs, 100 - 92 * np.pad(np.repeat(each, 2), 1) / highest) for each in shares]
    return Plot(paths, _ticks(0, top), [], None if threshold is None else 100 * threshold / top)


def line_of(curve: Curve) -> Plot:
    is_finite = np.isfinite(curve.losses)
    steps, losses = curve.steps[is_finite], curve.losses[is_finite]
    room = 0.05 * (np.ptp(losses) or 1)
    low, high, last = losses.min() - room, losses.max() + room, steps.max() or 1
    shown = np.unique(np.linspace(0, len(steps) - 1, 400).round().astype(int))
    path = _path(100 * steps[shown] / last, 100 * (high - losses[shown]) / (high - low))
    levels = _levels(low, high)
    return Plot([path], _ticks(0, last, whole=True), levels)


def scatters(found: Regression) -> list[Plot]:
    """Draw the true numbers, and then the residuals, against the predictions.

    The paths are the dots, the line of no error, and the band of the intervals if there is one.
    """
    order = found.predictions.argsort()
    xs, truth = found.predictions[order], found.truth[order]
    left, right = _range(np.append(xs, truth))
    across, ends, plots = 100 * (xs - left) / (right - left), np.array([left, right]), []
    for slope in (1, 0):
        ys, band = truth - (1 - slope) * xs, np.empty(0)
        if found.margins is not None:
            margins = found.margins[order]
            band = np.append(slope * xs + margins, (slope * xs - margins)[::-1])
        low, high = (left, right) if slope else _range(np.concatenate([ys, band, [0]]))
        dots, line, edge = (
            (100 * (high - each) / (high - low)).clip(0, 100) for each in (ys, slope * ends, band)
        )
        paths = [
            "".join(f"M{x:.1f} {y:.1f}h0" for x, y in zip(across, dots, strict=True)),
            _path(np.array([0.0, 100.0]), line),
            _path(np.append(across, across[::-1]), edge) if len(band) else "",
        ]
        levels = _levels(low, high)
        plots.append(Plot(paths, _ticks(left, right), levels))
    return plots


def precision_against_recall(precision: Floats, recall: Floats, chosen: int) -> Plot:
    """Draw the curve, and a dot at one point of it."""
    low = min(50, 10 * np.floor(10 * precision[chosen] - 0.5).clip(0))
    is_shown = np.logical_or.accumulate(100 * precision[::-1] >= low)[::-1]
    xs, ys = 100 * recall, (100 * (100 - 100 * precision) / (100 - low)).clip(0, 100)
    levels = _levels(low, 100)
    paths = [_path(xs[is_shown], ys[is_shown]), f"M{xs[chosen]:.2f} {ys[chosen]:.2f}h0"]
    return Plot(paths, _ticks(0, 100), levels)


def _range(values: Floats) -> tuple[float, float]:
    room = 0.04 * (np.ptp(values) or abs(values[0]) or 1)
    return values.min() - room, values.max() + room


def _path(xs: Floats, ys: Floats) -> str:
    return "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in zip(xs, ys, strict=True))


def _ticks(low: float, high: float, whole: bool = False) -> list[tuple[float, str]]:
    values = MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    return [
        (round(100 * (v - low) / (high - low), 2), f"{v:g}") for v in values if low <= v <= high
    ]


def _levels(low: float, high: float) -> list[tuple[float, str]]:
    return [(round(100 - place, 2), text) for place, text in _ticks(low, high)]
