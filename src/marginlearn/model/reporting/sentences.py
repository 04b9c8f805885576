"""Say in plain words what was chosen, how it scored, and how sure the gain is."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from scipy.special import betaincinv

from marginlearn._base.errors import counted, option, quoted
from marginlearn.evaluation._scores import LOSSES, NAMES
from marginlearn.model.methods.metrics import BASELINE
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.supervision import KINDS

_FEW_EXAMPLES = 100
_GAIN, _LOSS, _EQUAL = "a clear gain", "a clear loss", "no difference"
_IS_UNLEARNED = "The predictions use no learned distance: the model is the best unlearned one."


@dataclass(frozen=True)
class Gain:
    """A score beside the best unlearned candidate's, as text."""

    name: str
    model: str | None  # None if it is undefined
    rival_name: str
    rival: str
    gain: str
    interval: str | None
    judgement: str


def formatted(key: str, value: float) -> str:
    return _loss(key, value) if key in LOSSES else f"{value:.2%}"


def in_units(value: float, sign: str = "") -> str:
    """Write a number in the target's units, with four digits or all of its whole part."""
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else f"{value:{sign}.4g}"


def _loss(key: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}.3f}" if key == "log_loss" else in_units(value, sign)


def scored(result: Result) -> str:
    return counted(result.scores["n"], f"{result.scored_on} {result.noun}")


def method_in_words(fitted: FittedModel) -> str:
    """Name what predicts, and the metric too if that is only for searching."""
    predictor = fitted.pipeline.predictor
    if predictor is None or predictor.reads != "vectors":
        return fitted.method
    if predictor.implementation.learns_metric:
        return f"{predictor.head}, with {fitted.metric} for search"
    return f"{predictor.head} on the unlearned vectors, with {fitted.metric} for search"


def choice(fitted: FittedModel) -> list[str]:
    kind, predictor, sentences = KINDS[fitted.task.kind], fitted.pipeline.predictor, []
    rows = counted(fitted.n_validated, f"validation {kind.noun}")
    rows += " of unseen classes" if fitted.task.open_set and predictor else ""
    if len(qualities := _best_of(fitted.validation, "quality")) > 1:
        outcome = f"{fitted.metric} did best"
        outcome = "learning one did not clearly help" if fitted.metric == BASELINE else outcome
        sentences.append(
            f"Distance: {outcome}, by {kind.quality_name(fitted.task)} on {rows}: "
            f"{_listed('quality', qualities)}."
        )
    if predictor is not None and len(qualities) > 1:
        key = fitted.task.aim_among(fitted.validation[0]) or kind.aims[0]
        is_plain = predictor.reads == "vectors" and not predictor.implementation.learns_metric
        skips = ", on the unlearned vectors" if is_plain else ""
        sentences.append(
            f"Predictions: by {predictor.head}{skips}, which nothing clearly beat in {NAMES[key]}: "
            f"{_listed(key, _best_of(fitted.validation, key))}."
        )
    return sentences


def gains(result: Result) -> list[Gain]:
    found, rivals = [], result.scores.get("best_unlearned", result.scores["baseline"])
    for key, gain in result.gains.items():
        model, rival, interval = result.scores["model"][key], rivals[key], gain["interval"]
        sign, unit = (-1, "") if key in LOSSES else (1, " points")
        number = (
            partial(_loss, key, sign="+") if key in LOSSES else lambda value: f"{100 * value:+.2f}"
        )
        if model == rival:
            judgement, interval = _EQUAL, None
        elif interval is None:
            judgement = "too few examples to be sure"
        else:
            low, high = sorted(sign * end for end in interval)
            judgement = _GAIN if low > 0 else _LOSS if high < 0 else "within noise"
        found.append(
            Gain(
                NAMES[key],
                formatted(key, model) if model == model else None,
                gain["over"],
                formatted(key, rival),
                number(model - rival) + unit,
                interval and " to ".join(map(number, interval)),
                judgement,
            )
        )
    return found


