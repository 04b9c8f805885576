"""A zip of one JSON manifest and ``.npy`` arrays, read without trusting what it declares."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_MANIFEST = "manifest.json"
_CHECKSUMS = "checksums.json"
_MOST_INFLATION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}  # that the methods can give


class OversizeError(ValueError):
    """A member unpacks to more than it declares, or to more than a file of this size can hold."""


def write_archive(file: BinaryIO, manifest: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    # Members opened for writing get a fixed date, so one model always gives the same bytes.
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        _write_json(archive, _MANIFEST, manifest | {"has_checksums": True})
        for name, array in arrays.items():
            archive.compression = _compression_for(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        _write_json(archive, _CHECKSUMS, {each.filename: each.CRC for each in archive.infolist()})


def _write_json(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    """Text that shrinks so well that it would be refused is stored as it is."""
    text = json.dumps(value, indent=1).encode()
    size = len(zlib.compress(text, 1))
    is_plausible = len(text) <= _most_bytes(size) and _count_values(text) <= _most_values(size)
    archive.compression = zipfile.ZIP_DEFLATED if is_plausible else zipfile.ZIP_STORED
    with archive.open(name, "w", force_zip64=True) as member:
        member.write(text)


def _compression_for(array: NDArray[Any]) -> int:
    """Embeddings hardly shrink, and trying takes ten times as long as writing them."""
    sample = array.flat[:8192].tobytes()
    shrinks = len(zlib.compress(sample, 1)) < 0.85 * len(sample)
    return zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED


class Archive:
    """Damage raises whichever error shows it first. The caller closes the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        self._unread = {each.filename: each for each in self._zip.infolist()}
        members = self._unread.values()
        if sum(each.compress_size for each in members) > self._size or any(
            each.file_size > each.compress_size * _MOST_INFLATION[each.compress_type]
            for each in members
        ):
            raise OversizeError("members overlap, or declare what they cannot hold")
        self.unpacked_size = sum(each.file_size for each in members)
        self.manifest = self._read_json(_MANIFEST)

    def check_unedited(self) -> None:
        """zipfile checks each member against its CRC, and this that the CRC is the one written."""
        if _CHECKSUMS in self._unread or "has_checksums" in self.manifest:
            checksums = self._read_json(_CHECKSUMS)
            for name in {*checksums, _MANIFEST}:
                if checksums[name] != self._zip.getinfo(name).CRC:
                    raise ValueError(f"{name} was edited")
            self._unread = {name: each for name, each in self._unread.items() if name in checksums}

    def __getitem__(self, place: str) -> NDArray[Any]:
        """Each array can be had once, or a short manifest could multiply it."""
        entry = self._unread.pop(f"{place}.npy")
        with self._zip.open(entry) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError("a header that may be of any length")
            shape, _, dtype = npy.read_array_header_1_0(member)
            # An array without values takes no room, however many rows it claims.
            n_bytes, n_rows = math.prod(shape) * dtype.itemsize, math.prod(filter(None, shape))
            if member.tell() + n_bytes != entry.file_size or n_rows > self.unpacked_size:
                raise OversizeError("a header that disagrees with its member")
            member.seek(0)
            # It fills the array piece by piece. The last piece makes zipfile check the CRC.
            return npy.read_array(member, allow_pickle=False)

    def _read_json(self, name: str) -> Any:
        entry = self._unread.pop(name)
        if entry.file_size > _most_bytes(self._size):
            raise OversizeError("too long a text")
        with self._zip.open(entry) as member:
            text = member.read(entry.file_size)  # Without a size, zipfile unpacks all there is.
        if _count_values(text) > _most_values(self._size):
            raise OversizeError("too many values")
        return json.loads(text)


def _most_bytes(file_size: int) -> int:
    return 2**24 + 100 * file_size


def _most_values(file_size: int) -> int:
    """Two bytes of JSON can become an object of sixty, so the length alone says too little."""
    return 2**19 + 4 * file_size


def _count_values(text: bytes) -> int:
    """No fewer than there are."""
    return sum(map(text.count, [b",", b"[", b"{"]))
