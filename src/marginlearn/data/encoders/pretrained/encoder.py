"""The block for a pretrained model: its identity, its cache, and loading it when needed."""

import hashlib
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, MissingExtraError, counted, option, quoted
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import row_blocks
from marginlearn.data.columns.images import Picture
from marginlearn.data.encoders.cache import VectorCache
from marginlearn.data.encoders.pixels import white_levels, white_of
from marginlearn.data.encoders.pretrained import hub, runtimes, texts

_MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"
# Items encoded between writes to the cache. An interruption loses at most one such batch.
_BATCH_SIZE = {"text": 512, "image": 16}
# A model misreads texts if, in so many of them, it does not know so many of the tokens.
_MISREAD_TEXTS, _UNKNOWN_TOKENS = 0.1, 0.4
# Threads that meet a new model at once load it once.
_LOADING = threading.Lock()


@dataclass
class _Session:
    """What the several encodings of one fit share. The disk cache may be off, or unusable."""

    entries: dict[Path, dict[bytes, Floats]] = field(default_factory=dict)
    warnings: set[str] = field(default_factory=set)


_session: ContextVar[_Session | None] = ContextVar("session", default=None)
_device = ContextVar("device", default="auto")


@contextmanager
def encoding_on(device: str, *, remember: bool = False) -> Iterator[None]:
    """Encode on this device.

    With ``remember``, keep the vectors in memory meanwhile, and give each warning once.
    """
    tokens = _device.set(device), _session.set(_Session() if remember else _session.get())
    try:
        yield
    finally:
        _device.reset(tokens[0])
        _session.reset(tokens[1])


