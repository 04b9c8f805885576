"""What ``--method`` stands for: one metric and head, or for "auto" those that suit the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from marginlearn._base.checks import check_choice
from marginlearn._base.errors import InputError, listed, quoted, suggestion
from marginlearn.data._encoder import Encoder
from marginlearn.model._methods import BASELINE, DEFAULT_HEAD, HEADS, METRICS, NOT_SETTABLE

_AUTO_METRICS = ["none", "covariance", "lmnn", "itml", "triplet-metric", "adapter"]
_AUTO_HEADS = ["knn", "clusters", "blend", "logistic", "linear-svm", "svm"]
_FORMS = {"label": "classes", "same": "pairs", "score": "pairs", "triplet": "triplets"}
# An array this wide may be embeddings. From the second width on, LMNN takes too long for them.
_EMBEDDING_WIDTH, _WIDE = 32, 128


@dataclass(frozen=True)
class Recipe:
    """A metric and a head, with settings for whichever of the two takes them."""

    metric: str
    head: str
    settings: Mapping[str, Any]
    head_reads: str = "embeddings"

    @property
    def name(self) -> str:
        if self.head == DEFAULT_HEAD:
            return self.metric
        return self.head if self.metric == BASELINE else f"{self.metric}+{self.head}"

    @property
    def trial_name(self) -> str:
        """The method that would predict the same."""
        return (replace(self, metric=BASELINE) if self.head_reads == "vectors" else self).name

    @property
    def open_settings(self) -> list[str]:
        """Those of the metric's that validation is to choose."""
        return [name for name in METRICS[self.metric].searched if name not in self.settings]

    def having(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, settings={**self.settings, **settings})

    def build_metric(self, width: int) -> Any:
        """A part of the rows may lack some categories, and so be narrower than was asked for."""
        dimensions = self.settings["n_components"]
        fitting = {"n_components": dimensions and min(dimensions, width)}
        return METRICS[self.metric].build({**self.settings, **fitting})

    def build_head(self, vectors: Any) -> Any:
        method = HEADS[self.head]
        # A head that learns a map of its own does not repeat what the metric has done.
        done = {"n_components", "n_passes"} & {*METRICS[self.metric].setting_names}
        head = method.build({name: self.settings[name] for name in self.settings.keys() - done})
        if method.adapt is not None:
            method.adapt(head, self.settings, vectors)
        return head


@dataclass(frozen=True)
class Candidates:
    """Simplest first."""

    metrics: list[Recipe]
    heads: list[tuple[str, str]]  # each with what it reads
    is_auto: bool

    @classmethod
    def named(
        cls, method: str, form: str, settings: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Self:
        """Check what can be checked before any data is read. ``fixed`` comes of other flags."""
        name = str(method).strip().lower()
        metrics, heads = (_AUTO_METRICS, _AUTO_HEADS) if name == "auto" else _parse(name)
        able = [each for each in METRICS if form in METRICS[each].learns_from]
        if (
            form != "label"
            and name != "auto"
            and (heads != [DEFAULT_HEAD] or metrics[0] not in able)
        ):
            raise InputError(
                f"Method {quoted(method)} cannot learn from {_FORMS[form]}; "
                f"choose from {listed(['auto', *able], most=20)}."
            )
        metrics = [each for each in metrics if each in able]
        if name == "auto" and form == "label":
            metrics = [each for each in metrics if each not in ("itml", "triplet-metric")]
        if fixed["n_components"] is not None:
            metrics = [each for each in metrics if "n_components" in METRICS[each].setting_names]
            if not metrics:
                raise InputError(
                    f"Method {quoted(method)} learns no map, so it takes no --dimensions."
                )
        heads = heads if form == "label" else [DEFAULT_HEAD]
        _check_settings(method, settings, metrics, heads)
        recipes = [Recipe(metric, DEFAULT_HEAD, {**settings, **fixed}) for metric in metrics]
        return cls(recipes, [(head, HEADS[head].reads) for head in heads], name == "auto")

    @property
    def first(self) -> Recipe:
        return replace(self.metrics[0], head=self.heads[0][0], head_reads=self.heads[0][1])

    def suiting(self, encoder: Encoder, is_array: bool, open_set: bool) -> Self:
        """Of `auto`'s, those for this kind of data. Its heads may also skip the metric."""
        metrics = [
            each.having({**METRICS[each.metric].for_open_set, **each.settings} if open_set else {})
            for each in self.metrics
        ]
        if not self.is_auto:
            return replace(self, metrics=metrics)
        are_embeddings = bool(encoder.blocks) or (is_array and encoder.width >= _EMBEDDING_WIDTH)
        unsuited = set() if are_embeddings else {"adapter"}
        if are_embeddings and encoder.width >= _WIDE:
            unsuited = {"lmnn", "itml", "triplet-metric"}
        if open_set:
            heads = [("knn", "embeddings"), ("knn", "vectors"), ("clusters", "embeddings")]
        else:
            heads = [("knn", "embeddings"), ("knn", "vectors")]
            heads += [("blend", "both")] if are_embeddings else []
            heads += [("logistic", "vectors"), ("svm", "vectors")]
            heads += [] if are_embeddings else [("linear-svm", "vectors"), ("svm", "embeddings")]
        return replace(
            self,
            metrics=[each for each in metrics if each.metric not in unsuited],
            heads=[each for each in heads if each[0] in dict(self.heads)],
        )


def _parse(method: str) -> tuple[list[str], list[str]]:
    metric, plus, head = (part.strip() for part in method.partition("+"))
    if plus:
        check_choice("The metric before '+'", metric, METRICS)
        check_choice("The head after '+'", head, HEADS)
        return [metric], [head]
    check_choice("--method", metric, ["auto", *METRICS, *HEADS])
    return ([BASELINE], [metric]) if metric in HEADS else ([metric], [DEFAULT_HEAD])


def _check_settings(
    method: str, settings: Mapping[str, Any], metrics: list[str], heads: list[str]
) -> None:
    stages = [*(METRICS[name] for name in metrics), *(HEADS[name] for name in heads)]
    known = sorted({name for stage in stages for name in stage.setting_names} - NOT_SETTABLE)
    for name, value in settings.items():
        if name not in known:
            raise InputError(
                f"Method {quoted(method)} has no setting {quoted(name)}. {suggestion(name, known)}"
            )
        # A head sees rows as vectors and classes as numbers, and never the user's own.
        if isinstance(value, dict) or (name, str(value)) == ("kernel", "precomputed"):
            raise InputError(
                f"A model cannot take {name}={value!r}; use the estimator itself for that."
            )
