"""Read the images that a column names, as upright, opaque RGB or as greys of more than 8 bits."""

import base64
import hashlib
import io
import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from marginlearn._base.errors import InputError, counted, quoted
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.data.columns.cells import column_text
from marginlearn.data.formats.folders import IMAGE_NAME
from marginlearn.data.formats.table import Table

MOST_PIXELS = 120_000_000
GREY_SIDE, COLOUR_SIDE = 32, 8
# Pillow reads more, but some of its other formats run outside programs.
_FORMATS = ["AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_THUMBNAIL_SIDE = 72
_NAMED = 10
# What can be wrong with a file: said of one, said of several, and the remedy.
_Fault = tuple[str, str, str]
_ABSENT = "does not exist", "do not exist", "check the name and the folder"
_FORBIDDEN = "may not be read", "may not be read", "change the permissions"
_TOO_LARGE = (
    f"has more than {MOST_PIXELS:,} pixels",
    f"have more than {MOST_PIXELS:,} pixels",
    "make it smaller",
)
_NEEDS_HEIF = "is in the HEIC format", "are in the HEIC format", "run pip install pillow-heif"
_DAMAGED = (
    "is damaged or in an unknown format",
    "are damaged or in an unknown format",
    "save it as JPEG or PNG, or delete it",
)


@dataclass(frozen=True)
class HighDepth:
    """A grey image of 16 or 32 bits, whose file does not say which value is white."""

    type: str  # "integer" or "float"
    white: float  # of the smallest range that holds this image
    levels: NDArray[np.float32]  # downsampled, in the file's own units


@dataclass(frozen=True)
class Picture:
    """What is kept of a decoded image: its path, hash, downsampled pixels and thumbnail."""

    path: Path
    digest: bytes
    pixels: NDArray[np.uint8]  # brightness, and then colour on a coarser grid
    thumbnail: str  # JPEG, in base 64
    high_depth: HighDepth | None
    content: bytes | None = None  # of an image that was given in memory, and has no file

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)


def holds_image_names(column: pd.Series) -> bool:
    cells = column_text(column.head(100))
    return bool(cells[cells != ""].str.fullmatch(IMAGE_NAME).mean() > 0.5)


def read_pictures(
    table: Table, name: str, folder: Path | None = None, may_be_blank: bool = False
) -> list[Picture | None]:
    """Decode the images that a column names or holds as bytes. A blank cell gives None."""
    contents = [cell if isinstance(cell, bytes) else None for cell in table.frame[name]]
    cells = _names(table.frame[name])
    if "" in cells and not may_be_blank:
        raise InputError(
            f"Column {quoted(name)} names no image in {table.place(cells.index(''))}; "
            "fill it in, or delete the row."
        )
    paths = [_path(table, folder or table.folder or Path(), cell) for cell in cells]
    with start_workers(None) as workers, progress("Images", total=len(cells)) as advance:

        def read(position: int) -> Picture | _Fault | None:
            advance("")
            return _read(paths[position], contents[position]) if cells[position] else None

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd EXIF, and of sizes that we check ourselves
            found = workers.map(read, range(len(cells)))
    faults: dict[_Fault, dict[Path, int]] = {}
    for position, each in enumerate(found):
        if isinstance(each, tuple):
            faults.setdefault(each, {}).setdefault(paths[position], position)
    if faults:
        raise InputError(" ".join(_refusal(table, *each) for each in faults.items()))
    return [each for each in found if not isinstance(each, tuple)]


def folder_of(table: Table, name: str) -> Path | None:
    """Find the folder that a column's paths are relative to: the table's, or the current one."""
    cells = _names(table.frame[name])
    for folder in (table.folder or Path(), Path()):
        if any(_exists(_path(table, folder, cell)) for cell in cells):
            return folder
    return None


def _names(column: pd.Series) -> list[str]:
    """Return each cell's path. Bytes have none, and get a name for messages."""
    if column.dtype == object:
        column = column.map(
            lambda cell: f"of {len(cell):,} bytes" if isinstance(cell, bytes) else cell
        )
    return column_text(column).tolist()


