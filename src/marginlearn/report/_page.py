"""One HTML file that needs nothing else. All text is escaped, and only our own script may run."""

import base64
import hashlib
import re
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from marginlearn._base.errors import counted
from marginlearn._base.files import atomic_write
from marginlearn.report import _charts as charts
from marginlearn.report._findings import Findings, clipped


def write_page(findings: Findings, path: Path) -> None:
    script, sample = _source("page.js"), findings.sample
    mapped = [findings.items[item] for item in sample.items] if sample else []
    spaces, groups = (sample.spaces, sample.groups) if sample else ({}, [])
    maps = {title: charts.map_of(points) for title, points in spaces.items()}
    pictured = [place for place, item in enumerate(mapped) if item.image]
    render(
        "page.html",
        path,
        **vars(findings),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        maps=maps,
        thumbnails={title: charts.thumbnails(each, pictured) for title, each in maps.items()},
        thumbnail_side=charts.THUMBNAIL_SIDE,
        colours={group: number for number, group in enumerate(sorted(set(groups), key=_naturally))},
        mapped=[*map(asdict, mapped)],
        histograms={title: charts.histograms(each) for title, each in findings.distances.items()},
        scatters=findings.regression and charts.scatters(findings.regression),
        accuracies=findings.rejection and charts.accuracies(findings.rejection),
        line=findings.curve and charts.line_of(findings.curve),
    )


def render(template: str, path: Path, /, **values: Any) -> None:
    """Fill in one of this package's templates, and write the page."""
    environment = Environment(
        loader=FunctionLoader(_source),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(
        **values, style=_source("page.css"), counted=counted, clipped=clipped
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _naturally(name: str) -> str:
    """Sort "s2" before "s10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
