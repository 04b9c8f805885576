"""Arguments and flags that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from marginlearn._base.errors import InputError, quoted

Command = TypeVar("Command", bound=Callable[..., None])


def option(panel: str, metavar: str, help: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


DATA_HELP = (
    "A table (CSV, JSON Lines, Parquet, Excel, ARFF, LIBSVM), a NumPy file, "
    "or a folder of images or texts."
)

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv, .parquet, .json or .jsonl file. By default, CSV is printed.",
    ),
]
Label = Annotated[
    str | None, option("Supervision", "COL", "The classes. Folders and LIBSVM files need none.")
]
Target = Annotated[
    str | None, option("Supervision", "COL", "A number to predict. In a LIBSVM file it is 'label'.")
]
Tags = Annotated[
    str | None, option("Supervision", "COL", "Several labels a row: a list, or parted by ; or |.")
]
Pair = Annotated[
    tuple[str, str] | None, option("Supervision", "A B", "Two columns of items, or of their ids.")
]
Same = Annotated[str | None, option("Supervision", "COL", "Whether a pair is the same: 1 or 0.")]
Score = Annotated[str | None, option("Supervision", "COL", "A pair's grade: more is more alike.")]
Triplet = Annotated[
    tuple[str, str, str] | None,
    option("Supervision", "A P N", "Columns of an anchor, a closer item and a farther one."),
]
Items = Annotated[
    Path | None, option("Supervision", "TABLE", "The items, if pairs or triplets hold their ids.")
]
Coverage = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Of true numbers between low and high (default 0.9)."),
]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="Where networks run: cpu, cuda, mps, or auto for a GPU.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_READING = {
    "format": (str, "NAME", "csv, tsv, jsonl, parquet, excel, numpy, arff or libsvm."),
    "sep": (str, "CHAR", "What separates cells, such as ';', 'tab' or 'space'."),
    "quote": (str, "CHAR", "What encloses a cell, or 'none' if quotation marks are text."),
    "decimal": (str, "CHAR", "The decimal mark: '.' or ','."),
    "thousands": (str, "CHAR", "The mark between thousands, if numbers have one."),
    "encoding": (str, "NAME", "The text encoding, such as utf-8 or cp1252."),
    "header_row": (int, "N", "The row that names the columns, counted from 1."),
    "no_header": (bool, None, "No row names the columns; they are called 1, 2, 3 and so on."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
}


def reads_tables(command: Command) -> Command:
    """Show Typer the flags that the command's ``**reading`` stands for."""
    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.name != "reading"]
    for name, (kind, metavar, help) in _READING.items():
        flag = typer.Option(
            f"--{name.replace('_', '-')}",
            help=help,
            metavar=metavar,
            rich_help_panel="Reading tables",
        )
        annotation = Annotated[kind | None, flag]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(
                f"--set takes NAME=VALUE, such as n_neighbors=5, not {quoted(assignment)}."
            )
        settings[name.replace("-", "_")] = _parse_value(value)
    return settings


def parse_kinds(assignments: Iterable[str]) -> dict[str, str]:
    if faulty := [each for each in assignments if "=" not in each]:
        raise InputError(f"--kind takes COL=KIND, such as zip=category, not {quoted(faulty[0])}.")
    return {
        name.strip(): kind.strip().lower()
        for name, _, kind in (each.rpartition("=") for each in assignments)
    }


def _parse_value(text: str) -> Any:
    if "," in text:
        return [_parse_value(part.strip()) for part in text.strip("()[]").split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def check_not_an_input(output: Path, *inputs: Path | None, flag: str = "-o") -> None:
    for path in inputs:
        if path is not None and output.is_file() and path.exists() and output.samefile(path):
            raise InputError(f"Writing {output} would replace an input; give {flag} another name.")
