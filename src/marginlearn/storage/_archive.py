"""A zip of one JSON manifest and ``.npy`` arrays, which holds no pickle.

What is stored is a tree of plain values, lists, dictionaries, arrays and records.
"""

import json
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from marginlearn import __version__
from marginlearn._base.errors import InputError
from marginlearn._base.files import FilePath, atomic_write
from marginlearn.storage._tree import decode, encode

_MANIFEST = "manifest.json"
_CHECKSUMS = "checksums.json"
_SUMMARY = "info.json"
_QUICKLY_READ = 2**25  # bytes
_NAMES = {  # of the formats, and what to do with one that was taken for another
    "marginlearn model": "give a file that link saved",
    "marginlearn linker": "pass it to link, or give a file that fit wrote",
}
# What zipfile, json and NumPy raise for bytes that are not what they should be.
_BAD_BYTES = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RecursionError),
    *(LookupError, ValueError, TypeError, OverflowError, SyntaxError, TokenError),
)


class Format(NamedTuple):
    name: str
    version: int
    parts: tuple[str, ...]  # the manifest's entries that hold trees


class Contents(NamedTuple):
    version: int
    parts: dict[str, Any]
    has_checksums: bool  # If so, it is just what was written.


def write_archive(
    path: FilePath, format: Format, parts: Mapping[str, Any], summary: Any = None
) -> None:
    """Write the trees to a file, whole or not at all. Equal trees give equal bytes.

    A ``summary`` of plain values is for `read_summary`.
    """
    arrays: dict[str, NDArray[Any]] = {}
    manifest = {"format": format.name, "format_version": format.version, "written_by": __version__}
    manifest |= {name: encode(parts[name], name, arrays) for name in format.parts}
    # Members opened for writing get a fixed date.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        _write_json(archive, _MANIFEST, manifest | {"has_checksums": True})
        if summary is not None:
            origin = [format.name, __version__, archive.getinfo(_MANIFEST).CRC]
            with suppress(TypeError):  # It holds a user's own object, such as a network.
                _write_json(archive, _SUMMARY, {"of": origin, "summary": summary})
        for name, array in arrays.items():
            archive.compression = _compression_for(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        _write_json(archive, _CHECKSUMS, {each.filename: each.CRC for each in archive.infolist()})


def read_archive(path: FilePath, format: Format) -> Contents:
    """Read the trees of a file in this version of the format, or in an earlier one."""
    with open(path, "rb") as file:  # noqa: PTH123  (keeps the path as typed for OSError's message)
        try:
            reader = _Reader(file)
            manifest = reader.json(_MANIFEST)
            if (name := manifest["format"]) not in (format.name, *_NAMES):
                raise ValueError("another program's manifest")
            if name == format.name and (version := manifest["format_version"]) <= format.version:
                has_checksums = reader.check_unedited("has_checksums" in manifest)
                parts = {part: decode(manifest[part], reader.array) for part in format.parts}
                return Contents(version, parts, has_checksums)
        except _BAD_BYTES as error:
            raise damaged(path, format) from error
        except MemoryError as error:
            raise InputError(
                f"{path} unpacks to more than the memory holds; use a larger machine, or get "
                "another copy if it should be small."
            ) from error
    if name != format.name:
        raise InputError(f"{path} is a {name}, and not a {format.name}; {_NAMES[name]}.")
    raise InputError(
        f"{path} is a {format.name} in format {version}, which is newer than this release reads "
        f"({format.version}); upgrade marginlearn."
    )


def read_summary(path: FilePath, name: str) -> Any:
    """Return what this release wrote of a file in the named format, without building its trees.

    If anything is amiss it returns None, and leaves it to `read_archive` to say what.
    """
    with suppress(MemoryError, *_BAD_BYTES), Path(path).open("rb") as file:
        (reader := _Reader(file)).check_unedited(True)
        found = reader.json(_SUMMARY)
        if found["of"] == [name, __version__, reader.checksum(_MANIFEST)]:
            reader.check_bytes_if_few()
            return found["summary"]
    return None


def damaged(path: FilePath, format: Format) -> InputError:
    """Make the error for a file whose contents cannot be right."""
    return InputError(
        f"{path} is damaged or is not a {format.name}; "
        "check the name and the order of the files, or fit it again."
    )


def _write_json(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    """Write a member, uncompressed if it shrinks so well that it would be refused."""
    text = json.dumps(value, indent=1).encode()
    size = len(zlib.compress(text, 1))
    is_plausible = len(text) <= _most_bytes(size) and not _has_too_many_values(text, size)
    archive.compression = zipfile.ZIP_DEFLATED if is_plausible else zipfile.ZIP_STORED
    with archive.open(name, "w", force_zip64=True) as member:
        member.write(text)


def _compression_for(array: NDArray[Any]) -> int:
    # Embeddings hardly shrink, and trying takes ten times as long as writing them.
    sample = array.flat[:8192].tobytes()
    shrinks = len(zlib.compress(sample, 1)) < 0.85 * len(sample)
    return zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED


class _Reader:
    """Reads each member once, or a short manifest could multiply an array."""

    def __init__(self, file: BinaryIO) -> None:
        self._size, self._zip = file.seek(0, os.SEEK_END), zipfile.ZipFile(file)
        self._unread = {each.filename: each for each in self._zip.infolist()}
        unpacked = sum(each.file_size for each in self._unread.values())
        # Linux promises memory that it lacks, and kills the process that then uses it.
        if sys.platform == "linux" and unpacked > _physical_memory():
            raise MemoryError

    def check_unedited(self, needs_checksums: bool) -> bool:
        """Check that each CRC is the one written, and return whether the file records them."""
        if not (needs_checksums or _CHECKSUMS in self._unread):
            return False
        checksums = self.json(_CHECKSUMS)
        if any(checksums[name] != self.checksum(name) for name in {*checksums, _MANIFEST}):
            raise ValueError("a member was edited")
        self._unread = {name: each for name, each in self._unread.items() if name in checksums}
        return True

    def checksum(self, name: str) -> int:
        return self._zip.getinfo(name).CRC

    def check_bytes_if_few(self) -> None:
        if sum(each.file_size for each in self._unread.values()) <= _QUICKLY_READ:
            for entry in self._unread.values():
                with self._open(entry) as member:
                    member.read(entry.file_size)

    def array(self, place: str) -> NDArray[Any]:
        with self._open(entry := self._unread.pop(f"{place}.npy")) as member:
            # NumPy would read a header of any length, and allocate any shape that it declares.
            if npy.read_magic(member) != (1, 0):
                raise ValueError("a header that may be of any length")
            shape, _, dtype = npy.read_array_header_1_0(member)
            n_bytes, n_rows = math.prod(shape) * dtype.itemsize, math.prod(filter(None, shape))
            if member.tell() + n_bytes != entry.file_size or (n_rows > 2**31 and not n_bytes):
                raise ValueError("a header that disagrees with its member")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def json(self, name: str) -> Any:
        entry = self._unread.pop(name)
        if entry.file_size > _most_bytes(self._size):
            raise ValueError("too long a text")
        with self._open(entry) as member:
            text = member.read(entry.file_size)  # Without a size, zipfile unpacks all there is.
        if _has_too_many_values(text, self._size):
            raise ValueError("too many values")
        return json.loads(text)

    def _open(self, entry: zipfile.ZipInfo) -> Any:
        # zipfile bounds what one read unpacks only for these methods. The flag is encryption's.
        is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_plain or entry.flag_bits & 1:
            raise ValueError("a member that is packed in another way")
        return self._zip.open(entry)


def _most_bytes(file_size: int) -> int:
    return 2**24 + 100 * file_size


def _has_too_many_values(text: bytes, file_size: int) -> bool:
    # Two bytes of JSON can become an object of sixty, so the length alone says too little.
    return sum(map(text.count, [b",", b"[", b"{"])) > 2**19 + 4 * file_size


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