@dataclass(frozen=True)
class Pretrained:
    """A pretrained encoder that gives unit vectors. Its fields are stored in the model file.

    Version 1 cuts long texts, reduces images to 8 bits, lets a processor's ``crop_pct`` crop them,
    and takes the first token of any model without a pooled output.
    """

    kind: str
    name: str  # on the Hugging Face Hub, or a folder's absolute path
    revision: str  # a commit, or a digest of the folder's files
    version: int = 2
    prompt: str | None = None  # None leaves it to sentence-transformers
    query_prompt: str | None = None
    whites: dict[str, float] = field(default_factory=dict)

    @classmethod
    def find(
        cls, kind: str, name: str, prompt: str | None = None, query_prompt: str | None = None
    ) -> Self:
        """Resolve a name to a revision and its prompts. A downloaded model needs no network."""
        runtimes.require_runtime(kind)
        with _loading(kind, name):
            if (folder := Path(name).expanduser()).is_dir():
                name, revision = str(folder.resolve()), _digest_of(folder)
                if (folder / "1_Pooling").exists() and not (folder / "modules.json").exists():
                    raise OSError("its modules.json is missing")
            else:
                name, folder = hub.locate(kind, name)
                revision = folder.name
            if kind == "image":
                return cls(kind, name, revision)
            own, own_query = texts.own_prompts(name, folder)
        prompt = own if prompt is None else prompt
        query_prompt = (own_query or prompt) if query_prompt is None else query_prompt
        return cls(kind, name, revision, prompt=prompt, query_prompt=query_prompt)

    def fit(self, cells: list[Any]) -> Self:
        return replace(self, whites=white_levels(cells)) if self.kind == "image" else self

    def transform(self, cells: list[Any]) -> Floats:
        """Return the cells' vectors, and warn of texts that were cut or misread."""
        entries = np.array(self._entries(cells))
        if self.kind == "image":
            return entries
        if most := int(entries[:, texts.CUT_AT].max()):
            _warn_once(
                f"{self.name} reads only the first {most:,} tokens of a text, and some are longer; "
                "split them if their ends matter."
            )
        if _are_misread(entries[:, texts.UNKNOWN_SHARE]):
            plain, other = (option("encoder", n, typed=n) for n in ("tfidf", _MULTILINGUAL))
            _warn_once(
                f"{self.name} does not know the script or symbols of many of these texts, so it "
                f"encodes different ones alike; fit with {plain}, or a multilingual model, as in "
                f"{other}."
            )
        return entries[:, : -texts.N_NOTES]

    def misreads(self, cells: list[Any]) -> bool:
        """Tell whether many of these are texts whose tokens the model does not know."""
        sample = cells[:: 1 + len(cells) // 2000]
        return self.kind == "text" and _are_misread(
            np.array([each[texts.UNKNOWN_SHARE] for each in self._entries(sample)])
        )

    def _entries(self, cells: list[Any]) -> list[Floats]:
        """Return what the network gives for each cell, running it only on those not cached."""
        session, keys = _session.get() or _Session(), [self._key(cell) for cell in cells]
        runtime = runtimes.signature(self.kind, _device.get())
        cache = VectorCache.of(self.kind, self.revision, self.version, self.prompt, runtime)
        distinct = dict(zip(keys, cells, strict=True))
        found = session.entries.setdefault(cache.path, {})
        found |= cache.read([key for key in distinct if key not in found])
        if missing := [key for key in distinct if key not in found]:
            if self.kind == "text":  # Texts of one length need no padding.
                missing.sort(key=lambda key: len(distinct[key]))
            steps = row_blocks(len(missing), _BATCH_SIZE[self.kind])
            with progress("Encoding", total=len(steps)) as advance:
                network = self._network(_device.get())
                for step in steps:
                    batch = [distinct[key] for key in missing[step]]
                    how = self.prompt if self.kind == "text" else [*map(self._white, batch)]
                    fresh = dict(zip(missing[step], network.encode(batch, how), strict=True))
                    cache.write(fresh)
                    found |= fresh
                    advance(f"{step.stop:,} of {counted(len(missing), self.kind)}")
        return [found[key] for key in keys]

    def _key(self, cell: str | Picture) -> bytes:
        if isinstance(cell, Picture):
            return cell.digest + repr(self._white(cell)).encode()
        return hashlib.sha256(cell.encode()).digest()

    def _white(self, picture: Picture) -> float | None:
        depth = picture.high_depth
        return white_of(depth, self.whites) if depth and self.version > 1 else None

    def _network(self, device: str) -> Any:
        device = runtimes.resolve_device(self.kind, device)
        with _LOADING:
            return _load(self.kind, self.name, self.revision, self.version, device)


def _are_misread(unknown_shares: Floats) -> bool:
    return bool(np.mean(unknown_shares >= _UNKNOWN_TOKENS) >= _MISREAD_TEXTS)


def _warn_once(message: str) -> None:
    if message not in (given := (_session.get() or _Session()).warnings):
        given.add(message)
        warnings.warn(message, stacklevel=3)


def _digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def _load(kind: str, name: str, revision: str, version: int, device: str) -> Any:
    runtimes.require_runtime(kind)
    folder = Path(name)
    if folder.is_absolute() and _digest_of(folder) != revision:
        raise InputError(
            f"The encoder in {name} is gone, or has changed since the model was fitted; "
            "put it back, or fit the model again."
        )
    with _loading(kind, name):
        folder = folder if folder.is_absolute() else hub.locate(kind, name, revision)[1]
        return runtimes.load_network(kind, name, folder, version, device)


@contextmanager
def _loading(kind: str, name: str) -> Iterator[None]:
    """Turn the libraries' errors into a one-line `InputError`, and silence their logs."""
    loggers = [logging.getLogger(each) for each in ("huggingface_hub", "transformers")]
    loggers.append(logging.getLogger("sentence_transformers"))
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        yield
    except (MissingExtraError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")[:160]
        if "trust_remote_code" in str(error):
            reason = "it needs code of its own, which marginlearn never runs"
        raise InputError(
            f"The {kind} encoder {quoted(name)} cannot be downloaded or loaded ({reason}); check "
            f"its name and the network, or pass {option('encoder')} with a folder or "
            f"{runtimes.BUILT_IN[kind]}."
        ) from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
