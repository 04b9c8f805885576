"""What an estimator lays out once for all its predictions, and never stores."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Value = TypeVar("Value")


def derived_from(attribute: str) -> Callable[[Callable[[Any], Value]], Callable[[Any], Value]]:
    """Keep a method's result until the named attribute is replaced, as each fit replaces it.

    The result is kept outside the estimator, so that no pickle or model file holds it. It must not
    refer to the estimator, or neither would ever be freed.
    """

    def decorate(derive: Callable[[Any], Value]) -> Callable[[Any], Value]:
        kept: WeakKeyDictionary[Any, tuple[Any, Value]] = WeakKeyDictionary()

        @wraps(derive)
        def recall(estimator: Any) -> Value:
            source, entry = getattr(estimator, attribute), kept.get(estimator)
            if entry is None or entry[0] is not source:
                entry = kept[estimator] = source, derive(estimator)
            return entry[1]

        return recall

    return decorate
