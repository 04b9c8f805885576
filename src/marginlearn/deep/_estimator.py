"""`DeepMetric`, a neural metric with the linear learners' methods. torch is loaded on demand."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import paired_differences
from marginlearn._base.errors import require_extra
from marginlearn._base.files import FilePath
from marginlearn.deep._settings import Settings


class DeepMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A network trained so that the Euclidean distance between its outputs means "similar".

    Items are vectors (n, features), images (n, height, width) or (n, channels, height, width), or
    a torch ``Dataset`` of items or of (item, label), which is read a batch at a time.

    Under ``torchrun``, or with a process group, the ranks share each batch. All of them call
    ``fit`` with the same data, and all end with the same estimator.

    Parameters
    ----------
    network : {"mlp", "tanh", "conv", "multiscale", "adapter"} or Module, default="mlp"
        "tanh" is DDML's network, and "multiscale" Deep Ranking's. "adapter" is a linear map that
        starts as the identity, for embeddings that are already good. The other built-in ones
        standardise their input. A module is copied, and gets the items as they are, in float32.
    loss : str or Module, default="auto"
        "triplet", "contrastive", "ddml", "magnet", "supcon", "cosent", "multi-similarity",
        "proxy-anchor" or "arcface". "auto" is "contrastive" for similar and dissimilar pairs,
        "cosent" for graded ones, and otherwise "triplet". A module is copied, and its own weights
        are trained too.
    n_components : int, optional
        By default 64, but "adapter" keeps the input's width, and "tanh" at least 128.
    max_steps : int, default=3000
        The learning rate falls to zero over this many steps.
    hidden : sequence of int, optional
        The widths of a built-in network's hidden layers, or its blocks' channels.
    normalize : bool or "auto", default="auto"
        Put the embeddings on the unit sphere. "auto" does where the loss sees only directions.
    margin : float, optional
        For "triplet", "contrastive", "magnet", "proxy-anchor" and "arcface". By default, that
        loss's own.
    mining : {"semihard", "all", "batch_hard", "facenet"}, default="semihard"
        For the triplet loss, if it is given by name; see `TripletLoss`.
    batch_size : int, default=256
        Items in a step. A pair counts as two, and a triplet as three.
    per_class : int, default=8
        Items of each class in a batch or, for Magnet loss, of each cluster.
    mine_every : int, optional
        Embed all items at this interval, and fill batches with hard triplets found among them.
        Magnet loss instead clusters them again, by default at every check.
    n_clusters : int, default=4
        Of each class, for Magnet loss.
    out_of_category : float, default=0.2
        With ``categories``, the share of negatives from other categories.
    augment : bool or callable, default=False
        Distorts each training batch of images. True stands for ``Augmentation()``.
    learning_rate : float, optional
        Adam's peak rate. By default 0.003, or 0.001 for "tanh", "adapter" and a module.
    adapter_penalty : float, default=0.01
        The weight of ``‖W − I‖²``. More keeps what the embeddings knew of other classes.
    validation_fraction : float, default=0.1
        The share of the rows, pairs or triplets that is held out, up to 2,000 of them. The weights
        that score best there are kept. With 0, or too few to hold out 20, the last ones are.
    open_set : bool, default=False
        Hold out whole classes, because new ones will come.
    check_every : int, default=100
        Steps between validations, entries of the history, and checkpoints.
    patience : int or None, default=10
        Stop after this many checks without a better score.
    checkpoint : path, optional
        The run is saved here as it goes. The same ``fit`` then resumes it, to the same result.
        Other data or settings are refused. Of a ``Dataset`` that is not a ``TensorDataset``, or a
        ``Subset`` or ``ConcatDataset`` of those, only the length, shape and labels are compared.
    device : str, default="auto"
        "auto" takes a CUDA GPU if there is one, under ``torchrun`` that of ``LOCAL_RANK``, and
        trains in mixed precision. Otherwise it takes Apple's, "mps", and trains in float32.
    n_jobs : int, optional
        Threads. "mlp", "tanh" and "adapter" train on one, and only their result is the same for
        any number.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or RandomState, optional
        ``None`` acts as a fixed seed.

    Attributes
    ----------
    network_ : Module
        From a batch of items to their embeddings.
    history_ : dict of ndarray
        At the start and at each check: ``step``, the mean ``loss`` since the last one, the mean
        ``n_active`` triplets, and the held-out ``score``. For labels that is the mean of
        ``precision_at_1`` and ``map_at_r``, which are there too, or for Magnet loss the first
        alone. Otherwise it is the share of triplets, or of pairs of pairs, in the right order.
    n_iter_, best_step_ : int
        The steps taken, and the one whose weights were kept.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from marginlearn.deep import DeepMetric
    >>> X, y = load_iris(return_X_y=True)
    >>> DeepMetric(n_components=3, max_steps=20).fit_transform(X, y).shape
    (150, 3)
    """

    network_: Any
    history_: dict[str, Any]
    n_iter_: int
    best_step_: int
    _layout: dict[str, Any]
    _n_features_out: int

    def __init__(
        self,
        network: Any = "mlp",
        loss: Any = "auto",
        n_components: int | None = None,
        max_steps: int = 3000,
        *,
        hidden: Sequence[int] | None = None,
        normalize: bool | str = "auto",
        margin: float | None = None,
        mining: str = "semihard",
        batch_size: int = 256,
        per_class: int = 8,
        mine_every: int | None = None,
        n_clusters: int = 4,
        out_of_category: float = 0.2,
        augment: Any = False,
        learning_rate: float | None = None,
        adapter_penalty: float = 0.01,
        validation_fraction: float = 0.1,
        open_set: bool = False,
        check_every: int = 100,
        patience: int | None = 10,
        checkpoint: FilePath | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.network = network
        self.loss = loss
        self.n_components = n_components
        self.max_steps = max_steps
        self.hidden = hidden
        self.normalize = normalize
        self.margin = margin
        self.mining = mining
        self.batch_size = batch_size
        self.per_class = per_class
        self.mine_every = mine_every
        self.n_clusters = n_clusters
        self.out_of_category = out_of_category
        self.augment = augment
        self.learning_rate = learning_rate
        self.adapter_penalty = adapter_penalty
        self.validation_fraction = validation_fraction
        self.open_set = open_set
        self.check_every = check_every
        self.patience = patience
        self.checkpoint = checkpoint
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Learn from items ``X`` and their classes ``y``, which a ``Dataset`` may hold itself."""
        return self._fit(X, "labels", y)

    def fit_pairs(
        self, X: Any, pairs: ArrayLike, similar: ArrayLike, categories: ArrayLike | None = None
    ) -> Self:
        """Learn from (m, 2) row numbers of ``X``, and m booleans or grades: more is more similar.

        With one of ``categories`` for each item, this is Deep Ranking. The grades are then
        relevance scores of 0 or more within a category, and an unlisted pair's is 0.
        """
        return self._fit(X, "pairs", pairs, similar, categories)

    def fit_triplets(self, X: Any, triplets: ArrayLike) -> Self:
        """Learn from (m, 3) row numbers of ``X``: an anchor, a closer item and a farther one."""
        return self._fit(X, "triplets", triplets)

    def transform(self, X: Any) -> Floats:
        """Return the items' embeddings, in float64."""
        return self._embedded(X, "X")

    def pair_distance(self, A: Any, B: Any) -> Floats:
        """Return the unsquared distance between each item of ``A`` and the same item of ``B``."""
        differences = paired_differences(self._embedded(A, "A"), self._embedded(B, "B"))
        return np.linalg.norm(differences, axis=1)

    def _embedded(self, X: Any, name: str) -> Floats:
        check_is_fitted(self)
        return _with_torch().transform(self, X, name, self.network_, self.network, self._layout)

    def _fit(self, X: Any, kind: str, *given: Any) -> Self:
        trained = _with_torch().fit(self, Settings.of(self), X, kind, *given)
        self.network_, self.n_iter_ = trained.network, trained.n_steps
        self.best_step_, self.history_ = trained.best_step, trained.history
        self._layout, self._n_features_out = trained.layout, trained.n_components
        return self

    # The network is stored as arrays, so a model file needs neither pickle nor the same torch.
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "network_" in state:
            state["_weights"] = _with_torch().weights_of(state.pop("network_"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_weights"})
        if "_weights" in state:
            self.network_ = _with_torch().restored(self.network, self._layout, state["_weights"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _with_torch() -> Any:
    """Import the training code, which needs torch, an optional dependency."""
    require_extra("deep", "A deep method")
    from marginlearn.deep import _fitting

    return _fitting
