"""Run a function on blocks of records or pairs: through joblib, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from joblib import Parallel, delayed

from marginlearn._base.settings import check_n_jobs
from marginlearn.compute._cluster import Cluster, connect
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers


@dataclass
class Jobs:
    """Where blocks run. Their results depend neither on that nor on the number of threads."""

    n_threads: int = 1
    cluster: Cluster | None = None
    _held: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def map(
        self, title: str, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any
    ) -> list[Any]:
        """Return ``function(block, *shared)`` for each block, and show their progress."""
        with progress(title, total=len(blocks)) as advance:
            if self.cluster is not None and len(blocks) > 1:
                return self.cluster.map(function, blocks, *map(self._hold, shared), advance=advance)
            n_threads = min(self.n_threads, len(blocks)) or 1
            parallel = Parallel(n_threads, prefer="threads", return_as="generator")
            results = []
            for result in parallel(delayed(function)(block, *shared) for block in blocks):
                results.append(result)
                advance("")
            return results

    def _hold(self, data: Any) -> Any:
        """Send data to the cluster once, however many calls share it."""
        assert self.cluster is not None
        if id(data) not in self._held:
            self._held[id(data)] = data, self.cluster.hold(data)
        return self._held[id(data)][1]


@contextmanager
def running(
    title: str, jobs: int | None = None, scheduler: str | None = None, verbose: bool = False
) -> Iterator[Jobs]:
    """Show progress, lend threads, and connect to a cluster if one is named."""
    check_n_jobs(jobs)
    with (
        connect(scheduler, jobs) as cluster,
        progress(title, show=verbose),
        start_workers(jobs) as workers,  # It holds BLAS to one thread, so that sums repeat.
    ):
        yield Jobs(workers.n_threads, cluster)
