"""Choose the metric by its quality out of fold, and then the head by the score that is aimed at."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marginlearn.evaluation._scores import LOSSES, Score, bootstrap, value_of
from marginlearn.model.methods.heads import DEFAULT_HEAD
from marginlearn.model.methods.metrics import BASELINE, METRICS
from marginlearn.model.selection.budget import Budget
from marginlearn.model.selection.candidates import Candidate, Candidates
from marginlearn.model.selection.cross_validation import CrossValidation, Trial

_IDLE_PASSES = 2
_RESAMPLES = 200


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    trial: Trial | None = None  # None if the examples were too few
    unlearned: Trial | None = None  # the best head on the unlearned vectors, if it is another
    records: list[dict[str, Any]] = field(default_factory=list)


def choose(candidates: Candidates, validation: CrossValidation, budget: Budget) -> Choice:
    """Cross-validate the metrics, and then the heads behind the best of them."""
    chooser = _Chooser(candidates, validation, budget)
    spaces, tried = chooser.try_metrics()
    if (space := chooser.best_metric(spaces)) is None:
        return Choice(candidates.first)
    heads, references = chooser.try_heads(space, tried)
    budget.warn_of_left_out()
    if candidates.heads and not heads:
        return Choice(candidates.first)
    best = chooser.best_head(heads) if heads else space
    unlearned = [each for each in heads + references if each.candidate.is_unlearned]
    records = [chooser.record(each, True) for each in tried]
    records += [
        chooser.record(each, False) for each in heads if each.candidate.head != DEFAULT_HEAD
    ]
    rival = max(unlearned, key=chooser.head_value, default=best)
    return Choice(best.candidate, best, None if rival is best else rival, records)


@dataclass
class _Chooser:
    candidates: Candidates
    validation: CrossValidation
    budget: Budget

    def __post_init__(self) -> None:
        data = self.validation.data
        self.units = data.supervision.units[data.queries]

    def try_metrics(self) -> tuple[list[Trial], list[Trial]]:
        """Return each metric's best trial, and all trials. Each stage tries one more setting."""
        starts = [self.candidates.of_metric(name) for name in self.candidates.metrics]
        most = {c.metric: self.budget.reserve_metric(c, c is starts[0]) for c in starts}
        trials: dict[str, list[Trial]] = {name: [] for name in most}
        open_settings = {each.metric: each.open_settings for each in starts}
        best: dict[str, Trial] = {}
        stage: list[tuple[Candidate, Trial | None]]
        stage = [(_at_defaults(each), None) for each in starts if most[each.metric]]
        while stage:
            done, stage = self.validation.fit_metrics(stage), []
            for trial in done:
                trials[name := trial.candidate.metric].append(trial)
                # A further pass needs only to be better. Another setting must be clearly so.
                by = 0 if "n_passes" in open_settings[name] else 1
                if name not in best or self.leads(trial.quality, best[name].quality, by):
                    best[name] = trial
                if len(trials[name]) < most[name]:
                    stage += self._next_setting(open_settings[name], trials[name], best[name])
        return list(best.values()), [trial for each in trials.values() for trial in each]

    def best_metric(self, spaces: list[Trial]) -> Trial | None:
        """Pick the best learned metric, if it leads the baseline by a standard error."""
        learned = [each for each in spaces if each.candidate.metric != BASELINE]
        if self.candidates.heads:
            # A head can pass over the metric, but cannot take another one that votes far better.
            votes = [self.head_score(each) for each in learned]
            learned = [
                each
                for each, own in zip(learned, votes, strict=True)
                if not any(other is not own and self.leads(other, own, 2) for other in votes)
            ]
        best = max(learned, key=lambda each: self.value(each.quality), default=None)
        if spaces and spaces[0].candidate.metric == BASELINE:
            return best if best and self.leads(best.quality, spaces[0].quality) else spaces[0]
        return best

    def try_heads(self, space: Trial, tried: list[Trial]) -> tuple[list[Trial], list[Trial]]:
        """Return the trials of the heads that may be chosen, and of the references."""
        if not self.candidates.heads:
            return [], []
        self.budget.settle_metrics([each.candidate for each in tried], space.head.error)
        planned: dict[tuple[Any, str], tuple[Candidate, int]] = {}
        superseded: set[str] = set()
        for number, pair in enumerate([*self.candidates.heads, *self.candidates.references]):
            candidate = self.candidates.with_head(space.candidate, *pair)
            key = candidate.head, candidate.reads
            if key not in planned and candidate.head not in superseded:
                is_reference = number >= len(self.candidates.heads)
                planned[key] = (
                    candidate,
                    self.budget.reserve_head(candidate, not number, is_reference),
                )
                if planned[key][1]:
                    superseded.update(self.candidates.superseded_by(candidate.implementation))
        vote = planned.pop((DEFAULT_HEAD, "embeddings"), None)  # The space's trial has it.
        searched = self.validation.search_heads(
            [each for each in planned.values() if each[1]], space
        )
        trials = ([space] if vote else []) + self.validation.fit_heads(searched, space)
        count = len(trials) if self.candidates.is_auto else 1
        if not self.candidates.is_auto and trials and trials[0].candidate.name != self._name(space):
            return [], []
        return trials[:count], trials[count:]

    def best_head(self, trials: list[Trial]) -> Trial:
        """Keep the usual head, unless another clearly leads it."""
        # A blend leans on the unlearned vectors too, which is no help if they are far worse.
        errors = {
            each.candidate.reads: each.head.error
            for each in trials
            if each.candidate.head == DEFAULT_HEAD
        }
        are_peers = errors.get("vectors", 1) < 2 * errors.get("embeddings", 0) and len(errors) > 1
        blends = [each for each in trials if each.candidate.reads == "both" and are_peers]
        kernels = [each for each in trials if each.candidate.implementation.is_usual]
        blends += sorted(kernels, key=self.head_value)[-1:]
        usual, best = [*blends, *trials][0], max(trials, key=self.head_value)
        if not blends and not usual.candidate.is_unlearned:
            # The metric was chosen on these folds, so its vote gets no benefit of the doubt.
            plain = [each for each in trials if each.candidate.is_unlearned]
            usual = max([usual, *plain], key=self.head_value)
        # A blend has no settings, while its rivals' were searched on these very folds.
        by = 2 if blends else 1
        return best if self.leads(self.head_score(best), self.head_score(usual), by) else usual

    def record(self, trial: Trial, is_metric: bool) -> dict[str, Any]:
        """Describe a trial for ``info``."""
        candidate = trial.candidate
        names = "n_passes", *METRICS[candidate.metric].searched
        record = {"method": candidate.name, **{n: candidate.metric_settings.get(n) for n in names}}
        record |= {"accuracy": None, "quality": self.value(trial.quality) if is_metric else None}
        keys = [self._usual_aim, self._aim(trial)] if candidate.head else []
        return record | {key: self.value(trial.head.scores[key]) for key in keys}

    def head_score(self, trial: Trial) -> Score:
        """Return the score that is aimed at, signed so that more is better."""
        score = trial.head.scores[key := self._aim(trial)]
        return (lambda weights: -score(weights)) if key in LOSSES else score

    def head_value(self, trial: Trial) -> float:
        return self.value(self.head_score(trial))

    def value(self, score: Score) -> float:
        return value_of(score, len(self.units))

    def leads(self, first: Score, second: Score, by: float = 1) -> bool:
        """Say whether one score leads by more than so many standard errors of the difference."""
        if not (gain := self.value(first) - self.value(second)) > 0 or not by:
            return gain > 0
        gains = np.subtract(*bootstrap([first, second], self.units, _RESAMPLES, 0))
        return bool(gain > by * np.nanstd(gains))

    def _aim(self, trial: Trial) -> str:
        return self.candidates.task.aim_among(trial.head.scores) or self._usual_aim

    @property
    def _usual_aim(self) -> str:
        return self.validation.data.supervision.aims[0]

    def _name(self, space: Trial) -> str:
        return self.candidates.with_head(space.candidate, *self.candidates.heads[0]).name

    def _next_setting(
        self, names: list[str], trials: list[Trial], best: Trial
    ) -> list[tuple[Candidate, Trial | None]]:
        """Propose a further pass, or the first untried neighbour of the best setting, if any."""
        settings, last = best.candidate.metric_settings, trials[-1]
        if "n_passes" in names:
            is_idle = len(trials) - settings["n_passes"] >= _IDLE_PASSES
            is_done = is_idle or self.value(best.quality) == 1
            return [] if is_done else [(last.candidate.having(n_passes=len(trials) + 1), last)]
        for name in names:
            ladder = METRICS[best.candidate.metric].searched[name]
            tried = {each.candidate.metric_settings[name] for each in trials}
            for step in (1, -1) if self.validation.data.folds[0].is_open else (-1, 1):
                place = ladder.index(settings[name]) + step
                if 0 <= place < len(ladder) and ladder[place] not in tried:
                    return [(best.candidate.having(**{name: ladder[place]}), None)]
        return []


def _at_defaults(candidate: Candidate) -> Candidate:
    """Fill in the settings that are searched with the values where the search starts."""
    metric = candidate.build_metric(1)
    return candidate.having(**{name: getattr(metric, name) for name in candidate.open_settings})
