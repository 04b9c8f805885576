"""Print results for people, or as JSON."""

import itertools
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from marginlearn._base.errors import counted, listed, quoted
from marginlearn.compute._progress import progress

_LISTED_CLASSES = 10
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
    """Return one line, in which no character of a user's can steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def write_result(parts: Iterable[Any], output: Path | None) -> None:
    """Write a table to a file or as CSV to standard output, each part as it comes."""
    from marginlearn.data.writing import as_csv, write_table

    with working("Working"):
        if output is not None:
            write_table(parts, output)
            return
        texts = as_csv(parts)
        first = next(texts)  # The bar ends here, for it may share a terminal with the rows.
    for text in itertools.chain([first], texts):
        sys.stdout.buffer.write(text)
        sys.stdout.flush()


def print_json(result: Mapping[str, Any]) -> None:
    # JSON has no NaN, so an undefined score becomes null.
    text = json.dumps(result, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda name: None), indent=2))


def print_fit(info: Mapping[str, Any]) -> None:
    rows = info["examples"]
    is_sparse = "sparse" in info["features"].values()
    features = counted(info["n_features"], "sparse column" if is_sparse else "feature")
    if info["predicts"] == "numbers" or info["learned_from"] == "none":
        rows += f" and {features}"
    elif info["tags"]:
        rows += f", {features} and {counted(len(info['tags']), 'tag')}"
    elif info["classes"]:
        rows += f", {features} and {counted(len(info['classes']), 'class')}"
    else:
        joint = "and" if info["learned_from"] == "relevant" else "of"
        rows += f" {joint} {counted(info['n_items'], 'item')}"
    if info["learned_from"] == "none":
        print(
            f"Stored {rows} with no supervision, so the model searches, clusters and audits. "
            "To predict, fit with --label or --target."
        )
    else:
        print(f"Fitted on {rows}: {_method_with_choices(info)}.")
    if info["n_unlabelled"]:
        print(f"Stored {counted(info['n_unlabelled'], 'more row')} with no label, for search.")
    if encoders := _encoders(info):
        print(f"Encoded by {printable(encoders)}.")
    if info["learned_from"] in ("none", "relevant"):  # Nobody had to name them.
        for kind, plural in [("text", "texts"), ("image", "images")]:
            if names := [name for name, each in info["features"].items() if each == kind]:
                print(f"Taken as {plural}: {listed(names)}.")
        if filters := [name for name in info["columns"] if name not in info["features"]]:
            print(f"Stored for --where and --show, and not compared: {listed(filters)}.")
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
        "Unlabelled": info["n_unlabelled"] and f"{info['n_unlabelled']:,} of them",
        "Edits": (info["n_added"] or info["n_removed"])
        and f"{info['n_added']:,} added and {info['n_removed']:,} removed since the scores below",
        "Label": info["label"] and quoted(info["label"]),
        "Target": info["target"] and quoted(info["target"]),
        "Id": info["id"] and quoted(info["id"]),
        "Classes": listed(info["classes"], most=30),
        "Tags": listed(info["tags"], most=30),
        **{
            plural: listed([name for name in features if features[name].endswith(kind)], most=30)
            for kind, plural in _PLURAL_KINDS.items()
        },
        "Sparse columns": "sparse" in features.values() and f"{info['n_features']:,}",
        "Stored columns": listed(info["columns"], most=30),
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


def print_scores(scores: Mapping[str, Any], summary: Mapping[str, Any]) -> None:
    _print_rows(summary["table"])
    if 0 < len(classes := scores.get("per_class", {})) <= _LISTED_CLASSES:
        rows = [
            [name, f"{each['n']:,}", f"{each['precision']:.2%}", f"{each['recall']:.2%}"]
            for name, each in classes.items()
        ]
        print()
        _print_rows(
            [
                [
                    "tag" if "micro_f1" in scores["model"] else "class",
                    "rows",
                    "precision",
                    "recall",
                ],
                *rows,
            ]
        )
    if summary["verdict"]:
        print("", *map(printable, summary["verdict"]), sep="\n")


def _print_outcome(info: Mapping[str, Any]) -> None:
    for sentence in info["choice"]:
        print(printable(sentence))
    if info["test"] is not None:
        print()
        print_scores(info["test"], info)
    elif info["learned_from"] != "none":
        print("No examples could be held out, so the model has no score; pass --test.")


def _encoders(info: Mapping[str, Any]) -> str:
    return " and ".join(sorted(set(info["encoders"].values()) - {"vectors", "sparse"}))


def _method_with_choices(info: Mapping[str, Any]) -> str:
    settings, method = info["settings"], printable(info["description"])
    choices = [counted(settings["n_passes"], "pass")] if "n_passes" in settings else []
    searched = ["adapter_penalty"] * (info["metric"] == "adapter") + ["C", "gamma"]
    searched += ["epsilon", "alpha"] * (info["predicts"] == "numbers")
    numbers = [name for name in searched if isinstance(settings.get(name), int | float)]
    choices += [f"{name}={settings[name]:.3g}" for name in numbers]
    return f"{method} ({', '.join(choices)})" if choices else method


def _print_rows(rows: list[list[str]]) -> None:
    table = Table(rows[0][0], box=None, pad_edge=False)
    for name in rows[0][1:]:
        table.add_column(name, justify="right")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    _print_table(table)


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False).print(table)
