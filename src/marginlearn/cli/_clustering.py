"""The command that clusters."""

from typing import Annotated, Any

import typer

from marginlearn.cli._options import DataFile, ModelFile, TableOutput, reads_tables
from marginlearn.cli._using import write_answer


@reads_tables
def cluster(
    model: ModelFile,
    data: DataFile,
    n_clusters: Annotated[
        int | None, typer.Option(metavar="N", help="By default, it finds how many there are.")
    ] = None,
    output: TableOutput = None,
    **reading: Any,
) -> None:
    """Write each row's id and cluster."""
    write_answer(
        model, [data], output, lambda loaded: [loaded.cluster(data, n_clusters, **reading)]
    )
