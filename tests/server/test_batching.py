"""Which rows share a call, and in what order."""

import asyncio
import warnings

from marginlearn.server._batching import Batcher, Question


def ask_together(*requests):
    """Return the outcome of each (rows, key), and the rows of each call."""
    calls = []

    def call(rows):
        calls.append(rows)
        if "bad" in rows:
            raise ValueError("bad")
        if "odd" in rows:
            warnings.warn("odd", stacklevel=1)
        return [2 * row for row in rows]

    async def ask():
        batcher = Batcher()
        asked = [batcher.ask(Question(rows, call, key)) for rows, key in requests]
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(ask()), calls


def test_small_requests_share_a_call_if_their_keys_are_equal():
    outcomes, calls = ask_together(([1], "a"), ([2], "b"), ([3, 4], "a"), ([5], None), ([6], None))
    assert calls == [[1, 3, 4], [2], [5], [6]]
    assert [each.results for each in outcomes] == [[2], [4], [6, 8], [10], [12]]


def test_an_error_or_a_warning_reaches_only_the_request_that_caused_it():
    outcomes, _ = ask_together(*[([row], "a") for row in [1, "bad", 2, 3, "odd", 4]])
    assert isinstance(outcomes.pop(1), ValueError)
    assert outcomes == [([2], []), ([4], []), ([6], []), (["oddodd"], ["odd"]), ([8], [])]


def test_a_large_request_is_cut_unless_its_rows_depend_on_each_other():
    rows = [*range(300)]
    for key, is_cut in [("a", True), (None, False)]:
        (outcome,), calls = ask_together((rows, key))
        assert outcome.results == [2 * row for row in rows]
        assert (len(calls) > 1) == is_cut


def test_a_small_request_goes_between_two_slices_of_a_large_one():
    calls, later = [], []

    async def ask():
        batcher, loop = Batcher(), asyncio.get_running_loop()

        def call(rows):
            if not calls:
                small = batcher.ask(Question(["small"], call, "a"))
                later.append(asyncio.run_coroutine_threadsafe(small, loop))
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
            calls.append(rows)
            return rows

        await batcher.ask(Question([*range(300)], call, "a"))

    asyncio.run(ask())
    assert calls[1] == later[0].result().results == ["small"]
    assert len(calls) > 2
