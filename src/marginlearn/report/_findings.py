"""What the page shows, as plain values. Items are referred to by their place in ``items``."""

from dataclasses import dataclass

from marginlearn._base.arrays import Floats, Ints


@dataclass(frozen=True)
class Item:
    id: str
    label: str
    text: str
    image: str  # a JPEG in base 64, or empty


@dataclass(frozen=True)
class Sample:
    """Items to map. ``links`` joins positions in ``items`` that are labelled the same."""

    items: list[int]
    before: Floats
    after: Floats
    links: Ints
    caption: str


@dataclass(frozen=True)
class Neighbor:
    item: int
    distance: float
    is_right: bool | None  # None where it has no label


@dataclass(frozen=True)
class Query:
    item: int
    before: list[Neighbor]
    after: list[Neighbor]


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
    votes: int
    voters: int
    witness: int  # the nearest item of the likely class


@dataclass(frozen=True)
class Weight:
    name: str
    before: float  # a share of all features'
    after: float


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
    method: str
    is_learned: bool
    headline: str
    scored: str  # such as "3,080 test rows"
    scores: list[dict[str, str | None]]  # each beside the best unlearned one, ready to show
    cautions: list[str]
    choice: list[str]
    items: list[Item]
    sample: Sample | None  # None for numbers, as are the distances
    queries: list[Query]
    distances: tuple[PairDistances, PairDistances] | None  # before and after
    confusions: list[Confusion] | None  # None without classes
    suspects: list[Suspect] | None
    weights: list[Weight]
    curve: Curve | None
    regression: Regression | None
