import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

from marginlearn import SVC
from marginlearn.report import plot_svm

from samples import blobs


def test_lines_follow_the_boundary_and_the_tube_and_rings_grow_with_alpha():
    X, y = blobs(60, 2, 2, apart=3)
    svc = SVC(C=10).fit(X, y)
    ax = plot_svm(svc, X, y, Figure().subplots())
    [lines] = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    for level, path in zip([-1, 0, 1], lines.get_paths(), strict=True):
        np.testing.assert_allclose(svc.decision_function(path.vertices), level, atol=0.01)
    rings = ax.collections[-1]
    np.testing.assert_array_equal(rings.get_offsets(), svc.support_vectors_)
    assert np.corrcoef(rings.get_sizes(), np.abs(svc.dual_coef_[0]))[0, 1] == pytest.approx(1)


def test_users_names_stay_text_with_any_number_of_classes():
    X, y = blobs(60, 2)
    frame, labels = pd.DataFrame(X, columns=[r"$\oops$", "b"]), np.array([r"$\a$", "_b", "c"])[y]
    ax = plot_svm(SVC().fit(frame, labels), frame, labels, Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="png")
    assert [text.get_text() for text in ax.get_legend().get_texts()][:3] == [r"$\a$", "_b", "c"]


def test_more_than_two_features_are_refused():
    with pytest.raises(ValueError, match="two features"):
        plot_svm(SVC().fit(*blobs()), *blobs())
