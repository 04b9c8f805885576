"""The scripts in examples/ run, for two steps on made-up images in the layout of the real ones."""

import io
import runpy
import sys
import tarfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot as plt
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"images"})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)

    def pack(name, images, texts=()):
        (folder / name).parent.mkdir(exist_ok=True)
        files = {path: text.encode() for path, text in texts}
        for path in images:
            (file := io.BytesIO()).name = path
            Image.fromarray(random.integers(256, size=(9, 9), dtype=np.uint8)).save(file)
            files[path] = file.getvalue()
        with tarfile.open(folder / name, "w:gz") as archive:
            for path, content in files.items():
                (member := tarfile.TarInfo(path)).size = len(content)
                archive.addfile(member, io.BytesIO(content))

    pack("orl/orl.tar.gz", [f"s{k}/{j}.pgm" for k, j in product(range(1, 41), range(1, 11))])
    drawings = product(range(2), range(12), range(3))
    pack("omniglot/background_small1.tar.gz", [f"all/{a}/{c}/{k}.png" for a, c, k in drawings])
    lists = [(f"run{run:02}/class_labels.txt", "new.png old.png\n" * 20) for run in range(1, 4)]
    pack("omniglot/one_shot_runs.tar.gz", ["new.png", "old.png"], lists)
    (folder / "mnist").mkdir()
    X, y = random.integers(256, size=(300, 8, 8), dtype=np.uint8), np.arange(300) % 10
    np.savez(folder / "mnist" / "mnist.npz", x_train=X, y_train=y, x_test=X, y_test=y)
    return folder


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.slow
def test_an_example_prints_its_figures_and_draws_its_picture(name, data, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, f"--data={data}", f"--out={data}", "--steps=2"])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    plt.close("all")
    assert capsys.readouterr().out
    assert plt.imread(data / f"{name}.png").std() > 0
