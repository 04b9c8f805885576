"""The main job and each extra's own, on generated data, through the installed command."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd

import marginlearn
from marginlearn.data.encoders.encoder import DEFAULTS
from marginlearn.data.encoders.pretrained import hub

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from samples import customers, draw_shapes, fruit, tickets

FIT = "fit fruit.csv --label kind -o m --seed 0"
COMPILING = "Compiling once, for this machine.\n"


class CommandError(Exception):
    """A command failed, or said something unexpected on standard error."""


def run(line: str, says: str = "") -> None:
    done = subprocess.run(["marginlearn", *line.split()], capture_output=True, text=True)
    if done.returncode or done.stderr.removeprefix(COMPILING) != says:
        raise CommandError(f"marginlearn {line}: status {done.returncode}: {done.stderr.removeprefix(COMPILING)}")


def check_predictions(data: str, labels: list[str]) -> None:
    run(f"predict m {data} -o predictions.csv")
    accuracy = np.mean(pd.read_csv("predictions.csv")["prediction"] == labels)
    assert accuracy > 0.8, accuracy


def check_new_fruit() -> None:
    (new := fruit(seed=1)).to_csv("new.csv", index=False)
    check_predictions("new.csv", new["kind"])


def core() -> None:
    run(FIT)
    check_new_fruit()
    run("report m new.csv -o page.html")
    assert "pêche" in Path("page.html").read_text("utf-8")
    table, person = customers()
    table.to_csv("people.csv", index=False)
    run("link people.csv -o entities.csv --report links.html")
    assert pd.read_csv("entities.csv")["entity"].tolist() == person.tolist()


def ann() -> None:
    run(f"{FIT} --method none")
    run("search m fruit.csv -k 1 --approximate -o found.csv", "Recall on a sample: 100.0%.\n")
    assert pd.read_csv("found.csv")["distance"].max() == 0
    X = np.random.default_rng(0).standard_normal((20_000, 8))
    exact, approximate = (
        marginlearn.Index(approximate=each).add(X).search(X[:500] + 0.1, 5)[1]
        for each in (False, True)
    )
    assert 0.9 < np.mean([np.isin(a, b) for a, b in zip(exact, approximate, strict=True)]) < 1


def cluster() -> None:
    if not find_spec("distributed"):
        run(f"{FIT} --scheduler nowhere")
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as local:
        run(f"{FIT} --scheduler {local.scheduler_address}")
    check_new_fruit()


def serve() -> None:
    run(f"{FIT} --method none")
    if not find_spec("fastapi"):
        run("serve m")
    command, row = ["marginlearn", "serve", "m", "--port", "0"], fruit(150)[:1]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            body = f'{{"items": {row.to_json(orient="records")}}}'.encode()
            asked = Request(f"{address}/predict", body, {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(asked) as reply:
                assert json.load(reply)["results"][0]["prediction"] == row["kind"][0]
        finally:
            server.terminate()


def deep() -> None:
    run(f"{FIT} --method triplet --set max_steps=50")
    check_new_fruit()


def vision() -> None:
    run(f"fit {draw_shapes('shapes', 4)} --method none -o m")
    new = draw_shapes("new", 2, seed=1)
    check_predictions(str(new), [path.parent.name for path in sorted(new.glob("*/*"))])


def check_tickets(options: str = "") -> None:
    tickets(90).to_csv("tickets.csv", index=False)
    run(f"fit tickets.csv --label topic --text message -o m {options}")
    (new := tickets(30, seed=1)).to_csv("new.csv", index=False)
    check_predictions("new.csv", new["topic"])


def onnx() -> None:
    check_tickets()
    check_tickets("--encoder Xenova/all-MiniLM-L6-v2")  # which has only an ONNX file
    run(f"{FIT} --method logistic")
    run("export m -o m.onnx")


def text() -> None:
    """Fit with the default encoder, and then with a copy that only sentence-transformers runs."""
    check_tickets()
    shutil.copytree(hub.locate("text", DEFAULTS["text"])[1], "own")
    pooling = '{"word_embedding_dimension": 384, "pooling_mode": "max"}'
    Path("own/1_Pooling/config.json").write_text(pooling)
    check_tickets("--encoder own")


def main() -> None:
    jobs = {job.__name__: job for job in [core, ann, cluster, serve, onnx, deep, vision, text]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--missing", action="store_true", help="expect to be asked for the extra")
    asked = parser.parse_args()
    assert Path(marginlearn.__file__).is_relative_to(sys.prefix), marginlearn.__file__
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fruit(150).to_csv("fruit.csv", index=False)
        try:
            jobs[asked.job]()
        except CommandError as error:
            one_line = rf'.*: status 2: Error: .* pip install "\.\[{asked.job}\]".*\n'
            if not (asked.missing and re.fullmatch(one_line, str(error))):
                raise
        else:
            assert not asked.missing, f"{asked.job} ran before its extra was installed"


if __name__ == "__main__":
    main()
