"""The entry point. A user's mistake becomes one line on standard error, and exit status 2.

Libraries are imported inside `main`, where Ctrl-C is handled.
"""

import _thread
import atexit
import errno
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

_INTERRUPTED = 128 + signal.SIGINT
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, by default the one in ``sys.argv``, and exit."""
    if arguments is None:
        _collect_garbage_seldom()
    with _quiet_ctrl_c() as pressed:
        _prepare_streams()
        mistake = _run(arguments)
        if not pressed:
            _say("Error", mistake)
        _drop_unwritable_output()
        sys.exit(2)


def _collect_garbage_seldom() -> None:
    """Spare a short command a quarter of its time, which goes on walking the libraries' objects."""
    gc.set_threshold(500_000, 10, 10)
    atexit.register(gc.freeze)


def _run(arguments: Sequence[str] | None) -> str:
    """Exit with the command's status, or else return what went wrong."""
    import typer

    from marginlearn._base.errors import InputError, OutOfMemoryError, naming_flags
    from marginlearn.cli._commands import app
    from marginlearn.compute._progress import log_next_task, watching

    if arguments is None and (arguments := sys.argv[1:])[:1] in (["fit"], ["demo"]):
        log_next_task()  # Whoever follows a log should learn why a first fit takes longer.
    # Click's ``UsageError``, which Typer exports under no name that all its versions share.
    usage_error: Any = typer.BadParameter.__base__
    try:
        with _warnings_in_one_line(), watching(), naming_flags():
            status = app(arguments or ["--help"], prog_name="marginlearn", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:  # The reader has all it wants. Typer and Rich exit in the same way.
        _drop_unwritable_output()
        sys.exit(1)
    except (InputError, OutOfMemoryError) as error:
        return str(error)
    except usage_error as error:
        return f"{error.format_message()} See --help."
    except OSError as error:
        return _describe(error)
    except MemoryError:
        return "The memory ran out; use fewer rows or columns, or a larger machine."


@contextmanager
def _quiet_ctrl_c() -> Iterator[list[int]]:
    """Note Ctrl-C itself, since a library that is being imported may turn it into any error."""
    pressed: list[int] = []
    repeats: list[threading.Timer] = []
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def interrupt(number: int, frame: Any) -> None:
        pressed.append(number)
        raise KeyboardInterrupt

    def repeat_if_lost(unraisable: Any) -> None:
        # Python prints and then ignores what is raised in a finaliser or in a callback from C.
        if unraisable.exc_type is KeyboardInterrupt:
            repeats.append(threading.Timer(0.01, _thread.interrupt_main))
            repeats[-1].start()
        elif not pressed:
            usual_hook(unraisable)

    usual_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_lost
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield pressed
    except BaseException:
        if pressed:
            sys.exit(_INTERRUPTED)
        raise
    finally:
        for timer in repeats:
            timer.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual_hook


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed before the command began.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(raw := sys.stdout.buffer, io.FileIO):
            # Under PYTHONUNBUFFERED, a write may take only a part and raise nothing.
            sys.stdout = open(  # noqa: SIM115
                raw.fileno(), "w", 1, sys.stdout.encoding, closefd=False
            )
        # A label that the console's encoding lacks is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, which Python would try again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _warnings_in_one_line() -> Iterator[None]:
    said: set[str] = set()

    def warn_once(message: Warning | str, *details: Any, **more: Any) -> None:
        # Validation fits the same learner many times, and each fit may raise the same warning.
        if str(message) not in said:
            said.add(str(message))
            _say("Warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = warn_once
        yield


def _describe(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return f"There is no file {error.filename}; check the name and the folder."
    if isinstance(error, IsADirectoryError):
        return f"{error.filename} is a folder; name a file."
    if error.errno in _NO_ROOM:
        return (
            f"Cannot write {error.filename or 'the output'} ({error.strerror}); "
            "free some space, or write to another disk."
        )
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}."


def _say(kind: str, message: str) -> None:
    from marginlearn.cli._display import printable

    print(f"{kind}: {printable(message)}", file=sys.stderr)
