"""Model files that a release wrote still give that release's answers.

`checks/record_release.py` writes a release's folder once. It is never edited.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from released import answers

from marginlearn import Model

MODELS = sorted(Path(__file__).parent.glob("*/*.model"))
# These go through the command line in the quick tier too.
QUICK = {"table-auto", "graded-pairs"}


def models(quick=None):
    """Parametrise over the files. If ``quick`` names some, the others are marked slow."""
    return pytest.mark.parametrize(
        "path",
        [
            pytest.param(
                path,
                id=f"{path.parent.name}-{path.stem}",
                marks=[] if quick is None or path.stem in quick else [pytest.mark.slow],
            )
            for path in MODELS
        ],
    )


@pytest.fixture
def copy(path, tmp_path, monkeypatch):
    """A copy of the model, in a current folder that holds the data that it is run on."""
    shutil.copytree(path.with_name("data"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return shutil.copyfile(path, tmp_path / path.name)


def differences(path, session, route, copy):
    record = json.loads(path.with_suffix(".json").read_text("utf-8"))
    steps = record["sessions"][session]
    # A network sums in float32, in an order that depends on the processor.
    tolerances = {"default": 1e-4 if record["is_neural"] else 1e-6}
    # Confidences are rounded to six places, and an edit runs the solvers again.
    is_edited = session in ("add", "remove")
    tolerances["confidence"] = 1e-3 if is_edited else 10 * tolerances["default"]
    return answers.session_differences(steps, route(copy, steps), tolerances)


def test_the_released_files_hold_checksums():
    assert {path.stem for path in MODELS} >= QUICK
    for path in MODELS:
        with zipfile.ZipFile(path) as archive:
            assert "checksums.json" in archive.namelist()


@models()
@pytest.mark.parametrize("session", ["use", "add", "remove"])
def test_python_gives_the_released_answers(path, session, copy):
    assert differences(path, session, answers.in_python, copy) == []


@models(QUICK)
@pytest.mark.parametrize("session", ["use", "add", "remove"])
def test_the_commands_give_the_released_answers(path, session, copy):
    assert differences(path, session, answers.on_command_line, copy) == []


@models()
def test_a_released_model_that_is_saved_again_gives_the_same_answers(path, copy):
    Model.load(path).save(copy)
    assert differences(path, "use", answers.in_python, copy) == []


@models({"table-auto"})
def test_a_report_is_written_on_a_released_model(path, copy):
    assert differences(path, "report", answers.on_command_line, copy) == []


RELEASED = {"n": 3, "id": ["7"], "confidence": [0.5], "distance": [2.0], "same": [True]}


@pytest.mark.parametrize(
    ("change", "n_differences"),
    [
        ({"new_key": 1, "confidence": [0.5005], "distance": [2.0000001]}, 0),
        ({"confidence": [0.502]}, 1),
        ({"distance": [2.0001]}, 1),
        ({"distance": [None]}, 1),
        ({"distance": [2.0, 2.0]}, 1),
        ({"id": [7], "same": [1]}, 2),
        ({answers.REFUSED: "Some error."}, 1),
    ],
)
def test_only_more_keys_and_rounding_pass_as_the_same_answer(change, n_differences):
    found = answers.differences(RELEASED, RELEASED | change, {"default": 1e-6, "confidence": 1e-3})
    assert len(found) == n_differences
