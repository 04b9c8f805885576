"""Print results for people, or as JSON."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from rich.console import Console
from rich.table import Table

from marginlearn._base.errors import counted, listed, quoted
from marginlearn.compute._progress import progress

_PLURAL_KINDS = {
    "number": "Numbers",
    "date": "Dates",
    "category": "Categories",
    "text": "Texts",
    "image": "Images",
    "vector": "Vectors",
}


def working(title: str) -> AbstractContextManager[Any]:
    return progress(title, show=sys.stderr.isatty())


def printable(value: object) -> str:
    """One line, in which no character of a user's can steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def print_json(result: Mapping[str, Any]) -> None:
    # JSON has no NaN, so an undefined score becomes null.
    text = json.dumps(result, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda name: None), indent=2))


def print_fit(info: Mapping[str, Any]) -> None:
    from marginlearn.model._wording import noun_for

    rows = counted(info["n_train"], noun_for(info["learned_from"]))
    if info["classes"]:
        features = counted(len(info["features"]), "feature")
        rows += f", {features} and {counted(len(info['classes']), 'class')}"
    else:
        rows += f" of {counted(info['n_items'], 'item')}"
    print(f"Fitted {_method_with_choices(info)} on {rows}.")
    if encoders := _encoders(info):
        print(f"Encoded by {printable(encoders)}.")
    if categories := [name for name, kind in info["features"].items() if kind == "category"]:
        print(f"Taken as categories: {listed(categories)}.")
    _print_outcome(info)


def print_info(info: Mapping[str, Any]) -> None:
    features = info["features"]
    facts = {
        "Method": _method_with_choices(info),
        "Settings": ", ".join(f"{name}={value}" for name, value in info["settings"].items()),
        "Encoder": _encoders(info),
        "Rows": f"{info['n_items']:,}",
        "Edits": (info["n_added"] or info["n_removed"])
        and f"{info['n_added']:,} added and {info['n_removed']:,} removed since the scores below",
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


def print_scores(
    scores: Mapping[str, Any], verdict: list[str], method: str, scored_on: str
) -> None:
    from marginlearn.model._wording import SCORE_NAMES, noun_of_scores

    rows = counted(scores["n"], f"{scored_on} {noun_of_scores(scores)}")
    table = Table(rows, box=None, pad_edge=False)
    for key in scores["model"]:
        table.add_column(SCORE_NAMES[key], justify="right")
    for name, side in [(f"model ({method})", "model"), ("baseline (Euclidean)", "baseline")]:
        table.add_row(printable(name), *(f"{score:.2%}" for score in scores[side].values()))
    _print_table(table)
    if verdict:
        print("", *map(printable, verdict), sep="\n")


def _print_outcome(info: Mapping[str, Any]) -> None:
    for sentence in info["choice"]:
        print(printable(sentence))
    if info["test"] is None:
        print("No examples could be held out, so the model has no score; pass --test.")
    else:
        print()
        print_scores(info["test"], info["verdict"], info["method"], info["scored_on"])


def _encoders(info: Mapping[str, Any]) -> str:
    return " and ".join(sorted(set(info["encoders"].values()) - {"vectors"}))


def _method_with_choices(info: Mapping[str, Any]) -> str:
    settings, method = info["settings"], printable(info["method"])
    choices = [counted(settings["n_passes"], "pass")] if "n_passes" in settings else []
    searched = ["adapter_penalty"] * method.startswith("adapter") + ["C", "gamma"]
    numbers = [name for name in searched if isinstance(settings.get(name), int | float)]
    choices += [f"{name}={settings[name]:.3g}" for name in numbers]
    return f"{method} ({', '.join(choices)})" if choices else method


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False).print(table)
