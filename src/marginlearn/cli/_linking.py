"""The command that finds the records that are the same thing."""

import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import marginlearn
from marginlearn._base.errors import InputError, counted, listed, quoted
from marginlearn._base.files import check_writable
from marginlearn.cli import _display as display
from marginlearn.cli._options import AsJson, TableOutput, check_not_an_input, option, reads_tables

if TYPE_CHECKING:
    from marginlearn.linking import Linker

_EXCLUSIVE = {
    "--model": ["--save", "--ask", "--match", "--ignore"],
    "--ask": ["--test", "--report", "--explain", "--json", "--one-to-one", "--threshold"],
}


def _flag(name: str, panel: str, help: str) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


@reads_tables
def link(
    left: Annotated[Path, typer.Argument(metavar="LEFT", help="A table of records.")],
    right: Annotated[
        Path | None,
        typer.Argument(metavar="[RIGHT]", help="A second. Without it, duplicates are found."),
    ] = None,
    output: TableOutput = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each field's part in the log odds.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="An HTML report on the links.")
    ] = None,
    as_json: AsJson = False,
    id: Annotated[
        str | None, option("Columns", "COL", "Names the records (default: row numbers from 0).")
    ] = None,
    match: Annotated[
        list[str] | None,
        option("Columns", "LEFT=RIGHT", "Compare two columns of unlike names. May be repeated."),
    ] = None,
    ignore: Annotated[
        list[str] | None, option("Columns", "COL", "Leave it out. May be repeated.")
    ] = None,
    pairs: Annotated[
        list[Path] | None,
        option(
            "Labels",
            "TABLE",
            "A left id, a right id, and 1 or 0 unless all match. May be repeated.",
        ),
    ] = None,
    test: Annotated[
        Path | None, option("Labels", "TABLE", "Pairs to score on, or ids and their entity.")
    ] = None,
    ask: Annotated[
        int | None,
        option("Labels", "N", "Label the most useful pairs: here into --pairs, or later in -o."),
    ] = None,
    one_to_one: Annotated[
        bool, _flag("--one-to-one", "Linking", "Link each record at most once.")
    ] = False,
    threshold: Annotated[
        float | None, option("Linking", "P", "The least probability (default: the best for F1).")
    ] = None,
    save: Annotated[Path | None, option("Linking", "FILE", "Keep what was learned.")] = None,
    model: Annotated[Path | None, option("Linking", "FILE", "Use what --save kept.")] = None,
    jobs: Annotated[int | None, option("Linking", "N", "Threads (default: all cores).")] = None,
    scheduler: Annotated[
        str | None, option("Linking", "ADDRESS", "A Dask cluster to run the blocks of records on.")
    ] = None,
    **reading: Any,
) -> None:
    """Find the records that are the same thing, in two tables or in one."""
    from marginlearn._base.settings import check_integer, check_number

    given = {"--model": model, "--save": save, "--ask": ask, "--match": match or None}
    given |= {"--ignore": ignore or None, "--test": test, "--report": report}
    given |= {"--explain": explain or None, "--json": as_json or None}
    _check_flags(given | {"--one-to-one": one_to_one or None, "--threshold": threshold})
    if ask is not None:
        check_integer("--ask", ask, 1)
    if threshold is not None:
        check_number("--threshold", threshold, 0, 1)
    pairs, is_asking = pairs or [], ask is not None and output is None and sys.stdin.isatty()
    _check_files(
        {"-o": output, "--report": report, "--save": save}, [left, right, test, model, *pairs]
    )
    if is_asking:
        _check_answers_file(pairs, [left, right, save])
    elif ask is not None and output is not None and output.is_file():
        _check_unanswered(output)
    if test is not None:
        test.stat()  # A mistyped name should not wait for the fit.

    known = pairs[:-1] if is_asking and not pairs[-1].exists() else pairs
    settings: dict[str, Any] = {"id": id, "jobs": jobs, "scheduler": scheduler, **reading}
    settings["verbose"] = sys.stderr.isatty()
    if model is None:
        columns: dict[str, Any] = {"match": _parse_matches(match or []), "ignore": ignore}
        linker = marginlearn.Linker().fit(left, right, known, **columns, **settings)
    else:
        linker = marginlearn.Linker.load(model).on(left, right, known, **settings)

    if ask is None:
        decision: dict[str, Any] = {"one_to_one": one_to_one, "threshold": threshold}
        result = linker.link(explain=explain, **decision)
        scores = None if test is None else linker.evaluate(test, **decision)
        if output is not None or not as_json:
            display.write_result([result], output)
        if report is not None:
            linker.report(report, test, **decision)
    elif is_asking:
        from marginlearn.cli._asking import ask_on_terminal

        ask_on_terminal(linker, ask, pairs, reading)  # type: ignore[arg-type]
        if save is not None:
            linker.learn([*filter(Path.exists, pairs)])
    else:
        display.write_result([result := linker.ask(ask)], output)
    if save is not None:
        linker.save(save)

    if as_json:
        display.print_json({"n_links": result.attrs["n_links"], "test": scores})
    elif not is_asking:
        lines = _questions(len(result)) if ask else _outcome(linker, result.attrs, scores)
        saved = [str(each) for each in (output, report, save) if each is not None]
        lines += [f"Saved {' and '.join(saved)}"] if saved else []
        print(*map(display.printable, lines), sep="\n", file=sys.stdout if output else sys.stderr)


