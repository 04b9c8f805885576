"""The entry point. A user's mistake becomes one line on standard error, and exit status 2."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import typer

from marginlearn._base.errors import InputError
from marginlearn.cli._commands import app
from marginlearn.cli._display import printable


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, by default the one in ``sys.argv``, and exit."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the console's encoding lacks is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    said: set[str] = set()

    def warn_once(message: Warning | str, *details: Any, **more: Any) -> None:
        # Validation fits the same learner many times, and each fit may raise the same warning.
        if str(message) not in said:
            said.add(str(message))
            _say("Warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = warn_once
        try:
            sys.exit(app(arguments or ["--help"], prog_name="marginlearn", standalone_mode=False))
        except InputError as error:
            _say("Error", str(error))
        except typer.TyperException as error:
            _say("Error", f"{error.format_message()} See --help.")
        except OSError as error:
            _say("Error", _describe(error))
        except MemoryError:
            _say("Error", "The memory ran out; use fewer rows or columns, or a larger machine.")
    sys.exit(2)


def _describe(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return f"There is no file {error.filename}; check the name and the folder."
    if isinstance(error, IsADirectoryError):
        return f"{error.filename} is a folder; name a file."
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}."


def _say(kind: str, message: str) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)
