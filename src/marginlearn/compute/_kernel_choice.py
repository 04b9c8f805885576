"""The ``kernel``, ``gamma``, ``degree`` and ``coef0`` arguments, for every estimator with them."""

from collections.abc import Callable
from typing import Any

from scipy import sparse
from sklearn.utils import Tags

from marginlearn._base.checks import checked_items, checked_queries, checked_training_rows
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_choice, check_integer, check_number
from marginlearn.compute._inverted import canonical
from marginlearn.compute._kernels import Kernel

_KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]


class KernelMixin:
    kernel: str | Callable[[Any, Any], Any]
    gamma: float | str
    degree: int
    coef0: float
    n_jobs: int | None

    @property
    def _is_given(self) -> bool:
        """Whether the caller supplies the kernel's values."""
        return callable(self.kernel) or self.kernel == "precomputed"

    @property
    def _threads(self) -> int | None:
        """The number of threads for computing the kernel.

        A user's function may not be safe to call from several threads.
        """
        return 1 if callable(self.kernel) else self.n_jobs

    def _kernel_with(self, gamma: float) -> Kernel:
        if self._is_given:
            return Kernel()
        return Kernel(str(self.kernel), gamma, int(self.degree), float(self.coef0))

    def _checked(self, X: Any, reset: bool, finite: bool = True, name: str = "X") -> Any:
        if callable(self.kernel):
            return X.tocsr() if sparse.issparse(X) else checked_items(self, X, reset)
        is_stored = self.kernel == "precomputed"
        if not reset:
            return checked_queries(self, X, name, accept_sparse=not is_stored, finite=finite)
        X = canonical(checked_training_rows(self, X, accept_sparse=not is_stored))
        if is_stored and X.shape[0] != X.shape[1]:
            raise InputError(
                f"A precomputed kernel must be a square matrix, not of shape {X.shape}."
            )
        return X

    def _check_kernel(self) -> None:
        check_integer("degree", self.degree, 0)
        check_number("coef0", self.coef0, -1e300, 1e300)
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, _KERNELS)
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, ["scale", "auto"])
        else:
            check_number("gamma", self.gamma, 0, 1e300)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
