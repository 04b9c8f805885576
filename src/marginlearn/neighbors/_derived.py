"""What an estimator lays out once for all its predictions, and never stores."""

from collections.abc import Callable
from functools import wraps
from operator import is_not
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Value = TypeVar("Value")


def derived_from(*attributes: str) -> Callable[[Callable[[Any], Value]], Callable[[Any], Value]]:
    """Keep a method's result until a named attribute is replaced, as each fit replaces one.

    The result is kept outside the estimator, so that no pickle or model file holds it. It must not
    refer to the estimator, or neither would ever be freed.
    """

    def decorate(derive: Callable[[Any], Value]) -> Callable[[Any], Value]:
        kept: WeakKeyDictionary[Any, tuple[Any, Value]] = WeakKeyDictionary()

        @wraps(derive)
        def recall(estimator: Any) -> Value:
            sources, entry = [getattr(estimator, name) for name in attributes], kept.get(estimator)
            if entry is None or any(map(is_not, entry[0], sources)):
                entry = kept[estimator] = sources, derive(estimator)
            return entry[1]

        return recall

    return decorate
