"""The error for a user's mistake, and the phrases that messages share."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_MODULES_OF_EXTRA = {
    "ann": ["faiss"],
    "cluster": ["distributed"],
    "deep": ["torch"],
    "onnx": ["huggingface_hub", "onnx", "onnxruntime", "tokenizers"],
    "serve": ["fastapi", "uvicorn"],
    "text": ["torch", "sentence_transformers"],
    "vision": ["torch", "transformers"],
}

# Not a context variable, which the pool's threads would not inherit.
_names_flags = False


class InputError(ValueError):
    """A mistake that the user can fix. The message is one line: the cause, then the remedy."""


class TooLittleDataError(InputError):
    """An error for rows that are too few or too alike for this learner. Another might cope."""


class NotSeparableError(InputError):
    """An error for a hard margin on classes that are not separable."""


class MissingExtraError(InputError, ImportError):
    """An error for a missing optional dependency. The message gives the install command."""


class OutOfMemoryError(MemoryError):
    """A lack of memory, with a message of one line that says what to lower."""


class SmallClassWarning(UserWarning):
    """A warning that a class has fewer rows than a learner would like."""


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES_OF_EXTRA[extra])


def require_extra(extra: str, needed_by: str, otherwise: str | None = None) -> None:
    """Raise if an optional dependency is not installed. The check imports nothing."""
    if not has_extra(extra):
        # No index has this package, so a bare name would fetch a stranger's.
        raise MissingExtraError(
            f'{needed_by} needs the {extra} extra; run pip install ".[{extra}]" in a clone of '
            f'marginlearn, or pip install "marginlearn[{extra}] @ git+URL" with its URL'
            + (f"; or {otherwise}." if otherwise else ".")
        )


def option(keyword: str, value: object = None, *, typed: str | None = None) -> str:
    """Name an option as the caller writes it: ``header_row=3``, or ``--header-row 3`` in a command.

    ``typed`` is the value as a command spells it, where that differs from Python's spelling.

    >>> option("label"), option("sep", ";"), option("open_set", True)
    ('label=', "sep=';'", 'open_set=True')
    """
    shown = "" if value is None else quoted(value) if isinstance(value, str) else str(value)
    if not _names_flags:
        return f"{keyword}={shown}"
    flag = f"-{keyword}" if len(keyword) == 1 else f"--{keyword.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {typed or shown}"


def together(*options: str) -> str:
    """Join options that are to be passed in one call or command.

    >>> together(option("decimal", ","), option("header_row", 3))
    "decimal=',', header_row=3"
    """
    return (" " if _names_flags else ", ").join(options)


def option_name(keyword: str) -> str:
    """Name an option as the subject of a sentence: ``time_budget``, or ``--time-budget``."""
    return option(keyword).removesuffix("=")


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make messages name the command line's flags, and not Python's keywords."""
    global _names_flags
    before, _names_flags = _names_flags, True
    try:
        yield
    finally:
        _names_flags = before


def quoted(value: object) -> str:
    """Quote a user's value for a message, shortened and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    names = list(values)
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Put a count before its noun, in the singular or the plural."""
    plural = re.sub("(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def suggestion(name: object, choices: Iterable[str]) -> str:
    """Suggest the choice nearest to a misspelt name, or else list them all, in a sentence."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {quoted(by_folded[near[0]])}?"
    return f"Choose from {listed(by_folded.values(), most=20)}."
