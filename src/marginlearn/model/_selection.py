"""Choose the metric by retrieval quality on validation rows, and then the head by accuracy.

What is tried follows from the data's shape, the budget and the seed, never from the clock.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats
from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._progress import Advance, progress
from marginlearn.model._costs import Shape, scoring
from marginlearn.model._heads import Sides
from marginlearn.model._logistic import Spaces
from marginlearn.model._methods import BASELINE, DEFAULT_HEAD, HEADS, METRICS
from marginlearn.model._recipes import Candidates, Recipe
from marginlearn.model._task import Fold, Task, apply, enough_of

_MAX_PASSES = 6
_IDLE_PASSES = 2


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    trials: list[dict[str, Any]]
    n_asked: int


@dataclass(frozen=True)
class _Space:
    recipe: Recipe
    metrics: list[Any]  # one for each fold
    quality: Floats  # of each example asked
    hits: Bools  # of a vote; none for pairs and triplets


def choose(
    candidates: Candidates, vectors: Floats, task: Task, folds: list[Fold], budget: float
) -> Choice:
    first = candidates.first
    is_open = first.open_settings or HEADS[first.head].search is not None
    if not folds or not (is_open or candidates.is_auto):
        return Choice(first, [], 0)
    shape = Shape.of(vectors, task).scaled(len(folds[0].taught) / task.size)
    each_fold, once = _costs(candidates, shape)
    folds = [*map(task.thinned, enough_of(folds, (budget - once) / (each_fold + 1e-9)))]
    with progress("Choosing") as advance:
        contest = _Contest(vectors, task, folds, shape, budget, advance)
        space = contest.best_space(candidates)
        recipe = first if space is None else space.recipe
        if space is not None and task.judgements is None:
            recipe = contest.best_head(candidates, space)
    if contest.left_out:
        warnings.warn(
            f"auto left out {', '.join(contest.left_out)}; raise --time-budget to "
            f"{np.ceil(2 * each_fold + once):.0f} to try everything.",
            stacklevel=2,
        )
    return Choice(recipe, contest.trials, sum(len(fold.asked) for fold in folds))


def _costs(candidates: Candidates, shape: Shape) -> tuple[float, float]:
    """Seconds to try everything on one fold, and to search the heads' settings once."""
    metrics = [
        (METRICS[recipe.metric].cost(shape) + scoring(shape))
        * (2 + len(recipe.open_settings) if recipe.open_settings else 1)
        for recipe in candidates.metrics
    ]
    heads = [HEADS[name] for name, _ in candidates.heads]
    return (
        sum(metrics) + sum(head.cost(shape) for head in heads),
        sum(head.search_cost(shape) for head in heads),
    )


