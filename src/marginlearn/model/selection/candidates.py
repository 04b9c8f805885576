"""What ``method`` stands for: one metric and head, or for "auto" those that suit the data."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from marginlearn._base.errors import InputError, listed, option, option_name, quoted, suggestion
from marginlearn._base.settings import check_choice
from marginlearn.data import Encoder
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads import CLASSES, DEFAULT_HEAD, HEADS_FOR, NUMBERS
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import NOT_SETTABLE, Method
from marginlearn.model.methods.metrics import BASELINE, METRICS
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision import KINDS

# Vectors this wide may be embeddings. From the second width on, LMNN takes too long for them.
_EMBEDDING_WIDTH, _WIDE = 32, 128
# On tables with fewer classes, LMNN takes several times as long as rfm, and retrieves worse.
_MANY_CLASSES = 10
# These scores care for small classes, which a head would otherwise be free to ignore.
_NEED_BALANCE = "balanced_accuracy", "f1", "roc_auc"


@dataclass(frozen=True)
class Candidate:
    """A metric and a head, each with its settings."""

    metric: str
    metric_settings: Mapping[str, Any]
    head: str | None
    head_settings: Mapping[str, Any]
    reads: str = "embeddings"
    predicts: str = CLASSES

    @property
    def implementation(self) -> Head:
        """The head that has this name, among those for classes or for numbers."""
        return HEADS_FOR[self.predicts][str(self.head)]

    @property
    def name(self) -> str:
        """The method that predicts the same. A head that reads the vectors has no metric in it."""
        metric = BASELINE if self.reads == "vectors" else self.metric
        if self.head in (None, DEFAULT_HEAD):
            return metric
        return str(self.head) if metric == BASELINE else f"{metric}+{self.head}"

    @property
    def is_unlearned(self) -> bool:
        has_metric = self.metric != BASELINE and self.reads != "vectors"
        return not (has_metric or (self.head and self.implementation.learns_metric))

    @property
    def has_leave_one_out(self) -> bool:
        """Whether its head has, and no metric that has seen the rows comes before it."""
        is_plain = self.metric == BASELINE or self.reads == "vectors"
        return self.head is not None and self.implementation.has_leave_one_out and is_plain

    @property
    def open_settings(self) -> list[str]:
        """The metric's settings that validation is to choose."""
        return [name for name in METRICS[self.metric].searched if name not in self.metric_settings]

    def having(self, **metric_settings: Any) -> Self:
        return replace(self, metric_settings={**self.metric_settings, **metric_settings})

    def metric_cost(self, shape: Shape) -> float:
        """Estimate the seconds of one fit, or for LMNN of one pass."""
        steps = self.metric_settings.get("max_steps")
        return METRICS[self.metric].cost(shape) * (
            min(1, steps / 1000) if type(steps) is int else 1
        )

    def build_metric(self, width: int) -> Any:
        # A part of the rows may lack some categories, and so be narrower than was asked for.
        dimensions = self.metric_settings["n_components"]
        fitting = {"n_components": dimensions and min(dimensions, width)}
        return METRICS[self.metric].build({**self.metric_settings, **fitting})

    def build_head(self, X: Any) -> Any:
        return self.implementation.build(self.head_settings, X)


