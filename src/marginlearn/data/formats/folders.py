"""List a folder's files as a table. A file's class is its subfolder."""

import os
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from marginlearn._base.errors import InputError, counted, listed
from marginlearn.compute._threads import row_blocks
from marginlearn.data import limits
from marginlearn.data.faults import all_of
from marginlearn.data.formats.table import Table
from marginlearn.data.formats.text import read_text, split_lines

LABEL = "label"
_TEXT_SUFFIXES = ".txt", ".text", ".md"
IMAGE_NAME = r"(?is).*\.(avif|bmp|gif|jfif|jpe?g|png|p[bgnp]m|tiff?|webp|hei[cf])"
_NOT_ITEMS = r"(?i)thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\..*)?"
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def is_image_name(name: str) -> bool:
    return re.fullmatch(IMAGE_NAME, name) is not None


def folder_tables(path: Path, encoding: str | None) -> Iterator[Table]:
    """Yield one image, or a folder's images or else its texts, in chunks."""
    kind, names = _item_names(path) if path.is_dir() else ("image", [path.name])
    labels = [name.rpartition("/")[0] for name in names]
    if len(parts := {label.split("/")[0] for label in labels}) > 1 and (
        {part.lower() for part in parts} <= _SPLIT_NAMES
    ):
        raise InputError(
            f"{path} holds {listed(sorted(parts))}, which look like parts of a data set and not "
            "like classes; name one of them."
        )
    folder, label = path if path.is_dir() else path.parent, LABEL if any(labels) else None
    for rows in row_blocks(len(names), limits.CHUNK_IMAGES):
        cells = names[rows] if kind == "image" else _texts(folder, names[rows], encoding)
        frame = pd.DataFrame({kind: cells} | ({LABEL: labels[rows]} if label else {}), names[rows])
        yield Table(
            frame, str(path), own_label=label, own_item=(kind, kind), folder=folder, is_listing=True
        )


def _texts(folder: Path, names: list[str], encoding: str | None) -> list[str]:
    def read(name: str) -> str:
        with (folder / name).open("rb") as file:
            return "".join(split_lines(read_text(file, folder / name, encoding), folder / name))

    with warnings.catch_warnings(record=True, action="always") as caught:
        texts = all_of(partial(read, name) for name in names)
    if caught:
        others = f" So it is with {len(caught) - 1:,} more." if caught[1:] else ""
        warnings.warn(f"{caught[0].message}{others}", stacklevel=2)
    return texts


def _item_names(folder: Path) -> tuple[str, list[str]]:
    """Find the images under a folder or, if there are fewer of those, the texts."""

    def refuse(error: OSError) -> None:
        raise error

    names, seen = [], set()
    for parent, subfolders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        kept = [name for name in files if name[0] != "." and not re.fullmatch(_NOT_ITEMS, name)]
        names += [Path(parent, name).relative_to(folder).as_posix() for name in kept]
    images = [*filter(is_image_name, names)]
    texts = [name for name in names if Path(name).suffix.lower() in _TEXT_SUFFIXES]
    texts = texts if any(Path(name).suffix for name in names) else names  # as mail is kept
    # A set of images may have a caption or other notes beside each.
    kind, items = ("text", texts) if len(texts) > 3 * len(images) else ("image", images)
    if not items:
        raise InputError(
            f"{folder} is a folder with no images, .txt files or Parquet parts in it; "
            "name a table's file."
        )
    if others := sorted(set(names) - set(items)):
        warnings.warn(
            f"{folder} has {counted(len(others), 'file')} with no {kind}'s suffix, which are "
            f"passed over: {listed(others, 3)}.",
            stacklevel=2,
        )
    return kind, sorted(items, key=natural_sort_key)


def natural_sort_key(name: str) -> tuple[str, str]:
    """Order names by the value of their numbers, so that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
