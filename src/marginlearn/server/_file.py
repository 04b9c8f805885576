"""The file that is served: load it again when it is replaced, and save edits to it."""

import asyncio
import copy
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from PIL import Image

from marginlearn._base.errors import InputError
from marginlearn.linking import Linker
from marginlearn.model import Model
from marginlearn.server._items import Reader
from marginlearn.server._replies import log
from marginlearn.server._warnings import recorded
from marginlearn.storage._locking import Origin, locked


class Loaded:
    """One version of the file. It never changes, so a request is answered by just one."""

    def __init__(self, served: Model | Linker) -> None:
        self._served, self.info = served, served.info()
        self.is_linker = isinstance(served, Linker)
        if self.is_linker:
            features = {each["left"]: "field" for each in self.info["fields"] if each["left"]}
        else:
            features = self.info["features"]
        self.reader = Reader(features, self.info["id"])

    @property
    def model(self) -> Model:
        assert isinstance(self._served, Model)
        return self._served

    @property
    def linker(self) -> Linker:
        assert isinstance(self._served, Linker)
        return self._served


class ServedFile:
    """Loads and edits take turns on a thread of their own, so that answers go on meanwhile."""

    def __init__(self, path: Path, device: str) -> None:
        self._path, self._device, self._thread = path, device, ThreadPoolExecutor(1, "editing")
        self._seen: Origin | None = Origin.of(path)  # first, so that a change while loading counts
        self.loaded = _load(path, device)
        self.fault: str | None = None  # why the file as it is now is not served

    async def current(self) -> Loaded:
        """Return what the file holds, or else the last version that could be loaded."""
        if self._origin() != self._seen:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._refresh)
        return self.loaded

    async def edit(self, change: Callable[[Model, Loaded], object]) -> tuple[Loaded, list[str]]:
        """Change a copy of the model, save it, and only then serve it. Return the warnings too."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._edit, change)

    def _edit(self, change: Callable[[Model, Loaded], object]) -> tuple[Loaded, list[str]]:
        try:
            with locked(self._path):
                self._refresh()
                if self.fault is not None:
                    raise HTTPException(409, f"Nothing was edited. {self.fault}")
                with recorded() as warnings:
                    change(model := copy.copy(self.loaded.model), self.loaded)
                    edited = Loaded(model)
                    model.save(self._path)
                self.loaded, self._seen = edited, self._origin()
        except OSError as error:
            raise HTTPException(
                503,
                f"Nothing was edited, since {self._path} cannot be written ({error.strerror}); "
                "check the file and its disk, and try again.",
            ) from None
        return edited, warnings

    def _refresh(self) -> None:
        if (origin := self._origin()) == self._seen:
            return
        try:
            if (loaded := _load(self._path, self._device)).is_linker != self.loaded.is_linker:
                raise InputError("A model and a linker have different routes; restart the server.")
            self.loaded, self.fault = loaded, None
        except Exception as error:
            cause = error if isinstance(error, InputError) else f"It cannot be loaded ({error})."
            self.fault = f"{self._path} has changed, but its last version is still served. {cause}"
            log.warning("Warning: %s", self.fault)
        self._seen = origin

    def _origin(self) -> Origin | None:
        with suppress(OSError):
            return Origin.of(self._path)
        return None


def _load(path: Path, device: str) -> Loaded:
    try:
        loaded = Loaded(Model.load(path, device=device))
    except InputError:
        with suppress(InputError):
            return Loaded(Linker.load(path))
        raise
    _warm_up(loaded)
    return loaded


def _warm_up(loaded: Loaded) -> None:
    """Ask about a made-up item, so that no request waits for an encoder, an index or a kernel."""
    features = loaded.reader.features
    if {*features.values()} <= {"vector", "sparse"}:  # `info` does not say how long one is.
        return
    Image.new("RGB", (8, 8)).save(image := io.BytesIO(), "PNG")
    cells: dict[str, Any] = {"number": 0.0, "text": "a text", "image": image.getvalue()}
    item = [{name: cells.get(kind) for name, kind in features.items()}]
    with recorded():
        for items in (item, item * 64):  # A batch takes other kernels than one row.
            loaded.model.search(items)
            if loaded.info["predicts"]:
                loaded.model.predict(items)
