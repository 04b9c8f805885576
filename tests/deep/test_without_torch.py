import subprocess
import sys
from pathlib import Path

import pytest

from samples import fruit

FORMATS = Path(__file__).parents[1] / "model" / "formats"
# An entry of None in sys.modules would also stop the import, but SciPy looks there.
NO_TORCH = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""


def without_torch(script, *arguments):
    command = [sys.executable, "-c", NO_TORCH + script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_core_runs_and_a_deep_name_gives_the_install_command():
    done = without_torch("""
from marginlearn import *
X, y = [[0], [1], [5], [6]], [0, 0, 1, 1]
print(Model("clusters").fit(X, y).predict(X).prediction.tolist(), Verifier().fit(X, y).threshold_)
from marginlearn.deep import TripletLoss
""")
    assert done.stdout == "[0, 0, 1, 1] 2.5\n"
    assert 'pip install ".[deep]"' in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["fit", "info"])
def test_a_command_that_needs_torch_gives_the_install_command_in_one_line(command, tmp_path):
    fruit().to_csv(table := tmp_path / "fruit.csv", index=False)
    arguments = {
        "fit": [table, "--label", "kind", "--method", "triplet", "-o", tmp_path / "m"],
        "info": [FORMATS / "v1-triplet.model"],
    }
    done = without_torch("from marginlearn.cli import main; main()", command, *arguments[command])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[deep]"' in done.stderr
