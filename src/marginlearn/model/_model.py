"""`Model`: the whole job, from a user's files to answers.

What only one method needs is imported there, so that a short command starts soon.
"""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from marginlearn._base.arrays import Floats, as_list
from marginlearn._base.errors import InputError, option, option_name, require_extra
from marginlearn._base.files import FilePath, check_writable
from marginlearn._base.settings import check_flag, check_integer, check_n_jobs, check_number
from marginlearn.compute._cluster import connect
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.data import ReadOptions, choose_blocks, encoding_on, from_file, read_table
from marginlearn.model import (
    _answers,
    _editing,
    _evaluating,
    _reading,
)
from marginlearn.model._filtering import Conditions
from marginlearn.model._queries import read_queries, read_rows, read_searched
from marginlearn.model._searching import Search
from marginlearn.model.reporting.info import describe, describe_result
from marginlearn.model.selection.candidates import Candidates
from marginlearn.model.serialization.file import read_model, write_model
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.supervision import task_for
from marginlearn.model.supervision.protocol import Dataset, Evaluation
from marginlearn.model.supervision.reading import Columns
from marginlearn.storage._locking import Origin, locked

Part = TypeVar("Part")


class Model:
    """Learn a distance from labels, numbers, pairs or triplets; then predict, search and more.

    Wherever a method takes ``data``, it may be a file, a folder, a pandas, Polars or Arrow frame,
    records, a dict of columns, a list of texts, an array, a tensor or a sparse matrix. A table's
    numeric columns are standardised. An array is taken as ready-made vectors, and is kept as it is.
    The keywords ``format``, ``sep``, ``quote``, ``decimal``, ``thousands``, ``encoding``,
    ``header_row``, ``no_header`` and ``sheet`` say how to read a file, as the flags of the same
    names do. ``device`` says where a pretrained encoder runs, by default where ``fit`` or ``load``
    was told.

    Threads may share a model. Edits take turns, and every answer comes from one whole state.

    Parameters
    ----------
    method : str, default="auto"
        A metric ("none", "covariance", "lmnn", "adapter", "rfm", "mmc", "nca", "itml", "lfda",
        "rca", "lsml", "scml", "sdml", "mlkr", "pair-metric", "triplet-metric", "kernel-lmnn",
        "query-adapter", or the neural "contrastive", "ddml", "triplet", "magnet", "supcon",
        "cosent", "multi-similarity", "proxy-anchor", "arcface"), a head ("metric-kernel", "knn",
        "energy", "multi-metric", "clusters", "svm", "linear-svm", "logistic", "blend"), both as in
        "lmnn+svm", or "auto" for the best of several on validation rows. The heads for a number are
        "knn", "svm", "linear-svm" and "ridge"; those for tags are "knn", "logistic" and
        "kernel-ridge".
    encoder : str, optional
        For texts or images: a model's name on the Hugging Face Hub or its folder, or "tfidf" or
        "pixels", which need no download. For both, as in "text=tfidf,image=pixels".
    open_set : bool, default=False
        New classes will come, so validate on classes that are left out of training.
    time_budget : float, default=60
        About how many seconds choosing may take on two cores. The whole fit, encoding aside, takes
        up to twice as long. Times are estimated from the data, so that the result repeats.
    random_state : int, optional
        Seeds the splits and the learners. ``None`` acts as 0.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from marginlearn import Model
    >>> wine = load_wine(as_frame=True).frame
    >>> model = Model(method="lmnn").fit(wine, label="target")
    >>> model.predict(wine.iloc[[0, 100]], keep_index=True)["prediction"].to_dict()
    {0: 0, 100: 1}
    """

    def __init__(
        self,
        method: str = "auto",
        encoder: FilePath | None = None,
        open_set: bool = False,
        time_budget: float = 60,
        random_state: int | None = None,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.open_set = open_set
        self.time_budget = time_budget
        self.random_state = random_state
        self._state: FittedModel | None = None  # replaced whole, so reading needs no lock
        self._origin: Origin | None = None
        self._is_edited = False
        self._device = "auto"
        self._lock = threading.RLock()

    def fit(
        self,
        data: Any,
        label: Any = None,
        *,
        target: Any = None,
        tags: Any = None,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        relevant: Any = None,
        test: Any = None,
        report: FilePath | None = None,
        id: Any = None,
        group: Any = None,
        time: Any = None,
        text: str | Iterable[str] | None = None,
        image: str | Iterable[str] | None = None,
        prompt: str | None = None,
        query_prompt: str | None = None,
        ignore: str | Iterable[str] | None = None,
        keep: str | Iterable[str] | None = None,
        kind: Mapping[str, str] | None = None,
        score_by: str | None = None,
        dimensions: int | None = None,
        set: Mapping[str, Any] | None = None,
        seed: int | None = None,
        jobs: int | None = None,
        device: str = "auto",
        scheduler: str | None = None,
        verbose: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Choose a method, fit it, and score it on rows that it has not seen; see ``info``.

        With no labels, numbers, pairs or triplets, the items are stored as they are encoded, and
        the model searches, clusters and audits.

        Parameters
        ----------
        label, id, group : str or array
            A column's name, or one value for each row. Rows of one group are never split between
            training and scoring. A row whose label is blank is stored, and not learned from.
        target : str or array
            In place of ``label``: a number to predict.
        tags : str or array
            In place of ``label``: several a row, as a list, as text parted by ``;`` or ``|``,
            or as a matrix of 0 and 1.
        time : str or array
            Dates or numbers. Validation and scoring are then on later rows than were trained on.
        pair, triplet : sequence of str
            In place of ``label``: two columns, or those of an anchor, a closer and a farther item.
            Their cells are texts, paths of images or vectors, or else ids into ``items``.
        same, score : str or array
            With ``pair``: whether each is the same, or a grade that grows with likeness.
        items : data
            What the ids stand for. ``id``, ``text``, ``image``, ``ignore`` and ``kind`` then
            speak of its columns.
        relevant : data
            In place of ``label``: a table of a ``query``, the ``id`` of an item of ``data`` that
            answers it, and optionally a ``grade``. ``test`` then has the same form.
        test : data, or a tuple of data and labels or targets
            Rows to score on. Without them a part of ``data`` is held out, and the model is then
            fitted again on everything.
        report : path
            Where to write the page that ``report`` would, for the rows that are scored. With no
            supervision and no ``test``, it is on the stored items.
        text, image : str or list of str
            Columns of free text, and of paths of images.
        prompt, query_prompt : str
            What a pretrained encoder reads before each text, and before each query of ``search``,
            such as "passage: " and "query: ". By default they are the encoder's own.
        ignore : str or list of str
            Columns that are not features.
        keep : str or list of str
            Columns to store as they are, for ``show`` and ``where`` of ``search``. They are not
            features, unless ``kind`` names them too.
        kind : dict
            What a column holds, where that is not to be inferred: "number", "category", "date",
            "day-first-date" or "month-first-date".
        score_by : str
            What choosing and thresholds aim at: "accuracy", "balanced-accuracy", "f1", "roc-auc"
            or "log-loss"; for a target, "rmse" or "mae"; for tags, "micro-f1" or "macro-f1".
        dimensions : int
            The size of the learned space.
        set : dict
            Arguments for the metric and the head, such as ``{"n_neighbors": 5}``. A name that
            starts with ``metric__`` or ``head__`` is for that stage alone.
        seed : int
            Replaces ``random_state`` for this fit.
        jobs : int
            Threads. The result does not depend on it.
        device : str
            Where networks run, such as "cpu", "cuda" or "mps". "auto" takes a GPU if it can.
        scheduler : str
            The address of a Dask scheduler (the ``cluster`` extra), whose workers then try the
            candidates on validation folds. Without it they follow ``joblib.parallel_config``.
        verbose : bool
            Show progress.
        """
        from marginlearn.model._fitting import Fit

        seed = (self.random_state or 0) if seed is None else seed
        check_integer(option_name("seed"), seed, 0)
        check_number(option_name("seed"), seed, 0, 2**32 - 1)
        check_number(option_name("time_budget"), self.time_budget, 0)
        check_flag("open_set", self.open_set)
        check_n_jobs(jobs)
        if dimensions is not None:
            check_integer(option_name("dimensions"), dimensions, 1)
        if report is not None:
            check_writable(report)
        if self.open_set and time is not None:
            raise InputError(
                f"Rows are held out by {option('time')} or by {option('open_set', True)}; pass one."
            )
        keywords = {"label": label, "target": target, "tags": tags, "pair": pair, "same": same}
        keywords |= {"score": score, "triplet": triplet, "relevant": relevant}
        task, settings = task_for(keywords, by_id=items is not None), set or {}
        task = replace(
            task,
            score_by=_reading.score_key(score_by, task),
            balanced=settings.get("head__class_weight", settings.get("class_weight")) is not None,
            open_set=bool(self.open_set),
        )
        fixed = {"n_components": dimensions, "random_state": seed, "device": device}
        candidates = Candidates.named(self.method, task, settings, fixed)
        kinds = dict(kind or {}) | dict.fromkeys(as_list(text), "text")
        kinds |= dict.fromkeys(as_list(image), "image")
        ignore, keep = as_list(ignore), as_list(keep)
        columns = Columns(keywords[task.kind], id, group, time, ignore, kinds, keep)
        must_learn = candidates.must_learn or group is not None or time is not None

        with (
            start_workers(jobs),
            progress("Fitting", show=verbose) as advance,
            encoding_on(device, remember=True),
            connect(scheduler, jobs) as cluster,
        ):
            advance("reading")
            schema, train, test = _reading.read_for_fit(
                task, data, items, test, columns, reading, must_learn
            )
            if train.supervision.task != task:  # The table has no labels.
                candidates = Candidates.named(self.method, train.supervision.task, settings, fixed)
            blocks = choose_blocks(schema.features, self.encoder, prompt, query_prompt)
            fit = Fit(schema, blocks, candidates, self.time_budget, seed, cluster, advance)
            fitted, evaluation = fit.run(train, test, report is not None)
            with self._lock:
                self._state, self._origin, self._device = fitted, None, device
            if report is not None and (fitted.result or not train.supervision.is_supervised):
                advance("drawing the report")
                _write_report(report, fitted, evaluation, fitted.result)
            elif report is not None:
                warnings.warn(
                    f"No rows could be held out, so there is no report; pass {option('test')}.",
                    stacklevel=2,
                )
        return self

    def predict(
        self,
        data: Any,
        *,
        reject: float | None = None,
        probabilities: bool = False,
        coverage: float | None = None,
        explain: bool = False,
        keep_index: bool | None = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return the columns ``id``, ``prediction`` and ``confidence``, in the order of the rows.

        The confidence is the calibrated chance that the prediction is right, for a row of a known
        class. With ``reject``, a row that is like none in the gallery has no prediction and is
        true in ``rejected``; about that share of the rows of known classes is rejected wrongly.
        ``probabilities`` adds a column for each class.

        For tags, the prediction is those that reach their thresholds, parted by ``;``, and the
        confidence is the chance that none is wrong or missing.

        For a target, ``low`` and ``high`` take the place of ``confidence``. They hold the true
        number for a share ``coverage`` of new rows, by default 0.9.

        ``explain`` adds the ids of the stored rows that weigh most, ``row_1`` to ``row_3``, and the
        columns that move the answer most, ``column_1`` to ``column_3``. Each has its ``effect_1``
        and so on: how much higher the number, or the class's probability, is than it would be with
        typical values in that column.

        The answers are numbered from 0, or with ``keep_index=True`` have a DataFrame's own index.
        """
        parts = self.iter_predict(
            data,
            reject=reject,
            probabilities=probabilities,
            coverage=coverage,
            explain=explain,
            device=device,
            **reading,
        )
        return _reading.indexed_like(_answers.concatenated(parts), data, keep_index)

    def predict_proba(
        self,
        data: Any,
        *,
        keep_index: bool = True,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return each row's calibrated probabilities, in a column for each class or tag."""
        with self._on(device):
            found = _answers.predict_proba(self._fitted, data, reading)
        return _reading.indexed_like(found, data, keep_index)

    def search(
        self,
        data: Any = None,
        k: int = 5,
        *,
        query: str | Iterable[str] | None = None,
        like: Any = None,
        where: Conditions | None = None,
        show: str | Iterable[str] | None = None,
        approximate: bool = False,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return ``query``, ``rank``, ``id``, ``label`` and ``distance`` of each row's k nearest.

        In place of ``data``, ``query`` is a text or an image's path, or a list of them. Or ``like``
        is the id of a stored item, or a list of them, which is left out of its own results. A model
        of numbers gives ``target`` in place of ``label``.

        ``where``, such as ``{"language": ["en", "de"]}``, keeps to the items that have one of the
        values in each column. ``show`` adds columns. Both name the texts, or what ``keep`` stored.
        For documents, ``show="passage"`` adds the part that matched.

        With ``approximate``, it searches as such an ``Index`` does, and the result's
        ``attrs["recall"]`` is the share of the true neighbours that were found for a sample.
        """
        options = {"query": query, "like": like, "where": where, "show": show}
        parts = self.iter_search(
            data, k, approximate=approximate, device=device, **options, **reading
        )
        return pd.concat(parts, ignore_index=True)

    def verify(
        self,
        data: Any,
        *,
        pair: Sequence[str] | None = None,
        items: Any = None,
        false_accept: float | None = None,
        keep_index: bool | None = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return ``a``, ``b``, their ``distance`` and whether they are the ``same``, for each pair.

        ``pair`` names the two columns, if they are not those of the fit, ``a`` and ``b``, or the
        only ones. Their cells are ids into ``items``, ids in the gallery, or the items themselves.
        With ``false_accept``, about that share of the different pairs is called the same.
        ``keep_index`` is as in ``predict``.
        """
        if false_accept is not None:
            check_number(option_name("false_accept"), false_accept, 0, 1)
        fitted = self._fitted
        table = read_table(data, reading, [*map(str, as_list(pair) or fitted.task.members)])
        named = _reading.read_items_table(fitted.schema, items, reading)
        with start_workers(None), self._on(device):
            found = _answers.verify(fitted, table, pair, named, false_accept)
        return _reading.indexed_like(found, data, keep_index)

    def cluster(
        self,
        data: Any = None,
        n_clusters: int | None = None,
        *,
        linkage: str | None = None,
        keep_index: bool | None = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return the ``id`` and ``cluster`` of each row, or without ``data`` of each stored item.

        Without ``n_clusters``, a model that tells same from different cuts at its calibrated
        distance, and any other chooses the number. ``linkage`` is "smoothed", "ward" or "average";
        only the last cuts at a distance. ``keep_index`` is as in ``predict``.

        The frame's ``attrs["clusters"]`` lists each cluster's ``size``, the id of its most
        ``typical`` item and, for texts, that item's ``text`` and the telling ``words``.
        ``attrs["chosen_by"]`` says what set their number: "n_clusters", "distance" or "silhouette".
        """
        from marginlearn.model import _clustering

        if n_clusters is not None:
            check_integer(option_name("n_clusters"), n_clusters, 1)
        fitted = self._fitted
        with start_workers(None), self._on(device):
            rows = None if data is None else read_rows(fitted, data, reading)
            found = _clustering.cluster(fitted, rows, n_clusters, linkage)
        return _reading.indexed_like(found, data, keep_index)

    def audit(
        self,
        data: Any = None,
        for_: str | None = None,
        *,
        label: Any = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return ``id``, ``score`` and ``suggestion`` of each row, the most suspect first.

        Without ``data``, the rows are the stored items. ``for_`` says what to look for:

        - "labels": wrong classes, tags or numbers. Out-of-fold predictions are the suggestions.
          ``label`` gives those of ``data``, if they are not in the fit's column.
        - "duplicates": exact and near ones, also of stored items. The suggestion is the id to keep.
        - "outliers": rows far from the stored items. The suggestion is the id of the nearest.
        - "next": the unlabelled rows most worth labelling. The suggestion is the prediction.
        """
        from marginlearn.model import _auditing

        purpose: Any = dict(reading).get("for", for_)  # Python reserves the flag's own name.
        reading.pop("for", None)  # type: ignore[typeddict-item]
        with start_workers(None), self._on(device):
            return _auditing.audit(self._fitted, data, purpose, label, reading)

    def embed(
        self, data: Any, *, device: str | None = None, **reading: Unpack[ReadOptions]
    ) -> Floats:
        """Return the rows in the learned space, where Euclidean distance means "similar"."""
        return np.concatenate(list(self.iter_embed(data, device=device, **reading)))

    def iter_predict(
        self,
        data: Any,
        *,
        reject: float | None = None,
        probabilities: bool = False,
        coverage: float | None = None,
        explain: bool = False,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Iterator[pd.DataFrame]:
        """Yield what ``predict`` returns in parts, so that a file need not fit in memory."""
        if reject is not None:
            check_number(option_name("reject"), reject, 0, 1)
        if coverage is not None:
            check_number(option_name("coverage"), coverage, 0, 1)
        check_flag("explain", explain)
        asked = self._fitted, data, reading, reject, probabilities, coverage, explain
        return self._parts_on(device, _answers.predict, *asked)

    def iter_search(
        self,
        data: Any = None,
        k: int = 5,
        *,
        query: str | Iterable[str] | None = None,
        like: Any = None,
        where: Conditions | None = None,
        show: str | Iterable[str] | None = None,
        approximate: bool = False,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Iterator[pd.DataFrame]:
        """Yield what ``search`` returns in parts."""
        if sum(each is not None for each in (data, query, like)) != 1:
            raise InputError(
                f"Give something to search for: either a table of rows, or {option('query')}, "
                f"or {option('like')}."
            )
        check_integer(option_name("k"), k, 1)
        search = Search.of(fitted := self._fitted, k, approximate, where, show)
        if like is not None:
            with self._on(device):
                return iter([search.like(as_list(like))])

        def parts() -> Iterator[pd.DataFrame]:
            if query is None:
                return search.for_rows(read_searched(fitted, data, reading))
            return search.for_rows(read_queries(fitted, as_list(query)))

        return self._parts_on(device, parts)

    def iter_embed(
        self, data: Any, *, device: str | None = None, **reading: Unpack[ReadOptions]
    ) -> Iterator[Floats]:
        """Yield what ``embed`` returns in parts."""
        return self._parts_on(device, _answers.embed, self._fitted, data, reading)

    def evaluate(
        self,
        data: Any,
        label: Any = None,
        *,
        target: Any = None,
        tags: Any = None,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        summary: bool = False,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> dict[str, Any]:
        """Score the model beside the unlearned candidates, on examples that it has not seen.

        Returns ``n``, and the scores of ``model``, ``baseline`` and ``best_unlearned``. For labels,
        ``per_class`` has each class's precision and recall. The columns are by default those of
        the fit. ``summary`` adds ``intervals``, ``gains``, ``table`` and ``verdict``, as in
        ``info``.
        """
        keywords = {"label": label, "target": target, "tags": tags, "pair": pair, "same": same}
        keywords |= {"score": score, "triplet": triplet}
        test = _reading.read_for_scoring(fitted := self._fitted, data, items, keywords, reading)
        with self._on(device):
            evaluation = _evaluate(fitted, test)
        if not summary:
            return _evaluating.scores_of(evaluation)
        result = _evaluating.summarise(evaluation, "test", fitted.seed)
        return result.scores | describe_result(fitted, result)

    def report(
        self,
        data: Any,
        output: FilePath,
        label: Any = None,
        *,
        target: Any = None,
        tags: Any = None,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> None:
        """Write one HTML page on how the model does on examples that ``evaluate`` would take.

        A model with no supervision also takes items, and shows their clusters, neighbours,
        duplicates and outliers.
        """
        check_writable(output)
        keywords = {"label": label, "target": target, "tags": tags, "pair": pair, "same": same}
        keywords |= {"score": score, "triplet": triplet}
        fitted = self._fitted
        test = _reading.read_for_scoring(fitted, data, items, keywords, reading, for_report=True)
        with start_workers(None), self._on(device):
            if test.supervision.is_supervised:
                found = _evaluate(fitted, test)
                result = _evaluating.summarise(found, "test", fitted.seed)
                _write_report(output, fitted, found, result)
            else:
                rows = test.encoded(fitted.schema, fitted.pipeline.encoder)
                _write_report(output, fitted, items=rows)

    def add(
        self,
        data: Any,
        label: Any = None,
        *,
        target: Any = None,
        tags: Any = None,
        id: Any = None,
        device: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Put rows in the gallery, with numbers, or known or new labels. ``save`` makes it last.

        The metric stays as it is. The head, the confidence and the thresholds are fitted again.
        """
        table = read_table(data, reading, self._fitted.schema.features)
        given, id = {"label": label, "target": target, "tags": tags}, from_file(table, id)
        with self._lock, start_workers(None), encoding_on(device or self._device, remember=True):
            self._state, self._is_edited = _editing.with_rows(self._fitted, table, given, id), True
        return self

    def remove(self, ids: Any) -> Self:
        """Take the items with this id, or these ids, out of the gallery; see ``add``."""
        ids = as_list(ids)
        with self._lock, start_workers(None), self._on(None):
            self._state, self._is_edited = _editing.without_rows(self._fitted, ids), True
        return self

    def info(self) -> dict[str, Any]:
        """Describe the model: what it reads, what was chosen, and how it scored.

        ``method`` is what predicts, and ``metric`` what ``search`` and ``embed`` use. ``test`` is
        what ``evaluate`` would return for the rows that ``scored_on`` names, "test" or "held-out".
        Both are None if the rows were too few to hold any out. ``intervals`` holds a 95% interval
        for each score's gain over the baseline, and ``gains`` those over the best unlearned
        candidate. ``choice`` and ``verdict`` are sentences, and ``table`` rows of text.
        """
        return describe(self._fitted)

    def save(self, path: FilePath) -> None:
        """Write the model to one file. If that fails, a file already there is left as it was.

        After ``add`` or ``remove``, it refuses to write over a change that another process has
        made to the file that this model came from.
        """
        with self._lock, ExitStack() as stack:
            if self._is_edited and self._origin is not None and self._origin.is_at(path):
                stack.enter_context(locked(path))
                self._origin.check_unchanged()
            write_model(path, self._settings(), self._fitted, self.info())
            if self._origin is None or self._origin.is_at(path):
                self._origin = Origin.of(path)

    def export(
        self, path: FilePath, *, embedding_only: bool = False, coverage: float | None = None
    ) -> dict[str, Any]:
        """Write one ONNX file that embeds and predicts as this model does (the ``onnx`` extra).

        It takes a table's columns, or vectors. For a text or an image it takes the encoder's
        vector. ``embedding_only`` leaves out the head, and ``coverage`` is as in ``predict``.

        Returns the file's metadata: its ``inputs`` and ``outputs``, and the ``classes`` or ``tags``
        in the order of their probabilities.
        """
        fitted = self._fitted
        check_flag("embedding_only", embedding_only)
        if coverage is not None:
            check_number(option_name("coverage"), coverage, 0, 1)
            _answers.require_head(fitted, "numbers", option_name("coverage"))
        check_writable(path)
        require_extra("onnx", "Exporting")
        from marginlearn.model.exporting.file import write_onnx

        with start_workers(None):
            return write_onnx(path, fitted, embedding_only, coverage)

    @classmethod
    def load(cls, path: FilePath, *, network: Any = None, device: str = "auto") -> Self:
        """Open a file that ``save`` wrote. It holds no pickle, so this runs no code from it.

        Of a module given as ``set={"network": module}``, only the weights are stored. Give one of
        the same build as ``network``, and a copy of it gets them.

        ``device`` is where a pretrained encoder will run. It is not stored in the file.
        """
        origin = Origin.of(path)  # first, so that a change while reading counts as one
        settings, fitted = read_model(path, network)
        model = cls(**{name: settings[name] for name in cls()._settings() if name in settings})
        model._state, model._origin, model._device = fitted, origin, device
        return model

    @classmethod
    @contextmanager
    def editing(cls, path: FilePath) -> Iterator[Self]:
        """Load a file for a ``with`` block, and save it at the end. Other processes' edits wait."""
        with locked(path):
            yield (model := cls.load(path))
            model.save(path)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle may be opened on a machine with other devices.
        return {
            name: value for name, value in vars(self).items() if name not in ("_lock", "_device")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock(), _device="auto")

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def __repr__(self) -> str:
        return (
            f"Model({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"
        )

    def _settings(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "encoder": None if self.encoder is None else str(self.encoder),
            "open_set": self.open_set,
            "time_budget": self.time_budget,
            "random_state": self.random_state,
        }

    def _on(self, device: str | None) -> AbstractContextManager[None]:
        return encoding_on(device or self._device)

    def _parts_on(
        self, device: str | None, start: Callable[..., Iterator[Part]], *arguments: Any
    ) -> Iterator[Part]:
        """Start an iterator, and advance it, on a device. The caller's code runs between parts."""

        def advancing(parts: Iterator[Part]) -> Iterator[Part]:
            while True:
                with self._on(device):
                    part = next(parts, None)
                if part is None:
                    return
                yield part

        with self._on(device):
            return advancing(start(*arguments))

    @property
    def _fitted(self) -> FittedModel:
        if self._state is None:
            raise NotFittedError("This Model is not fitted yet; call fit, or use Model.load.")
        return self._state


def _evaluate(fitted: FittedModel, test: Dataset) -> Evaluation:
    with start_workers(None):
        # Only pairs need a threshold, which a model of format 1 would have to calibrate first.
        has_pairs = test.supervision.labelled_pairs() is not None
        pipeline = _editing.calibrated(fitted) if has_pairs else fitted.pipeline
        return _evaluating.evaluate(fitted.schema, pipeline, fitted.unlearned, test, fitted.seed)


def _write_report(
    path: FilePath,
    fitted: FittedModel,
    evaluation: Evaluation | None = None,
    result: Result | None = None,
    items: Gallery | None = None,
) -> None:
    """Write a page on the scores. Without any, it is on ``items``, or else on the stored ones."""
    # matplotlib and t-SNE take a second to import.
    from marginlearn.model.reporting import findings
    from marginlearn.report._page import write_page

    if evaluation and result:
        write_page(findings.of_scores(fitted, evaluation, result), Path(path))
    else:
        write_page(findings.of_items(fitted, items), Path(path))
