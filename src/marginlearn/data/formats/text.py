"""Turn a file's bytes into text, a block at a time."""

import codecs
import gzip
import io
import itertools
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import charset_normalizer
import numpy as np

from marginlearn._base.errors import InputError, option, option_name
from marginlearn.data import limits
from marginlearn.data.formats.options import format_remedy

_BLOCK_BYTES = 2**20
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # The first two need a byte-order mark.


def read_text(file: BinaryIO, path: Path, encoding: str | None) -> Iterator[str]:
    """Yield a file's text in blocks. It reads in one pass, so the file may be a pipe."""
    blocks = _unpacked(file, path) if path.suffix.lower() == ".gz" else _blocks(file)
    for number, text in enumerate(_decoded(blocks, path, encoding)):
        if "\0" in text:
            utf_16 = option("encoding", "utf-16-le", typed="utf-16-le")
            raise InputError(
                f"{path} holds NUL characters, so it is not plain text; "
                f"remove them, or pass {utf_16}, or {format_remedy()}."
            )
        yield text if number else text.removeprefix("\ufeff")


def split_lines(texts: Iterable[str], path: Path) -> Iterator[str]:
    """Yield each line with its ending. Unlike in `str.splitlines`, only CR and LF end one."""
    rest, n_lines = "", 0
    for text in filter(None, texts):
        # The last line may go on in the next block, if only with the LF of its CRLF.
        lines = io.StringIO(rest + text, newline="").readlines()
        if len(lines[0]) > limits.LINE_CHARACTERS:
            raise InputError(
                f"Line {n_lines + 1} of {path} has more than {limits.LINE_CHARACTERS:,} "
                "characters, which is the limit; put each item on a line of its own."
            )
        rest = lines.pop()
        n_lines += len(lines)
        yield from lines
    if rest:
        yield rest


def _blocks(file: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
    while block := file.read(_BLOCK_BYTES):
        # A block that ends inside a character would fit none of Unicode's encodings.
        ending = block[-4:]
        while not ending[-4:].isascii() and len(ending) < 2**16 and (more := file.read(4)):
            ending += more
        yield block[:-4] + ending


def _unpacked(file: BinaryIO, path: Path) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=file) as stream:
        for block in _blocks(stream):
            if file.seekable():
                limits.check_unpacking(path, file.tell(), stream.tell())
            yield block


def _decoded(blocks: Iterator[bytes], path: Path, encoding: str | None) -> Iterator[str]:
    n_lines, block = 0, b""
    if encoding is None:
        # ASCII reads alike in UTF-8 and cp1252, so the first block with more in it decides.
        while (block := next(blocks, b"")) and block.isascii():
            n_lines += block.count(b"\n")
            yield block.decode()
        encoding = _encoding_of(block, path)
    try:
        "".encode(encoding)  # Some codecs, such as zip, give no text.
        decoder = codecs.getincrementaldecoder(encoding)()
        for each in filter(None, itertools.chain([block], blocks)):
            text = decoder.decode(each)
            n_lines += text.count("\n")
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line = 1 + n_lines + error.object[: error.start].count(b"\n")
        raise InputError(
            f"Line {line} of {path} cannot be decoded as {error.encoding} ({error.reason}); "
            f"name the file's {option_name('encoding')}, or save it as UTF-8."
        ) from None
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be decoded ({error}); name its {option_name('encoding')}."
        ) from None


def _encoding_of(block: bytes, path: Path) -> str:
    # The library ranks encodings by how much the text looks like prose. On a table, even valid
    # UTF-8 can lose to a one-byte code that way, so the first encoding that fits is taken.
    matches = charset_normalizer.from_bytes(
        block, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False
    )
    encoding = min((each.encoding for each in matches), key=_ENCODINGS.index, default="utf_8")
    if encoding == "cp1252" and b"\0" not in block:  # NULs are refused, with a better remedy.
        warnings.warn(
            f"{path} is not Unicode, and was read as Western European (cp1252); "
            f"pass {option('encoding')} to confirm that or to name another.",
            stacklevel=2,
        )
    return encoding
