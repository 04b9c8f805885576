"""`Model`: the whole job, from a user's files to answers."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import check_flag, check_integer, check_n_jobs, check_number
from marginlearn._base.errors import InputError
from marginlearn._base.files import FilePath, check_writable
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.data._encoder import choose_blocks
from marginlearn.data._judged import JudgedColumns
from marginlearn.data._pretrained import encoding_on
from marginlearn.data._readers import ReadOptions, read_table
from marginlearn.model import _inputs as inputs
from marginlearn.model import _uses as uses
from marginlearn.model._cluster import connect
from marginlearn.model._description import describe
from marginlearn.model._editing import with_rows, without_rows
from marginlearn.model._file import read_model, write_model
from marginlearn.model._locking import Origin, locked
from marginlearn.model._queries import read_queries, read_rows
from marginlearn.model._recipes import Candidates
from marginlearn.model._scoring import Assessment
from marginlearn.model._training import Fitted, Job


class Model:
    """Learn a distance from labels, pairs or triplets; then predict, search, verify and cluster.

    Wherever a method takes ``data``, it may be a file, a folder of images, a DataFrame, a list of
    texts or an array. A table's numeric columns are standardised. An array is taken as ready-made
    vectors, and keeps its scale. The keywords ``format``, ``sep``, ``decimal``, ``thousands``,
    ``encoding``, ``header_row`` and ``sheet`` say how to read a file, as the flags of the same
    names do.

    Parameters
    ----------
    method : str, default="auto"
        A metric ("none", "covariance", "lmnn", "adapter", "mmc", "nca", "itml", "lfda",
        "pair-metric", "triplet-metric", "kernel-lmnn", or the neural "contrastive", "ddml",
        "triplet", "magnet", "supcon", "cosent"), a head ("knn", "energy", "multi-metric",
        "clusters", "svm", "linear-svm", "logistic", "blend"), both as in "lmnn+svm", or "auto" for
        the best of several on validation rows.
    encoder : str, optional
        For texts or images: a model's name on the Hugging Face Hub or its folder, or "tfidf" or
        "pixels", which need no download. For both, as in "text=tfidf,image=pixels".
    open_set : bool, default=False
        New classes will come, so validate on classes that are left out of training.
    time_budget : float, default=60
        About how many seconds choosing may take. It is judged from the data's shape and not by
        the clock, so that the result repeats.
    random_state : int, optional
        Seeds the splits and the learners. ``None`` acts as 0.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from marginlearn import Model
    >>> wine = load_wine(as_frame=True).frame
    >>> model = Model(method="lmnn").fit(wine, label="target")
    >>> model.predict(wine.iloc[[0, 100]])["prediction"].tolist()
    [0, 1]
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
        self._state: Fitted | None = None
        self._origin: Origin | None = None
        self._is_edited = False

    def fit(
        self,
        data: Any,
        label: Any = None,
        *,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        test: Any = None,
        report: FilePath | None = None,
        id: Any = None,
        group: Any = None,
        text: str | Iterable[str] | None = None,
        image: str | Iterable[str] | None = None,
        ignore: str | Iterable[str] | None = None,
        kind: Mapping[str, str] | None = None,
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

        Parameters
        ----------
        label, id, group : str or array
            A column's name, or one value for each row. Rows of one group are never split between
            training and scoring.
        pair, triplet : sequence of str
            In place of ``label``: two columns, or those of an anchor, a closer and a farther item.
            Their cells are texts, paths of images or vectors, or else ids into ``items``.
        same, score : str or array
            With ``pair``: whether each is the same, or a grade that grows with likeness.
        items : data
            What the ids stand for. ``id``, ``text``, ``image``, ``ignore`` and ``kind`` then
            speak of its columns.
        test : data, or a tuple of data and labels
            Rows to score on. Without them a part of ``data`` is held out, and the model is then
            fitted again on everything.
        report : path
            Where to write the page that ``report`` would, for the rows that are scored.
        text, image : str or list of str
            Columns of free text, and of paths of images.
        ignore : str or list of str
            Columns that are not features.
        kind : dict
            What a column holds, where that is not to be inferred: "number", "category", "date",
            "day-first-date" or "month-first-date".
        dimensions : int
            The size of the learned space.
        set : dict
            Arguments for the metric and the head, such as ``{"n_neighbors": 5}``.
        seed : int
            Replaces ``random_state`` for this fit.
        jobs : int
            Threads. The result does not depend on it.
        device : str
            Where networks run, such as "cpu" or "cuda". "auto" takes a GPU if it can.
        scheduler : str
            The address of a Dask scheduler (the ``cluster`` extra), whose workers then try the
            candidates on validation folds. Without it they follow ``joblib.parallel_config``.
        verbose : bool
            Show progress.
        """
        seed = (self.random_state or 0) if seed is None else seed
        check_integer("--seed", seed, 0)
        check_number("--seed", seed, 0, 2**32 - 1)
        check_number("--time-budget", self.time_budget, 0)
        check_flag("open_set", self.open_set)
        check_n_jobs(jobs)
        if dimensions is not None:
            check_integer("--dimensions", dimensions, 1)
        if report is not None:
            check_writable(report)
        judged = JudgedColumns.named(pair, same, score, triplet, by_id=items is not None)
        fixed = {"n_components": dimensions, "random_state": seed, "device": device}
        form = judged.form if judged else "label"
        candidates = Candidates.named(self.method, form, set or {}, fixed)
        kinds = dict(kind or {})
        kinds |= dict.fromkeys(inputs.names(text), "text") | dict.fromkeys(
            inputs.names(image), "image"
        )
        verdict = score if same is None else same
        columns = inputs.Columns(label, judged, verdict, id, group, inputs.names(ignore), kinds)

        with (
            start_workers(jobs),
            progress("Fitting", show=verbose) as advance,
            encoding_on(device),
            connect(scheduler, jobs) as cluster,
        ):
            advance("reading")
            schema, examples, test = inputs.for_fit(
                data, items, test, columns, self.open_set, reading
            )
            blocks = choose_blocks(schema.features, self.encoder)
            settings = self.open_set, self.time_budget, seed, cluster
            job = Job(schema, judged, blocks, candidates, *settings)
            fitted, assessment = job.run(examples, test, report is not None, advance)
            self._state, self._origin = fitted, None
            if report is not None and assessment is None:
                warnings.warn(
                    "No rows could be held out, so there is no report; pass --test.", stacklevel=2
                )
            elif report is not None and assessment is not None:
                advance("drawing the report")
                uses.write_report(fitted, assessment, fitted.scored_on or "", Path(report))
        return self

    def predict(
        self, data: Any, *, reject: float | None = None, **reading: Unpack[ReadOptions]
    ) -> pd.DataFrame:
        """Return the columns ``id``, ``prediction`` and ``confidence``, in the order of the rows.

        The confidence is the calibrated chance that the prediction is right, for a row of a known
        class. With ``reject``, a row that is like none in the gallery has no prediction and is
        true in ``rejected``; about that share of the rows of known classes is rejected wrongly.
        """
        return pd.concat(self._predict_in_parts(data, reject, **reading), ignore_index=True)

    def search(
        self,
        data: Any = None,
        k: int = 5,
        *,
        query: str | Iterable[str] | None = None,
        approximate: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return ``query``, ``rank``, ``id``, ``label`` and ``distance`` of each row's k nearest.

        In place of ``data``, ``query`` is a text or an image's path, or a list of them. With
        ``approximate``, it searches as such an ``Index`` does, and the result's ``attrs["recall"]``
        is the share of the true neighbours that were found for a sample.
        """
        parts = self._search_in_parts(data, k, query, approximate, **reading)
        return pd.concat(parts, ignore_index=True)

    def verify(
        self,
        data: Any,
        *,
        pair: Sequence[str] | None = None,
        items: Any = None,
        false_accept: float | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Return ``a``, ``b``, their ``distance`` and whether they are the ``same``, for each pair.

        ``pair`` names the two columns, if they are not those of the fit, ``a`` and ``b``, or the
        only ones. Their cells are ids into ``items``, ids in the gallery, or the items themselves.
        With ``false_accept``, about that share of the different pairs is called the same.
        """
        if false_accept is not None:
            check_number("--false-accept", false_accept, 0, 1)
        table, named = read_table(data, reading), inputs.optional_table(items, reading)
        with start_workers(None):
            return uses.verify(self._fitted, table, pair, named, false_accept)

    def cluster(
        self, data: Any, n_clusters: int | None = None, **reading: Unpack[ReadOptions]
    ) -> pd.DataFrame:
        """Return each row's ``id`` and ``cluster``, by average linkage.

        Without ``n_clusters``, it is cut at a distance that was calibrated on validation rows.
        """
        if n_clusters is not None:
            check_integer("--n-clusters", n_clusters, 1)
        with start_workers(None):
            return uses.cluster(self._fitted, read_rows(self._fitted, data, reading), n_clusters)

    def embed(self, data: Any, **reading: Unpack[ReadOptions]) -> Floats:
        """Return the rows in the learned space, where Euclidean distance means "similar"."""
        return np.concatenate(list(self._embed_in_parts(data, **reading)))

    def evaluate(
        self,
        data: Any,
        label: Any = None,
        *,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        **reading: Unpack[ReadOptions],
    ) -> dict[str, Any]:
        """Score the model beside the unlearned baseline, on examples that it has not seen.

        Returns ``{"n": …, "model": {…}, "baseline": {…}}``, with fractions: ``accuracy``,
        ``precision_at_1`` and ``map_at_r`` for labels, ``roc_auc`` and ``accuracy`` or
        ``spearman`` for pairs, and ``triplet_accuracy``. The columns are by default those of the
        fit.
        """
        columns = {"pair": pair, "same": same, "score": score, "triplet": triplet}
        return self._assess(data, label, items, columns, reading).scores

    def report(
        self,
        data: Any,
        output: FilePath,
        label: Any = None,
        *,
        pair: Sequence[str] | None = None,
        same: Any = None,
        score: Any = None,
        triplet: Sequence[str] | None = None,
        items: Any = None,
        **reading: Unpack[ReadOptions],
    ) -> None:
        """Write one HTML page on how the model does on examples that ``evaluate`` would take."""
        check_writable(output)
        columns = {"pair": pair, "same": same, "score": score, "triplet": triplet}
        assessment = self._assess(data, label, items, columns, reading)
        uses.write_report(self._fitted, assessment, "test", Path(output))

    def add(
        self, data: Any, label: Any = None, *, id: Any = None, **reading: Unpack[ReadOptions]
    ) -> Self:
        """Put rows in the gallery, of known classes or of new ones. ``save`` makes it last.

        The metric stays as it is. The head, the confidence and the thresholds are fitted again.
        """
        table = read_table(data, reading)
        label, id = inputs.from_file(table, label), inputs.from_file(table, id)
        with start_workers(None):
            self._state, self._is_edited = with_rows(self._fitted, table, label, id), True
        return self

    def remove(self, ids: Any) -> Self:
        """Take the items with this id, or these ids, out of the gallery; see ``add``."""
        with start_workers(None):
            self._state, self._is_edited = without_rows(self._fitted, inputs.names(ids)), True
        return self

    def info(self) -> dict[str, Any]:
        """Describe the model: what it reads, what was chosen, and how it scored.

        ``test`` is what ``evaluate`` would return for the rows that ``scored_on`` names, "test"
        or "held-out". Both are None if the rows were too few to hold any out. ``intervals`` holds
        a 95% interval for each score's gain. ``choice`` and ``verdict`` are sentences.
        """
        return describe(self._fitted)

    def save(self, path: FilePath) -> None:
        """Write the model to one file. If that fails, a file already there is left as it was.

        After ``add`` or ``remove``, it refuses to write over a change that another process has
        made to the file that this model came from.
        """
        with ExitStack() as stack:
            if self._is_edited and self._origin is not None and self._origin.is_at(path):
                stack.enter_context(locked(path))
                self._origin.check_unchanged()
            write_model(path, self._settings(), self._fitted)
            if self._origin is None or self._origin.is_at(path):
                self._origin = Origin.of(path)

    @classmethod
    def load(cls, path: FilePath, *, network: Any = None) -> Self:
        """Open a file that ``save`` wrote. It holds no pickle, so this runs no code from it.

        Of a module given as ``set={"network": module}``, only the weights are stored. Give one of
        the same build as ``network``, and a copy of it gets them.
        """
        origin = Origin.of(path)  # first, so that a change while reading counts as one
        settings, fitted = read_model(path, network)
        model = cls(**{name: settings[name] for name in cls()._settings() if name in settings})
        model._state, model._origin = fitted, origin
        return model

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

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("This Model is not fitted yet; call fit, or use Model.load.")
        return self._state

    # The commands write each of these parts as it comes, and so need the memory of just one.

    def _predict_in_parts(
        self, data: Any, reject: float | None, **reading: Unpack[ReadOptions]
    ) -> Iterator[pd.DataFrame]:
        return uses.predict(self._fitted, read_rows(self._fitted, data, reading), reject)

    def _search_in_parts(
        self, data: Any, k: int, query: Any, approximate: bool, **reading: Unpack[ReadOptions]
    ) -> Iterator[pd.DataFrame]:
        if (data is None) == (query is None):
            raise InputError("Give something to search for: either a table of rows, or --query.")
        if query is None:
            chunks = read_rows(self._fitted, data, reading)
        else:
            chunks = read_queries(self._fitted, inputs.names(query))
        return uses.search(self._fitted, chunks, k, approximate)

    def _embed_in_parts(self, data: Any, **reading: Unpack[ReadOptions]) -> Iterator[Floats]:
        return uses.embed(self._fitted, read_rows(self._fitted, data, reading))

    def _assess(
        self, data: Any, label: Any, items: Any, columns: Mapping[str, Any], reading: ReadOptions
    ) -> Assessment:
        table, named = read_table(data, reading), inputs.optional_table(items, reading)
        with start_workers(None):
            return uses.evaluate(self._fitted, table, label, named, **columns)
