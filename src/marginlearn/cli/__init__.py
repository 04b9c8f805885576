"""The command line: parse flags, call `Model`, print."""

from marginlearn.cli._main import main

__all__ = ["main"]
