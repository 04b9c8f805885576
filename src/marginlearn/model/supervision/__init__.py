"""The kinds of supervision. Nothing outside this package asks which kind it has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from marginlearn._base.errors import InputError, option
from marginlearn.data import Table, is_name
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision.classes import Classes
from marginlearn.model.supervision.graded_pairs import GradedPairs
from marginlearn.model.supervision.numbers import Numbers
from marginlearn.model.supervision.pairs import Pairs
from marginlearn.model.supervision.protocol import Supervision
from marginlearn.model.supervision.relevance import Relevance
from marginlearn.model.supervision.tags import Tags
from marginlearn.model.supervision.triplets import Triplets
from marginlearn.model.supervision.unsupervised import Unsupervised

_KINDS: list[type[Supervision]] = [
    Classes,
    Numbers,
    Tags,
    Pairs,
    GradedPairs,
    Triplets,
    Relevance,
    Unsupervised,
]
KINDS = {kind.name: kind for kind in _KINDS}


def task_for(keywords: Mapping[str, Any], by_id: bool, fitted: Task | None = None) -> Task:
    """Find what keywords such as ``label`` and ``pair`` ask for. A fit's own fill in the rest."""
    given = {name: value for name, value in keywords.items() if value is not None}
    usual = fitted or Task(Classes.name)
    defaults: dict[str, Any] = {Classes.name: None, usual.kind: usual.column}
    defaults |= dict.fromkeys(KINDS[usual.kind].member_keywords, usual.members)
    for kind in [KINDS[usual.kind], *KINDS.values()]:
        values, needed = defaults | given, {kind.name, *kind.member_keywords}
        if not given.keys() <= needed <= values.keys():
            continue
        members: Any = next((values[name] for name in kind.member_keywords), [])
        if np.shape(members) == (kind.n_members,):
            value = values[kind.name]
            column = None if value is None or kind.is_table or not is_name(value) else str(value)
            score_by = usual.score_by if kind.name == usual.kind else None
            named = replace(usual, members=[*map(str, members)], column=column, by_id=by_id)
            return replace(named, kind=kind.name, score_by=score_by)
    *others, last = (kind.usage() for kind in KINDS.values() if kind.is_supervised)
    raise InputError(
        f"A model learns from {'; '.join(others)}; or {last}. Pass only one of these, whole, "
        f"and not {' with '.join(map(option, given))}."
    )


def task_for_table(task: Task, table: Table, given: Any) -> Task:
    """Do without supervision, if none is ``given`` and the table has no labels of its own."""
    lacks_labels = task.kind == Classes.name and given is None and table.own_label is None
    return Task(Unsupervised.name) if lacks_labels else task
