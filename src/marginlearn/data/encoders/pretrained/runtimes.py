"""Choose between ONNX Runtime and torch, without importing torch to find out."""

import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base import errors
from marginlearn._base.arrays import Floats
from marginlearn._base.errors import option, quoted, require_extra
from marginlearn.compute._threads import start_workers
from marginlearn.data.encoders.pretrained.images import ImageNetwork
from marginlearn.data.encoders.pretrained.onnx_texts import OnnxReader
from marginlearn.data.encoders.pretrained.recipe import (
    ONNX_FILE,
    SAFETENSORS,
    has_torch_weights,
    read_recipe,
)
from marginlearn.data.encoders.pretrained.texts import TextNetwork, TorchReader

has_extra = cache(errors.has_extra)

BUILT_IN = {"text": "tfidf", "image": "pixels"}  # encoders that need no extra
_TEXT_LIBRARIES = ["onnxruntime", "tokenizers", "transformers", "sentence-transformers"]
_NVIDIA_DRIVERS = [
    "/dev/nvidiactl",
    "/dev/nvhost-ctrl",  # Jetson
    "/usr/lib/wsl/lib/libcuda.so.1",
    os.path.expandvars("$SystemRoot/System32/nvcuda.dll"),
]


def require_runtime(kind: str) -> None:
    """Raise if nothing is installed that runs an encoder of this kind."""
    if kind == "image" or not has_extra("text"):
        _require("onnx" if kind == "text" else "vision", f"A pretrained {kind} encoder", kind)


def signature(kind: str, device: str) -> list[str | None]:
    """Name the runtime and its libraries, for the cache's key.

    Torch's are named beside ONNX Runtime's, because a model that the latter cannot run falls to it.
    """
    if kind == "image":
        return [_version("transformers"), _version("pillow")]
    runtime = "onnx" if has_extra("onnx") and _is_surely_cpu(device) else "torch"
    return [runtime, *map(_version, _TEXT_LIBRARIES)]


def resolve_device(kind: str, device: str) -> str:
    """Return the full name of the device to encode on, and check that this machine has it."""
    if kind == "text" and _is_surely_cpu(device):
        return "cpu"
    if kind == "text" and not has_extra("text"):
        require_extra("text", f"Encoding on {quoted(device)}", f"pass {option('device', 'cpu')}")
    require_runtime(kind)
    from marginlearn.deep._devices import choose_device

    return str(choose_device(device))


def load_network(kind: str, name: str, folder: Path, version: int, device: str) -> Any:
    """Load a model's files into the runtime that suits it and the device."""
    if kind == "image":
        return _OnTorch(lambda: ImageNetwork(folder, device, version), device)
    if recipe := read_recipe(folder):
        torch_can = has_extra("text") and has_torch_weights(recipe.folder)
        ours, exported = recipe.folder / SAFETENSORS, folder / ONNX_FILE
        is_built = recipe.is_bert and ours.is_file()
        is_alike = is_built and recipe.has_known_tokenizer and has_extra("onnx") and device == "cpu"
        if is_alike or (not torch_can and (is_built or exported.is_file())):
            _require("onnx", f"The encoder {quoted(name)}", kind)
            return TextNetwork(OnnxReader(recipe, ours if is_built else exported), version)
    _require("text", f"The encoder {quoted(name)} runs only on torch, so it", kind)
    return _OnTorch(lambda: TextNetwork(TorchReader(folder, device), version), device)


class _OnTorch:
    """A network that torch runs on our number of threads, in batches that fit the memory."""

    def __init__(self, build: Callable[[], TextNetwork | ImageNetwork], device: str) -> None:
        from transformers.utils.logging import disable_progress_bar

        from marginlearn.deep._devices import Batching, naming_memory

        disable_progress_bar()
        self._device, self._batching = device, Batching(sys.maxsize)
        remedy = f"pass {option('device', 'cpu', typed='cpu')}, or fit with a smaller encoder"
        with self._isolated(), naming_memory(f"loading the encoder on {device}", remedy):
            self._network = build()

    def encode(self, cells: list[Any], how: Any) -> Floats:
        """Encode texts with one prompt, or images with a white level each."""

        def encode_batch(batch: slice) -> Floats:
            own: Any = how[batch] if isinstance(how, list) else how
            return self._network.encode(cells[batch], own)

        with self._isolated():
            return np.concatenate(self._batching.map(encode_batch, len(cells)))

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        from marginlearn.deep._devices import choose_device, isolated_torch

        device = choose_device(self._device)
        with start_workers(None) as workers, isolated_torch(device, workers.n_threads):
            yield


def _is_surely_cpu(device: str) -> bool:
    if device != "auto":
        return str(device).partition(":")[0] == "cpu"
    return not (has_extra("text") and _may_have_gpu())


def _may_have_gpu() -> bool:
    """Tell whether a GPU may be here that this build of torch could use."""
    if platform.system() == "Darwin":
        return platform.machine() == "arm64"
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and _has_gpu_driver()


@cache
def _has_gpu_driver() -> bool:
    if any(map(os.path.exists, _NVIDIA_DRIVERS)):
        return "+cpu" not in (_version("torch") or "")
    return Path("/dev/kfd").exists() and "rocm" in (_version("torch") or "")


@cache
def _version(library: str) -> str | None:
    from importlib import metadata  # A model of a table should not wait for it.

    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _require(extra: str, needed_by: str, kind: str) -> None:
    plain = option("encoder", BUILT_IN[kind], typed=BUILT_IN[kind])
    require_extra(extra, needed_by, f"fit with {plain}")
