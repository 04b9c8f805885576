import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marginlearn.deep import Augmentation

NOTHING = {"rotation": 0, "shift": 0, "zoom": 0, "shear": 0}


def moved_dot(**amounts):
    """Where a dot 10 pixels right of the middle of a wide image goes, from the middle."""
    images = torch.zeros(400, 1, 41, 61)
    images[:, :, 20, 40] = 1
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        mass = Augmentation(**NOTHING | amounts)(images)[:, 0].numpy()
    down, across = np.indices((41, 61))
    return [(mass * axis).sum((1, 2)) / mass.sum((1, 2)) for axis in (across - 30, down - 20)]


def test_no_distortion_and_evaluation_mode_change_nothing():
    images = torch.rand(3, 2, 7, 9)
    assert_close(Augmentation(**NOTHING)(images), images)
    assert Augmentation().eval()(images) is images


def test_a_rotation_is_rigid_also_in_an_image_that_is_not_square():
    across, down = moved_dot(rotation=60)
    np.testing.assert_allclose(np.hypot(across, down), 10, atol=0.15)
    angles = np.degrees(np.arctan2(down, across))
    np.testing.assert_allclose(np.percentile(angles, [0, 50, 100]), [-60, 0, 60], atol=6)


@pytest.mark.parametrize(
    ("amounts", "extremes"),
    [
        ({"shift": 0.1}, [10 - 6.1, 10 + 6.1]),
        ({"zoom": 0.3}, 10 * np.exp([-0.3, 0.3])),
        ({"flip": True}, [-10, 10]),
        ({"warp": 0.02}, [9, 11]),
    ],
)
def test_each_amount_spans_its_stated_range(amounts, extremes):
    across, _ = moved_dot(**amounts)
    np.testing.assert_allclose([across.min(), across.max()], extremes, atol=0.3)


def test_vectors_are_refused():
    with pytest.raises(ValueError, match="give images as floats"):
        Augmentation()(torch.zeros(4, 9))
