"""Report all of an input's faults in one message, so that one run is enough to find them."""

from collections.abc import Callable, Iterable
from typing import Any

from marginlearn._base.errors import InputError

MOST_NAMED = 8  # About a screenful.


class AmbiguousFormatError(InputError):
    """An error for rows that can be read in two ways. Later rows may resolve it."""


class NoRowsError(InputError):
    """An error for a table without a row of data."""


def all_of(calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """Return the result of each call, or raise one error with the messages of those that fail."""
    results, errors = [], []
    for call in calls:
        try:
            results.append(call())
        except InputError as error:
            errors.append(error)
    if not errors:
        return results
    messages = list(dict.fromkeys(map(str, errors)))
    if rest := messages[MOST_NAMED:]:
        messages[MOST_NAMED:] = [f"There are {len(rest):,} more faults."]
    is_ambiguous = all(isinstance(each, AmbiguousFormatError) for each in errors)
    raise (AmbiguousFormatError if is_ambiguous else InputError)(" ".join(messages))


def named_rows(numbers: Iterable[object]) -> str:
    """Name the first few rows, and count the rest.

    >>> named_rows([3]), named_rows(range(1, 12))
    ('row 3', 'rows 1, 2, 3, 4, 5, 6, 7, 8 and 3 more')
    """
    rows = list(numbers)
    shown, n_more = ", ".join(map(str, rows[:MOST_NAMED])), len(rows) - MOST_NAMED
    return f"row{'s' * (len(rows) > 1)} {shown}" + (f" and {n_more:,} more" if n_more > 0 else "")
