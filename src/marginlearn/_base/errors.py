"""The error for a user's mistake, and the phrases that messages share."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec

_MODULES_OF_EXTRA = {
    "ann": ["faiss"],
    "cluster": ["distributed"],
    "deep": ["torch"],
    "text": ["torch", "sentence_transformers"],
    "vision": ["torch", "transformers"],
}


class InputError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


class TooLittleDataError(InputError):
    """The rows are too few or too alike for this learner, though another might cope."""


class NotSeparableError(InputError):
    """A hard margin was asked for, and the classes have none."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


class SmallClassWarning(UserWarning):
    """A class has fewer rows than a learner would like."""


def require_extra(extra: str, needed_by: str, otherwise: str | None = None) -> None:
    """Refuse to go on without an optional dependency. Checking imports nothing."""
    if not all(find_spec(module) for module in _MODULES_OF_EXTRA[extra]):
        # No index has this package, so a bare name would fetch a stranger's.
        raise MissingExtraError(
            f'{needed_by} needs the {extra} extra; run pip install ".[{extra}]" in a clone of '
            f'marginlearn, or pip install "marginlearn[{extra}] @ git+URL" with its URL'
            + (f"; or {otherwise}." if otherwise else ".")
        )


def quoted(value: object) -> str:
    """A user's value, short enough for a message and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    names = list(values)
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def suggestion(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt name, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {quoted(by_folded[near[0]])}?"
    return f"Choose from {listed(by_folded.values(), most=20)}."
