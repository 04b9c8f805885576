"""The command that serves a model or a linker over HTTP."""

from pathlib import Path
from typing import Annotated

import typer

from marginlearn._base.errors import require_extra
from marginlearn.cli._display import printable
from marginlearn.cli._options import Device


def serve(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file that fit wrote, or that link saved.")
    ],
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Any but the loopback address needs MARGINLEARN_TOKEN."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    allow_edits: Annotated[
        bool, typer.Option("--allow-edits", help="Let requests add and remove items in MODEL.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Answer over HTTP, with a page for trying the model."""
    require_extra("serve", "The server")
    from marginlearn.server import run

    def announce(url: str) -> None:
        print(f"Serving {printable(model)} at {url} until Ctrl-C.", flush=True)

    run(model, host, port, allow_edits, device, announce)
