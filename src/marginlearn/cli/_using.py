"""The commands that ask a model, or edit its gallery."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import marginlearn
from marginlearn._base.errors import counted
from marginlearn.cli import _display as display
from marginlearn.cli._importing import import_sklearn_lightly
from marginlearn.cli._options import (
    DATA_HELP,
    Coverage,
    DataFile,
    Device,
    Items,
    ModelFile,
    Pair,
    TableOutput,
    Tags,
    Target,
    check_not_an_input,
    reads_tables,
)

if TYPE_CHECKING:
    from marginlearn.model import Model

# Bytes of a model, and those times the bytes of the inputs, up to which a job is small.
_SMALL_MODEL, _SMALL_PRODUCT = 2**26, 2**38


@reads_tables
def predict(
    model: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    reject: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="Reject rows like none it knows, and this share of known ones."
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column with each class's probability.")
    ] = False,
    coverage: Coverage = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the stored rows and columns that weigh most.")
    ] = False,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Write each row's id, and its class with a confidence or its number with an interval."""
    settings = {"reject": reject, "probabilities": probabilities, **reading}
    settings |= {"coverage": coverage, "explain": explain, "device": device}
    write_answer(model, [data], output, lambda loaded: loaded.iter_predict(data, **settings))


@reads_tables
def search(
    model: ModelFile,
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help=DATA_HELP)] = None,
    query: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="In place of DATA: a text, or an image's path."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="In place of DATA: a stored item, which is left out."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=VALUE", help="Only among such items. May be repeated."),
    ] = None,
    show: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Add a text, a kept column or 'passage'. May be repeated."
        ),
    ] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="Neighbours of each query.")] = 5,
    approximate: Annotated[
        bool,
        typer.Option("--approximate", help="Faster among millions, at a recall of 95% or more."),
    ] = False,
    output: TableOutput = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Write the stored items that are nearest to each query."""

    def ask(loaded: "Model") -> Iterator[Any]:
        options: dict[str, Any] = {"query": query, "like": like, "where": where, "show": show}
        for part in loaded.iter_search(
            data, k, approximate=approximate, device=device, **options, **reading
        ):
            notes.update(part.attrs)
            yield part

    notes: dict[str, float] = {}
    write_answer(model, [data], output, ask)
    if approximate:
        print(f"Recall on a sample: {notes['recall']:.1%}.", file=sys.stderr)


@reads_tables
def verify(
    model: ModelFile,
    pairs: Annotated[
        Path, typer.Argument(metavar="PAIRS", help="A table with a pair in each row.")
    ],
    false_accept: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="The share of different pairs that may pass as the same."
        ),
    ] = None,
    output: TableOutput = None,
    pair: Pair = None,
    items: Items = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Write each pair's distance, and whether its two items are the same."""
    settings = {"pair": pair, "items": items, "false_accept": false_accept, **reading}
    write_answer(
        model,
        [pairs, items],
        output,
        lambda loaded: [loaded.verify(pairs, device=device, **settings)],
    )


@reads_tables
def embed(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .npy, .csv or .parquet file.")
    ],
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Write the rows, in order, as vectors in the learned space."""
    from marginlearn.data.writing import VECTOR_SUFFIXES, check_output, write_vectors

    check_output(output, VECTOR_SUFFIXES)
    check_not_an_input(output, model, data)
    with display.working("Working"):
        write_vectors(
            marginlearn.Model.load(model).iter_embed(data, device=device, **reading), output
        )


@reads_tables
def add(
    model: ModelFile,
    data: DataFile,
    label: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The classes, or the one class of a flat folder."),
    ] = None,
    target: Target = None,
    tags: Tags = None,
    id: Annotated[
        str | None, typer.Option(metavar="COL", help="The ids, if not in fit's column.")
    ] = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Store more items, of known classes or new ones. The metric is not trained again."""
    settings = {"target": target, "tags": tags, "id": id, "device": device, **reading}
    _edit(model, lambda loaded: loaded.add(data, label, **settings))


def remove(
    model: ModelFile,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As search shows them.")],
) -> None:
    """Take items out of the model. A class goes with its last item."""
    _edit(model, lambda loaded: loaded.remove(ids))


def write_answer(
    model: Path,
    inputs: list[Path | None],
    output: Path | None,
    ask: "Callable[[Model], Iterable[Any]]",
) -> None:
    """Write the table that ``ask`` gives in parts, each as it comes."""
    from marginlearn.compute._threads import small_job
    from marginlearn.data.writing import TABLE_SUFFIXES, check_output

    def parts() -> Iterator[Any]:
        import_sklearn_lightly()
        yield from ask(marginlearn.Model.load(model))

    if output is not None:
        check_output(output, TABLE_SUFFIXES)
        check_not_an_input(output, model, *inputs)
    size, *others = (_size_of(path) for path in [model, *inputs] if path is not None)
    with small_job(size <= _SMALL_MODEL and size * sum(others) <= _SMALL_PRODUCT):
        display.write_result(parts(), output)


def _size_of(path: Path) -> float:
    return path.stat().st_size if path.is_file() else math.inf


def _edit(model: Path, change: "Callable[[Model], Model]") -> None:
    with display.working("Editing"), marginlearn.Model.editing(model) as loaded:
        before, after = loaded.info(), change(loaded).info()
    added, removed = (after[key] - before[key] for key in ("n_added", "n_removed"))
    held = counted(after["n_items"], "item")
    classes = f" of {counted(len(after['classes']), 'class')}" if after["classes"] else ""
    done = f"{'Added' if added else 'Removed'} {counted(added or removed, 'item')}"
    if labelled := before["n_items"] + added - removed - after["n_items"]:
        done += f", {labelled:,} in place of unlabelled ones"
    print(f"{done}; {display.printable(model)} now holds {held}{classes}.")
