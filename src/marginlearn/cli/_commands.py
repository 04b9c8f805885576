"""The commands. Each imports what it needs when it runs, so that ``--help`` answers at once."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import marginlearn
from marginlearn._base.files import check_writable
from marginlearn.cli import _display as display
from marginlearn.cli._options import (
    AsJson,
    DataFile,
    ModelFile,
    check_not_an_input,
    option,
    parse_kinds,
    parse_settings,
    reads_tables,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"marginlearn {marginlearn.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn what "similar" means from a labelled table, then classify with it."""


@app.command()
def demo() -> None:
    """Learn a distance between handwritten digits, and compare it with the Euclidean one."""
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame
    print("A table of handwritten digits, with a standardised column for each pixel.", flush=True)
    model = marginlearn.Model("lmnn").fit(table, "target", verbose=sys.stderr.isatty())
    display.print_fit(model.info())
    print("\nOn your own table: marginlearn fit data.csv --label COLUMN -o my.model")


@app.command()
@reads_tables
def fit(
    data: DataFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    test: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Rows to score on. By default, some are held out."),
    ] = None,
    as_json: AsJson = False,
    label: Annotated[str | None, option("Columns", "COL", "The classes to learn.")] = None,
    id: Annotated[str | None, option("Columns", "COL", "Names each row in predictions.")] = None,
    group: Annotated[
        str | None, option("Columns", "COL", "Rows with one value stay on one side of any split.")
    ] = None,
    ignore: Annotated[
        list[str] | None, option("Columns", "COL", "Not a feature. May be repeated.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        option("Columns", "COL=KIND", "number, category, day-first-date or month-first-date."),
    ] = None,
    method: Annotated[
        str,
        option(
            "Learning",
            "NAME",
            "auto (default), a metric, a head, or metric+head. Metrics: none, covariance, lmnn, "
            "mmc, nca, itml, lfda, pair-metric, triplet-metric, kernel-lmnn, and the neural "
            "contrastive, ddml, triplet, magnet, supcon, cosent. "
            "Heads: knn, energy, multi-metric, clusters, svm, linear-svm.",
        ),
    ] = "auto",
    dimensions: Annotated[int | None, option("Learning", "N", "The learned space's size.")] = None,
    set: Annotated[
        list[str] | None,
        option("Learning", "NAME=VALUE", "A setting, such as n_neighbors=5. May be repeated."),
    ] = None,
    time_budget: Annotated[
        float, option("Learning", "SECONDS", "About how long choosing may take (default 60).")
    ] = 60,
    seed: Annotated[int | None, option("Learning", "N", "Seeds every random choice.")] = None,
    jobs: Annotated[int | None, option("Learning", "N", "Threads (default: all cores).")] = None,
    device: Annotated[
        str, option("Learning", "NAME", "For a neural method: auto (default), cpu or cuda.")
    ] = "auto",
    **reading: Any,
) -> None:
    """Learn from a labelled table, and score the model beside the unlearned baseline."""
    check_writable(output)
    check_not_an_input(output, data, test)
    settings = parse_settings(set or [])
    model = marginlearn.Model(method, time_budget=time_budget, random_state=seed).fit(
        data,
        label,
        test=test,
        id=id,
        group=group,
        ignore=ignore,
        kind=parse_kinds(kind or []),
        dimensions=dimensions,
        set=settings,
        jobs=jobs,
        device=device,
        verbose=sys.stderr.isatty(),
        **reading,
    )
    model.save(output)
    info = model.info()
    if as_json:
        display.print_json({key: info[key] for key in ["method", "n_train", "test"]})
    else:
        display.print_fit(info)
        print(f"\nSaved {display.printable(output)}")


@app.command()
@reads_tables
def evaluate(
    model: ModelFile,
    data: DataFile,
    as_json: AsJson = False,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The classes, if not in fit's column.")
    ] = None,
    **reading: Any,
) -> None:
    """Score a model beside the unlearned baseline, on labelled rows that it has not seen."""
    loaded = marginlearn.Model.load(model)
    scores = loaded.evaluate(data, label, **reading)
    if as_json:
        display.print_json(scores)
    else:
        display.print_scores(scores, loaded.info()["method"], "test")


@app.command()
@reads_tables
def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .parquet or .json file. By default, CSV is printed.",
        ),
    ] = None,
    **reading: Any,
) -> None:
    """Write each row's id, predicted class and confidence."""
    from marginlearn.data._writers import TABLE_SUFFIXES, check_output, write_csv, write_table

    if output is not None:
        check_output(output, TABLE_SUFFIXES)
        check_not_an_input(output, model, data)
    predictions = marginlearn.Model.load(model).predict(data, **reading)
    if output is None:
        write_csv(predictions, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        write_table(predictions, output)


@app.command()
@reads_tables
def embed(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .npy, .csv or .parquet file.")
    ],
    **reading: Any,
) -> None:
    """Write the rows, in order, as vectors in the learned space."""
    from marginlearn.data._writers import VECTOR_SUFFIXES, check_output, write_vectors

    check_output(output, VECTOR_SUFFIXES)
    check_not_an_input(output, model, data)
    write_vectors(marginlearn.Model.load(model).embed(data, **reading), output)


@app.command()
def info(model: ModelFile, as_json: AsJson = False) -> None:
    """Describe a model: what it reads, what was chosen, and how it scored."""
    description = marginlearn.Model.load(model).info()
    if as_json:
        display.print_json(description)
    else:
        display.print_info(description)
