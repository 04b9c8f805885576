"""Every released name, signature, command and flag is still accepted. Additions are welcome."""

import json
from pathlib import Path

import pytest
from released import interface

RECORDS = sorted(Path(__file__).parent.glob("*/interface.json"))
each_release = pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.parent.name)


def breaks(released, current, compare):
    return [
        f"{name} {each}" for name in released for each in compare(released[name], current.get(name))
    ]


def test_a_release_is_on_record():
    assert RECORDS


@each_release
def test_released_python_calls_are_still_accepted(record):
    released = json.loads(record.read_text("utf-8"))["python"]
    assert breaks(released, interface.describe_python(), interface.python_breaks) == []


@each_release
def test_released_command_lines_are_still_accepted(record):
    released = json.loads(record.read_text("utf-8"))["commands"]
    assert breaks(released, interface.describe_commands(), interface.command_breaks) == []


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        (lambda a, b=1, *, c=2, **rest: 0, []),
        (lambda a, b=1, c=2, *, new=3, **more: 0, []),
        (lambda a, *, c=2, **rest: 0, ["lost b"]),
        (lambda a, new=0, b=1, *, c=2, **rest: 0, ["moved b"]),
        (lambda a, *, b=1, c=2, **rest: 0, ["made b keyword_only"]),
        (lambda a, b=1, *, c=3, **rest: 0, ["changed the default of c from 2 to 3"]),
        (lambda a, b=1, *, c=2, new, **rest: 0, ["requires the new new"]),
        (lambda a, b=1, *, c=2: 0, ["lost its variadic rest"]),
    ],
)
def test_only_a_signature_that_breaks_a_caller_is_reported(current, expected):
    released = interface.describe(lambda a, b=1, *, c=2, **rest: 0)
    assert interface.python_breaks(released, interface.describe(current)) == expected


FLAG = {"values": 1, "repeats": True, "required": False, "default": 5}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"-k": FLAG, "--new": FLAG}, []),
        ({"--new": FLAG}, ["lost -k"]),
        ({"-k": FLAG, "--new": FLAG | {"required": True}}, ["requires --new"]),
        ({"-k": FLAG | {"values": 2}}, ["takes other values for -k"]),
        ({"-k": FLAG | {"repeats": False}}, ["takes other values for -k"]),
        ({"-k": FLAG | {"default": 6}}, ["changed the default of -k"]),
    ],
)
def test_only_a_flag_that_breaks_a_command_line_is_reported(flags, expected):
    released, current = ({"arguments": [], "flags": each} for each in ({"-k": FLAG}, flags))
    assert interface.command_breaks(released, current) == expected
