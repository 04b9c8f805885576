import importlib
import io
import linecache
import pickle
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core import event

import marginlearn
from marginlearn.compute._dispatcher import _digest_of_sources
from marginlearn.compute._progress import log_next_task, progress, watching

INNER = """
from marginlearn.compute._compiling import compiled

@compiled
def _scaled(x):
    return {factor} * x
"""
OUTER = """
from marginlearn.compute._compiling import compiled
from marginlearn_inner import _scaled

@compiled
def kernel(x):
    return _scaled(x) + 1
"""
NOT_KEPT = "cannot be kept on disk.*set NUMBA_CACHE_DIR"


@pytest.fixture
def next_run(tmp_path, monkeypatch):
    """Import a small kernel afresh, as a new process would."""
    (tmp_path / "marginlearn_inner.py").write_text(INNER.format(factor=2))
    (tmp_path / "marginlearn_outer.py").write_text(OUTER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def forget():
        linecache.clearcache()
        _digest_of_sources.cache_clear()
        for name in ["marginlearn_inner", "marginlearn_outer"]:
            sys.modules.pop(name, None)

    def next_run():
        forget()
        return importlib.import_module("marginlearn_outer").kernel

    yield next_run
    forget()


def answer_and_source(kernel, x=3):
    return kernel(x), "compiled" if kernel.stats.cache_misses else "cached"


def test_a_kernel_is_compiled_once_for_each_type(next_run):
    assert answer_and_source(next_run()) == (7, "compiled")
    assert answer_and_source(next_run(), 0.25) == (1.5, "compiled")
    assert answer_and_source(next_run()) == (7, "cached")
    assert answer_and_source(next_run(), 0.25) == (1.5, "cached")


def test_a_private_kernel_serves_kernels_and_python_alike(next_run):
    assert next_run()(3) == 7
    private = sys.modules["marginlearn_inner"]._scaled
    assert private.signatures == []
    assert private(3) == 6
    assert pickle.loads(pickle.dumps(private)) is private


def test_a_change_in_a_file_that_a_kernel_calls_into_renews_it(next_run, tmp_path):
    assert next_run()(3) == 7
    (tmp_path / "marginlearn_inner.py").write_text(INNER.format(factor=5))
    assert answer_and_source(next_run()) == (16, "compiled")
    assert len(list(tmp_path.rglob("*.kernel"))) == 1


def test_a_damaged_cache_file_is_replaced(next_run, tmp_path):
    next_run()(0.25)
    (path,) = tmp_path.rglob("*.kernel")
    of_another_type = path.read_bytes()
    path.unlink()
    next_run()(3)
    (path,) = tmp_path.rglob("*.kernel")
    whole = path.read_bytes()
    code = whole.index(b"ELF") + 64
    for damaged in [b"", whole[:-99], whole[:code] + bytes(9) + whole[code + 9 :], of_another_type]:
        path.write_bytes(damaged)
        assert answer_and_source(next_run()) == (7, "compiled")
    assert answer_and_source(next_run()) == (7, "cached")


def test_an_unwritable_install_folder_gives_way_to_the_users(next_run, tmp_path, cache_folder):
    (tmp_path / "__pycache__").touch()
    assert [answer_and_source(next_run())[1] for _ in range(2)] == ["compiled", "cached"]
    assert len(list(cache_folder.rglob("*.kernel"))) == 1


def test_a_full_disk_costs_only_time(next_run, tmp_path, cache_folder, full_disk):
    with full_disk(100), pytest.warns(UserWarning, match=NOT_KEPT):
        assert next_run()(3) == 7
    assert [*tmp_path.glob("__pycache__/*"), *cache_folder.glob("kernels/*")] == []
    assert answer_and_source(next_run()) == (7, "compiled")


@pytest.mark.slow
def test_a_user_without_a_home_runs_from_an_unwritable_install_folder(tmp_path):
    """Root can write anywhere, so a file stands in the place of each cache folder."""
    package = tmp_path / "marginlearn"
    shutil.copytree(marginlearn.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    before = sorted(tmp_path.rglob("*"))
    script = """
import pwd
pwd.getpwuid = {}.__getitem__
from marginlearn.distances import minkowski
print(minkowski([[0, 0]], [[3, 4]], p=3) ** 3)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env={}, capture_output=True, text=True
    )
    assert done.stdout == "[[91.]]\n"
    assert re.search(NOT_KEPT, done.stderr)
    assert sorted(tmp_path.rglob("*")) == before


def test_ctrl_c_waits_for_the_compiler_to_let_go_of_its_locks(next_run):
    class Interrupter(event.Listener):
        def on_start(self, started):
            signal.raise_signal(signal.SIGINT)

        def on_end(self, ended):
            pass

    kernel, usual = next_run(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            event.install_listener("numba:compile", Interrupter()),
            pytest.raises(KeyboardInterrupt),
        ):
            kernel(3)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert answer_and_source(next_run()) == (7, "cached")


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal


@pytest.mark.parametrize(
    ("asking", "is_terminal", "is_told"),
    [
        (watching, True, True),
        (watching, False, False),
        (lambda: progress("Fitting", show=True), True, True),
        (lambda: progress("Fitting", show=True), False, False),
        (lambda: progress("Fitting", show=False), True, False),
    ],
)
def test_compiling_on_any_thread_is_told_to_who_watches_a_terminal(
    next_run, monkeypatch, asking, is_terminal, is_told
):
    monkeypatch.setenv("TERM", "xterm")
    for is_first_run in [True, False]:
        monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
        with asking(), ThreadPoolExecutor(1) as pool:
            assert pool.submit(next_run(), 3).result() == 7
        assert ("Compiling" in screen.getvalue()) == (is_told and is_first_run)


def test_a_log_gets_one_line_on_compiling_if_asked(next_run, capsys):
    log_next_task()
    with watching():
        assert (next_run()(3), next_run()(0.25)) == (7, 1.5)
    assert capsys.readouterr().err == "Compiling once, for this machine.\n"
