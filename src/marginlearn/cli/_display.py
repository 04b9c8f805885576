"""Print results for people, or as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from marginlearn._base.errors import counted, listed, quoted

_SCORE_NAMES = {"accuracy": "accuracy", "precision_at_1": "precision@1", "map_at_r": "MAP@R"}
_PLURAL_KINDS = {"number": "Numbers", "date": "Dates", "category": "Categories"}


def printable(value: object) -> str:
    """One line, in which no character of a user's can steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def print_json(result: Mapping[str, Any]) -> None:
    # JSON has no NaN, so an undefined score becomes null.
    text = json.dumps(result, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda name: None), indent=2))


def print_fit(info: Mapping[str, Any]) -> None:
    rows, classes = counted(info["n_train"], "row"), counted(len(info["classes"]), "class")
    features = counted(len(info["features"]), "feature")
    print(f"Fitted {_method_with_choices(info)} on {rows}, {features} and {classes}.")
    if categories := [name for name, kind in info["features"].items() if kind == "category"]:
        print(f"Taken as categories: {listed(categories)}.")
    _print_outcome(info)


def print_info(info: Mapping[str, Any]) -> None:
    features = info["features"]
    facts = {
        "Method": _method_with_choices(info),
        "Settings": ", ".join(f"{name}={value}" for name, value in info["settings"].items()),
        "Rows": f"{info['n_train']:,}",
        "Label": info["label"] and quoted(info["label"]),
        "Id": info["id"] and quoted(info["id"]),
        "Classes": listed(info["classes"], most=30),
        **{
            plural: listed([name for name in features if features[name].endswith(kind)], most=30)
            for kind, plural in _PLURAL_KINDS.items()
        },
        "Dimensions": f"{info['dimensions']:,}",
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, fact in facts.items():
        if fact:
            table.add_row(name, printable(fact))
    _print_table(table)
    _print_outcome(info)


def print_scores(scores: Mapping[str, Any], method: str, scored_on: str) -> None:
    table = Table(counted(scores["n"], f"{scored_on} row"), box=None, pad_edge=False)
    for key in scores["model"]:
        table.add_column(_SCORE_NAMES[key], justify="right")
    for name, side in [(f"model ({method})", "model"), ("baseline (Euclidean)", "baseline")]:
        table.add_row(name, *(f"{score:.2%}" for score in scores[side].values()))
    _print_table(table)


def _print_outcome(info: Mapping[str, Any]) -> None:
    best: dict[str, float] = {}
    for trial in info["validation"]:
        best[trial["method"]] = max(trial["accuracy"], best.get(trial["method"], 0))
    if len(best) > 1:
        tried = ", ".join(f"{method} {accuracy:.2%}" for method, accuracy in best.items())
        print(f"Chosen by accuracy on validation rows: {tried}.")
    if info["test"] is None:
        print("No class had a row or a group to spare, so the model has no score.")
    else:
        print()
        print_scores(info["test"], info["method"], info["scored_on"])


def _method_with_choices(info: Mapping[str, Any]) -> str:
    settings, method = info["settings"], printable(info["method"])
    choices = [counted(settings["n_passes"], "pass")] if "n_passes" in settings else []
    numbers = [name for name in ["C", "gamma"] if isinstance(settings.get(name), int | float)]
    choices += [f"{name}={settings[name]:.3g}" for name in numbers]
    return f"{method} ({', '.join(choices)})" if choices else method


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False).print(table)
