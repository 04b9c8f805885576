"""Say in plain words what was chosen, and how sure the gain is."""

from collections.abc import Mapping
from typing import Any

from marginlearn._base.errors import counted
from marginlearn.model._methods import BASELINE
from marginlearn.model._training import Fitted

SCORE_NAMES = {
    "accuracy": "accuracy",
    "precision_at_1": "precision@1",
    "map_at_r": "MAP@R",
    "roc_auc": "ROC AUC",
    "spearman": "Spearman",
    "triplet_accuracy": "triplet accuracy",
}
_QUALITIES = {
    "label": "retrieval (the mean of precision@1 and MAP@R)",
    "same": "ROC AUC",
    "score": "Spearman",
    "triplet": "triplet accuracy",
}


def noun_for(form: str) -> str:
    return {"label": "row", "triplet": "triplet"}.get(form, "pair")


def noun_of_scores(scores: Mapping[str, Any]) -> str:
    first = next(iter(scores["model"]))
    return {"accuracy": "row", "triplet_accuracy": "triplet"}.get(first, "pair")


def choice_in_words(fitted: Fitted) -> list[str]:
    form = fitted.judged.form if fitted.judged else "label"
    rows = counted(fitted.n_validated, f"validation {noun_for(form)}")
    rows += " of unseen classes" if fitted.open_set and form == "label" else ""
    metric = BASELINE if fitted.pipeline.metric is None else fitted.method.partition("+")[0]
    sentences = []
    if len(qualities := _best_of(fitted.validation, "quality")) > 1:
        outcome = (
            f"{metric} did best" if metric != BASELINE else "learning one did not clearly help"
        )
        sentences.append(
            f"Distance: {outcome}, by {_QUALITIES[form]} on {rows}: {_listed(qualities)}."
        )
    accuracies = _best_of(fitted.validation, "accuracy")
    if len(accuracies) > 1 and (len(qualities) > 1 or not qualities):
        head = fitted.method.rpartition("+")[2] if fitted.method != metric else "knn"
        skips = ", on the unlearned vectors" if fitted.pipeline.head_reads == "vectors" else ""
        sentences.append(
            f"Predictions: by {head}{skips}, which nothing clearly beat in accuracy: "
            f"{_listed(accuracies)}."
        )
    return sentences


def gains_in_words(scores: Mapping[str, Any], intervals: Mapping[str, Any] | None) -> list[str]:
    sentences = []
    for key, interval in (intervals or {}).items():
        gain = 100 * (scores["model"][key] - scores["baseline"][key])
        name = SCORE_NAMES[key][0].upper() + SCORE_NAMES[key][1:]
        if gain == 0:
            sentences.append(f"{name} equals the baseline's.")
        elif gain == gain:
            size = f"{abs(gain):.2f} points {'above' if gain > 0 else 'below'} the baseline"
            spread = (
                ""
                if interval is None
                else " (95% interval {:+.2f} to {:+.2f})".format(*(100 * end for end in interval))
            )
            sentences.append(f"{name} is {size}{spread}: {judgement(interval)}.")
    return sentences


def headline(intervals: Mapping[str, list[float] | None], method: str) -> str:
    def named(verdict: str) -> str:
        names = [SCORE_NAMES[key] for key, each in intervals.items() if judgement(each) == verdict]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    gains, losses = named("a clear gain"), named("a clear loss")
    if gains:
        but = f", but loses on {losses}" if losses else ""
        return f"The model beats the baseline on {gains}{but}."
    if losses:
        return f"The model is worse than the baseline on {losses}."
    if method == BASELINE:
        return "The model is the baseline: no distance was learned."
    if not any(intervals.values()):
        return "The examples are too few to tell the model from the baseline."
    return "The model is not clearly better than the baseline."


def judgement(interval: list[float] | None) -> str:
    if interval is None:
        return "too few examples to be sure"
    return (
        "a clear gain" if interval[0] > 0 else "a clear loss" if interval[1] < 0 else "within noise"
    )


def _best_of(trials: list[dict[str, Any]], key: str) -> dict[str, float]:
    best: dict[str, float] = {}
    for trial in trials:
        if trial.get(key) is not None:
            best[trial["method"]] = max(trial[key], best.get(trial["method"], -1))
    return best


def _listed(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{method} {score:.2%}" for method, score in scores.items())
