"""Decide when the model is called, and on which rows.

A call costs much the same for one row as for dozens, so small requests share one. A large request
is answered in slices, and all the small ones that have come meanwhile go between two slices.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from marginlearn.server._warnings import recorded

_SMALL_ROWS = 8
_BATCH_ROWS = 64
_LEAST_SLICE_ROWS = 2
_SLICE_SECONDS = 0.03
_MOST_LINGER_SECONDS = 0.02


class Question(NamedTuple):
    rows: list[Any]
    call: Callable[[list[Any]], list[Any]]  # gives a result for each row
    # Equal for questions whose calls are the same. With None, the rows go together and alone.
    key: Hashable | None


class Answer(NamedTuple):
    results: list[Any]
    warnings: list[str]


@dataclass
class _Waiting:
    question: Question
    future: asyncio.Future[Answer]
    answer: Answer = field(default_factory=lambda: Answer([], []))  # so far
    slice_rows: int = _LEAST_SLICE_ROWS
    quickest: float = math.inf  # of its slices, in seconds

    def finish(self, outcome: Answer | Exception) -> None:
        if self.future.cancelled():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class Batcher:
    """Answers questions on one thread. Its own state is touched only by the event loop."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "answering")
        self._small: list[_Waiting] = []
        self._large: deque[_Waiting] = deque()
        self._working: asyncio.Task[None] | None = None
        self._all_back = asyncio.Event()
        self._n_clients = 0

    async def ask(self, question: Question) -> Answer:
        waiting = _Waiting(question, asyncio.get_running_loop().create_future())
        (self._small if len(question.rows) <= _SMALL_ROWS else self._large).append(waiting)
        if len(self._small) >= self._n_clients:
            self._all_back.set()
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await waiting.future

    async def _work(self) -> None:
        while self._small or self._large:
            small, self._small, start = self._small, [], time.perf_counter()
            for batch in _batches(small):
                outcomes = await self._run([each.question for each in batch])
                for each, outcome in zip(batch, outcomes, strict=True):
                    each.finish(outcome)
            if self._large:
                await self._answer_slice(self._large.popleft())
            elif small:
                await self._linger(len(small), time.perf_counter() - start)

    async def _linger(self, n_answered: int, seconds: float) -> None:
        """Give the clients that were just answered a moment to ask again.

        Otherwise they fall into two groups that take turns, and each call serves only half.
        """
        self._n_clients = n_answered + len(self._small)
        self._all_back.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(2 * seconds, _MOST_LINGER_SECONDS)):
                await self._all_back.wait()

    async def _answer_slice(self, waiting: _Waiting) -> None:
        question, (results, warnings) = waiting.question, waiting.answer
        stop = None if question.key is None else len(results) + waiting.slice_rows
        start = time.perf_counter()
        (outcome,) = await self._run([question._replace(rows=question.rows[len(results) : stop])])
        seconds = time.perf_counter() - start
        if isinstance(outcome, Exception):
            waiting.finish(outcome)
            return
        results += outcome.results
        warnings += [each for each in outcome.warnings if each not in warnings]
        if len(results) == len(question.rows):
            waiting.finish(waiting.answer)
            return
        # Where any call is slow, slices grow until that fixed cost is half of theirs.
        waiting.quickest = min(waiting.quickest, seconds)
        growth = min(16, max(_SLICE_SECONDS, 2 * waiting.quickest) / seconds)
        waiting.slice_rows = max(_LEAST_SLICE_ROWS, round(growth * waiting.slice_rows))
        self._large.append(waiting)

    async def _run(self, questions: list[Question]) -> list[Answer | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, _answer, questions)


def _batches(small: list[_Waiting]) -> Iterator[list[_Waiting]]:
    groups: dict[Hashable, list[_Waiting]] = {}
    for each in small:
        groups.setdefault(each.question.key or id(each), []).append(each)
    for group in groups.values():
        size = _BATCH_ROWS // max(len(each.question.rows) for each in group)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _answer(questions: list[Question]) -> list[Answer | Exception]:
    """Answer in one call. An error or a warning is about one request, so halve to find it."""
    try:
        with recorded() as warnings:
            found = iter(questions[0].call([row for each in questions for row in each.rows]))
        if len(questions) == 1 or not warnings:
            return [Answer([*islice(found, len(each.rows))], warnings) for each in questions]
    except Exception as error:
        if len(questions) == 1:
            return [error.with_traceback(None)]  # Its frames hold the other requests' rows.
    half = len(questions) // 2
    return _answer(questions[:half]) + _answer(questions[half:])
