"""The command that audits."""

from pathlib import Path
from typing import Annotated, Any

import typer

from marginlearn.cli._options import DATA_HELP, Device, ModelFile, TableOutput, reads_tables
from marginlearn.cli._using import write_answer


@reads_tables
def audit(
    model: ModelFile,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help=f"{DATA_HELP} By default, the stored items."),
    ] = None,
    for_: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="WHAT", help="labels, duplicates, outliers, or next (to label)."
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="DATA's classes, tags or numbers, if not in fit's column."
        ),
    ] = None,
    output: TableOutput = None,
    device: Device = "auto",
    **reading: Any,
) -> None:
    """Rank items by wrong labels, duplicates, outliers, or what to label next."""
    settings = {"label": label, "device": device, **reading}
    write_answer(model, [data], output, lambda loaded: [loaded.audit(data, for_, **settings)])
