"""Read what a text model's settings ask for, as sentence-transformers reads them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TORCH_WEIGHTS = ["model.safetensors", "pytorch_model.bin"]
INDEXES = [f"{name}.index.json" for name in TORCH_WEIGHTS]
SAFETENSORS, ONNX_FILE = TORCH_WEIGHTS[0], "onnx/model.onnx"

_PLAIN_MODULES = [["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]]
_PLAIN_TRANSFORMER = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
_PLAIN_BERT = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "quantization_config": None,
}
_OLD_POOLINGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


@dataclass(frozen=True)
class Recipe:
    """A model that is one transformer, whose first token or mean token is the text's vector."""

    folder: Path  # the transformer's
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    most_tokens: int
    lowers_case: bool
    pooling: str
    default_prompt: str

    @property
    def is_bert(self) -> bool:
        return self.config.get("model_type") == "bert" and all(
            self.config.get(key, plain) == plain for key, plain in _PLAIN_BERT.items()
        )

    @property
    def tokenizer_class(self) -> str:
        usual = "BertTokenizer" if self.config.get("model_type") == "bert" else ""
        named = self.tokenizer.get("tokenizer_class") or self.config.get("tokenizer_class")
        return (named or usual).removesuffix("Fast")

    @property
    def has_known_tokenizer(self) -> bool:
        """Tell whether we split a text just as transformers does, which rebuilds most classes."""
        return self.tokenizer_class in ("BertTokenizer", "PreTrainedTokenizer", "TokenizersBackend")


def read_recipe(model: Path) -> Recipe | None:
    """Return a model's recipe, or None if it asks for anything more."""
    folder, pooling = model, "mean"
    if listed := read_settings(model / "modules.json"):
        if [name for _, name in modules(model)] not in _PLAIN_MODULES or not all(
            each["type"].startswith("sentence_transformers.") for each in listed
        ):
            return None
        folder, pooling = model / listed[0]["path"], _pooling(model / listed[1]["path"])
    config, tokenizer = (read_settings(folder / f"{n}config.json") for n in ("", "tokenizer_"))
    whole = read_settings(model / "config_sentence_transformers.json") if listed else {}
    paths = sorted(folder.glob("sentence_*_config.json")) if listed else []
    own = read_settings(paths[0]) if paths else {}
    most, lowers_case = own.pop("max_seq_length", None), own.pop("do_lower_case", False)
    limits = [most or tokenizer.get("model_max_length"), config.get("max_position_embeddings")]
    is_plain = (
        pooling in _OLD_POOLINGS.values()
        and (folder / "tokenizer.json").is_file()
        and not (folder / "adapter_config.json").exists()
        and all(not value or value == _PLAIN_TRANSFORMER.get(key) for key, value in own.items())
        and whole.get("model_type", "SentenceTransformer") == "SentenceTransformer"
        and not whole.get("truncate_dim")
        and not any(name.endswith("ForCausalLM") for name in config.get("architectures") or [])
        and "auto_map" not in config | tokenizer
        and "left" not in (tokenizer.get("truncation_side"), tokenizer.get("padding_side"))
    )
    if not is_plain or not (known := [int(each) for each in limits if each and each > 0]):
        return None
    prompt = (whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or ""
    return Recipe(folder, config, tokenizer, min(known), lowers_case, pooling, prompt)


def read_settings(path: Path) -> Any:
    """Return what a JSON file holds. One that is not there sets nothing."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def modules(model: Path) -> list[tuple[str, str]]:
    """Return the folder, as a prefix, and the class of each sentence-transformers module."""
    return [
        (f"{each['path']}/" if each["path"].strip(".") else "", each["type"].rpartition(".")[2])
        for each in read_settings(model / "modules.json")
    ] or [("", "Transformer")]


def has_torch_weights(folder: Path) -> bool:
    return any((folder / file).is_file() for file in TORCH_WEIGHTS + INDEXES)


def _pooling(folder: Path) -> str:
    """Name the ways in which a module pools the tokens. The name is empty if it skips some."""
    config = read_settings(folder / "config.json")
    if not config or not config.get("include_prompt", True):
        return ""
    old = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    modes = config.get("pooling_mode") or [_OLD_POOLINGS.get(key, key) for key in old] or "mean"
    return modes if isinstance(modes, str) else "+".join(modes)
