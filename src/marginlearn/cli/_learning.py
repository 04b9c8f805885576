"""The commands that make a model and score it."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import marginlearn
from marginlearn._base.errors import InputError
from marginlearn._base.files import check_writable
from marginlearn.cli import _display as display
from marginlearn.cli._options import (
    AsJson,
    DataFile,
    Device,
    Items,
    Label,
    ModelFile,
    Pair,
    Same,
    Score,
    Tags,
    Target,
    Triplet,
    check_not_an_input,
    option,
    parse_kinds,
    parse_settings,
    reads_tables,
)


def demo() -> None:
    """Learn a distance between handwritten digits, and compare it with the Euclidean one."""
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame
    print("A table of handwritten digits, with a standardised column for each pixel.", flush=True)
    model = marginlearn.Model("lmnn").fit(table, "target", verbose=sys.stderr.isatty())
    display.print_fit(model.info())
    print("\nOn your own table: marginlearn fit data.csv --label COLUMN -o my.model")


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
    report: Annotated[
        Path | None,
        typer.Option(metavar="PAGE", help="An HTML report on the scored rows, or the items."),
    ] = None,
    as_json: AsJson = False,
    label: Label = None,
    target: Target = None,
    tags: Tags = None,
    pair: Pair = None,
    same: Same = None,
    score: Score = None,
    triplet: Triplet = None,
    items: Items = None,
    relevant: Annotated[
        Path | None,
        option(
            "Supervision", "TABLE", "A query, the id of an item that answers it, and any grade."
        ),
    ] = None,
    text: Annotated[
        list[str] | None, option("Columns", "COL", "Free text. May be repeated.")
    ] = None,
    image: Annotated[
        list[str] | None, option("Columns", "COL", "Paths of images. May be repeated.")
    ] = None,
    id: Annotated[str | None, option("Columns", "COL", "Names each row in the answers.")] = None,
    group: Annotated[
        str | None, option("Columns", "COL", "Rows with one value stay on one side of any split.")
    ] = None,
    time: Annotated[
        str | None, option("Columns", "COL", "Validate and score on later rows than trained on.")
    ] = None,
    ignore: Annotated[
        list[str] | None, option("Columns", "COL", "Not a feature. May be repeated.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        option("Columns", "COL", "Store it for search's --show and --where. May be repeated."),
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
            "adapter, rfm, mmc, nca, itml, lfda, rca, lsml, scml, sdml, pair-metric, "
            "triplet-metric, kernel-lmnn, and the neural contrastive, ddml, triplet, magnet, "
            "supcon, cosent, multi-similarity, proxy-anchor, arcface. Heads: metric-kernel, "
            "knn, energy, multi-metric, clusters, svm, linear-svm, logistic, blend. For --target: "
            "mlkr, knn, svm, linear-svm, ridge. For --tags: knn, logistic, kernel-ridge. "
            "For --relevant: none, query-adapter.",
        ),
    ] = "auto",
    encoder: Annotated[
        str | None,
        option(
            "Learning",
            "NAME",
            "For texts or images: a Hugging Face model or its folder, or tfidf or pixels, which "
            "need no download.",
        ),
    ] = None,
    prompt: Annotated[
        str | None, option("Learning", "TEXT", "Put before each text (default: the encoder's own).")
    ] = None,
    query_prompt: Annotated[
        str | None, option("Learning", "TEXT", "Put before each query of search, in its place.")
    ] = None,
    open_set: Annotated[
        bool,
        typer.Option(
            "--open-set",
            help="New classes will come: validate on unseen ones.",
            rich_help_panel="Learning",
        ),
    ] = False,
    score_by: Annotated[
        str | None,
        option(
            "Learning",
            "NAME",
            "What choosing and thresholds aim at: accuracy, balanced-accuracy, f1, roc-auc or "
            "log-loss. For --target: rmse or mae. For --tags: micro-f1 or macro-f1.",
        ),
    ] = None,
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
    device: Device = "auto",
    scheduler: Annotated[
        str | None, option("Learning", "ADDRESS", "A Dask cluster to try the candidates on.")
    ] = None,
    **reading: Any,
) -> None:
    """Learn from labels, tags, numbers, pairs, triplets or clicks, or only store the items."""
    check_writable(output)
    check_not_an_input(output, data, test, items, relevant)
    if report is not None:
        check_not_an_input(report, data, test, items, relevant, flag="--report")
        if report.resolve() == output.resolve():
            raise InputError("--report and -o name one file; give each its own.")
    settings = parse_settings(set or [])
    model = marginlearn.Model(method, encoder, open_set, time_budget, seed).fit(
        data,
        label,
        target=target,
        tags=tags,
        pair=pair,
        same=same,
        score=score,
        triplet=triplet,
        items=items,
        relevant=relevant,
        test=test,
        report=report,
        text=text,
        image=image,
        prompt=prompt,
        query_prompt=query_prompt,
        id=id,
        group=group,
        time=time,
        score_by=score_by,
        ignore=ignore,
        keep=keep,
        kind=parse_kinds(kind or []),
        dimensions=dimensions,
        set=settings,
        jobs=jobs,
        device=device,
        scheduler=scheduler,
        verbose=sys.stderr.isatty(),
        **reading,
    )
    model.save(output)
    info = model.info()
    if as_json:
        display.print_json({key: info[key] for key in ["method", "n_train", "test"]})
    else:
        display.print_fit(info)
        has_page = info["test"] or info["learned_from"] == "none"
        saved = [output, report] if report and has_page else [output]
        print(f"\nSaved {' and '.join(map(display.printable, saved))}")


@reads_tables
def evaluate(
    model: ModelFile,
    data: DataFile,
    as_json: AsJson = False,
    label: Label = None,
    target: Target = None,
    tags: Tags = None,
    pair: Pair = None,
    same: Same = None,
    score: Score = None,
    triplet: Triplet = None,
    items: Items = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Score a model beside unlearned ones, on examples that it has not seen."""
    loaded = marginlearn.Model.load(model, device=device)
    columns: dict[str, Any] = {"pair": pair, "same": same, "score": score, "triplet": triplet}
    with display.working("Scoring"):
        found = loaded.evaluate(
            data,
            label,
            target=target,
            tags=tags,
            items=items,
            summary=not as_json,
            **columns,
            **reading,
        )
    if as_json:
        display.print_json(found)
    else:
        display.print_scores(found, found)


@reads_tables
def report(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")
    ],
    label: Label = None,
    target: Target = None,
    tags: Tags = None,
    pair: Pair = None,
    same: Same = None,
    score: Score = None,
    triplet: Triplet = None,
    items: Items = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Draw one page on how a model does on unseen examples, or with no supervision on items."""
    check_not_an_input(output, model, data, items)
    columns: dict[str, Any] = {"pair": pair, "same": same, "score": score, "triplet": triplet}
    with display.working("Drawing"):
        marginlearn.Model.load(model, device=device).report(
            data, output, label, target=target, tags=tags, items=items, **columns, **reading
        )


def info(model: ModelFile, as_json: AsJson = False) -> None:
    """Describe a model: what it reads, what was chosen, and how it scored."""
    from marginlearn.storage._archive import read_summary

    description = read_summary(model, "marginlearn model") or marginlearn.Model.load(model).info()
    if as_json:
        display.print_json(description)
    else:
        display.print_info(description)
