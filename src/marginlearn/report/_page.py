"""One HTML file that needs nothing else. All text is escaped, and only our own script may run."""

import base64
import hashlib
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from marginlearn._base.files import atomic_write
from marginlearn.report import _charts as charts
from marginlearn.report._findings import Findings


def write_page(findings: Findings, path: Path) -> None:
    template, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    sample = findings.sample
    before = charts.map_of(sample.before)
    labels = sorted({findings.items[item].label for item in sample.items} - {""})
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(template).render(
        **vars(findings),
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        maps=[before, charts.map_of(sample.after) if findings.is_learned else before],
        colours={label: number for number, label in enumerate(labels)},
        mapped=[asdict(findings.items[item]) for item in sample.items],
        histograms=[charts.histograms(each) for each in findings.distances],
        line=findings.curve and charts.line_of(findings.curve),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
