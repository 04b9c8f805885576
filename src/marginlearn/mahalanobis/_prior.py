"""The prior metric ``M₀``, and the LogDet divergence ``tr(M M₀⁻¹) − log det(M M₀⁻¹) − d``."""

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_choice
from marginlearn.compute._scatter import psd_factor
from marginlearn.mahalanobis._differences import compose


def prior_map(prior: str | ArrayLike, n_features: int, form: str) -> Floats:
    """Check a caller's prior, and return ``L`` with ``LᵀL = M₀``."""
    if isinstance(prior, str):
        check_choice("prior", prior, ["identity"])
        return np.ones(n_features)
    L = psd_factor(prior, n_features, "prior")
    if form == "full":
        return L
    if np.count_nonzero(prior) > np.count_nonzero(np.diag(prior)):
        raise InputError("prior is not diagonal; give one that is, or use form='full'.")
    return np.linalg.norm(L, axis=0)


def balancing_map(linear: Floats, prior: Floats) -> Floats:
    """Return the map that whitens the terms that are linear in ``M``, which hold the answer in.

    ``linear`` is the constraints' part of their gradient, and ``prior`` a diagonal map.
    """
    if linear.ndim == 1:
        return (linear + prior**-2) ** -0.5
    return np.linalg.inv(np.linalg.cholesky(linear + np.diag(prior**-2)))


def divergence(L: Floats, relative: Floats) -> tuple[float, Floats]:
    """Return the divergence and its gradient, where ``L relative`` follows the prior's map."""
    to_prior = compose(L, relative)
    log_det = np.log(np.abs(to_prior)).sum() if L.ndim == 1 else np.linalg.slogdet(to_prior)[1]
    gradient = compose(to_prior, relative.T) - inverse(L).T
    return np.vdot(to_prior, to_prior) - 2 * log_det - len(L), 2 * gradient


def inverse(L: Floats) -> Floats:
    return 1 / L if L.ndim == 1 else np.linalg.inv(L)
