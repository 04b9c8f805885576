"""The commands. Each imports what it needs when it runs, so that ``--help`` answers at once."""

from collections.abc import Callable
from typing import Annotated

import typer

import marginlearn
from marginlearn.cli import _learning as learning
from marginlearn.cli import _using as using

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
    """Learn what "similar" means from labels, pairs or triplets, then use it."""


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Learn": [learning.demo, learning.fit, learning.evaluate, learning.report, learning.info],
    "Use": [using.predict, using.search, using.verify, using.cluster, using.embed],
    "Edit the gallery": [using.add, using.remove],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
