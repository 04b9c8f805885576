"""The command that exports."""

from pathlib import Path
from typing import Annotated

import typer

import marginlearn
from marginlearn._base.errors import listed, quoted
from marginlearn.cli import _display as display
from marginlearn.cli._options import Coverage, ModelFile, check_not_an_input


def export(
    model: ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")
    ],
    embedding_only: Annotated[
        bool, typer.Option("--embedding-only", help="Leave out the head and its predictions.")
    ] = False,
    coverage: Coverage = None,
) -> None:
    """Write one ONNX file that embeds and predicts without Python."""
    check_not_an_input(output, model)
    with display.working("Exporting"):
        loaded = marginlearn.Model.load(model)
        written = loaded.export(output, embedding_only=embedding_only, coverage=coverage)
    names, outputs = listed(each["name"] for each in written["inputs"]), listed(written["outputs"])
    print(f"Wrote {display.printable(output)}, which takes {names} and gives {outputs}.")
    for each in written["inputs"]:
        if "encoder" in each:
            print(
                f"It starts at the encoder's vectors: {quoted(each['name'])} is not the "
                f"{each['kind']}, but its {each['shape'][0]:,} numbers from "
                f"{display.printable(each['encoder'])}."
            )
