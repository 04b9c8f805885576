"""What the page shows, as plain values. Items are referred to by their place in ``items``."""

from dataclasses import dataclass, field

from marginlearn._base.arrays import Floats

_MOST_LETTERS = 300


def clipped(text: str) -> str:
    """Cut a user's text short, so that a page's size is bounded."""
    return text[:_MOST_LETTERS] + "…" * (len(text) > _MOST_LETTERS)


@dataclass(frozen=True)
class Item:
    id: str
    label: str
    text: str
    image: str  # a JPEG in base 64, or empty


@dataclass(frozen=True)
class Sample:
    """Items to map."""

    items: list[int]
    spaces: dict[str, Floats]  # their points, under each map's title
    caption: str
    groups: list[str]  # one for each item, which gives its colour; or none at all
    links: list[list[int]] = field(default_factory=list)  # places in ``items``, labelled alike


@dataclass(frozen=True)
class Neighbor:
    item: int
    note: str
    is_right: bool | None = None  # None where that is not known


@dataclass(frozen=True)
class Query:
    item: int
    lists: list[list[Neighbor]]  # one for each title
    note: str = ""


@dataclass(frozen=True)
class Searches:
    caption: str
    titles: list[str]
    queries: list[Query]


@dataclass(frozen=True)
class PairDistances:
    same: Floats
    different: Floats
    threshold: float | None


@dataclass(frozen=True)
class Confusion:
    truth: str
    prediction: str
    count: int
    class_size: int
    example: int


@dataclass(frozen=True)
class Suspect:
    item: int
    source: str  # whether it is stored in the model or was scored
    chance: float  # that its label is wrong
    witness: int  # the nearest item of the likely class


@dataclass(frozen=True)
class Suspects:
    listed: list[Suspect]
    count: int
    n_checked: int
    least_chance: float  # of those that are counted


@dataclass(frozen=True)
class LabelScore:
    name: str
    precision: float
    recall: float
    f1: float
    support: int
    threshold: float | None  # of a tag that the model knows


@dataclass(frozen=True)
class LabelScores:
    noun: str  # "class" or "tag"
    listed: list[LabelScore]
    count: int


@dataclass(frozen=True)
class Rejection:
    """A value for each whole per cent of the rows that is rejected, from 0 on."""

    least_confidence: Floats  # of the rows that are kept
    by_confidence: Floats  # their accuracy
    by_distance: Floats


@dataclass(frozen=True)
class Mistagged:
    """A row's mistakes, with their probabilities. A tag that the model never saw has none."""

    item: int
    missed: dict[str, float | None]
    wrong: dict[str, float | None]
    n_others: int


@dataclass(frozen=True)
class Cluster:
    number: int
    size: int
    words: list[str]
    typical: int


@dataclass(frozen=True)
class Clusters:
    listed: list[Cluster]
    count: int


@dataclass(frozen=True)
class DuplicateGroup:
    size: int
    first: int
    last: int


@dataclass(frozen=True)
class Duplicates:
    listed: list[DuplicateGroup]
    count: int  # of the items that repeat an earlier one
    n_groups: int


@dataclass(frozen=True)
class Outlier:
    item: int
    score: float
    nearest: int


@dataclass(frozen=True)
class Weight:
    name: str
    before: float  # a share of all features'
    after: float


@dataclass(frozen=True)
class Weights:
    listed: list[Weight]
    of_predictions: bool  # or else of distances


@dataclass(frozen=True)
class Curve:
    steps: Floats
    losses: Floats


@dataclass(frozen=True)
class Regression:
    """Some scored rows' true and predicted numbers."""

    truth: Floats
    predictions: Floats
    margins: Floats | None  # half of each interval; None if they are infinite
    coverage: float  # that the intervals aim at
    covered: float  # the share of all scored rows that they hold
    worst: list[tuple[int, str]]  # the items with the largest errors, and their predictions


@dataclass(frozen=True)
class Findings:
    """A page. A part that is None or empty is left out."""

    method: str
    headline: str
    scored: str  # such as "3,080 test rows"
    items: list[Item]
    is_learned: bool = False
    # Each beside the best unlearned one, ready to show.
    scores: list[dict[str, str | None]] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    choice: list[str] = field(default_factory=list)
    rankers: dict[str, dict[str, float]] = field(default_factory=dict)  # their scores, by name
    regression: Regression | None = None
    sample: Sample | None = None
    clusters: Clusters | None = None
    searches: Searches | None = None
    worst_searches: Searches | None = None
    distances: dict[str, PairDistances] = field(default_factory=dict)  # under each chart's title
    label_scores: LabelScores | None = None
    confusions: list[Confusion] = field(default_factory=list)
    mistagged: list[Mistagged] = field(default_factory=list)
    rejection: Rejection | None = None
    suspects: Suspects | None = None
    duplicates: Duplicates | None = None
    outliers: list[Outlier] = field(default_factory=list)
    weights: Weights | None = None
    curve: Curve | None = None
