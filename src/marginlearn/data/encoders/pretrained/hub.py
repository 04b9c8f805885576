"""Find a model's files: in the local Hugging Face cache if all are there, and else on the Hub.

The libraries are only ever given a complete folder. Given a name they ask the Hub on every load,
and where a file is missing they may build another model without a word.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from marginlearn.data.encoders.pretrained.recipe import (
    INDEXES,
    ONNX_FILE,
    SAFETENSORS,
    TORCH_WEIGHTS,
    has_torch_weights,
    modules,
    read_recipe,
)
from marginlearn.data.encoders.pretrained.runtimes import has_extra

_MOST_SECONDS = 30  # for the Hub's first answer
_VOCABULARIES = ["vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"]
_SETTINGS = r".*\.(json|txt|model|jinja|codes|tiktoken)"


def locate(kind: str, name: str, commit: str | None = None) -> tuple[str, Path]:
    """Return a model's full name and its complete snapshot, which is named by its commit."""
    # The client takes long to import, so a model that is cached does without nearly all of it.
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", name):
        from huggingface_hub.utils import validate_repo_id

        validate_repo_id(name)
    # sentence-transformers looks for a short name among its own models, but for the few such as
    # "roberta-base" that predate the Hub's organisations.
    is_short = kind == "text" and "/" not in name and commit is None
    names = [f"sentence-transformers/{name}", name] if is_short else [name]
    for each in names:
        if snapshot := _cached(kind, each, commit):
            if _is_complete(kind, each, snapshot):
                return each, snapshot
            try:
                return each, _download(kind, each, snapshot.name)
            except Exception as error:
                raise OSError(f"only a part of it is cached, and: {error}") from error
    if is_short:
        from huggingface_hub.errors import HfHubHTTPError

        with suppress(HfHubHTTPError):
            return names[0], _download(kind, names[0], None)
    return name, _download(kind, name, commit)


def _cache(kind: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    own = kind == "text" and os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    return Path(own or HF_HUB_CACHE).expanduser()


def _repository(kind: str, name: str) -> Path:
    return _cache(kind) / "--".join(["models", *name.split("/")])


def _cached(kind: str, name: str, commit: str | None) -> Path | None:
    repository = _repository(kind, name)
    with suppress(OSError):
        commit = commit or (repository / "refs" / "main").read_text().strip()
        if commit and (snapshot := repository / "snapshots" / commit).is_dir():
            return snapshot
    return None


def _is_complete(kind: str, name: str, snapshot: Path) -> bool:
    """Tell whether each needed file is cached, or is known not to be on the Hub."""
    for files in _needed(kind, snapshot):
        if not any((snapshot / file).is_file() for file in files):
            unmarked = {file for file in files if not _absence_mark(snapshot, file).exists()}
            if unmarked and _may_exist(kind, name, snapshot, unmarked):
                return False
    return True


def _may_exist(kind: str, name: str, snapshot: Path, files: set[str]) -> bool:
    with suppress(Exception):  # Only some downloads, by newer clients, leave a listing.
        from huggingface_hub import get_cached_repo_tree

        tree = get_cached_repo_tree(name, revision=snapshot.name, cache_dir=_cache(kind))
        return any(each.path in files for each in tree)
    return True


def _absence_mark(snapshot: Path, file: str) -> Path:
    """Return where the Hugging Face cache notes that a commit has no such file."""
    return snapshot.parents[1] / ".no_exist" / snapshot.name / file


def _needed(kind: str, snapshot: Path) -> Iterator[list[str]]:
    """List the files that shape the vectors. Any one of a group will do."""
    if kind == "image":
        yield from [["config.json"], ["preprocessor_config.json", "processor_config.json"]]
        yield from _weights(snapshot, "")
        return
    yield ["modules.json"]
    if has_modules := (snapshot / "modules.json").is_file():
        yield ["config_sentence_transformers.json"]
    for folder, module in modules(snapshot):
        if module == "Transformer":
            files = ["config.json", "tokenizer_config.json", "tokenizer.json"]
            yield from ([folder + f] for f in files + ["sentence_bert_config.json"] * has_modules)
            yield [folder + file for file in ["tokenizer.json", *_VOCABULARIES]]
        elif module in ("Pooling", "Dense"):
            yield [folder + "config.json"]
    if has_extra("text"):
        for folder, module in modules(snapshot):
            if module in ("Transformer", "Dense", "StaticEmbedding"):
                yield from _weights(snapshot, folder)
    elif (recipe := read_recipe(snapshot)) and recipe.is_bert:
        yield [modules(snapshot)[0][0] + SAFETENSORS]
    if _needs_export(snapshot):
        yield [ONNX_FILE]


def _needs_export(snapshot: Path) -> bool:
    """Tell whether only its own ONNX file could run a text model, given the weights at hand."""
    if (recipe := read_recipe(snapshot)) is None:
        return False
    if has_extra("text"):
        return not has_torch_weights(recipe.folder)
    return not (recipe.is_bert and (recipe.folder / SAFETENSORS).is_file())


def _weights(snapshot: Path, folder: str) -> Iterator[list[str]]:
    yield [folder + file for file in TORCH_WEIGHTS + INDEXES]
    for index in [snapshot / folder / file for file in INDEXES]:
        if index.is_file():
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            yield from ([folder + shard] for shard in shards)
            break


def _download(kind: str, name: str, commit: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download, model_info

    # Unlike a download, this is tried once, so an unreachable Hub costs one timeout.
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _MOST_SECONDS)
    info = model_info(name, revision=commit, timeout=timeout)
    files, repository = [each.rfilename for each in info.siblings], _repository(kind, name)
    snapshot = repository / "snapshots" / info.sha

    def fetch(file: str) -> None:
        hf_hub_download(name, file, revision=info.sha, cache_dir=_cache(kind))

    if "modules.json" in files:
        fetch("modules.json")
    # Repositories also hold the weights for other frameworks, which are large.
    folders = tuple(folder for folder, _ in modules(snapshot) if folder)
    wanted = [PurePosixPath(file) for file in files if "/" not in file or file.startswith(folders)]
    weights = _torch_weights(wanted)
    for file in wanted:
        if re.fullmatch(_SETTINGS, file.name) and not file.name.startswith("pytorch_model"):
            fetch(str(file))
    if kind == "text" and not has_extra("text"):  # The settings tell which could be run.
        usable = {file for group in _needed(kind, snapshot) for file in group}
        weights = [file for file in weights if file in usable]
    for weight in weights:
        fetch(weight)
    if kind == "text" and _needs_export(snapshot):
        # A large graph's weights lie beside it. It comes last, since it stands for them all.
        for part in sorted((each for each in files if each.startswith(ONNX_FILE)), reverse=True):
            fetch(part)
    for absent in {file for group in _needed(kind, snapshot) for file in group} - {*files}:
        mark = _absence_mark(snapshot, absent)
        with suppress(OSError):  # A shared cache may be read-only.
            if mark.resolve().is_relative_to(repository.resolve()):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
    if commit is None:
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "main").write_text(info.sha)
    return snapshot


def _torch_weights(files: list[PurePosixPath]) -> list[str]:
    """Choose each folder's safetensors files, or else its pickles."""
    safe = [file for file in files if re.fullmatch(r"model(-.*)?\.safetensors", file.name)]
    pickles = [
        file
        for file in files
        if re.fullmatch(r"pytorch_model(-.*)?\.bin(\.index\.json)?", file.name)
        and not any(each.parent == file.parent for each in safe)
    ]
    return [*map(str, safe + pickles)]
