"""What metrics and heads share: an estimator that is built from flat settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from marginlearn.model.methods import costs

# These follow from other options, or would carry over from one of a model's fits to the next.
NOT_SETTABLE = {
    "checkpoint",
    "device",
    "n_components",
    "n_jobs",
    "random_state",
    "verbose",
    "warm_start",
}


@dataclass(frozen=True)
class Method:
    estimator: type | None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    cost: Callable[[costs.Shape], float] = costs.unknown  # of one fit
    inner: type | None = None  # an estimator that is the first argument, and shares the settings
    fixed: Mapping[str, Any] = field(default_factory=dict)  # what makes it this method

    @property
    def setting_names(self) -> list[str]:
        return [name for name in flat_settings(self.build({})) if name not in self.fixed]

    def build(self, settings: Mapping[str, Any]) -> Any:
        """Make the estimator, with those of the settings that it takes."""
        if self.estimator is None:
            return None
        inner = [Method(self.inner).build(settings)] if self.inner else []
        names = list(signature(self.estimator).parameters)[len(inner) :]
        own = {name: settings[name] for name in names if name in settings}
        return self.estimator(*inner, **{**self.defaults, **own, **self.fixed})


def flat_settings(estimator: Any) -> dict[str, Any]:
    """Return its arguments and an inner estimator's, under the names that ``set`` takes."""
    settings = {} if estimator is None else estimator.get_params()
    return {
        name.rpartition("__")[2]: value
        for name, value in settings.items()
        if not hasattr(value, "get_params")
    }
