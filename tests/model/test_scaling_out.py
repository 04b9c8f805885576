"""Choosing in other processes: joblib's, and those of a real Dask cluster on this machine."""

import os
import signal
import socket
import subprocess
import sys
import threading

import joblib
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin

import marginlearn
from marginlearn import Linker, Model
from marginlearn._base.errors import InputError
from marginlearn.compute import _cluster
from marginlearn.model.selection import cross_validation

from samples import customers, fruit

pytestmark = pytest.mark.slow


def fitted(**settings):
    model = Model().fit(fruit(90), "kind", **settings)
    return model.info(), model.predict(fruit(seed=1)).to_dict()


@pytest.fixture(scope="module")
def at_home():
    return fitted()


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class KillTheHolder(SchedulerPlugin):
    """After a few jobs, kills the worker that first had the data, while more jobs wait."""

    def __init__(self, processes):
        self.processes, self.holder, self.n_done, self.killed = processes, None, 0, False

    def transition(self, key, start, finish, *arguments, worker=None, **details):
        if (start, finish) != ("processing", "memory"):
            return
        if "itself" in str(key):
            self.holder = self.holder or worker
        elif str(key).startswith("_do"):
            self.n_done += 1
            if self.n_done == 3:
                os.kill(self.processes[self.holder], signal.SIGKILL)
                self.killed = True


def test_a_cluster_gives_the_same_model_though_a_worker_is_killed_midway(client, at_home):
    before = client.run(os.getpid)
    client.cluster.scheduler.add_plugin(killer := KillTheHolder(before))
    assert fitted(scheduler=client.scheduler.address) == at_home
    assert killer.killed
    assert killer.n_done >= 5 * len(at_home[0]["validation"])
    assert killer.holder not in client.run(os.getpid)


def test_a_cluster_gives_the_same_entities(client):
    table = customers(3000, 1200)[0]
    before = len(client.cluster.scheduler.transition_log)
    there = Linker().fit(table, scheduler=client.scheduler.address).link()
    keys = {
        str(each[0]).split("-")[0] for each in [*client.cluster.scheduler.transition_log][before:]
    }
    assert {"_nearest", "compare"} <= keys
    assert there.equals(Linker().fit(table).link())


def test_a_workers_error_reads_as_it_does_at_home(client, run):
    fruit().to_csv("fruit.csv", index=False)
    command = ["fit", "fruit.csv", "--label", "kind", "-o", "m", "--set", "n_neighbors=0"]
    there, here = run(*command, "--scheduler", client.scheduler.address), run(*command)
    assert (there.status, there.err) == (2, here.err)


def test_a_cluster_with_another_release_is_refused(client, monkeypatch):
    monkeypatch.setattr(marginlearn, "__version__", "99")
    with pytest.raises(InputError, match=r"cluster.s .* has marginlearn \S+; install 99 there"):
        fitted(scheduler=client.scheduler.address)


def test_an_address_where_nothing_listens_is_named(monkeypatch):
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers at 'tcp://127"):
            fitted(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_without_dask_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install \".\[cluster\]\""):
        fitted(scheduler="tcp://127.0.0.1:8786")


def test_jobs_follow_joblibs_configuration(at_home, monkeypatch):
    threads, start_workers = set(), cross_validation.start_workers

    def noting_the_thread(n_jobs):
        threads.add(threading.get_ident())
        return start_workers(n_jobs)

    monkeypatch.setattr(cross_validation, "start_workers", noting_the_thread)
    with joblib.parallel_config("threading", n_jobs=2):
        assert fitted() == at_home
    assert len(threads - {threading.get_ident()}) >= 2


def test_a_job_that_kills_every_worker_is_given_up_with_a_remedy(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with (
        _cluster.connect(client.scheduler.address, 1) as cluster,
        pytest.raises(InputError, match="killed every worker that tried it; give the workers more"),
    ):
        cluster.map(os._exit, [1])


def test_a_scheduler_that_is_killed_midway_is_named(tmp_path):
    where = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--no-dashboard", *where]
    with subprocess.Popen([*command, "--scheduler-file", tmp_path / "address"]) as scheduler:
        try:
            with Client(scheduler_file=tmp_path / "address", set_as_default=False) as client:
                client._timeout = 0.2  # for which it tries to connect again
                threading.Timer(0.3, scheduler.kill).start()
                with pytest.raises(InputError, match="The Dask scheduler went away"):
                    _cluster.Cluster(client, 1).map(abs, [1])
        finally:
            scheduler.kill()
