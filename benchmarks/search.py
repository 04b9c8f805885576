"""Measure search beside BM25 and the frozen encoder, and its time beside bm25s and FAISS.

It needs ``pip install bm25s PyStemmer``. Scores are computed here, from what `search` returns.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import bm25s
import faiss
import numpy as np
import pandas as pd
import Stemmer

from marginlearn import Model

K = 10
N_TEXTS, N_QUERIES, N_SINGLE = 100_000, 1000, 50


class Collection(NamedTuple):
    documents: pd.DataFrame  # id, text
    train: pd.DataFrame  # query, id
    test: pd.DataFrame


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def cranfield(data: Path) -> Collection:
    return Collection(*(read(data / f"cranfield/{n}.csv") for n in ["documents", "train", "test"]))


def trecqa(data: Path) -> Collection:
    """All candidate sentences are the documents."""
    parts = [read(data / f"trecqa/{name}.csv") for name in ["train", "dev", "test"]]
    documents = pd.concat(parts)[["text"]].drop_duplicates().assign(id=lambda f: range(len(f)))
    clicks = [each[each["relevant"] == "1"].merge(documents)[["query", "id"]] for each in parts]
    return Collection(documents, pd.concat(clicks[:2]), clicks[2])


def abt_buy(data: Path) -> Collection:
    """One shop's names find the other's descriptions. Even products train, and odd ones test."""
    abt, buy, matches = (
        read(data / f"matching/abt-buy/{name}.csv") for name in ["tableA", "tableB", "matches"]
    )
    names = buy.set_index("id")["name"][matches["rtable_id"]].to_numpy()
    clicks = pd.DataFrame({"query": names, "id": matches["ltable_id"]})
    is_odd = clicks["id"].astype(int) % 2 == 1
    documents = pd.DataFrame({"id": abt["id"], "text": abt["description"]})
    return Collection(documents, clicks[~is_odd], clicks[is_odd])


def intents(data: Path, unclicked: bool = False) -> Collection:
    """Customers' questions find the names of BANKING77's intents, like the titles of an FAQ.

    With ``unclicked``, a quarter of the intents have no clicks, and only they are asked for.
    """
    train, test = (
        read(data / f"banking77/{name}.csv").set_axis(["query", "id"], axis=1)
        for name in ["train_10shot", "test"]
    )
    ids = np.unique(train["id"])
    documents = pd.DataFrame({"id": ids, "text": [each.replace("_", " ") for each in ids]})
    if unclicked:
        train, test = train[~train["id"].isin(ids[::4])], test[test["id"].isin(ids[::4])]
    return Collection(documents, train, test)


COLLECTIONS: dict[str, Callable[[Path], Collection]] = {
    "Cranfield": cranfield,
    "TREC QA": trecqa,
    "Abt-Buy": abt_buy,
    "BANKING77's intents": intents,
    "the same, intents with no clicks": lambda data: intents(data, unclicked=True),
}


def ndcg(found: Any, answers: pd.Series) -> float:
    discounts = 1 / np.log2(2 + np.arange(K))
    scores = [
        np.array([each in wanted for each in ids]) @ discounts / discounts[: len(wanted)].sum()
        for ids, wanted in zip(found, answers, strict=True)
    ]
    return float(np.mean(scores))


class Bm25s:
    def __init__(self, texts: list[str]) -> None:
        self.stemmer, self.index = Stemmer.Stemmer("english"), bm25s.BM25()
        self.index.index(self.tokens(texts), show_progress=False)

    def tokens(self, texts: list[str]) -> Any:
        return bm25s.tokenize(texts, stopwords="en", stemmer=self.stemmer, show_progress=False)

    def search(self, queries: list[str]) -> Any:
        return self.index.retrieve(self.tokens(queries), k=K, show_progress=False).documents


def qualities(collection: Collection) -> list[float]:
    documents, train, test = collection
    answers = test.groupby("query", sort=False)["id"].agg(set)
    queries, ids = answers.index.tolist(), documents["id"].to_numpy()
    models = [Model().fit(documents, id="id", text="text", relevant=r) for r in (None, train)]
    products = models[0].embed(queries) @ models[0].embed(documents).T
    found = [
        ids[Bm25s(documents["text"].tolist()).search(queries)],
        ids[np.argsort(-products)[:, :K]],
        *(model.search(query=queries, k=K)["id"].to_numpy().reshape(-1, K) for model in models),
    ]
    return [ndcg(each, answers) for each in found]


def seconds(work: Callable[[], Any]) -> float:
    """Return the least time of three runs, after one that warms up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def speeds(data: Path, encoder: str) -> Iterator[list[str]]:
    """Time both sides from texts to results. Each text is two sentences of Cranfield or TREC QA."""
    random = np.random.default_rng(0)
    abstracts = cranfield(data).documents["text"].str.split(" . ", regex=False).explode()
    sentences = pd.concat([abstracts, trecqa(data).documents["text"]]).to_numpy(object)
    texts = [" ".join(pair) for pair in random.choice(sentences, (N_TEXTS, 2))]
    queries = [" ".join(each.split()[2:10]) or each for each in random.choice(sentences, N_QUERIES)]
    model, words = Model(encoder=encoder).fit(texts), Bm25s(texts)
    vectors = model.embed(texts).astype(np.float32)
    (index := faiss.IndexFlatIP(vectors.shape[1])).add(vectors)

    def ours(some: list[str]) -> Any:
        return model.search(query=some, k=K)

    def peers(some: list[str]) -> Any:
        return words.search(some), index.search(model.embed(some).astype(np.float32), K)

    for name, calls in {
        f"{N_QUERIES:,} queries at once": [queries],
        f"{N_SINGLE} queries, one at a time": [[each] for each in queries[:N_SINGLE]],
    }.items():
        a, b = (seconds(lambda s=side, c=calls: [*map(s, c)]) for side in (ours, peers))
        yield [name, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--encoder", default="tfidf", help="for the speed; MiniLM takes an hour")
    options = parser.parse_args()
    if options.only != "speed":
        print(
            "| nDCG@10 | bm25s | MiniLM | ours, no clicks | ours, with clicks |",
            "|---" * 5 + "|",
            sep="\n",
        )
        for name, collection in COLLECTIONS.items():
            print(
                "|",
                " | ".join([name, *map("{:.3f}".format, qualities(collection(options.data)))]),
                "|",
                flush=True,
            )
    if options.only != "quality":
        print(
            f"\n| Among {N_TEXTS:,} texts | ours | bm25s and FAISS | times faster |",
            "|---" * 4 + "|",
            sep="\n",
        )
        for row in speeds(options.data, options.encoder):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
