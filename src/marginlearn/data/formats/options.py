"""The options that override detection when a table is read, and the names of the formats."""

from typing import TypedDict

from marginlearn._base.errors import InputError, option, option_name, quoted, suggestion
from marginlearn._base.settings import check_choice, check_flag, check_integer

FORMAT_OF_SUFFIX = {
    ".csv": "csv",
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".npy", ".npz"], "numpy"),
    ".arff": "arff",
    ".libsvm": "libsvm",
}
FORMATS = list(dict.fromkeys(FORMAT_OF_SUFFIX.values()))
_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " "}


class ReadOptions(TypedDict, total=False):
    """The keywords that say how to read a file."""

    format: str | None
    sep: str | None
    quote: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header_row: int | None
    no_header: bool | None
    sheet: str | None


def checked_options(options: ReadOptions) -> ReadOptions:
    """Check the options, and spell out what they imply."""
    for name in options.keys() - ReadOptions.__optional_keys__:
        hint = suggestion(name, sorted(ReadOptions.__optional_keys__))
        raise TypeError(f"There is no keyword {quoted(name)}. {hint}")
    if options.get("format") is not None:
        check_choice(option_name("format"), options["format"], FORMATS)
    if options.get("quote") is not None:
        check_choice(option_name("quote"), options["quote"], ['"', "'", "none"])
    if options.get("no_header") is not None:
        check_flag("no_header", options["no_header"])
    if options.get("header_row") is not None:
        check_integer(option_name("header_row"), options["header_row"], 1)
        if options.get("no_header"):
            raise InputError(
                f"Pass {option('header_row')} or {option('no_header', True)}, not both."
            )
    sep, decimal, thousands = options.get("sep"), options.get("decimal"), options.get("thousands")
    if sep is not None and (len(sep := _SEPARATORS.get(sep, sep)) != 1 or sep in '"\r\n'):
        raise InputError(
            f"{option_name('sep')} must be one character, 'tab' or 'space', not {quoted(sep)}."
        )
    if decimal not in (None, ".", ","):
        raise InputError(f"{option_name('decimal')} must be '.' or ',', not {quoted(decimal)}.")
    if thousands is not None and (
        len(thousands) != 1 or thousands.isalnum() or thousands == decimal
    ):
        raise InputError(
            f"{option_name('thousands')} must be one mark, and not that of decimals; "
            f"it is {quoted(thousands)}."
        )
    return options | {"sep": sep, "decimal": decimal or {".": ",", ",": "."}.get(thousands or "")}


def format_remedy() -> str:
    return f"pass {option('format')} if it is one of those that are read: {', '.join(FORMATS)}"
