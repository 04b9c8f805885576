"""The command that audits."""

from typing import Any

from marginlearn.cli._options import ModelFile, reads_tables


@reads_tables
def audit(model: ModelFile, **reading: Any) -> None:
    """Rank items by wrong labels, duplicates, outliers, or what to label next."""
    raise NotImplementedError
