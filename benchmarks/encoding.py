"""Time the text encoder beside sentence-transformers, each in a fresh process, with no cache."""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
N_SINGLE, N_WORDS = 30, 120  # An abstract of so many words is one piece, which both sides read.

Encode = Callable[[list[str]], np.ndarray]


def ours(name: str) -> Encode:
    from marginlearn.data import Pretrained, encoding_on

    encoder = Pretrained.find("text", name, prompt="")

    def encode(texts: list[str]) -> np.ndarray:
        with encoding_on("cpu"):
            return encoder.transform(texts)

    return encode


def peer(name: str) -> Encode:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu", local_files_only=True)
    return lambda texts: model.encode(texts, prompt="", batch_size=64, normalize_embeddings=True)


def sample(path: Path, count: int) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        texts = [" ".join(row["text"].split()[:N_WORDS]) for row in csv.DictReader(file)]
    distinct = [text for text in dict.fromkeys(texts) if text]
    return distinct[:: max(1, len(distinct) // count)][:count]


def measure(asked: argparse.Namespace) -> None:
    """Run one side, save its vectors, and print its figures."""
    clock = time.process_time if asked.cpu_time else time.perf_counter
    questions = sample(asked.data / "banking77/test.csv", asked.texts)
    abstracts = sample(asked.data / "cranfield/documents.csv", max(1, asked.texts // 10))

    def timed(texts: list[str]) -> tuple[np.ndarray, float]:
        start = clock()
        return encode(texts), clock() - start

    start = clock()
    encode = {"ours": ours, "peer": peer}[asked.side](asked.encoder)
    encode(["Where is my card?"])
    figures = {"import, load and encode one text, s": clock() - start}
    singles = [timed([text])[1] for text in questions[:N_SINGLE]]
    figures["one warm text, ms"] = 1000 * np.median(singles)
    vectors = []
    for name, texts in [("questions", questions), ("abstracts", abstracts)]:
        found, seconds = timed(texts)
        figures[f"{name} a second"] = len(texts) / seconds
        vectors.append(found)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures["peak memory, MB"] = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    np.save(asked.output, np.vstack(vectors))
    print(json.dumps(figures))


def compare(asked: argparse.Namespace) -> None:
    from harness import thread_limits

    variables = os.environ | thread_limits(asked.threads) | {"MARGINLEARN_CACHE_MB": "0"}
    figures, vectors = [], []
    with tempfile.TemporaryDirectory() as folder:
        for side in ["ours", "ours", "peer"]:  # The first run downloads the model.
            output = Path(folder, "vectors.npy")
            command = [sys.executable, *sys.argv, "--side", side, "--output", output]
            command += [] if figures else ["--texts", "1"]
            figures.append(json.loads(subprocess.check_output(command, env=variables)))
            vectors.append(np.load(output).astype(float))
    print("| Measure | Ours | sentence-transformers |\n|---|---|---|")
    for name in figures[0]:
        cells = (f"{each[name]:,.{1 if each[name] < 100 else 0}f}" for each in figures[1:])
        print("|", " | ".join([name, *cells]), "|")
    print(f"\nThe least cosine is {(vectors[1] * vectors[2]).sum(axis=1).min():.6f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has banking77/ and cranfield/")
    parser.add_argument("--encoder", default=DEFAULT)
    parser.add_argument(
        "--texts", type=int, default=3000, help="questions; a tenth as many abstracts"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, on one thread")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--output", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    (measure if asked.side else compare)(asked)


if __name__ == "__main__":
    main()
