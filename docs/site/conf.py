"""The manual as a site. Its source is the repository's root, so links work in both."""

import re
from pathlib import Path
from typing import Any

from sphinx.util import logging

import marginlearn

_DOCS = Path(__file__).parents[1]

project = html_title = "marginlearn"
release = marginlearn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build"]

myst_heading_anchors = 3
smartquotes = False  # It would turn --flag into a dash.

default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # They are private aliases. The docstrings give types and shapes.
add_module_names = False
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]  # The usual form drops a final "_".
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False


def _add_navigation(app: Any, name: str, source: list[str]) -> None:
    """The pages come in the order of the README's table, and then any that it leaves out."""
    if name == root_doc:
        listed = re.findall(r"^\| \[[^]]+\]\(([\w/-]+)\.md\)", source[0], re.MULTILINE)
        others = sorted({f"docs/{page.stem}" for page in _DOCS.glob("*.md")}.difference(listed))
        sections = {"Manual": listed + others, "API reference": ["docs/api/*"]}
        for caption, pages in sections.items():
            options = [":hidden:", ":glob:", f":caption: {caption}"]
            source[0] += "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def _skip_foreign(app: Any, what: str, name: str, member: Any, *rest: Any) -> bool | None:
    """Show what our own base classes give, but not the many methods of scikit-learn and torch."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if home.startswith("marginlearn") else True


def _check_reference(app: Any, environment: Any) -> None:
    """A name without a docstring would otherwise be left out in silence."""
    public = [f"marginlearn.{name}" for name in marginlearn.__all__]
    for name in marginlearn.__all__:
        inner = getattr(getattr(marginlearn, name), "__all__", [])
        public += [f"marginlearn.{name}.{each}" for each in inner]
    for name in set(public).difference(environment.domains["py"].objects):
        logging.getLogger(__name__).warning(f"{name} is public, and not in the reference")


def setup(app: Any) -> None:
    app.connect("source-read", _add_navigation)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("env-check-consistency", _check_reference)
