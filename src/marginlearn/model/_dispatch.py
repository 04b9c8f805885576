"""Run independent jobs: through joblib, or on the Dask cluster that ``--scheduler`` names.

A *search* is a generator that yields a list of jobs, is sent their results, and so on until it
returns its own. All the searches' lists of one round run side by side. What comes of a search does
not depend on where its jobs run, or in which order.
"""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from joblib import Parallel, delayed

from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import start_workers
from marginlearn.model._cluster import Cluster

Result = TypeVar("Result")
Work: TypeAlias = Callable[[Any], Any]  # It is given the data that all jobs share.
Search: TypeAlias = Generator[list[Work], list[Any], Result]


@dataclass
class Dispatcher:
    data: Any
    cluster: Cluster | None
    advance: Advance

    def run(self, searches: Mapping[str, Search[Result]]) -> list[Result]:
        """Their results in order, without those of searches for which the rows were too few."""
        results: dict[str, Result] = {}
        answers: dict[str, Any] = dict.fromkeys(searches)
        while answers:
            asked = {}
            for name, answer in answers.items():
                try:
                    asked[name] = searches[name].send(answer)
                except StopIteration as stop:
                    results[name] = stop.value
            self.advance(", ".join(asked))
            done = iter(self._map([work for each in asked.values() for work in each]))
            answers = {name: [next(done) for _ in each] for name, each in asked.items()}
            answers = {
                name: each
                for name, each in answers.items()
                if not any(isinstance(answer, TooLittleDataError) for answer in each)
            }
        return [results[name] for name in searches if name in results]

    def _map(self, jobs: list[Work]) -> list[Any]:
        if self.cluster is None:
            return Parallel()(delayed(_do)(work, self.data, None) for work in jobs)
        return self.cluster.map(_do, jobs, self._held, self.cluster.threads)

    @cached_property
    def _held(self) -> Any:
        return self.cluster and self.cluster.hold(self.data)


def _do(work: Work, data: Any, threads: int | None) -> Any:
    # The pool also holds BLAS to one thread, without which sums would depend on the process.
    with start_workers(threads):
        try:
            return work(data)
        except TooLittleDataError as error:
            return error
