import numpy as np
import pytest
from matplotlib.figure import Figure

from marginlearn.deep import DeepMetric
from marginlearn.report import plot_history

from samples import blobs


@pytest.mark.parametrize(("fraction", "names"), [(0, ["loss"]), (0.3, ["loss", "score"])])
def test_the_lines_are_the_history(fraction, names):
    metric = DeepMetric(max_steps=6, check_every=2, validation_fraction=fraction).fit(*blobs())
    figure = plot_history(metric, Figure().subplots()).figure
    for ax, name in zip(figure.axes, names, strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_data(), [[0, 2, 4, 6], metric.history_[name]])
