"""Chunk sizes, and the limits past which input is refused. docs/scaling.md lists the limits."""

from marginlearn._base.errors import InputError

CHUNK_ROWS = 2**14
CHUNK_CELLS = 2**22
CHUNK_CHARACTERS = 2**25
CHUNK_IMAGES = 2**10
HELD_CELLS = 2**24  # buffered while their format is ambiguous

CELLS = 500_000_000  # of a table that is held whole
COLUMNS = 100_000
DENSE_COLUMNS = 2000  # Past this, sparse rows stay sparse.
LINE_CHARACTERS = 10_000_000  # and of one cell
SHEET_CELLS = 50_000_000  # in the rectangle from A1 to the last row and column
# A table of mostly zeros compresses some hundredfold. Only sheer repetition comes near 1,000.
UNPACKING_RATIO = 500
_HARMLESS_BYTES = 2**24


def chunk_rows(n_columns: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, n_columns)))


def check_columns(source: object, n_columns: int) -> None:
    if n_columns > COLUMNS:
        raise InputError(
            f"{source} has more than {COLUMNS:,} columns, which is the limit; "
            "check that each item is on a line of its own, or save vectors as .npy."
        )


def check_unpacking(source: object, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that expands too much."""
    if unpacked > max(_HARMLESS_BYTES, UNPACKING_RATIO * packed):
        raise InputError(
            f"{source} unpacks to more than {UNPACKING_RATIO} times its size, which is the limit; "
            "if it is sound, save it without compression, or as CSV."
        )
