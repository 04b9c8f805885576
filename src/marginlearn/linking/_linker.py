"""`Linker`: the whole job, from one or two tables to the records that are the same thing."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, option, option_name
from marginlearn._base.files import FilePath, check_writable
from marginlearn._base.settings import check_flag, check_integer, check_number
from marginlearn.data import ReadOptions, Table, read_table
from marginlearn.linking._evaluating import evaluate, n_pairs_in
from marginlearn.linking._explaining import OTHER_PARTS, parts_of
from marginlearn.linking._jobs import Jobs, running
from marginlearn.linking._pairs import read_pairs, read_rows, read_test
from marginlearn.linking._records import read_like, read_new
from marginlearn.linking._sample import Labelled
from marginlearn.linking._state import State
from marginlearn.linking._storing import read_linker, write_linker


class Linker:
    """Find the records that are the same thing, in two tables or in one, from few labels or none.

    A table may be a file, a pandas, Polars or Arrow frame, records, or a dict of columns. A table
    of pairs holds a left id, a right id and 1 or 0: as its only columns, or as those named
    ``left``, ``right`` and ``same``. With two columns, all its pairs are matches.

    Examples
    --------
    >>> from marginlearn import Linker
    >>> shop = {"name": ["Canon PowerShot SD1100", "Sony Walkman NWZ-A816"]}
    >>> supplier = {"name": ["sony nwza816 walkman", "nikon d60 kit", "canon powershot sd-1100"]}
    >>> Linker().fit(shop, supplier).link()[["left", "right"]].to_numpy().tolist()
    [[0, 2], [1, 0]]
    """

    def __init__(self) -> None:
        self._state: State | None = None
        self._reading: ReadOptions = {}
        self._running: dict[str, Any] = {}

    def fit(
        self,
        left: Any,
        right: Any = None,
        pairs: Any = None,
        *,
        id: str | None = None,
        match: Mapping[str, str] | None = None,
        ignore: str | Sequence[str] | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        verbose: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Learn what a match is between two tables, or among the rows of one.

        Parameters
        ----------
        left, right : tables
            Columns of the same name are compared. The others still count in the whole record.
        pairs : table, or list of tables, optional
            Labelled pairs. One whose label is blank is not learned from, nor asked again.
        id : str, optional
            The column that names the records. By default, their row numbers from 0 do.
        match : dict, optional
            The right table's name for each left column that it names otherwise.
        ignore : str or list of str, optional
            Columns to leave out.
        jobs : int, optional
            Threads. By default, all cores.
        scheduler : str, optional
            The address of a Dask cluster to run the blocks of records on.
        verbose : bool, default=False
            Show progress.
        **reading
            How to read the files, as for ``Model``.
        """
        if not isinstance(match, Mapping | None):
            raise InputError("match must be a dict, such as {'name': 'title'}.")
        ignored = [ignore] if isinstance(ignore, str) else list(ignore or [])
        with running("Linking", jobs, scheduler, verbose) as run:
            tables = _read(left, right, reading, id)
            layout, records = read_new(tables, id, match or {}, ignored)
            del tables
            state = State.fit(layout, records, read_pairs(pairs, records, reading), run)
            state.scores(run)
        self._state, self._reading = state, reading
        self._running = {"jobs": jobs, "verbose": verbose}
        return self

    def learn(self, pairs: Any) -> Self:
        """Fit again on the same tables, with these pairs in place of the earlier ones."""
        state = self._fitted
        with self._run("Learning") as run:
            self._state = state.refitted(read_pairs(pairs, state.tables, self._reading), run)
        return self

    def on(
        self,
        left: Any,
        right: Any = None,
        pairs: Any = None,
        *,
        id: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        verbose: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Return a linker for other tables with the same columns, that keeps what this one learned.

        Without ``right``, a linker of two tables keeps its right one. ``pairs`` are obeyed, but not
        learned from; so are the earlier ones, where both records are unchanged. The other arguments
        are those of `fit`.
        """
        state, linker = self._fitted, type(self)()
        if right is not None and len(state.tables) == 1:
            raise InputError(
                "This linker finds the duplicates in one table; give it one, or fit another on two."
            )
        with running("Linking", jobs, scheduler, verbose) as run:
            layout, records = read_like(
                _read(left, right, reading, id or (state.layout.id and state.layout.id.left)),
                state.layout,
                id,
            )
            records += state.tables[len(records) :]
            linker._state = state.applied(layout, records, read_pairs(pairs, records, reading), run)
            linker._state.scores(run)
        linker._reading, linker._running = reading, {"jobs": jobs, "verbose": verbose}
        return linker

    def link(
        self,
        left: Any = None,
        right: Any = None,
        *,
        one_to_one: bool = False,
        threshold: float | None = None,
        explain: bool = False,
    ) -> pd.DataFrame:
        """Return ``left``, ``right`` and ``probability`` for each link. Labelled pairs are obeyed.

        For one table, return ``id``, ``entity`` and ``probability`` for each row. The probability
        is that of the row's best pair in its entity or, if it is alone, that it has no match. The
        frame's ``attrs`` hold the ``threshold``, ``n_links`` and for one table ``n_entities``.

        Parameters
        ----------
        left, right : tables, optional
            Link these, as `on` does, and not those that were fitted.
        one_to_one : bool, default=False
            Link each record at most once, choosing the likeliest set of links.
        threshold : float, optional
            The least probability of a link. By default, that with the highest expected F1.
        explain : bool, default=False
            Add each field's part in the log odds, that of the pair's ``rivals``, and the ``base``.
        """
        check_flag("explain", explain)
        if left is not None or right is not None:
            other = self.on(left, right, **self._running)
            return other.link(one_to_one=one_to_one, threshold=threshold, explain=explain)
        state = self._fitted
        with self._run("Linking") as run:
            threshold = self._checked(threshold, one_to_one, run)
            if len(state.tables) == 2:
                rows, probabilities = state.links(state.pairs.labelled, threshold, one_to_one, run)
                columns = state.dataset(run).ids(rows) | {"probability": probabilities}
                counts = {"n_links": len(probabilities)}
            else:
                entities = state.entities(state.pairs.labelled, threshold, run)
                ids, rows = state.tables[0].ids, np.arange(len(entities.nearest))
                columns = {"id": ids, "entity": entities.numbers}
                columns["probability"] = entities.probabilities
                rows = np.stack([rows, entities.nearest])
                counts = {"n_links": n_pairs_in(entities.numbers)}
                counts["n_entities"] = int(entities.numbers.max()) + 1
                if explain:
                    columns["nearest"] = pd.array(ids).take(entities.nearest, allow_fill=True)
            result = pd.DataFrame(columns | (self._parts(rows, run) if explain else {}))
        result.attrs = counts | {"threshold": threshold}
        return result

    def score_pairs(self, pairs: Any) -> Floats:
        """Return the probability that each pair of ids is a match. Labels play no part in it."""
        state = self._fitted
        with self._run("Scoring") as run:
            rows = read_rows(pairs, state.tables, self._reading)
            return state.scores(run).of_pairs(state.dataset(run).record_of[rows], run)

    def ask(self, n: int) -> pd.DataFrame:
        """Choose the ``n`` pairs whose labels would teach most.

        The columns are ``left``, ``right``, a blank ``same``, and both records' cells. With
        ``same`` filled in, it is a table of pairs for `learn` or `fit`.
        """
        check_integer(option_name("ask"), n, 1)
        with self._run("Choosing") as run:
            rows, dataset = self._fitted.questions(n, run), self._fitted.dataset(run)
        columns = dataset.ids(rows) | {"same": np.full(rows.shape[1], None)}
        for name, left, right in dataset.cells(rows):
            columns |= {f"left_{name}": left, f"right_{name}": right}
        return pd.DataFrame(columns)

    def evaluate(
        self, test: Any, *, one_to_one: bool = False, threshold: float | None = None
    ) -> dict[str, float]:
        """Return the ``precision``, ``recall`` and ``f1`` of `link` on labelled pairs.

        The pairs given to `fit` are not obeyed here. If all test pairs are matches, any other link
        of their records counts as wrong. For one table, ``test`` may instead have an id and its
        ``entity`` in each row.
        """
        with self._run("Scoring") as run:
            threshold = self._checked(threshold, one_to_one, run)
            return evaluate(self._fitted, self._test(test), threshold, one_to_one, run)

    def report(
        self,
        path: FilePath,
        test: Any = None,
        *,
        one_to_one: bool = False,
        threshold: float | None = None,
    ) -> None:
        """Write an HTML page: precision against recall, the fields' weights, and doubtful pairs."""
        # The charts' libraries take long to import.
        from marginlearn.linking._reporting import findings_of
        from marginlearn.report._links import write_links_page

        check_writable(path)
        with self._run("Drawing") as run:
            settings: dict[str, Any] = {"one_to_one": one_to_one}
            settings["threshold"] = threshold = self._checked(threshold, one_to_one, run)
            summary = self.info() | self.link(**settings).attrs
            summary["test"] = None if test is None else self.evaluate(test, **settings)
            labelled = None if test is None else self._test(test)
            labelled = labelled if isinstance(labelled, Labelled) else None
            write_links_page(
                findings_of(self._fitted, labelled, summary, threshold, run), Path(path)
            )

    def info(self) -> dict[str, Any]:
        """Describe the tables, how their columns are compared, the labels and the threshold."""
        state = self._fitted
        with self._run("Linking") as run:
            threshold = state.threshold(run)
        return {
            "tables": [{"source": each.source, "n_records": len(each)} for each in state.tables],
            "id": state.layout.id and state.layout.id.left,
            "fields": [each._asdict() for each in state.layout.fields],
            "n_pairs": len(state.pairs.labelled.same),
            "n_matches": int(state.pairs.labelled.same.sum()),
            "threshold": threshold,
        }

    def save(self, path: FilePath) -> None:
        """Write the linker, with its records and pairs, to one file: whole or not at all."""
        write_linker(path, self._fitted)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Open a file that `save` wrote. It holds no pickle, so this runs no code from it."""
        linker = cls()
        linker._state = read_linker(path)
        return linker

    def __repr__(self) -> str:
        return "Linker()"

    @property
    def _fitted(self) -> State:
        if self._state is None:
            from sklearn.exceptions import NotFittedError  # Linking is quicker than its import.

            raise NotFittedError("This Linker is not fitted yet; call fit or Linker.load first.")
        return self._state

    def _run(self, title: str) -> AbstractContextManager[Jobs]:
        return running(title, **self._running)

    def _checked(self, threshold: float | None, one_to_one: bool, run: Jobs) -> float:
        """Check how links are to be decided, and return the threshold."""
        check_flag("one_to_one", one_to_one)
        if one_to_one and len(self._fitted.tables) == 1:
            raise InputError(
                f"{option('one_to_one', True)} needs two tables; give a second, or leave it out."
            )
        if threshold is None:
            return self._fitted.threshold(run)
        check_number(option_name("threshold"), threshold, 0, 1)
        return float(threshold)

    def _test(self, test: Any) -> Labelled | Ints:
        return read_test(test, self._fitted.tables, self._reading)

    def _parts(self, rows: Ints, run: Jobs) -> dict[str, Floats]:
        state, is_pair = self._fitted, rows[1] >= 0
        names = [*(f"part_{name}" for name in state.layout.field_names), *OTHER_PARTS]
        parts = np.full((len(is_pair), len(names)), np.nan)
        parts[is_pair] = parts_of(state.scores(run), state.dataset(run).record_of[rows[:, is_pair]])
        return dict(zip(names, parts.T, strict=True))


def _read(left: Any, right: Any, options: ReadOptions, id: str | None) -> list[Table]:
    if left is None:
        raise InputError("The left table is missing; give one table, or two.")
    given = [
        each.reset_index() if isinstance(each, pd.DataFrame) and _is_index(id, each) else each
        for each in (left, right)
    ]
    tables = [read_table(each, options, [id] if id else []) for each in given if each is not None]
    if len(tables) == 1:
        return tables
    return [  # Two frames would both be "the DataFrame".
        table if isinstance(each, str | PathLike) else replace(table, source=f"the {side} table")
        for table, side, each in zip(tables, ("left", "right"), given, strict=True)
    ]


def _is_index(name: str | None, frame: pd.DataFrame) -> bool:
    return name is not None and name in frame.index.names and name not in frame.columns
