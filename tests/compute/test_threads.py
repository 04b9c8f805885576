import json
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from marginlearn import LMNN
from marginlearn.compute import _blas, _threads
from marginlearn.compute._threads import start_workers

from samples import blobs


@cache
def used_blas():
    """Return NumPy's and SciPy's BLAS.

    FAISS and torch may bring their own, which no kernel calls.
    """
    listed = subprocess.check_output([sys.executable, "-m", "threadpoolctl", "-i", "scipy.linalg"])
    return {each["filepath"] for each in json.loads(listed) if each["user_api"] == "blas"}


def blas_limits():
    return {each["num_threads"] for each in threadpool_info() if each["filepath"] in used_blas()}


def fitted_map(seed=0):
    return LMNN(n_jobs=2).fit(*blobs(1200, 6, seed=seed)).components_


def test_results_keep_the_order_of_tasks_also_when_nested(workers):
    products = workers.map(lambda a: workers.map(lambda b: a * b, range(20)), range(20))
    assert products == [[a * b for b in range(20)] for a in range(20)]


def test_an_error_in_a_task_reaches_the_caller_and_stops_the_rest(workers):
    started = []

    def task(number):
        started.append(number)
        if number == 3:
            raise KeyError(number)
        threading.Event().wait(0.001)

    with pytest.raises(KeyError):
        workers.map(task, range(10_000))
    assert len(started) < 10_000


def test_blas_is_held_to_one_thread_until_the_last_user_leaves_from_any_thread():
    before, first, second = blas_limits(), start_workers(1), start_workers(1)
    first.__enter__()
    with ThreadPoolExecutor(1) as other:
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(blas_limits).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(blas_limits).result() == blas_limits() == before


def test_a_serial_blas_from_another_package_does_not_lower_the_default():
    script = """
import cvxpy, threadpoolctl
from marginlearn.compute import _blas, _threads
from marginlearn.compute._threads import start_workers
with threadpoolctl.threadpool_limits(2), start_workers(None) as workers:
    print(workers.n_threads)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"2"


def test_the_default_number_of_threads_follows_the_blas_limit():
    with threadpool_limits(1), start_workers(None) as workers:
        assert workers.n_threads == 1


def test_fits_from_several_threads_at_once_equal_fits_in_turn():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fitted_map, range(4)))
    np.testing.assert_array_equal(together, [fitted_map(seed) for seed in range(4)])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_fits_after_its_parent_has():
    expected = fitted_map()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with start_workers(2):
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sender.send(fitted_map()), daemon=True
        )
        child.start()
    assert receiver.poll(60)
    np.testing.assert_array_equal(receiver.recv(), expected)
    child.join()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize(
    ("warm_up", "learner"),
    [
        ("LMNN(tol=0.1)", "LMNN(tol=0, n_passes=100)"),
        ("SVC()", "SVC(C=1e6, gamma=1e-3)"),
        ("SVR()", "SVR(C=1e6, gamma=1e-3)"),
        ("NCA(max_iter=2)", "NCA(tol=0)"),
    ],
)
@pytest.mark.slow
def test_ctrl_c_ends_a_fit_that_would_run_for_hours(warm_up, learner):
    script = f"""
import signal, threading, os
import numpy as np
from marginlearn import LMNN, NCA, SVC, SVR
signal.signal(signal.SIGINT, signal.default_int_handler)
random = np.random.default_rng(0)
X, y = random.standard_normal((60_000, 50)), random.integers(0, 2, 60_000)
{warm_up}.fit(X[:2500], y[:2500])
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
{learner}.set_params(n_jobs=2).fit(X, y)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT
    assert b"KeyboardInterrupt" in done.stderr


@pytest.mark.parametrize(
    ("cause", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (KeyError, SystemError)]
)
def test_ctrl_c_that_numba_has_wrapped_is_still_ctrl_c(cause, seen):
    inner = SystemError("returned a result with an exception set")
    inner.__cause__ = cause()
    with pytest.raises(seen), start_workers(1):
        raise SystemError from inner


def test_a_single_task_runs_on_the_calling_thread(workers):
    assert workers.map(lambda _: threading.get_ident(), [0]) == [threading.get_ident()]


def test_every_helper_is_still_there_after_many_maps_that_ended_without_it():
    with start_workers(3) as workers:
        for _ in range(500):
            assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]
        meeting = threading.Barrier(3, timeout=60)
        assert sorted(workers.map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("caller_fails", [True, False])
def test_no_task_is_still_running_when_an_error_reaches_the_caller(workers, caller_fails):
    caller, meeting, ended = threading.get_ident(), threading.Barrier(2, timeout=60), []

    def task(_):
        meeting.wait()
        if (threading.get_ident() == caller) == caller_fails:
            raise KeyError
        threading.Event().wait(0.02)
        ended.append(True)

    with pytest.raises(KeyError):
        workers.map(task, range(2))
    assert ended


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "2,1"}, 2),
        ({"OMP_NUM_THREADS": "64"}, 8),
        ({"OMP_NUM_THREADS": "many"}, 8),
        ({"OMP_NUM_THREADS": "3", "VECLIB_MAXIMUM_THREADS": "1"}, 1),
    ],
)
def test_where_no_blas_is_seen_the_environment_sets_the_default(variables, expected, monkeypatch):
    """As under Apple's Accelerate."""
    monkeypatch.setattr(_blas, "ThreadpoolController", lambda: ThreadpoolController().select(x=[]))
    monkeypatch.setattr(_threads, "BLAS", _blas._Guard())
    monkeypatch.setattr(_threads, "_cpu_count", lambda: 8)
    monkeypatch.setattr(_threads.os, "environ", variables)
    with start_workers(None) as workers:
        assert workers.n_threads == expected
