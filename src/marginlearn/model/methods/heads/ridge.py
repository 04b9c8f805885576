"""The head "ridge". scikit-learn fits the regression, and only its arrays are kept."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from marginlearn._base.arrays import Floats
from marginlearn._base.settings import check_positive
from marginlearn.model._spaces import total_variance
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.regressor import Regressor
from marginlearn.model.methods.method import Method

_USUAL_PENALTY = 0.1  # of the vectors' total variance


class Ridge(BaseEstimator):
    """Least squares with a penalty of ``alpha`` times the squared weights."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Floats) -> Self:
        check_positive("alpha", self.alpha)
        from sklearn import linear_model  # Only fitting waits for it.

        fitted = linear_model.Ridge(self.alpha).fit(X, y)
        self.coef_, self.intercept_ = fitted.coef_, float(fitted.intercept_)
        return self

    def predict(self, X: Any) -> Floats:
        return X @ self.coef_ + self.intercept_


def _cost(shape: Shape) -> float:
    return 3e-3 + 1e-10 * shape.n * shape.d * (min(shape.n, shape.d) + 100)


class RidgeHead(Regressor):
    method = Method(Ridge, cost=_cost)
    reads_sparse = True
    searched: ClassVar = {"alpha_factor": (_USUAL_PENALTY, 10, 6)}

    def build(self, settings: Mapping[str, Any], X: Any) -> Any:
        alpha = settings.get("alpha_factor", _USUAL_PENALTY) * total_variance(X)
        return self.method.build({"alpha": alpha, **settings})