@dataclass
class _Contest:
    vectors: Floats
    task: Task
    folds: list[Fold]
    shape: Shape  # of a fold
    budget: float  # what is left of it
    advance: Advance
    trials: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def best_space(self, candidates: Candidates) -> _Space | None:
        """A learned one must lead the baseline by more than the validation rows' noise."""
        spaces = []
        for recipe in candidates.metrics:
            cost = (METRICS[recipe.metric].cost(self.shape) + scoring(self.shape)) * len(self.folds)
            if recipe is candidates.metrics[0] or self._can_afford(recipe.metric, cost):
                with suppress(TooLittleDataError):
                    spaces.append(self._best_of(recipe, cost))
        learned = [space for space in spaces if space.recipe.metric != BASELINE]
        # A head can pass over the metric, but cannot take another one that votes far better.
        learned = [
            a for a in learned if not any(self._leads(b.hits, a.hits, by=2) for b in learned)
        ]
        best = max(learned, key=_quality, default=None)
        if spaces and spaces[0].recipe.metric == BASELINE:
            return best if best and self._leads(best.quality, spaces[0].quality) else spaces[0]
        return best

    def best_head(self, candidates: Candidates, space: _Space) -> Recipe:
        """The usual head stays unless another leads it by more than the validation rows' noise."""
        first = replace(
            space.recipe, head=candidates.first.head, head_reads=candidates.first.head_reads
        )
        if not candidates.is_auto and HEADS[first.head].search is None:
            return first
        is_unlearned = space.recipe.metric == BASELINE
        heads = [
            (h, "embeddings" if is_unlearned and r == "vectors" else r) for h, r in candidates.heads
        ]
        tried: list[tuple[Recipe, Bools]] = []
        for head, reads in dict.fromkeys(heads):
            recipe, method = replace(space.recipe, head=head, head_reads=reads), HEADS[head]
            cost, search = method.cost(self.shape) * len(self.folds), method.search_cost(self.shape)
            if tried and not self._can_afford(recipe.trial_name, cost + search):
                continue
            n_searched = int(np.clip(self.budget / 4 / (search + 1e-9), 1, len(self.folds)))
            self.budget -= cost + search * n_searched
            with suppress(TooLittleDataError):
                tried.append(self._try_head(recipe, space.metrics, n_searched))
        if not tried:
            return first
        best, hits = max(tried, key=lambda each: each[1].mean())
        # A blend leans on the unlearned vectors too, which is no help if they are far worse.
        errors = {
            each.head_reads: np.sum(~hits) for each, hits in tried if each.head == DEFAULT_HEAD
        }
        are_peers = errors.get("vectors", np.inf) < 2 * errors.get("embeddings", 0)
        blends = [each for each in tried if each[0].head == "blend" and are_peers]
        usual, usual_hits = [*blends, *tried][0]
        return best if self._leads(hits, usual_hits) else usual

    def _leads(self, first: Floats | Bools, second: Floats | Bools, by: float = 1) -> bool:
        """By more than so many standard errors of the paired difference."""
        if not len(gains := first.astype(float) - second):
            return False
        units = np.concatenate([self.task.units(fold.asked) for fold in self.folds])
        sums = np.bincount(units, gains - gains.mean())
        return bool(gains.sum() > by * np.linalg.norm(sums))

    def _can_afford(self, name: str, cost: float) -> bool:
        if cost > max(self.budget, 0):
            self.left_out.append(name)
        return cost <= max(self.budget, 0)

    def _best_of(self, recipe: Recipe, cost: float) -> _Space:
        """Search the metric's setting with up to half the budget. ``cost`` is that of one value."""
        most, before = (
            int(np.clip(self.budget / 2 / (cost + 1e-9), 1, _MAX_PASSES)),
            len(self.trials),
        )
        if "n_passes" in recipe.open_settings:
            space = max(self._passes(recipe, most), key=_quality)
        else:
            space = self._climb(recipe, most)
        self.budget -= cost * (len(self.trials) - before)
        return space

    def _climb(self, recipe: Recipe, most_fits: int) -> _Space:
        """From each setting's default, go one way for as long as that clearly helps."""
        defaults, ladders = recipe.build_metric(1), METRICS[recipe.metric].searched
        names = recipe.open_settings
        best = self._learn(recipe.having({name: getattr(defaults, name) for name in names}))
        for name in names:
            place = start = ladders[name].index(getattr(defaults, name))
            for step in (1, -1) if self.folds[0].is_open else (-1, 1):
                while most_fits > 1 and 0 <= place + step < len(ladders[name]):
                    most_fits -= 1
                    space = self._learn(best.recipe.having({name: ladders[name][place + step]}))
                    if not self._leads(space.quality, best.quality):
                        break
                    best, place = space, place + step
                if place != start:
                    break
        return best

    def _passes(self, recipe: Recipe, most_passes: int) -> Iterator[_Space]:
        longest, codes = recipe.having({"n_passes": most_passes}), self.task.codes
        metrics = [longest.build_metric(self.vectors.shape[1]) for _ in self.folds]
        runs = [
            metric._fit_passes(self.vectors[fold.taught], codes[fold.taught])
            for metric, fold in zip(metrics, self.folds, strict=True)
        ]
        best, best_pass = -1.0, 0
        self.advance(recipe.metric)
        for n_passes, *_ in zip(*runs, strict=True):
            yield (
                space := self._score(recipe.having({"n_passes": n_passes}), copy.deepcopy(metrics))
            )
            if _quality(space) > best:
                best, best_pass = _quality(space), n_passes
            if best == 1 or n_passes - best_pass == _IDLE_PASSES:
                return

    def _learn(self, recipe: Recipe) -> _Space:
        self.advance(recipe.metric)
        metrics = [
            self.task.teach(recipe.build_metric(self.vectors.shape[1]), self.vectors, fold.taught)
            for fold in self.folds
        ]
        return self._score(recipe, metrics)

    def _score(self, recipe: Recipe, metrics: list[Any]) -> _Space:
        each = zip(metrics, self.folds, strict=True)
        quality = np.concatenate([self.task.quality(m, self.vectors, fold) for m, fold in each])
        hits = np.empty(0, bool)
        if self.task.judgements is None:
            vote = replace(recipe, head=DEFAULT_HEAD, head_reads="embeddings")
            hits = _hits(vote, self._sides(vote, metrics))
        self._record(recipe.metric, recipe, hits, quality)
        return _Space(recipe, metrics, quality, hits)

    def _try_head(
        self, recipe: Recipe, metrics: list[Any], n_searched: int
    ) -> tuple[Recipe, Bools]:
        self.advance(recipe.trial_name)
        head, sides = HEADS[recipe.head], self._sides(recipe, metrics)
        if head.search:
            found = head.search(head.build(recipe.settings), recipe.settings, sides[:n_searched])
            recipe = recipe.having(found)
        hits = _hits(recipe, sides)
        if recipe.head != DEFAULT_HEAD:  # That one is on record with its metric.
            self._record(recipe.trial_name, recipe, hits, np.empty(0))
        return recipe, hits

    def _sides(self, recipe: Recipe, metrics: list[Any]) -> list[Sides]:
        def read(metric: Any, rows: Any) -> Any:
            vectors = apply(None, self.vectors[rows])
            return Spaces(vectors, apply(metric, vectors)).read_by(recipe.head_reads)

        codes = self.task.codes
        return [
            Sides(read(m, fold.stored), codes[fold.stored], read(m, fold.asked), codes[fold.asked])
            for m, fold in zip(metrics, self.folds, strict=True)
        ]

    def _record(self, name: str, recipe: Recipe, hits: Bools, quality: Floats) -> None:
        searched = {
            key: recipe.settings.get(key) for key in ("n_passes", *METRICS[recipe.metric].searched)
        }
        scores = {"accuracy": hits, "quality": quality}
        means = {key: float(each.mean()) if len(each) else None for key, each in scores.items()}
        self.trials.append({"method": name, **searched, **means})


def _hits(recipe: Recipe, folds: list[Sides]) -> Bools:
    method, hits = HEADS[recipe.head], []
    for sides in folds:
        lesson = sides.vectors, sides.codes
        head = method.attach(method.prepare(recipe.build_head(sides.vectors), *lesson), *lesson)
        answers = head.classes_[method.answer(head, sides.validation_vectors).codes]
        hits.append(answers == sides.validation_codes)
    return np.concatenate(hits)


def _quality(space: _Space) -> float:
    return float(space.quality.mean())
