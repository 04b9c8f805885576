"""The page on a linker. It has no script, and all its text is escaped."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from marginlearn._base.arrays import Floats
from marginlearn.report._charts import precision_against_recall
from marginlearn.report._differences import marked
from marginlearn.report._page import render


class PrecisionRecall(NamedTuple):
    precision: Floats
    recall: Floats
    chosen: int  # the point at the threshold
    is_measured: bool  # on test pairs, and not expected from the probabilities


class FieldWeight(NamedTuple):
    name: str
    kind: str | None  # None if only one table has the column
    weight: float  # by how much it lifts the log odds of links above those of near misses


class DoubtfulPair(NamedTuple):
    left: str
    right: str
    probability: float
    cells: list[tuple[str, str, str]]  # each field's name, and its two cells


@dataclass(frozen=True)
class LinkFindings:
    summary: dict[str, Any]
    threshold: float
    curve: PrecisionRecall | None
    weights: list[FieldWeight]
    doubtful: list[DoubtfulPair]


def write_links_page(findings: LinkFindings, path: Path) -> None:
    plot = findings.curve and precision_against_recall(*findings.curve[:3])
    sources = [Path(each["source"]).name for each in findings.summary["tables"]]
    render("links.html", path, **vars(findings), sources=sources, plot=plot, marked=marked)
