"""Import scikit-learn without SciPy's statistics, which would take a third of a short command."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_DEFERRED = "scipy.stats"


def import_sklearn_lightly() -> None:
    """Let scikit-learn's ``import scipy.stats`` pass, which it makes without using the module.

    SciPy itself imports the module when it is first reached as an attribute.
    """
    if _DEFERRED in sys.modules:
        return

    def withdraw() -> None:
        if sys.modules.get(_DEFERRED) is placeholder:
            del sys.modules[_DEFERRED]

    def attribute(name: str) -> Any:  # for a release that does use it meanwhile
        if name.startswith("__"):
            raise AttributeError(name)
        withdraw()
        return getattr(import_module(_DEFERRED), name)

    placeholder = sys.modules[_DEFERRED] = ModuleType(_DEFERRED)
    vars(placeholder)["__getattr__"] = attribute
    try:
        import_module("sklearn.base")
    finally:
        withdraw()
