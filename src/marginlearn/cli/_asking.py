"""Ask on the terminal whether pairs of records are the same, and save each answer at once."""

import sys
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from marginlearn._base.errors import counted
from marginlearn.cli._display import printable
from marginlearn.data import PAIR_COLUMNS, ReadOptions, pair_columns, read_pair_table
from marginlearn.data.writing import write_table
from marginlearn.report._differences import marked

if TYPE_CHECKING:
    from marginlearn.linking import Linker

_BATCH = 5  # questions between two fits
_REPLIES = {word: word for word in ("yes", "no", "skip", "undo", "quit")}
_REPLIES |= {word[0]: word for word in _REPLIES}


def ask_on_terminal(linker: "Linker", n: int, paths: list[Path], reading: ReadOptions) -> None:
    """Ask up to ``n`` questions. The answers join the pairs in the last of the files."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    file, replies = _PairsFile(paths[-1], reading), list[tuple[pd.Series, str]]()
    waiting: deque[pd.Series] = deque()
    try:
        while len(replies) < n:
            if not waiting:
                if replies:
                    skipped = _as_pairs([each for each in replies if each[1] == "skip"])
                    linker.learn([*filter(Path.exists, paths), skipped])
                waiting.extend(row for _, row in linker.ask(_BATCH).astype(object).iterrows())
            if not waiting:
                console.print("No pair is left to ask about.")
                break
            console.print("", _side_by_side(waiting[0], f"{len(replies) + 1} of {n}"))
            if (reply := _reply()) == "quit":
                break
            if reply != "undo":
                replies.append((waiting.popleft(), reply))
            elif replies:
                waiting.appendleft(replies.pop()[0])
            file.save(_as_pairs([each for each in replies if each[1] != "skip"]))
    finally:
        console.print(f"\nSaved {counted(file.n_saved, 'answer')} in {printable(paths[-1])}.")


def _reply() -> str:
    while True:
        print(
            "The same? (y)es, (n)o, (s)kip, (u)ndo or (q)uit: ", end="", file=sys.stderr, flush=True
        )
        if not (line := sys.stdin.readline()):
            return "quit"
        if reply := _REPLIES.get(line.strip().lower()):
            return reply


def _side_by_side(question: pd.Series, title: str) -> Table:
    """Lay out two records. A sign marks the fields that differ, for terminals without colour."""
    table = Table(title, "", box=None, pad_edge=False, expand=True)
    for side in ("left", "right"):
        table.add_column(f"id {printable(question[side])}", ratio=1, overflow="fold")
    for column, *cells in zip(
        question.index[3::2], question.iloc[3::2], question.iloc[4::2], strict=True
    ):
        left, right = (printable(" ".join(cell.split())) for cell in cells)
        spans = [marked(left, right), marked(right, left)]
        texts = [
            Text.assemble(*[(text, "bold reverse" * differs) for text, differs in each])
            for each in spans
        ]
        sign = "*" * any(span.differs for each in spans for span in each)
        if left or right:
            table.add_row(Text(printable(column.removeprefix("left_")), "dim"), sign, *texts)
    return table


def _as_pairs(replies: list[tuple[pd.Series, str]]) -> pd.DataFrame:
    labels = {"yes": "1", "no": "0", "skip": ""}
    rows = [[str(each["left"]), str(each["right"]), labels[reply]] for each, reply in replies]
    return pd.DataFrame(rows, columns=PAIR_COLUMNS, dtype="str")


class _PairsFile:
    """A file of pairs, whose own rows and columns are kept when answers are added."""

    def __init__(self, path: Path, reading: ReadOptions) -> None:
        self._path, self.n_saved = path, 0
        self._earlier: Any = _as_pairs([])
        self._names, self._separator = list(PAIR_COLUMNS), None
        if path.exists() and (table := read_pair_table(path, reading)) is not None:
            frame, names = table.frame, pair_columns(table)
            if len(names) == 2:
                frame, names = frame.assign(same="1"), [*names, "same"]
            if table.numbered_from is not None:
                frame = frame.set_axis(names := list(PAIR_COLUMNS), axis=1)
            self._earlier = frame.astype(dict.fromkeys(names, "str"))
            self._names, self._separator = names, table.separator

    def save(self, answers: pd.DataFrame) -> None:
        if len(answers) or self.n_saved:
            pairs = pd.concat([self._earlier, answers.set_axis(self._names, axis=1)])
            write_table([pairs], self._path, self._separator)
            self.n_saved = len(answers)
