"""One HTML file that needs nothing else. All text is escaped, and only our own script may run."""

import base64
import hashlib
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from marginlearn._base.errors import counted
from marginlearn._base.files import atomic_write
from marginlearn.report import _charts as charts
from marginlearn.report._findings import Findings


def write_page(findings: Findings, path: Path) -> None:
    script = _source("page.js")
    sample = findings.sample
    spaces = [sample.before, sample.after][: 1 + findings.is_learned] if sample else []
    mapped = [findings.items[item] for item in sample.items] if sample else []
    labels = sorted({item.label for item in mapped} - {""})
    render(
        "page.html",
        path,
        **vars(findings),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        maps=[*map(charts.map_of, spaces)],
        colours={label: number for number, label in enumerate(labels)},
        mapped=[*map(asdict, mapped)],
        histograms=[charts.histograms(each) for each in findings.distances or []],
        scatters=findings.regression and charts.scatters(findings.regression),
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
        **values, style=_source("page.css"), counted=counted
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