def _path(table: Table, folder: Path, cell: str) -> Path:
    """Find a cell's file. macOS may have stored any part of its name in another Unicode form."""
    path = folder / (cell if table.is_listing else cell.replace("\\", "/"))
    if cell.isascii() or _exists(path):
        return path
    found = Path()
    for part in path.parts:
        forms = found / part, found / normalize("NFC", part), found / normalize("NFD", part)
        found = next(filter(os.path.exists, forms), forms[0])
    return found


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path.is_file raises if the name is too long)


def _refusal(table: Table, fault: _Fault, positions: Mapping[Path, int]) -> str:
    of_one, of_several, remedy = fault
    (path, position), n_more = next(iter(positions.items())), len(positions) - _NAMED
    if len(positions) == 1:
        place = "" if table.is_listing else f", in {table.place(position)},"
        return f"The image {path}{place} {of_one}; {remedy}."
    names = [*map(str, list(positions)[:_NAMED])]
    names[0] += "" if table.is_listing else f" (in {table.place(position)})"
    return (
        f"{counted(len(positions), 'image')} {of_several}: {', '.join(names)}"
        f"{f' and {n_more:,} more' if n_more > 0 else ''}; {remedy.replace(' it', ' them')}."
    )


def _read(path: Path, given: bytes | None) -> Picture | _Fault:
    if given is None and not _exists(path):
        return _ABSENT
    try:
        content = path.read_bytes() if given is None else given
    except PermissionError:
        return _FORBIDDEN
    try:
        image = open_image(io.BytesIO(content), _THUMBNAIL_SIDE)
    except Image.DecompressionBombError:
        return _TOO_LARGE
    except Exception:  # Decoders report damage as many kinds of error.
        is_heif = content[4:12].startswith(_HEIF_BRANDS)
        return _NEEDS_HEIF if is_heif and not find_spec("pillow_heif") else _DAMAGED
    high_depth = None if image.mode == "RGB" else _high_depth(image)
    shown = to_rgb(image, high_depth.white if high_depth else None)
    small = to_rgb(image).resize((GREY_SIDE,) * 2, Image.Resampling.BILINEAR).convert("YCbCr")
    colour = np.asarray(small.reduce(GREY_SIDE // COLOUR_SIDE))[..., 1:]
    shown.thumbnail((_THUMBNAIL_SIDE,) * 2)
    shown.save(jpeg := io.BytesIO(), "JPEG", quality=70, optimize=True)
    return Picture(
        path,
        hashlib.sha256(content).digest(),
        np.append(np.asarray(small)[..., 0], colour),
        base64.b64encode(jpeg.getvalue()).decode(),
        high_depth,
        given,
    )


def open_image(file: BinaryIO, least_side: int) -> Image.Image:
    """Decode an image upright, as RGB with white for transparency, or as high-depth grey.

    A large JPEG is decoded only as finely as ``least_side`` needs.
    """
    try:
        opened = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        # Registering its opener would change Pillow for the whole process.
        from pillow_heif import HeifImageFile

        file.seek(0)
        opened = HeifImageFile(file)
    with opened:
        if opened.width * opened.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        opened.draft(None, (2 * least_side,) * 2)
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        return image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()  # A thumbnail must not carry a photograph's comments along.
    return image


def to_rgb(image: Image.Image, white: float | None = None) -> Image.Image:
    """Reduce a high-depth image to 8 bits. By default, white is the largest value of its type."""
    if image.mode == "RGB":
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    full = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
    scale = 255 / (white or max(full, values.max()))
    with np.errstate(over="ignore"):
        return Image.fromarray((values * scale).clip(0, 255).round()).convert("RGB")


def grey_levels(image: Image.Image) -> Image.Image:
    """Convert a high-depth image to floats in its own units, with 0 for what is not finite."""
    return Image.fromarray(np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0))


def _high_depth(image: Image.Image) -> HighDepth:
    levels = grey_levels(image)
    sizes = np.abs(np.asarray(levels))
    # Not the maximum, which one hot pixel decides.
    peak = float(np.quantile(sizes, 0.999, method="lower") or sizes.max())
    if image.mode != "F":
        white = 2.0 ** max(8, int(peak).bit_length()) - 1
    else:  # Filtering leaves floats a little above their nominal range.
        white = 2.0 ** math.ceil(math.log2(max(peak, 1e-30) / 1.25))
        white -= white >= 256
    small = np.asarray(levels.resize((GREY_SIDE,) * 2, Image.Resampling.BILINEAR))
    return HighDepth("float" if image.mode == "F" else "integer", white, small.ravel())
