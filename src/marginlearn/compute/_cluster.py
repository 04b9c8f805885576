"""A Dask cluster, used so that any of its workers may die.

joblib's own Dask backend will not do. It scatters arrays to workers, so they are lost with them,
and it waits for ever on a job that the scheduler has given up.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import marginlearn
from marginlearn._base.errors import InputError, option, quoted, require_extra
from marginlearn.compute._progress import Advance

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    client: Any
    threads: int  # of one job

    def hold(self, data: Any) -> Any:
        """Send data as the result of a task, which the scheduler can run again elsewhere."""
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.client.submit(partial(_itself, data), pure=False)

    def map(
        self,
        function: Callable[..., Any],
        jobs: Sequence[Any],
        *shared: Any,
        advance: Advance | None = None,
    ) -> list[Any]:
        from distributed import KilledWorker

        try:
            futures = [self.client.submit(function, job, *shared, pure=False) for job in jobs]
            for future in futures if advance else []:
                future.add_done_callback(lambda done: advance and advance(""))
            return self.client.gather(futures)
        except KilledWorker as error:
            raise InputError(
                "One job killed every worker that tried it; give the workers more memory."
            ) from error
        except CancelledError as error:
            raise InputError(
                f"The Dask scheduler went away; start it again, or leave out {option('scheduler')}."
            ) from error


@contextmanager
def connect(address: str | None, jobs: int | None) -> Iterator[Cluster | None]:
    """Connect to a scheduler. Jobs are few and large, so by default each takes all cores."""
    if address is None:
        yield None
        return
    require_extra("cluster", option("scheduler"))
    from distributed import Client

    try:
        client = Client(str(address), timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {quoted(address)}; give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from error
    with client:
        _check(client)
        yield Cluster(client, jobs or -1)


def _check(client: Any) -> None:
    try:
        # A task, because an adaptive cluster starts no worker without one.
        client.submit(int, pure=False).result(timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise InputError(
            f"The Dask cluster had no free worker for {_WORKER_SECONDS} seconds; start some."
        ) from error
    found = client.get_versions(packages=["marginlearn"])
    workers = {f"worker {address}": each for address, each in found["workers"].items()}
    for place, each in {"scheduler": found["scheduler"], **workers}.items():
        if (version := each["packages"].get("marginlearn")) != marginlearn.__version__:
            has = f"marginlearn {version}" if version else "no marginlearn"
            raise InputError(
                f"The cluster's {place} has {has}; install {marginlearn.__version__} there."
            )


def _itself(data: Any) -> Any:
    return data
