"""List a folder's files as a table. A file's class is its subfolder."""

import os
import re
import warnings
from pathlib import Path

import pandas as pd

from marginlearn._base.errors import InputError, counted, listed
from marginlearn.data.formats.table import Table

IMAGE, LABEL = "image", "label"
IMAGE_NAME = r"(?is).*\.(avif|bmp|gif|jfif|jpe?g|png|p[bgnp]m|tiff?|webp|hei[cf])"
_NOT_ITEMS = r"(?i)thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\..*)?"
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def is_image_name(name: str) -> bool:
    return re.fullmatch(IMAGE_NAME, name) is not None


def table_of_images(path: Path) -> Table:
    """List one image, or all under a folder, as a table. An image's class is its subfolder."""
    folder, names = (path, _image_names(path)) if path.is_dir() else (path.parent, [path.name])
    frame = pd.DataFrame({IMAGE: names}, index=names, dtype="str")
    labels = [name.rpartition("/")[0] for name in names]
    if len(parts := {label.split("/")[0] for label in labels}) > 1 and (
        {part.lower() for part in parts} <= _SPLIT_NAMES
    ):
        raise InputError(
            f"{path} holds {listed(sorted(parts))}, which look like parts of a data set and not "
            "like classes; name one of them."
        )
    return Table(
        frame.assign(**{LABEL: labels}) if any(labels) else frame,
        str(path),
        own_label=LABEL if any(labels) else None,
        own_item=(IMAGE, "image"),
        folder=folder,
        is_listing=True,
    )


def _image_names(folder: Path) -> list[str]:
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
    images = sorted(filter(is_image_name, names), key=_natural_sort_key)
    if not images:
        raise InputError(f"{folder} is a folder with no images in it; name a table's file.")
    if others := sorted(set(names) - set(images)):
        warnings.warn(
            f"{folder} has {counted(len(others), 'file')} with no image's suffix, which are "
            f"passed over: {listed(others, 3)}.",
            stacklevel=2,
        )
    return images


def _natural_sort_key(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