@dataclass(frozen=True)
class Candidates:
    """The metrics and heads to try, simplest first."""

    task: Task
    metrics: list[str]
    heads: list[tuple[str, str]]  # each with what it reads
    settings: Mapping[str, Any]
    is_auto: bool
    is_sparse: bool = False

    @classmethod
    def named(
        cls, method: str, task: Task, settings: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Self:
        """Check what can be checked before any data is read. ``fixed`` comes of other options."""
        kind, name = KINDS[task.kind], str(method).strip().lower()
        table = HEADS_FOR.get(kind.predicts, {})
        flags = itertools.product([False, True], repeat=2)
        metrics = list(kind.auto_metrics)
        heads = list(dict(each for pair in flags for each in kind.auto_heads(*pair)))
        if name != "auto":
            metric, head = _parse(name)
            known = {kind.gives, kind.predicts}
            able = [each for each in METRICS if known.intersection(METRICS[each].learns_from)]
            if metric not in able and NUMBERS in METRICS[metric].learns_from:
                raise InputError(
                    f"Method {quoted(method)} learns from numbers; pass their column to "
                    f"{option('target')}, or choose another method."
                )
            if metric not in able or not (heads or head == DEFAULT_HEAD):
                raise InputError(
                    f"Method {quoted(method)} cannot learn from {kind.noun}s; "
                    f"choose from {listed(['auto', *able], most=30)}."
                )
            if heads and head not in table:
                raise InputError(
                    f"The head {quoted(head)} cannot predict {kind.predicts}; "
                    f"with {kind.usage()} choose from {listed(table, most=20)}."
                )
            metrics, heads = [metric], [head] if heads else []
        if fixed["n_components"] is not None:
            metrics = [each for each in metrics if "n_components" in METRICS[each].setting_names]
        if not metrics:
            raise InputError(
                f"Method {quoted(method)} learns no map, so it takes no {option('dimensions')}."
            )
        _check_settings(method, settings, metrics, heads, kind.predicts or CLASSES)
        usual = {"class_weight": "balanced"} if task.score_by in _NEED_BALANCE else {}
        is_alone = name in table and table[name].search_metric != BASELINE
        pairs = [(head, "vectors" if is_alone else table[head].reads) for head in heads]
        return cls(task, metrics, pairs, {**usual, **settings, **fixed}, name == "auto")

    def suiting(self, encoder: Encoder, n_classes: int) -> Self:
        """Keep those of "auto" that suit this kind of data."""
        if not self.is_auto:
            return replace(self, is_sparse=encoder.is_sparse)
        if encoder.is_sparse and self.heads and BASELINE in self.metrics and not self.task.open_set:
            heads = [(head, "vectors") for head in KINDS[self.task.kind].sparse_heads]
            return replace(self, metrics=[BASELINE], heads=heads, is_sparse=True)
        is_long = encoder.width >= _EMBEDDING_WIDTH
        are_embeddings = is_long if encoder.is_ready_made else bool(encoder.blocks)
        unsuited = {"rfm"} if are_embeddings else {"adapter"}
        is_closed = "rfm" in self.metrics and not self.task.open_set
        heads = KINDS[self.task.kind].auto_heads(are_embeddings, self.task.open_set)
        if is_closed and not are_embeddings and n_classes < _MANY_CLASSES:
            unsuited |= {"lmnn"}
            heads = [each for each in heads if each != ("metric-kernel", "embeddings")]
        if are_embeddings and encoder.width >= _WIDE:
            unsuited |= {"lmnn", "itml", "triplet-metric"}
        return replace(
            self,
            metrics=[each for each in self.metrics if each not in unsuited],
            heads=heads,
        )

    @property
    def must_learn(self) -> bool:
        """Whether the method or an option makes sense only with supervision."""
        is_plain = self.is_auto or self.first.name == BASELINE
        has_settings = self.settings.keys() - NOT_SETTABLE or self.settings["n_components"]
        return bool(not is_plain or has_settings or self.task.score_by or self.task.open_set)

    @property
    def table(self) -> Mapping[str, Head]:
        """The heads for this kind of supervision, by name."""
        return HEADS_FOR.get(KINDS[self.task.kind].predicts, {})

    @property
    def first(self) -> Candidate:
        candidate = self.of_metric(self.metrics[0])
        return self.with_head(candidate, *self.heads[0]) if self.heads else candidate

    @property
    def references(self) -> list[tuple[str, str]]:
        """Heads on the unlearned vectors, which are tried only to judge a named method's gain."""
        if self.is_auto or self.is_sparse or not self.heads:
            return []
        head = self.heads[0][0]
        is_plain = head != DEFAULT_HEAD and not self.table[head].learns_metric
        own = [(head, "vectors")] if is_plain and self.table[head].reads != "both" else []
        return list(dict.fromkeys([(KINDS[self.task.kind].reference_head, "vectors"), *own]))

    def superseded_by(self, head: Head) -> list[str]:
        """Name the heads that need no trial beside this one, unless something calls for them."""
        if self.task.score_by == "mae":  # An SVM can predict the median, and least squares cannot.
            return []
        given = {name.removeprefix("head__") for name in self.settings} - NOT_SETTABLE
        given -= {*head.method.setting_names}
        return [n for n in head.supersedes if given.isdisjoint(self.table[n].method.setting_names)]

    def of_metric(self, metric: str) -> Candidate:
        """Make a metric's candidate, with the head by which metrics are compared."""
        usual = METRICS[metric].for_open_set if self.task.open_set else {}
        candidate = Candidate(metric, {**usual, **self._settings_of("metric")}, None, {})
        return self.with_head(candidate, DEFAULT_HEAD, "embeddings") if self.heads else candidate

    def with_head(self, candidate: Candidate, head: str, reads: str) -> Candidate:
        # A head that learns a map of its own does not repeat what the metric has done.
        done = {"n_components", "n_passes"} & {*METRICS[candidate.metric].setting_names}
        settings = self._settings_of("head", without=done)
        if head not in dict(self.heads) and head != DEFAULT_HEAD:  # They were meant for another.
            settings = {"class_weight": settings.get("class_weight")}
        reads = "embeddings" if (candidate.metric, reads) == (BASELINE, "vectors") else reads
        if reads == "embeddings" and candidate.metric != BASELINE:
            settings = {**self.table[head].behind_metric, **settings}
        if self.is_sparse and candidate.metric == BASELINE and self.table[head].reads_sparse:
            reads = "sparse"
        predicts = KINDS[self.task.kind].predicts
        return replace(candidate, head=head, head_settings=settings, reads=reads, predicts=predicts)

    def _settings_of(self, stage: str, without: Any = ()) -> dict[str, Any]:
        prefix, items = f"{stage}__", self.settings.items()
        own = {name.removeprefix(prefix): each for name, each in items if name.startswith(prefix)}
        return {
            name: each for name, each in items if "__" not in name and name not in without
        } | own


def _parse(method: str) -> tuple[str, str]:
    metric, plus, head = (part.strip() for part in method.partition("+"))
    heads = {name: head for table in HEADS_FOR.values() for name, head in table.items()}
    if plus:
        check_choice("The metric before '+'", metric, METRICS)
        check_choice("The head after '+'", head, heads)
        return metric, head
    check_choice(option_name("method"), metric, ["auto", *METRICS, *heads])
    return (heads[metric].search_metric, metric) if metric in heads else (metric, DEFAULT_HEAD)


def _check_settings(
    method: str, settings: Mapping[str, Any], metrics: list[str], heads: list[str], predicts: str
) -> None:
    def names_of(methods: list[Method]) -> set[str]:
        return {name for each in methods for name in each.setting_names} - NOT_SETTABLE

    stages = {
        "metric": names_of([METRICS[name] for name in metrics]),
        # Calibration can balance the classes for any head.
        "head": names_of([HEADS_FOR[predicts][name].method for name in heads or [DEFAULT_HEAD]])
        | ({"class_weight"} if heads and predicts == CLASSES else set()),
    }
    for name, value in settings.items():
        stage, parted, plain = str(name).rpartition("__")
        known = stages.get(stage, set() if parted else stages["metric"] | stages["head"])
        if plain not in known:
            hint = suggestion(plain, sorted(known)) if known else "Leave it out."
            raise InputError(f"Method {quoted(method)} has no setting {quoted(name)}. {hint}")
        # A head sees rows as vectors and classes as numbers, and never the user's own.
        if isinstance(value, dict) or (plain, str(value)) == ("kernel", "precomputed"):
            raise InputError(
                f"A model cannot take {name}={value!r}; use the estimator itself for that."
            )
        if plain == "class_weight" and value is not None:
            check_choice(name, str(value), ["balanced"])
