"""The command that clusters."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marginlearn._base.errors import InputError, counted
from marginlearn.cli import _display as display
from marginlearn.cli._options import (
    DATA_HELP,
    Device,
    ModelFile,
    TableOutput,
    check_not_an_input,
    reads_tables,
)
from marginlearn.cli._using import write_answer

if TYPE_CHECKING:
    from marginlearn.model import Model

_LISTED = 100
_SHOWN_LETTERS = 80


@reads_tables
def cluster(
    model: ModelFile,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help=f"{DATA_HELP} By default, the stored items."),
    ] = None,
    n_clusters: Annotated[
        int | None, typer.Option(metavar="N", help="By default, it finds how many there are.")
    ] = None,
    linkage: Annotated[
        str | None, typer.Option(metavar="NAME", help="smoothed, ward or average.")
    ] = None,
    summary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of each cluster's typical item and words."),
    ] = None,
    output: TableOutput = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Write each row's id and cluster."""

    def ask(loaded: "Model") -> list[Any]:
        found = loaded.cluster(data, n_clusters, linkage=linkage, device=device, **reading)
        notes.update(found.attrs)
        found.attrs = {}  # Parquet would store them.
        return [found]

    notes: dict[str, Any] = {}
    if summary is not None:
        _check_summary(summary, output, [model, data])
    write_answer(model, [data], output, ask)
    records = [
        each | {"words": " ".join(each["words"])} if "words" in each else each
        for each in notes["clusters"]
    ]
    if summary is not None:
        import pandas as pd

        display.write_result([pd.DataFrame(records)], summary)
    elif output is not None and output.suffix:  # /dev/stdout has none, and holds the rows.
        _print_summary(records)
    if notes["chosen_by"] == "silhouette":
        print(
            f"Chose {counted(len(records), 'cluster')} from the data, since no number was given; "
            "pass --n-clusters for another.",
            file=sys.stderr,
        )


def _check_summary(summary: Path, output: Path | None, inputs: list[Path | None]) -> None:
    from marginlearn.data.writing import TABLE_SUFFIXES, check_output

    check_output(summary, TABLE_SUFFIXES)
    check_not_an_input(summary, *inputs, flag="--summary")
    if output is not None and summary.resolve() == output.resolve():
        raise InputError(f"--summary and -o both name {summary}; give each its own file.")


def _print_summary(records: list[dict[str, Any]]) -> None:
    """Print the largest clusters, a line each. A pipe has no width to fold a table to."""
    names = [name for name in ["cluster", "size", "typical", "words", "text"] if name in records[0]]
    largest = sorted(records, key=lambda each: -each["size"])[:_LISTED]
    rows = [names, *([_shortened(each[name]) for name in names] for each in largest)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if left := len(records) - len(largest):
        print(f"… and {counted(left, 'more cluster')}; --summary FILE lists them all.")


def _shortened(value: object) -> str:
    text = display.printable(value)
    return text[:_SHOWN_LETTERS] + "…" * (len(text) > _SHOWN_LETTERS)