def _check_flags(given: dict[str, Any]) -> None:
    for flag, others in _EXCLUSIVE.items():
        for other in others:
            if given[flag] is not None and given[other] is not None:
                raise InputError(f"{flag} cannot go with {other}; leave one of them out.")


def _check_files(outputs: dict[str, Path | None], inputs: list[Path | None]) -> None:
    from marginlearn.data.writing import TABLE_SUFFIXES, check_output

    named = {flag: path for flag, path in outputs.items() if path is not None}
    for flag, path in named.items():
        check_output(path, TABLE_SUFFIXES) if flag == "-o" else check_writable(path)
        check_not_an_input(path, *inputs, flag=flag)
    for first, second in itertools.combinations(named, 2):
        if named[first].resolve() == named[second].resolve():
            raise InputError(f"{first} and {second} name one file; give each its own.")


def _check_answers_file(pairs: list[Path], others: list[Path | None]) -> None:
    from marginlearn.data.writing import TABLE_SUFFIXES, check_output

    if not pairs:
        raise InputError(
            "--ask needs a file for its answers; add --pairs known.csv to answer here, or "
            "-o questions.csv to answer in a spreadsheet."
        )
    check_output(pairs[-1], TABLE_SUFFIXES)
    check_not_an_input(pairs[-1], *others, flag="--pairs")


def _check_unanswered(path: Path) -> None:
    from marginlearn.data import as_text, read_pair_table

    try:
        table = read_pair_table(path, {})
    except InputError:
        return
    if table and (same := table.find("same")) and any(as_text(table.frame[same])):
        raise InputError(
            f"{path} holds answers, which new questions would replace; pass it to --pairs, and "
            "give -o another name."
        )


def _parse_matches(assignments: list[str]) -> dict[str, str]:
    matches: dict[str, str] = {}
    for each in assignments:
        left, _, right = (part.strip() for part in each.partition("="))
        if not (left and right):
            raise InputError(f"--match takes LEFT=RIGHT, such as name=title, not {quoted(each)}.")
        if matches.setdefault(left, right) != right:
            raise InputError("--match names a column twice; give each one partner.")
    return matches


def _questions(count: int) -> list[str]:
    if not count:
        return ["No pair is left to ask about."]
    return [
        f"Chose {counted(count, 'pair')}. Write y or n in the column 'same', and pass the file "
        "to --pairs."
    ]


def _outcome(linker: "Linker", found: dict[str, Any], scores: dict[str, float] | None) -> list[str]:
    info = linker.info()
    compared = [each for each in info["fields"] if each["left"] and each["right"]]
    kinds = [f"{each['left']} ({each['kind']})" for each in compared]
    lines = [f"Compared {', '.join(kinds)}."]
    if alone := [each["left"] or each["right"] for each in info["fields"] if each not in compared]:
        lines += [f"Only one table has {listed(alone)}; --match pairs columns of unlike names."]
    sizes = [each["n_records"] for each in info["tables"]]
    if "n_entities" in found:
        what = f"{counted(found['n_entities'], 'entity')} among {counted(sizes[0], 'record')}"
    else:
        what = f"{counted(found['n_links'], 'link')} between {sizes[0]:,} and {sizes[1]:,} records"
    labels = f", with {counted(info['n_pairs'], 'labelled pair')} ({info['n_matches']:,} the same)"
    labels *= info["n_pairs"] > 0
    lines += [f"Found {what}{labels}, at a threshold of {found['threshold']:.3g}."]
    if scores is not None:
        names = {"precision": "precision", "recall": "recall", "f1": "F1"}
        shown = [f"{names[key]} {value:.1%}" for key, value in scores.items() if value >= 0]
        lines += [f"On the test pairs: {', '.join(shown) or 'no match, and no link'}."]
    return lines
