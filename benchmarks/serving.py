"""Measure `marginlearn serve` beside a plain FastAPI route, under the same load in one run.

Each server is a process of its own. The clients share this one, and write to bare sockets, so that
they take little of the machine. Each sends its next request as soon as it has a reply.
"""

import argparse
import asyncio
import itertools
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

N_CLIENTS, N_LARGE, N_ROUNDS = 16, 300, 3
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Job(NamedTuple):
    train: pd.DataFrame
    label: str
    queries: list[Any]


def read_job(name: str, data: Path) -> Job:
    if name == "table":
        train, test = (pd.read_csv(data / f"letter/{each}.csv") for each in ["train", "test"])
        return Job(train, train.columns[0], test.iloc[:, 1:].to_dict("records"))
    train, test = (pd.read_csv(data / f"banking77/{each}.csv") for each in ["train_10shot", "test"])
    texts = test["text"].sample(frac=1, random_state=0).tolist()
    return Job(train, train.columns.drop("text")[0], texts)


def fit_ours(name: str, job: Job, path: Path) -> None:
    from marginlearn import Model

    if name == "table":
        Model("none+knn").fit(job.train, job.label, set={"n_neighbors": 5}).save(path)
    else:
        Model("none+logistic", ENCODER).fit(job.train, job.label, text="text").save(path)


def serve_plainly(name: str, job: Job, port: int) -> None:
    """Run the route that one would write by hand."""
    import uvicorn
    from fastapi import FastAPI
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    prepare: Callable[[Any], Any] = pd.DataFrame
    if name == "table":
        model = make_pipeline(StandardScaler(), KNeighborsClassifier())
        model.fit(job.train.drop(columns=job.label), job.train[job.label])
    else:
        from sentence_transformers import SentenceTransformer

        prepare = SentenceTransformer(ENCODER, device="cpu").encode
        model = LogisticRegression().fit(prepare([*job.train["text"]]), job.train[job.label])
    app = FastAPI()

    @app.post("/predict")
    def predict(body: dict[str, list[Any]]) -> dict[str, Any]:
        chances = model.predict_proba(prepare(body["items"]))
        found = zip(model.classes_[chances.argmax(1)], chances.max(1).tolist(), strict=True)
        return {"results": [{"prediction": str(label), "confidence": p} for label, p in found]}

    uvicorn.run(app, port=port, log_level="error", access_log=False)


class Server(NamedTuple):
    port: int
    process: subprocess.Popen[bytes]

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


@contextmanager
def started(*arguments: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield Server(port, process)
        finally:
            process.kill()


class Client(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def of(cls, server: Server) -> "Client":
        while server.process.poll() is None:
            try:
                return cls(*await asyncio.open_connection("127.0.0.1", server.port))
            except ConnectionRefusedError:
                await asyncio.sleep(0.2)
        raise RuntimeError("The server has ended.")

    async def ask(self, items: list[Any]) -> float:
        """Return the seconds until the whole reply has come."""
        body, start = json.dumps({"items": items}), time.perf_counter()
        head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        headers = await self.reader.readuntil(b"\r\n\r\n")
        reply = await self.reader.readexactly(int(re.findall(rb"length: (\d+)", headers)[0]))
        if not reply.startswith(b'{"results":[{'):
            raise RuntimeError(reply)
        return time.perf_counter() - start


async def load(
    server: Server, queries: Iterator[Any], seconds: float = float("inf")
) -> tuple[float, float]:
    """Return the requests a second and their median wait, until the time or the queries run out."""
    clients = [await Client.of(server) for _ in range(N_CLIENTS)]
    waits, start = [], time.perf_counter()

    async def keep_asking(client: Client) -> None:
        for query in queries:
            waits.append(await client.ask([query]))
            if time.perf_counter() - start > seconds:
                break
        client.writer.close()

    await asyncio.gather(*map(keep_asking, clients))
    return len(waits) / (time.perf_counter() - start), statistics.median(waits)


async def behind_large(server: Server, queries: list[Any]) -> tuple[float, float, float]:
    """Return a small request's wait alone, its longest behind a large one, and the large one's."""
    small, large = await Client.of(server), await Client.of(server)
    alone = statistics.median([await small.ask([query]) for query in queries[:20]])
    pending, waits = asyncio.create_task(large.ask(queries[-N_LARGE:])), []
    await asyncio.sleep(0)
    while not pending.done():
        waits.append(await small.ask([queries[len(waits)]]))
    for client in (small, large):
        client.writer.close()
    return alone, max(waits), pending.result()


async def compare(name: str, job: Job, sides: dict[str, Server], seconds: float) -> None:
    queries = itertools.cycle(job.queries)
    for server in sides.values():
        await load(server, itertools.islice(queries, 4 * N_CLIENTS))
    # In turns, so that a busy moment of the machine falls on both.
    rounds = [
        [await load(server, queries, seconds) for server in sides.values()] for _ in range(N_ROUNDS)
    ]
    figures = [sorted(side)[N_ROUNDS // 2] for side in zip(*rounds, strict=True)]
    cells = [f"{rate:,.0f} ({1000 * wait:.0f} ms)" for rate, wait in figures]
    title = f"{name}: requests a second from {N_CLIENTS} clients (median wait)"
    show(title, *cells, f"{figures[0][0] / figures[1][0]:.1f} times as many")
    found = [await behind_large(server, job.queries) for server in sides.values()]
    titles = ["one item, alone", f"one item behind {N_LARGE}, at worst", f"those {N_LARGE}"]
    for title, waits in zip(titles, zip(*found, strict=True), strict=True):
        show(f"{name}: {title}", *(f"{1000 * each:,.1f} ms" for each in waits), "")


async def watch_memory(name: str, job: Job, server: Server, n_requests: int) -> None:
    # No text comes twice, so that anything kept for each would show.
    numbered = enumerate(itertools.cycle(job.queries))
    queries = (f"{query} {at}" if isinstance(query, str) else query for at, query in numbered)
    sizes = [server.megabytes()]
    for _ in range(4):
        await load(server, itertools.islice(queries, n_requests // 4))
        sizes.append(server.megabytes())
    title = f"{name}: MB before {n_requests:,} more requests, and after each quarter"
    show(title, ", ".join(f"{size:.0f}" for size in sizes), "", "")


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds letter/ and banking77/")
    parser.add_argument("--only", choices=["table", "text"])
    parser.add_argument("--seconds", type=float, default=3, help="of each round of load")
    parser.add_argument("--requests", type=int, default=2000, help="over which memory is watched")
    parser.add_argument("--port", type=int, help="run only the plain route, on this port")
    given = parser.parse_args()
    if given.port:
        return serve_plainly(given.only, read_job(given.only, given.data), given.port)
    show("Measure", "marginlearn serve", "A plain FastAPI route", "Ratio")
    print("|---|---|---|---|")
    for name in [given.only] if given.only else ["table", "text"]:
        job = read_job(name, given.data)
        with (
            tempfile.TemporaryDirectory() as folder,
            started(__file__, "--data", given.data, "--only", name) as plain,
        ):
            fit_ours(name, job, path := Path(folder, "served.model"))
            with started("-m", "marginlearn", "serve", path) as ours:
                asyncio.run(compare(name, job, {"ours": ours, "plain": plain}, given.seconds))
                asyncio.run(watch_memory(name, job, ours, given.requests))
    return None


if __name__ == "__main__":
    main()
