"""Install marginlearn as users do, in clean environments outside the checkout, and run its jobs."""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# In an order in which none brings along a later one.
EXTRAS = ["ann", "cluster", "serve", "onnx", "deep", "vision", "text"]
# The tests of what leans most on other libraries. Their own needs are in TEST_TOOLS.
LOWEST_TESTS = [
    "cli", "compute", "data", "distances", "evaluation", "model/test_file.py", "neighbors",
    "deep/test_deep_metric.py", "deep/test_losses.py", "mahalanobis/test_every_learner.py",
    "report/test_history_plot.py", "report/test_svm_plot.py", "svm/test_every_machine.py",
]  # fmt: skip
TEST_TOOLS = ["cvxpy", "hypothesis", "openpyxl", "pytest"]


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def create(cls, folder: Path, inherit: bool = False) -> Self:
        venv.create(folder, system_site_packages=inherit, with_pip=True)
        return cls(folder)

    def python(self, *arguments: object) -> None:
        programs = self.folder / ("Scripts" if os.name == "nt" else "bin")
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables |= {
            "MARGINLEARN_CACHE": str(self.folder / "cache"),
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        }
        print("+ python", *arguments, flush=True)
        command = [programs / "python", *map(str, arguments)]
        if status := subprocess.call(command, cwd=self.folder, env=variables):
            sys.exit(status)

    def install(self, *requirements: str) -> None:
        self.python("-m", "pip", "install", "--quiet", "--no-compile", *requirements)

    def job(self, *arguments: str) -> None:
        self.python(ROOT / "checks" / "jobs.py", *arguments)


def checked_wheel(folder: Path) -> str:
    """Build the wheel, and return its URL."""
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(build, check=True)
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        (metadata,) = (wheel.read(n).decode() for n in wheel.namelist() if n.endswith("/METADATA"))
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = {
        file.relative_to(ROOT / "src").as_posix()
        for file in (ROOT / "src" / "marginlearn").rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    if packed != sources:
        sys.exit(f"The wheel and src/ differ in {sorted(packed ^ sources)}.")
    if "Requires-Dist: marginlearn" in metadata:
        sys.exit("An extra would have an installer look for marginlearn in an index.")
    return path.as_uri()


def check_each_extra(environment: Environment, url: str, extras: list[str], torch: str) -> None:
    environment.install(f"marginlearn @ {url}")
    environment.job("core")
    for extra in extras:
        if extra == "text":  # Its job starts from what the onnx extra downloads.
            environment.install(f"marginlearn[onnx] @ {url}")
        environment.job(extra, "--missing")
        pins = [torch] if extra in ("deep", "vision", "text") else []
        environment.install(f"marginlearn[{extra}] @ {url}", *pins)
        environment.job(extra)


def lowest_pins(extras: list[str]) -> list[str]:
    declared = PROJECT["dependencies"] + [
        each for extra in extras for each in PROJECT["optional-dependencies"][extra]
    ]
    pins = [each.replace(">=", "==") for each in declared if not each.startswith("marginlearn")]
    if unbounded := [each for each in pins if "==" not in each]:
        sys.exit(f"No lowest version is declared for {unbounded}.")
    return pins


def check_lowest(environment: Environment, url: str, extras: list[str]) -> None:
    # The onnx extra goes first, since it allows an older client of the Hub than transformers does.
    if "onnx" in extras:
        environment.install(f"marginlearn @ {url}", *lowest_pins(["onnx"]))
        environment.job("onnx")
    pins = [each for each in lowest_pins(EXTRAS) if not each.startswith("huggingface-hub")]
    environment.install(f"marginlearn @ {url}", *pins, *TEST_TOOLS)
    for job in ["core", *extras]:
        environment.job(job)
    # Old libraries use what their own newest dependencies have deprecated.
    options = ["-q", "-p", "no:cacheprovider", "-W", "ignore::DeprecationWarning"]
    environment.python("-m", "pytest", *options, *(ROOT / "tests" / each for each in LOWEST_TESTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "mode",
        choices=["contents", "wheel", "git", "lowest"],
        help="only look into the wheel; install it; install the last commit; or install the wheel "
        "with the lowest declared version of every dependency",
    )
    parser.add_argument(
        "--extras", nargs="*", choices=EXTRAS, default=EXTRAS, help="whose jobs to run"
    )
    parser.add_argument("--torch", default="torch", help="for wheel and git: the torch to install")
    parser.add_argument(
        "--inherit",
        action="store_true",
        help="for lowest: see this Python's own packages, such as a CPU build of an old torch",
    )
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="marginlearn-") as name:
        folder = Path(name)
        # The pip that comes with Python 3.11 refuses a git URL that names no host.
        clone = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
        url = clone if asked.mode == "git" else checked_wheel(folder)
        if asked.mode == "lowest":
            check_lowest(Environment.create(folder / "venv", asked.inherit), url, asked.extras)
        elif asked.mode != "contents":
            check_each_extra(Environment.create(folder / "venv"), url, asked.extras, asked.torch)
    print(f"The {asked.mode} check passed.")


if __name__ == "__main__":
    main()
