"""Pretrained encoders of texts and images. torch is imported only if the cache lacks an item."""

import hashlib
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, counted, option, quoted, require_extra
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.data.columns.images import Picture, open_image
from marginlearn.data.encoders.cache import VectorCache

_EXTRA = {"text": "text", "image": "vision"}
_BUILT_IN = {"text": "tfidf", "image": "pixels"}  # encoders that need no extra
# Items encoded between writes to the cache. An interruption loses at most one such batch.
_BATCH_SIZE = {"text": 512, "image": 16}
_LEAST_SIDE = 256

_device: ContextVar[str] = ContextVar("device", default="auto")
_memory: ContextVar[dict[Path, dict[bytes, Floats]] | None] = ContextVar("memory", default=None)


@contextmanager
def encoding_on(device: str) -> Iterator[None]:
    """Encode on this device, and keep the vectors in memory meanwhile.

    A fit encodes its items several times, and the disk cache may be unusable.
    """
    device_token, memory_token = _device.set(device), _memory.set({})
    try:
        yield
    finally:
        _device.reset(device_token)
        _memory.reset(memory_token)


@dataclass(frozen=True)
class Pretrained:
    """A pretrained encoder that gives unit vectors. Its fields are stored in the model file."""

    kind: str
    name: str  # on the Hugging Face Hub, or a folder's absolute path
    revision: str  # a commit, or a digest of the folder's files

    @classmethod
    def find(cls, kind: str, name: str) -> Self:
        """Resolve a name to its current revision. A downloaded model needs no network."""
        _require_extra(kind)
        if (folder := Path(name).expanduser()).is_dir():
            return cls(kind, str(folder.resolve()), _digest_of(folder))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        with _loading(kind, name):
            config = try_to_load_from_cache(name, "config.json")
            config = config if isinstance(config, str) else hf_hub_download(name, "config.json")
        return cls(kind, name, Path(config).parent.name)

    def fit(self, cells: list[Any]) -> Self:
        return self

    def transform(self, cells: list[Any]) -> Floats:
        """Return the cells' vectors, encoding only those that are not cached."""
        keys = [_key(cell) for cell in cells]
        cache, distinct = (
            VectorCache.of(self.kind, self.revision),
            dict(zip(keys, cells, strict=True)),
        )
        found = {} if (memory := _memory.get()) is None else memory.setdefault(cache.path, {})
        found |= cache.read([key for key in distinct if key not in found])
        if missing := [key for key in distinct if key not in found]:
            if self.kind == "text":  # Texts of one length need no padding.
                missing.sort(key=lambda key: len(distinct[key]))
            steps = row_blocks(len(missing), _BATCH_SIZE[self.kind])
            with progress("Encoding", total=len(steps)) as advance, self._encoder() as encode:
                for step in steps:
                    vectors = encode([distinct[key] for key in missing[step]])
                    cache.write(fresh := dict(zip(missing[step], vectors, strict=True)))
                    found |= fresh
                    advance(f"{step.stop:,} of {counted(len(missing), self.kind)}")
        return np.array([found[key] for key in keys])

    @contextmanager
    def _encoder(self) -> Iterator[Callable[[list[Any]], Floats]]:
        _require_extra(self.kind)
        from marginlearn.deep._devices import choose_device, isolated_torch

        device = choose_device(_device.get())
        with start_workers(None) as workers, isolated_torch(device, workers.n_threads):
            yield _load(self, device)


def _key(cell: str | Picture) -> bytes:
    return cell.digest if isinstance(cell, Picture) else hashlib.sha256(cell.encode()).digest()


def _require_extra(kind: str) -> None:
    plain = option("encoder", _BUILT_IN[kind], typed=_BUILT_IN[kind])
    require_extra(_EXTRA[kind], f"A pretrained {kind} encoder", f"fit with {plain}")


def _digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def _load(model: Pretrained, device: Any) -> Callable[[list[Any]], Floats]:
    is_folder = Path(model.name).is_absolute()
    if is_folder and _digest_of(Path(model.name)) != model.revision:
        raise InputError(
            f"The encoder in {model.name} is gone, or has changed since the model was fitted; "
            "put it back, or fit the model again."
        )
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    load = _load_for_texts if model.kind == "text" else _load_for_images
    with _loading(model.kind, model.name):
        return load(model.name, None if is_folder else model.revision, device)


def _load_for_texts(name: str, revision: str | None, device: Any) -> Callable[[list[str]], Floats]:
    from sentence_transformers import SentenceTransformer

    network = SentenceTransformer(name, revision=revision, device=str(device)).float()
    network.encode(["a first text, to show that this model reads any"], show_progress_bar=False)

    def encode(texts: list[str]) -> Floats:
        if (most := network.max_seq_length) and any(len(text.split()) > most for text in texts):
            warnings.warn(
                f"{name} reads only the first {most} tokens of a text, and some are longer; "
                "split them if their ends matter.",
                stacklevel=2,
            )
        return np.asarray(
            network.encode(texts, batch_size=64, normalize_embeddings=True, show_progress_bar=False)
        )

    return encode


def _load_for_images(
    name: str, revision: str | None, device: Any
) -> Callable[[list[Picture]], Floats]:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    # The same preparation whether torchvision is installed or not.
    prepare = AutoImageProcessor.from_pretrained(name, revision=revision, backend="pil")
    if getattr(prepare, "do_center_crop", False):
        # What tells two items apart may lie at the edge, so the image is squeezed and not cropped.
        prepare.do_center_crop, prepare.size = False, prepare.crop_size
    network, loaded = AutoModel.from_pretrained(name, revision=revision, output_loading_info=True)
    network = getattr(network, "vision_model", network).float().to(device).eval()
    # A classifier's checkpoint may lack the pooling layer, which would then be random.
    has_pooler = not any("pooler" in key for key in loaded["missing_keys"])

    def encode(pictures: list[Picture]) -> Floats:
        images = [open_image(each.path, _LEAST_SIDE) for each in pictures]
        with torch.inference_mode():
            outputs = network(prepare(images, return_tensors="pt")["pixel_values"].to(device))
        pooled = outputs.get("pooler_output") if has_pooler else None
        vectors = outputs.last_hidden_state[:, 0] if pooled is None else pooled
        return torch.nn.functional.normalize(vectors.flatten(1)).numpy(force=True)

    return encode


@contextmanager
def _loading(kind: str, name: str) -> Iterator[None]:
    """Turn the libraries' errors into a one-line `InputError`, and silence their logs."""
    loggers = [logging.getLogger(each) for each in ("huggingface_hub", "transformers")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        yield
    except Exception as error:
        reason = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")[:160]
        raise InputError(
            f"The {kind} encoder {quoted(name)} cannot be downloaded or loaded ({reason}); check "
            f"its name and the network, or pass {option('encoder')} with a folder or "
            f"{_BUILT_IN[kind]}."
        ) from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
