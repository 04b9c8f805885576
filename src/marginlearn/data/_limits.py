"""How much is read at a time, and past what input is refused. docs/tables.md lists the limits."""

from marginlearn._base.errors import InputError

CHUNK_ROWS = 2**14
CHUNK_CELLS = 2**22
CHUNK_CHARACTERS = 2**25
CHUNK_IMAGES = 2**10
HELD_CELLS = 2**24  # of chunks that wait for a later row to show how they are written

CELLS = 500_000_000  # of a table that is held whole
LIBSVM_COLUMNS = 20_000
LINE_CHARACTERS = 10_000_000
# A table of mostly zeros packs some hundredfold. Only sheer repetition comes near 1,000.
UNPACKING_RATIO = 500
_HARMLESS_BYTES = 2**24


def chunk_rows(n_columns: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, n_columns)))


def check_unpacking(source: object, packed: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS_BYTES, UNPACKING_RATIO * packed):
        raise InputError(
            f"{source} unpacks to more than {UNPACKING_RATIO} times its size, which is the limit; "
            "if it is sound, save it as plain CSV."
        )
