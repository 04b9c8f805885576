"""Read the images that a column names, as upright, opaque RGB."""

import base64
import hashlib
import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps

from marginlearn._base.errors import InputError, quoted
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.data.columns.cells import column_text
from marginlearn.data.formats.folders import IMAGE_NAME
from marginlearn.data.formats.table import Table

MOST_PIXELS = 120_000_000
# Pillow reads more, but some of its other formats run outside programs.
_FORMATS = ["AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
_GREY_SIDE, _COLOUR_SIDE, _THUMBNAIL_SIDE = 32, 8, 72


@dataclass(frozen=True)
class Picture:
    """What is kept of a decoded image: its path, hash, downsampled pixels and thumbnail."""

    path: Path
    digest: bytes
    pixels: NDArray[np.uint8]  # brightness, and then colour on a coarser grid
    thumbnail: str  # JPEG, in base 64


def holds_image_names(column: pd.Series) -> bool:
    return bool(column_text(column.head(100)).str.fullmatch(IMAGE_NAME).mean() > 0.5)


def read_pictures(
    table: Table, name: str, folder: Path | None = None, may_be_blank: bool = False
) -> list[Picture]:
    """Decode the images that a column names, in parallel."""
    cells = column_text(table.frame[name]).tolist()
    if "" in cells:
        raise InputError(
            f"Column {quoted(name)} names no image in {table.place(cells.index(''))}; "
            "fill it in, or delete the row."
        )
    base = folder or table.folder or Path()
    with start_workers(None) as workers, progress("Images", total=len(cells)) as advance:

        def read(position: int) -> Picture:
            advance("")
            place = "" if table.is_listing else f", in {table.place(position)},"
            return _picture(base / _path(table, cells[position]), place)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd EXIF, and of sizes that we check ourselves
            return workers.map(read, range(len(cells)))


def folder_of(table: Table, name: str) -> Path | None:
    """Find the folder that a column's paths are relative to: the table's, or the current one."""
    cells = column_text(table.frame[name]).tolist()
    for folder in (table.folder or Path(), Path()):
        if any(_exists(folder / _path(table, cell)) for cell in cells):
            return folder
    return None


def _path(table: Table, cell: str) -> str:
    return cell if table.is_listing else cell.replace("\\", "/")


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path.is_file raises if the name is too long)


def _picture(path: Path, place: str) -> Picture:
    if not _exists(path):
        raise InputError(f"The image {path}{place} does not exist; check the name and the folder.")
    content = path.read_bytes()
    try:
        image = open_image(io.BytesIO(content), _THUMBNAIL_SIDE)
    except Image.DecompressionBombError:
        raise InputError(
            f"The image {path}{place} has more than {MOST_PIXELS:,} pixels; make it smaller."
        ) from None
    # Decoders report damage as many kinds of error.
    except Exception:
        raise InputError(
            f"The image {path}{place} is damaged or in an unknown format; "
            "save it as JPEG or PNG, or delete it."
        ) from None
    small = image.resize((_GREY_SIDE,) * 2, Image.Resampling.BILINEAR).convert("YCbCr")
    colour = np.asarray(small.reduce(_GREY_SIDE // _COLOUR_SIDE))[..., 1:]
    image.thumbnail((_THUMBNAIL_SIDE,) * 2)
    image.save(jpeg := io.BytesIO(), "JPEG", quality=70, optimize=True)
    return Picture(
        path,
        hashlib.sha256(content).digest(),
        np.append(np.asarray(small)[..., 0], colour),
        base64.b64encode(jpeg.getvalue()).decode(),
    )


def pixel_vectors(pictures: list[Picture]) -> NDArray[np.float32]:
    """Convert images to vectors of pixels. A colour cell weighs as much as the pixels it covers."""
    vectors = np.array([each.pixels for each in pictures], np.float32)
    vectors /= 255
    vectors[:, _GREY_SIDE**2 :] -= np.float32(128) / 255
    vectors[:, _GREY_SIDE**2 :] *= _GREY_SIDE // _COLOUR_SIDE
    vectors /= _GREY_SIDE
    return vectors


def open_image(file: Any, least_side: int) -> Image.Image:
    """Decode an image as upright RGB, with white for transparency.

    A large JPEG is decoded only as finely as ``least_side`` needs.
    """
    with Image.open(file, formats=_FORMATS) as opened:
        if opened.width * opened.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        opened.draft(None, (2 * least_side,) * 2)
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255, and so turn most 16-bit images white.
        values = np.nan_to_num(np.asarray(image, np.float32))
        full = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / max(full, values.max()))).clip(0).round())
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()  # A thumbnail must not carry a photograph's comments along.
    return image