def verdict(fitted: FittedModel, result: Result) -> list[str]:
    """Judge each leading score against the best unlearned candidate, and add the cautions."""
    sentences, pipeline = [], fitted.pipeline
    own_head = pipeline.predictor and pipeline.predictor.head
    for gain in (each for each in gains(result) if each.model):
        name, rival = gain.name, gain.rival_name
        name = name[0].upper() + name[1:] if name.split()[0].islower() else name  # not nDCG
        rival = (
            f"the {rival}"
            if rival in ("baseline", "commonest class", "mean")
            else rival
            if rival == "BM25"
            else f"unlearned {rival}"
        )
        if gain.judgement == _EQUAL:
            is_own = gain.rival_name == own_head and not pipeline.predicts_by_metric
            sentences.append(_IS_UNLEARNED if is_own else f"{name} equals {rival}'s.")
        else:
            size = f"{gain.gain[1:]} {'above' if gain.gain[0] == '+' else 'below'} {rival}"
            spread = f" (95% interval {gain.interval})" if gain.interval else ""
            sentences.append(f"{name} is {size}{spread}: {gain.judgement}.")
    return [*dict.fromkeys(sentences), *cautions(fitted, result)]


def cautions(fitted: FittedModel, result: Result) -> list[str]:
    """Point out a rare class and a small number of examples."""
    sentences, scores, n = [], result.scores, result.scores["n"]
    if result.rare is not None:
        name, share = result.rare["class"], f"{result.rare['share']:.1%}"
        sentence = f"Only {share} of the pairs match, so accuracy says little."
        if name is not None:
            own = scores["per_class"].get(name, {"recall": 0, "n": 0})
            sentence = (
                f"Only {share} of the rows are {quoted(name)}, so accuracy says little: the model "
                f"finds {own['recall'] * own['n']:,.0f} of the {own['n']:,} that were scored."
            )
        if not (fitted.task.score_by or fitted.task.balanced):
            aim = option("score_by", "balanced-accuracy", typed="balanced-accuracy")
            sentence += f" To find more of them, at the price of false alarms, fit with {aim}."
        sentences.append(sentence)
    if n < _FEW_EXAMPLES:
        sentence = f"The scores rest on only {counted(n, result.noun)}, so they are rough"
        if (accuracy := scores["model"].get("accuracy", -1)) >= 0:
            right = round(accuracy * n)  # Clopper and Pearson's interval
            low = betaincinv(right, n - right + 1, 0.025) if right else 0
            high = betaincinv(right + 1, n - right, 0.975) if right < n else 1
            sentence += f": {right} of {n} right means an accuracy from {low:.0%} to {high:.0%}"
        sentences.append(f"{sentence}.")
    return sentences


def headline(fitted: FittedModel, result: Result) -> str:
    def named(judgement: str) -> str:
        names = [gain.name for gain in gains(result) if gain.judgement == judgement]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    if named(_GAIN):
        but = f", but loses on {named(_LOSS)}" if named(_LOSS) else ""
        return f"The model beats every unlearned candidate on {named(_GAIN)}{but}."
    if named(_LOSS):
        return f"The model is worse than an unlearned candidate on {named(_LOSS)}."
    if fitted.metric == BASELINE and not fitted.pipeline.predicts_by_metric:
        return "No distance was learned."
    if fitted.pipeline.predictor and not fitted.pipeline.predicts_by_metric:
        return "The predictions use no learned distance."
    if all(gain.judgement == _EQUAL for gain in gains(result)):
        return "The model scores the same as the best unlearned candidate."
    if not any(gain.interval for gain in gains(result)):
        return "The examples are too few to tell the model from the unlearned candidates."
    return "The model is not clearly better than the best unlearned candidate."


def _best_of(trials: list[dict[str, Any]], key: str) -> dict[str, float]:
    best: dict[str, float] = {}
    for trial in (each for each in trials if each.get(key) is not None):
        values = trial[key], best.get(trial["method"], trial[key])
        best[trial["method"]] = min(values) if key in LOSSES else max(values)
    return best


def _listed(key: str, scores: Mapping[str, float]) -> str:
    return ", ".join(f"{method} {formatted(key, score)}" for method, score in scores.items())
