"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Advance: TypeAlias = Callable[[str], None]
"""Counts one step done, and shows a few words on where the work stands."""

_display: ContextVar[Progress | None] = ContextVar("display", default=None)
# Unlike a context variable, this reaches the helper threads.
_watched: list[Progress] = []
_lines_left: list[None] = []  # for a log, which shows no temporary task


@contextmanager
def progress(title: str, *, show: bool = False, total: int | None = None) -> Iterator[Advance]:
    """Show a bar if asked, or if this work is a part of other work that shows one."""
    outer = _display.get()
    if outer is None and not show:
        yield lambda status: None
        return
    with ExitStack() as stack:
        display = outer or stack.enter_context(stack.enter_context(watching()))
        stack.callback(_display.reset, _display.set(display))
        task = display.add_task(title, total=total, status="")
        if outer is not None:
            stack.callback(display.remove_task, task)
        yield lambda status: display.update(task, advance=1, status=status)


@contextmanager
def watching() -> Iterator[Progress]:
    """Provide a display for ``temporary_task``. It shows nothing until it is started."""
    _watched.append(display := _new_display())
    try:
        yield display
    finally:
        _watched.remove(display)


def log_next_task() -> None:
    """Have the next temporary task leave a line, even where standard error is no terminal."""
    _lines_left.append(None)


@contextmanager
def temporary_task(title: str, status: str) -> Iterator[None]:
    """Show a task from any thread while the block runs, if a display is on a terminal."""
    with ExitStack() as stack:
        for display in _watched[-1:]:
            if display.console.file.isatty():
                stack.callback(
                    display.remove_task, display.add_task(title, total=None, status=status)
                )
                if display.live.is_started:
                    display.refresh()
                else:
                    stack.enter_context(display)
            elif _lines_left:
                _lines_left.clear()
                print(f"{title} {status}.", file=display.console.file)
        yield


def _new_display() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        # A log has no animation to clear away, so it keeps the last state.
        transient=console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=console.is_terminal,
    )
