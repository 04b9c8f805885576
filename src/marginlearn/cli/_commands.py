"""The commands. Each imports what it needs when it runs, so that ``--help`` answers at once."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import marginlearn
from marginlearn._base.errors import InputError
from marginlearn.cli import _auditing as auditing
from marginlearn.cli import _clustering as clustering
from marginlearn.cli import _exporting as exporting
from marginlearn.cli import _learning as learning
from marginlearn.cli import _linking as linking
from marginlearn.cli import _serving as serving
from marginlearn.cli import _using as using

# A second one of these would silently replace the first.
_INPUTS = {
    *("items", "test", "relevant", "encoder", "sheet", "model"),
    *("label", "target", "tags", "id", "group", "time", "pair", "same", "score", "triplet"),
}


class _Command(TyperCommand):
    """Refuses a flag that names an input twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names = [each.name for each in self.make_parser(ctx).parse_args(list(args))[2]]
        for name in sorted(_INPUTS):
            if names.count(name) > 1:
                is_table = name in ("items", "test", "relevant")
                remedy = "join the tables into one" if is_table else "give it once"
                if name == "items":
                    remedy += ", or to match the records of two, run marginlearn link LEFT RIGHT"
                raise InputError(f"--{name} is given more than once, but takes one; {remedy}.")
        return super().parse_args(ctx, args)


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
    """Learn what "similar" means from labels, numbers, pairs or triplets, then use it."""


_PANELS: dict[str, list[Any]] = {
    "Learn": [learning.demo, learning.fit, learning.evaluate, learning.report, learning.info],
    "Use": [using.predict, using.search, using.verify, using.embed],
    "Explore": [clustering.cluster, auditing.audit],
    "Match records": [linking.link],
    "Edit the gallery": [using.add, using.remove],
    "Deploy": [serving.serve, exporting.export],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(cls=_Command, rich_help_panel=_panel)(_command)
