"""Choose the metric by retrieval quality on validation rows, and then the head by accuracy.

What is tried follows from the data's shape, the budget and the seed, never from the clock. Each
candidate gets its share of the budget before any is tried, so that all can run side by side.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats
from marginlearn.compute._progress import progress
from marginlearn.model._cluster import Cluster
from marginlearn.model._costs import CHOSEN_ON_ROWS, Shape, scoring
from marginlearn.model._dispatch import Dispatcher, Search, Work
from marginlearn.model._methods import BASELINE, DEFAULT_HEAD, HEADS, METRICS
from marginlearn.model._recipes import Candidates, Recipe
from marginlearn.model._task import Fold, Task, enough_of
from marginlearn.model._validation import Validation

_MOST_FITS = 6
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
    candidates: Candidates,
    vectors: Floats,
    task: Task,
    open_set: bool,
    seed: int,
    budget: float,
    cluster: Cluster | None,
) -> Choice:
    first = candidates.first
    is_open = first.open_settings or HEADS[first.head].search is not None
    # Costs are those of all the rows, because the winner has to learn them all.
    whole, (task, vectors) = Shape.of(vectors, task), task.sample(vectors, CHOSEN_ON_ROWS)
    if not (is_open or candidates.is_auto) or not (folds := task.folds(seed, open_set)):
        return Choice(first, [], 0)
    shape = whole.scaled(len(folds[0].taught) / task.size)
    each_fold, once = _costs(candidates, shape)
    folds = enough_of(folds, (budget - once) / (each_fold + 1e-9))
    with progress("Choosing") as advance:
        dispatcher = Dispatcher(Validation(vectors, task, folds), cluster, advance)
        contest = _Contest(task, folds, shape, budget, dispatcher)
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
    trials = [trial for each in contest.trials.values() for trial in each]
    return Choice(recipe, trials, sum(len(fold.asked) for fold in folds))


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
    task: Task
    folds: list[Fold]
    shape: Shape  # of a fold
    budget: float  # what is left of it
    dispatcher: Dispatcher
    trials: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # of each candidate
    left_out: list[str] = field(default_factory=list)

    def best_space(self, candidates: Candidates) -> _Space | None:
        """A learned one must lead the baseline by more than the validation rows' noise."""
        spaces = self._try_metrics(candidates.metrics)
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
        if not (tried := self._try_heads(candidates.heads, space)):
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

    def _try_metrics(self, recipes: list[Recipe]) -> list[_Space]:
        """A metric may search its settings with half of what is left. It returns the rest."""
        searches: dict[str, Search[_Space]] = {}
        costs, budget = {}, self.budget
        for recipe in recipes:
            name = recipe.metric
            cost = (METRICS[name].cost(self.shape) + scoring(self.shape)) * len(self.folds)
            if not searches or self._can_afford(name, cost):
                most = _MOST_FITS if recipe.open_settings else 1
                n_fits = int(np.clip(self.budget / 2 / (cost + 1e-9), 1, most))
                search = self._passes if "n_passes" in recipe.open_settings else self._climb
                searches[name], costs[name], self.trials[name] = search(recipe, n_fits), cost, []
                self.budget -= cost * n_fits
        spaces = self.dispatcher.run(searches)
        self.budget = budget - sum(cost * len(self.trials[name]) for name, cost in costs.items())
        return spaces

    def _try_heads(self, heads: list[tuple[str, str]], space: _Space) -> list[tuple[Recipe, Bools]]:
        if space.recipe.metric == BASELINE:
            heads = [(h, "embeddings" if reads == "vectors" else reads) for h, reads in heads]
        searches: dict[str, Search[tuple[Recipe, Bools]]] = {}
        for head, reads in dict.fromkeys(heads):
            recipe, method = replace(space.recipe, head=head, head_reads=reads), HEADS[head]
            cost, search = method.cost(self.shape) * len(self.folds), method.search_cost(self.shape)
            if not searches or self._can_afford(recipe.trial_name, cost + search):
                n_searched = int(np.clip(self.budget / 4 / (search + 1e-9), 1, len(self.folds)))
                searches[recipe.trial_name] = self._try_head(recipe, space, n_searched)
                self.trials.setdefault(recipe.trial_name, [])
                self.budget -= cost + search * n_searched
        return self.dispatcher.run(searches)

    def _climb(self, recipe: Recipe, most_fits: int) -> Search[_Space]:
        """From each setting's default, go one way for as long as that clearly helps."""
        defaults, ladders = recipe.build_metric(1), METRICS[recipe.metric].searched
        names = recipe.open_settings
        best = yield from self._learn(recipe.having({n: getattr(defaults, n) for n in names}))
        for name in names:
            place = start = ladders[name].index(getattr(defaults, name))
            for step in (1, -1) if self.folds[0].is_open else (-1, 1):
                while most_fits > 1 and 0 <= place + step < len(ladders[name]):
                    most_fits -= 1
                    rung = best.recipe.having({name: ladders[name][place + step]})
                    space = yield from self._learn(rung)
                    if not self._leads(space.quality, best.quality):
                        break
                    best, place = space, place + step
                if place != start:
                    break
        return best

    def _passes(self, recipe: Recipe, most_passes: int) -> Search[_Space]:
        best = space = yield from self._learn(recipe.having({"n_passes": 1}))
        for n_passes in range(2, most_passes + 1):
            if _quality(best) == 1 or n_passes - best.recipe.settings["n_passes"] > _IDLE_PASSES:
                break
            space = yield from self._learn(recipe.having({"n_passes": n_passes}), after=space)
            best = max(best, space, key=_quality)
        return best

    def _learn(self, recipe: Recipe, after: _Space | None = None) -> Search[_Space]:
        if after is None:
            learned = yield self._on_folds(Validation.learn, recipe)
        else:
            learned = yield self._on_folds(Validation.add_pass, recipe, after.metrics)
        quality = np.concatenate([each.quality for each in learned])
        hits = np.concatenate([each.hits for each in learned])
        self._record(recipe.metric, recipe, hits, quality)
        return _Space(recipe, [each.metric for each in learned], quality, hits)

    def _try_head(
        self, recipe: Recipe, space: _Space, n_searched: int
    ) -> Search[tuple[Recipe, Bools]]:
        if (recipe.head, recipe.head_reads) == (DEFAULT_HEAD, "embeddings"):
            return recipe, space.hits
        if HEADS[recipe.head].search:
            metrics = space.metrics[:n_searched]
            [found] = yield [partial(Validation.search_head, recipe=recipe, metrics=metrics)]
            recipe = recipe.having(found)
        hits = np.concatenate((yield self._on_folds(Validation.hits, recipe, space.metrics)))
        if recipe.head != DEFAULT_HEAD:  # That one is on record with its metric.
            self._record(recipe.trial_name, recipe, hits, np.empty(0))
        return recipe, hits

    def _on_folds(
        self, job: Callable[..., Any], recipe: Recipe, metrics: list[Any] | None = None
    ) -> list[Work]:
        return [
            partial(job, recipe=recipe, fold=fold, **({"metric": metrics[fold]} if metrics else {}))
            for fold in range(len(self.folds))
        ]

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

    def _record(self, name: str, recipe: Recipe, hits: Bools, quality: Floats) -> None:
        searched = {
            key: recipe.settings.get(key) for key in ("n_passes", *METRICS[recipe.metric].searched)
        }
        scores = {"accuracy": hits, "quality": quality}
        means = {key: float(each.mean()) if len(each) else None for key, each in scores.items()}
        self.trials[name].append({"method": name, **searched, **means})


def _quality(space: _Space) -> float:
    return float(space.quality.mean())
