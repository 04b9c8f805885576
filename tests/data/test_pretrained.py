"""Pretrained encoders against their libraries, with tiny random models and a mock of the Hub."""

import copy
import hashlib
import json
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import normalize

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.compute._threads import start_workers
from marginlearn.data import Pretrained, encoding_on, read_table
from marginlearn.data.columns.images import read_pictures
from marginlearn.data.encoders.pretrained import runtimes
from marginlearn.data.encoders.pretrained.encoder import _load
from marginlearn.server._file import ServedFile

WORDS = [f"w{number}" for number in range(40)]
TEXTS = ["w1 w2 w3", "w4 w5"]
NAME, COMMIT = "sentence-transformers/tiny", "c0" * 20
MOST_TOKENS = 16


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A text model that pools by its first token, which is not the default."""
    folder = tmp_path_factory.mktemp("tiny")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", "passage", ":", "##x", *WORDS]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "plain")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        max_position_embeddings=MOST_TOKENS,
        intermediate_size=8,
        initializer_range=0.5,
        **sizes,
    )
    torch.manual_seed(0)
    for weights in (network := transformers.BertModel(config)).parameters():
        weights.data += 0.2 * torch.randn_like(weights)  # Biases start at zero.
    network.save_pretrained(folder / "plain")
    SentenceTransformer(str(folder / "plain")).save(str(folder / "whole"), create_model_card=False)
    pooling = {"word_embedding_dimension": 8, "pooling_mode": "cls"}
    (folder / "whole/1_Pooling/config.json").write_text(json.dumps(pooling))
    return folder / "whole"


def library(folder, texts):
    return SentenceTransformer(str(folder)).encode(texts, normalize_embeddings=True)


def with_settings(tiny, folder, file="config_sentence_transformers.json", /, **settings):
    path = shutil.copytree(tiny, folder) / file
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


@pytest.fixture
def lacking_modules(monkeypatch):
    """Pretend from now on that these modules, and only these, are not installed."""

    def pretend(*modules):
        monkeypatch.setattr("marginlearn._base.errors.find_spec", lambda name: name not in modules)
        runtimes.has_extra.cache_clear()
        _load.cache_clear()

    yield pretend
    runtimes.has_extra.cache_clear()
    _load.cache_clear()


@pytest.fixture(params=["onnxruntime", "torch"])
def either_runtime(request, lacking_modules):
    lacking_modules({"onnxruntime": "torch", "torch": "onnxruntime"}[request.param])


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """A Hub on the loopback address with one model, and an empty local cache."""
    files = {
        path.relative_to(tiny).as_posix(): path.read_bytes()
        for path in tiny.rglob("*")
        if path.is_file()
    }
    files |= {"pytorch_model.bin": b"unused", "onnx/model.onnx": b"unused"}
    state, ended = SimpleNamespace(files=files, asked=[], mood="well"), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(path := self.path.partition("?")[0])
            if state.mood == "silent":
                ended.wait()
                return
            body = files.get(path.removeprefix(f"/{NAME}/resolve/{COMMIT}/"))
            if path in (f"/api/models/{NAME}", f"/api/models/{NAME}/revision/{COMMIT}"):
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
            self.send_response(503 if state.mood == "refusing" else 200 if body else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body := body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        constants = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 5,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.delenv("SENTENCE_TRANSFORMERS_HOME", raising=False)
        state.snapshot = tmp_path / "hub/models--sentence-transformers--tiny/snapshots" / COMMIT
        _load.cache_clear()
        yield state
        ended.set()
        server.shutdown()


@pytest.mark.parametrize("lacking", [None, "config_sentence_transformers.json"])
def test_a_short_name_is_downloaded_once_and_then_needs_no_request(hub, tiny, lacking):
    hub.files.pop(lacking, None)
    first = Pretrained.find("text", "tiny")
    assert (first.name, first.revision) == (NAME, COMMIT)
    assert not [path for path in hub.asked if path.endswith((".bin", ".onnx"))]
    hub.asked.clear()
    found = Pretrained.find("text", "tiny").transform(TEXTS)
    assert hub.asked == []
    np.testing.assert_allclose(found, library(tiny, TEXTS), atol=1e-6)


@pytest.mark.parametrize("mood", ["refusing", "silent"])
def test_a_hub_that_fails_is_asked_once(hub, mood, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 0.3)
    hub.mood, start = mood, time.monotonic()
    with pytest.raises(InputError, match=r"cannot be downloaded .* the network"):
        Pretrained.find("text", NAME)
    assert len(hub.asked) == 1
    assert time.monotonic() - start < 10


@pytest.mark.parametrize(
    "file",
    [
        "modules.json",
        "1_Pooling/config.json",
        "sentence_bert_config.json",
        "tokenizer.json",
        "model.safetensors",
    ],
)
def test_a_partly_cached_model_is_refused_or_completed(hub, tiny, file):
    encoder = Pretrained.find("text", NAME)
    (hub.snapshot / file).unlink()
    hub.mood = "refusing"
    with pytest.raises(InputError, match="only a part of it is cached"):
        encoder.transform(TEXTS)
    hub.mood = "well"
    np.testing.assert_allclose(encoder.transform(TEXTS), library(tiny, TEXTS), atol=1e-6)


@pytest.mark.parametrize("file", ["modules.json", "tokenizer.json"])
def test_a_partly_copied_folder_is_refused(tiny, tmp_path, file):
    (shutil.copytree(tiny, tmp_path / "copy") / file).unlink()
    with pytest.raises(InputError, match=file.removesuffix(".json")):
        Pretrained.find("text", str(tmp_path / "copy")).transform(TEXTS)


@pytest.mark.parametrize(
    ("name", "settings", "given", "expected"),
    [
        ("a", {}, [], ("", "")),
        ("a", {}, ["w1 "], ("w1 ", "w1 ")),
        ("a", {"prompts": {"query": "w1 ", "passage": "w2 "}}, [], ("w2 ", "w1 ")),
        ("a", {"prompts": {"query": "w1 ", "passage": "w2 "}}, ["", ""], ("", "")),
        ("a", {"prompts": {"sts": "w3 "}, "default_prompt_name": "sts"}, [], ("w3 ", "w3 ")),
        ("a", {"prompts": {"sts": "w3 "}, "default_prompt_name": "sts"}, [""], ("", "")),
        ("e5-small-v2", {}, [], ("query: ", "query: ")),
        ("e5-small-v2", {}, ["passage: "], ("passage: ", "query: ")),
    ],
)
def test_prompts_are_the_given_or_the_models_own(tiny, tmp_path, name, settings, given, expected):
    encoder = Pretrained.find("text", str(with_settings(tiny, tmp_path / name, **settings)), *given)
    assert (encoder.prompt, encoder.query_prompt) == expected
    prompted = [expected[0] + text for text in TEXTS]
    np.testing.assert_allclose(encoder.transform(TEXTS), library(tiny, prompted), atol=1e-6)


def test_only_search_uses_the_query_prompt(tiny, run):
    pd.DataFrame({"t": WORDS[:8], "y": ["a", "b"] * 4}).to_csv("t.csv", index=False)
    command = ["fit", "t.csv", "--label", "y", "--text", "t", "--method", "none", "-o", "m"]
    prompts = ["--prompt", "passage: ", "--query-prompt", "query: "]
    assert run(*command, *prompts, "--encoder", tiny).status == 0
    query, *stored = library(tiny, ["query: w0", *(f"passage: {word}" for word in WORDS[:8])])
    model = Model.load("m")
    np.testing.assert_allclose(model.embed(WORDS[:8]), stored, atol=1e-6)
    expected = np.sort(np.linalg.norm(stored - query, axis=1))
    np.testing.assert_allclose(model.search(query="w0", k=8)["distance"], expected, atol=1e-5)
    assert model.info()["prompts"] == {"t": {"prompt": "passage: ", "query_prompt": "query: "}}
    assert "--prompt is for a pretrained" in run(*command, *prompts, "--encoder", "tfidf").err


@pytest.mark.usefixtures("either_runtime")
def test_a_long_text_is_the_weighted_mean_of_its_pieces_each_with_the_prompt(tiny):
    # Ten tokens fit beside the prompt. The first cut would part the two tokens of "w9x".
    pieces = [" ".join(WORDS[:9]), " ".join(["w9x", *WORDS[10:18]]), "w18 w19"]
    vectors = library(tiny, [f"query: {text}" for text in [*pieces, "w1"]])
    expected = [vectors[3], normalize([[9, 10, 2] @ vectors[:3]])[0]]
    found = Pretrained.find("text", str(tiny), "query: ").transform(["w1", " ".join(pieces)])
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("version", "n_tokens"), [(1, MOST_TOKENS), (2, 32 * 12)])
@pytest.mark.usefixtures("either_runtime")
def test_a_text_that_is_cut_is_warned_of_in_tokens_even_from_the_cache(tiny, version, n_tokens):
    encoder = replace(Pretrained.find("text", str(tiny)), version=version)
    encoder.transform(["w1x " * (n_tokens // 2 - 1)])
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"only the first {n_tokens} tokens"):
            encoder.transform(["w1x " * (n_tokens // 2 + 1)])


@pytest.mark.usefixtures("either_runtime")
def test_an_older_model_cuts_texts_and_shares_no_cache_with_a_newer(tiny):
    new, texts = Pretrained.find("text", str(tiny)), [" ".join(WORDS)]
    assert abs(new.transform(texts) - library(tiny, texts)).max() > 0.01
    with pytest.warns(UserWarning, match="only the first"):
        found = replace(new, version=1).transform(texts)
    np.testing.assert_allclose(found, library(tiny, texts), atol=1e-6)


@pytest.mark.usefixtures("either_runtime")
def test_an_unknown_script_gives_one_warning_that_names_other_encoders(tiny):
    table = pd.DataFrame({"t": ["บัตร" + "ก" * n for n in range(30)], "y": ["a", "b"] * 15})
    with pytest.warns(UserWarning, match="encoder='tfidf', or a multilingual") as said:
        Model("none", tiny).fit(table, "y", text="t")
    assert len(said) == 1


MIXED = ["W1 w2x", "", "w3 [SEP] é 字", " ".join(WORDS[:7]), "w5"]
POOLING, TOKENIZER = "1_Pooling/config.json", "tokenizer_config.json"


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (POOLING, {"pooling_mode": "mean"}),
        (TOKENIZER, {"do_lower_case": False}),
        (TOKENIZER, {"model_max_length": 6}),
        ("sentence_bert_config.json", {"max_seq_length": 5}),
        ("config.json", {"layer_norm_eps": 0.1}),
        (
            "config_sentence_transformers.json",
            {"prompts": {"a": "w3 "}, "default_prompt_name": "a"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(reads only|does not know)")
def test_without_torch_a_models_settings_are_followed(
    tiny, tmp_path, lacking_modules, file, settings
):
    folder = with_settings(tiny, tmp_path / "model", file, **settings)
    lacking_modules("torch")
    encoder = replace(Pretrained.find("text", str(folder)), version=1, prompt=None)
    np.testing.assert_allclose(encoder.transform(MIXED), library(folder, MIXED), atol=1e-5)


def test_a_model_may_lower_the_case_for_a_tokenizer_that_does_not(tiny, tmp_path):
    folder = with_settings(tiny, tmp_path / "model", TOKENIZER, do_lower_case=False)
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    found = Pretrained.find("text", str(folder)).transform(["W1 W2"])
    np.testing.assert_allclose(found, library(tiny, ["w1 w2"]), atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_short_floats_under_older_names_are_read(tiny, tmp_path, lacking_modules, dtype):
    old, new = (shutil.copytree(tiny, tmp_path / name) for name in ["old", "new"])
    weights = {name: each.to(dtype) for name, each in load_file(tiny / "model.safetensors").items()}
    save_file({name: each.float() for name, each in weights.items()}, new / "model.safetensors")
    names = (
        n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta") for n in weights
    )
    renamed = {f"bert.{name}": each for name, each in zip(names, weights.values(), strict=True)}
    save_file(renamed, old / "model.safetensors")
    lacking_modules("torch")
    found = Pretrained.find("text", str(old)).transform(TEXTS)
    np.testing.assert_allclose(found, library(new, TEXTS), atol=1e-5)


@pytest.mark.parametrize("n_bytes", [0, 100, -1000])
def test_weights_that_are_cut_short_are_one_line(tiny, tmp_path, n_bytes):
    path = shutil.copytree(tiny, tmp_path / "model") / "model.safetensors"
    path.write_bytes(path.read_bytes()[:n_bytes])
    with pytest.raises(InputError, match=r"cannot be .* \(its model.safetensors is cut short"):
        Pretrained.find("text", str(path.parent)).transform(TEXTS)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (POOLING, {"pooling_mode": "max"}),
        (POOLING, {"pooling_mode": "mean", "include_prompt": False}),
        ("config.json", {"hidden_act": "relu"}),
    ],
)
def test_any_other_model_runs_on_torch_or_asks_for_it(
    tiny, tmp_path, lacking_modules, file, settings
):
    folder = with_settings(tiny, tmp_path / "model", file, **settings)
    encoder = Pretrained.find("text", str(folder))
    np.testing.assert_allclose(encoder.transform(TEXTS), library(folder, TEXTS), atol=1e-6)
    lacking_modules("torch")
    with pytest.raises(
        InputError, match=r"^The encoder .* only on torch, so it needs the text extra"
    ):
        encoder.transform(["w7"])


def exported(table):
    """An ONNX file that gives each token its row of the table, plus the length of its text."""
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["mask", "one"], ["lengths"]),
        helper.make_node("Unsqueeze", ["lengths", "one"], ["shifts"]),
        helper.make_node("Add", ["rows", "shifts"], ["states"]),
    ]
    names, declared = ["input_ids", "attention_mask"], helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "lookup",
        [declared(name, TensorProto.INT64, ["n", "m"]) for name in names],
        [declared("states", TensorProto.FLOAT, ["n", "m", table.shape[1]])],
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array([1]), "one")],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


@pytest.mark.parametrize("lacking", ["weights", "torch"])
def test_a_models_own_onnx_file_is_run_where_nothing_else_can_be(hub, lacking_modules, lacking):
    table = np.random.default_rng(0).normal(0, 9, (49, 3)).astype(np.float32)
    hub.files["onnx/model.onnx"] = exported(table)
    del hub.files["modules.json"]  # which leaves the mean of the tokens
    if lacking == "weights":
        del hub.files["model.safetensors"], hub.files["pytorch_model.bin"]
    else:
        hub.files["config.json"] = hub.files["config.json"].replace(b'"gelu"', b'"relu"')
        lacking_modules("torch")
    encoder = Pretrained.find("text", NAME)
    assert not [path for path in hub.asked if path.endswith((".bin", ".safetensors"))]
    hub.asked.clear()
    expected = [table[ids].mean(axis=0) + len(ids) for ids in ([2, 10, 11, 12, 3], [2, 13, 14, 3])]
    np.testing.assert_allclose(encoder.transform(TEXTS), normalize(expected), atol=1e-6)
    assert hub.asked == []


def test_without_torch_only_the_safetensors_file_is_downloaded(hub, tiny, lacking_modules):
    lacking_modules("torch")
    found = Pretrained.find("text", NAME).transform(TEXTS)
    assert not [path for path in hub.asked if path.endswith((".bin", ".onnx"))]
    np.testing.assert_allclose(found, library(tiny, TEXTS), atol=1e-6)


def test_a_gpu_goes_through_torch_and_has_its_own_cache(tiny, lacking_modules, monkeypatch):
    (encoder := Pretrained.find("text", str(tiny))).transform(TEXTS)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(runtimes, "_may_have_gpu", lambda: True)
    monkeypatch.setattr("marginlearn.deep._devices.choose_device", lambda name: "cuda:7")
    asked, network = [], SimpleNamespace(encode=lambda texts, prompt: np.zeros((len(texts), 10)))
    monkeypatch.setattr(runtimes, "_OnTorch", lambda build, device: asked.append(device) or network)
    assert not encoder.transform(TEXTS).any()
    assert asked == ["cuda:7"]
    with encoding_on("cpu"):
        assert encoder.transform(["w7"]).any()
    lacking_modules("torch")
    with encoding_on("cuda"), pytest.raises(InputError, match="on 'cuda' needs the text extra"):
        encoder.transform(["w8"])


def test_on_a_mac_with_apples_gpu_auto_asks_torch(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("marginlearn.deep._devices.choose_device", lambda name: "mps:0")
    for machine, expected in [("arm64", "mps:0"), ("x86_64", "cpu")]:
        monkeypatch.setattr("platform.machine", lambda machine=machine: machine)
        assert runtimes.resolve_device("text", "auto") == expected


def test_an_encoder_halves_its_batch_when_the_memory_runs_out(tiny, lacking_modules, monkeypatch):
    lacking_modules("onnxruntime")
    texts, asked, room = [f"w{k} w{k // 2}" for k in range(40)], [], [12]
    expected, plain = library(tiny, texts), SentenceTransformer.forward

    def forward(network, features, **keywords):
        asked.append(len(features["input_ids"]))
        if asked[-1] > room[0]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return plain(network, features, **keywords)

    monkeypatch.setattr(SentenceTransformer, "forward", forward)
    encoder = Pretrained.find("text", str(tiny))
    np.testing.assert_allclose(encoder.transform(texts), expected, atol=1e-6)
    assert asked == [1, 40, 20, 10, 10, 10, 10]
    room[0] = 0
    with pytest.raises(MemoryError, match="one item; pass device='cpu'"):
        encoder.transform(["w39"])


@pytest.fixture
def devices(tiny, run, monkeypatch):
    """The devices that the encoder is asked for, once there is a model of texts in ``m``."""
    table = pd.DataFrame(
        {"text": [f"w{k % 2} w{k} w{k // 3}" for k in range(40)], "y": [0, 1] * 20}
    )
    table.to_csv("a.csv", index=False)
    Model("none", tiny).fit(table, "y", text="text").save("m")
    pd.DataFrame({"a": TEXTS, "b": TEXTS}).to_csv("pairs.csv", index=False)
    asked = set()
    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "0")
    monkeypatch.setattr(runtimes, "resolve_device", lambda kind, device: asked.add(device) or "cpu")
    return asked


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} m a.csv" for name in ["predict", "search", "cluster", "evaluate", "add"]),
        "search m --query w1",
        "verify m pairs.csv",
        "embed m a.csv -o b.npy",
        "audit m a.csv --for outliers",
        pytest.param("report m a.csv -o b.html", marks=pytest.mark.slow),
    ],
)
def test_every_command_encodes_on_the_device_that_it_is_given(command, devices, run):
    assert run(*command.split(), "--device", "cuda:3").status == 0
    assert devices == {"cuda:3"}


def test_a_model_keeps_to_the_device_of_its_fit_or_load_unless_a_call_names_one(devices, tiny):
    fitted = Model("none", tiny).fit("a.csv", "y", text="text", device="cuda:1")
    for model, device, expected in [
        (fitted, None, "cuda:1"),
        (fitted, "cpu", "cpu"),
        (copy.copy(Model.load("m", device="mps")), None, "mps"),
        (pickle.loads(pickle.dumps(fitted)), None, "auto"),
    ]:
        devices.clear()
        model.predict_proba("a.csv", device=device)
        assert devices == {expected}


def test_the_server_encodes_on_its_device(devices):
    ServedFile(Path("m"), "cuda:3")
    assert devices == {"cuda:3"}


def test_a_vector_depends_on_neither_its_company_nor_the_threads(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "0")
    folder = with_settings(tiny, tmp_path / "model", POOLING, pooling_mode="mean")
    random, encoder = np.random.default_rng(0), Pretrained.find("text", str(folder))
    texts = [" ".join(random.choice(WORDS, n)) for n in random.integers(1, 30, 100)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.vstack([*pool.map(encoder.transform, ([text] for text in texts))])
    with start_workers(1):
        together = encoder.transform(texts)
    with start_workers(3):
        np.testing.assert_array_equal(encoder.transform(texts), together)
    np.testing.assert_allclose(together, alone, atol=1e-5)


@pytest.mark.parametrize("kind", ["text", "image"])
def test_a_models_own_code_is_neither_run_nor_asked_about(kind, tmp_path, monkeypatch, capsys):
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoImageProcessor"], "own.Own")
    for name in ["config.json", "preprocessor_config.json"]:
        (tmp_path / name).write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.setattr("builtins.input", lambda question: print(question) or "y")
    with pytest.raises(InputError, match="needs code of its own"):
        _load(kind, str(tmp_path), Pretrained.find(kind, str(tmp_path)).revision, 2, "cpu")
    assert (capsys.readouterr().out, (tmp_path / "ran").exists()) == ("", False)


VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VIT |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.5}
STAGES = {"num_encoder_blocks": 1, "depths": [1], "hidden_sizes": [8]}
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPING = {"size": {"shortest_edge": 32}, "crop_pct": 0.5}
IMAGE_MODELS = {
    "ResNet": (
        {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]},
        ("ConvNext", CROPPING),
        lambda states: states.mean(dim=(2, 3)),
    ),
    "PoolFormer": (
        STAGES,
        ("PoolFormer", CROPPING | {"crop_size": SQUARE["size"]}),
        lambda states: states.mean(dim=(2, 3)),
    ),
    "Segformer": (STAGES, ("Segformer", SQUARE), lambda states: states.mean(dim=(2, 3))),
    "IJepa": (VIT, ("ViT", SQUARE), lambda states: states.mean(dim=1)),
    "ViTMAE": (VIT, ("ViT", SQUARE), lambda states: states[:, 0]),
}


def image_model(name, folder):
    if name == "Segformer":  # Older versions prepare its images only with torchvision.
        pytest.importorskip("transformers", "5.18")
    settings, (processor, sizes), _ = IMAGE_MODELS[name]
    torch.manual_seed(0)
    config = getattr(transformers, f"{name}Config")(**settings)
    (network := transformers.AutoModel.from_config(config).eval()).save_pretrained(folder)
    (prepare := getattr(transformers, f"{processor}ImageProcessorPil")(**sizes)).save_pretrained(
        folder
    )
    network.config.mask_ratio = 0.0
    return network.requires_grad_(False), prepare, Pretrained.find("image", str(folder))


def pictures_of(image, path):
    image.save(path)
    return read_pictures(read_table(path, {}), "image")


def inputs_of(values, prepare):
    values = (values - prepare.image_mean) / prepare.image_std
    return torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None]


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8))


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_an_image_model_sees_the_whole_image_and_is_pooled_as_it_was_trained(name, tmp_path):
    network, prepare, encoder = image_model(name, tmp_path / "model")
    whole = np.asarray(NOISE.resize((32, 32), prepare.resample)) / 255
    expected = IMAGE_MODELS[name][2](network(inputs_of(whole, prepare)).last_hidden_state)
    found = encoder.transform(pictures_of(NOISE, tmp_path / "a.png"))
    np.testing.assert_allclose(found, normalize(expected), atol=1e-5)


def test_an_older_model_goes_on_cropping(tmp_path):
    network, prepare, encoder = image_model("ResNet", tmp_path / "model")
    expected = network(**prepare(NOISE, return_tensors="pt")).pooler_output.flatten(1)
    found = replace(encoder, version=1).transform(pictures_of(NOISE, tmp_path / "a.png"))
    np.testing.assert_allclose(found, normalize(expected), atol=1e-5)


def test_a_network_gets_every_level_of_a_dim_image_on_the_training_images_scale(tmp_path):
    network, prepare, encoder = image_model("IJepa", tmp_path / "model")
    values = np.random.default_rng(0).integers(0, 300, (32, 32), np.uint16)
    pictures = pictures_of(Image.fromarray(values), tmp_path / "a.png")
    for white in (1023, 4095):
        training = pictures_of(Image.new("I;16", (9, 9), white - 9), tmp_path / "b.png")
        states = network(inputs_of(np.dstack([values / white] * 3), prepare)).last_hidden_state
        found = encoder.fit(training).transform(pictures)
        np.testing.assert_allclose(found, normalize(states.mean(dim=1)), atol=1e-5)


def test_an_image_model_whose_weights_would_be_random_is_refused(tmp_path):
    network, _, _ = image_model("IJepa", folder := tmp_path / "model")
    network.config.num_hidden_layers = 2
    network.config.save_pretrained(folder)
    with pytest.raises(InputError, match="lack the weights"):
        Pretrained.find("image", str(folder)).transform(pictures_of(NOISE, tmp_path / "a.png"))
