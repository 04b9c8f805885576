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

_MOST_SECONDS = 30  # for the Hub's first answer
_WEIGHTS = ["model.safetensors", "pytorch_model.bin"]
_INDEXES = [f"{name}.index.json" for name in _WEIGHTS]
_VOCABULARIES = ["vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"]
_SETTINGS = r".*\.(json|txt|model|jinja|codes|tiktoken)"


def locate(kind: str, name: str, commit: str | None = None) -> tuple[str, Path]:
    """Return a model's full name and its complete snapshot, which is named by its commit."""
    from huggingface_hub.errors import HfHubHTTPError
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
    listed = None
    with suppress(Exception):  # Only some downloads, by newer clients, leave a listing.
        from huggingface_hub import get_cached_repo_tree

        tree = get_cached_repo_tree(name, revision=snapshot.name, cache_dir=_cache(kind))
        listed = {each.path for each in tree}

    def is_absent(file: str) -> bool:
        return _absence_mark(snapshot, file).exists() if listed is None else file not in listed

    return all(
        any((snapshot / file).is_file() for file in files) or all(map(is_absent, files))
        for files in _needed(kind, snapshot)
    )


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
    for folder, module in _modules(snapshot):
        if module == "Transformer":
            files = ["config.json", "tokenizer_config.json", "tokenizer.json"]
            yield from ([folder + f] for f in files + ["sentence_bert_config.json"] * has_modules)
            yield [folder + file for file in ["tokenizer.json", *_VOCABULARIES]]
        elif module in ("Pooling", "Dense"):
            yield [folder + "config.json"]
        if module in ("Transformer", "Dense", "StaticEmbedding"):
            yield from _weights(snapshot, folder)


def _modules(snapshot: Path) -> list[tuple[str, str]]:
    """Return the folder, as a prefix, and the class of each sentence-transformers module."""
    if not (path := snapshot / "modules.json").is_file():
        return [("", "Transformer")]
    return [
        (f"{each['path']}/" if each["path"].strip(".") else "", each["type"].rpartition(".")[2])
        for each in json.loads(path.read_bytes())
    ]


def _weights(snapshot: Path, folder: str) -> Iterator[list[str]]:
    yield [folder + file for file in _WEIGHTS + _INDEXES]
    for index in [snapshot / folder / file for file in _INDEXES]:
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
    folders = tuple(folder for folder, _ in _modules(snapshot) if folder)
    wanted = [PurePosixPath(file) for file in files if "/" not in file or file.startswith(folders)]
    safe = {file for file in wanted if re.fullmatch(r"model(-.*)?\.safetensors", file.name)}
    for file in wanted:
        is_pickle = re.fullmatch(r"pytorch_model(-.*)?\.bin(\.index\.json)?", file.name)
        if is_pickle and any(each.parent == file.parent for each in safe):
            continue
        if is_pickle or file in safe or re.fullmatch(_SETTINGS, file.name):
            fetch(str(file))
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
