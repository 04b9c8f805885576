"""Describe the public interface as plain data, and find what a later one no longer accepts.

`checks/record_release.py` runs this file against a release, and the tests against today's code.
"""

import inspect
from contextlib import suppress
from importlib import import_module
from unittest import mock

import typer

from marginlearn.cli import main

MODULES = [
    "marginlearn",
    "marginlearn.constraints",
    "marginlearn.deep",
    "marginlearn.distances",
    "marginlearn.evaluation",
    "marginlearn.report",
]
SPECIAL_METHODS = {"__call__", "__contains__", "__getitem__", "__iter__", "__len__"}
# Their signatures are scikit-learn's to change, so only their presence is recorded.
FROM_SCIKIT_LEARN = {
    "fit_transform",
    "get_feature_names_out",
    "get_params",
    "score",
    "set_output",
    "set_params",
}
POSITIONAL = ("positional_only", "positional_or_keyword")
VARIADIC = ("var_positional", "var_keyword")


def describe_python():
    """Map each public name, such as ``marginlearn.Model.fit``, to its kind and parameters."""
    described = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            described[path] = describe(value)
            if inspect.isclass(value):
                described |= {f"{path}.{key}": each for key, each in _members(value).items()}
    return described


def describe(value):
    """Give an object's kind and, if it is ours and can be called, its parameters."""
    if inspect.ismodule(value):
        return {"kind": "module"}
    if inspect.isclass(value) and issubclass(value, BaseException):
        bases = [each.__name__ for each in value.__mro__ if each.__module__ == "builtins"]
        return {"kind": "exception", "bases": bases}
    if not callable(value):
        return {"kind": "attribute"}
    parameters = [
        {"name": each.name, "kind": each.kind.name.lower()}
        | ({} if each.default is each.empty else {"default": repr(each.default)})
        for each in inspect.signature(value).parameters.values()
    ]
    return {"kind": "class" if inspect.isclass(value) else "function", "parameters": parameters}


def _members(cls):
    ours = [each for each in cls.__mro__ if each.__module__.startswith("marginlearn")]
    members = {name: {"kind": "function"} for name in FROM_SCIKIT_LEARN if hasattr(cls, name)}
    for name in {name for each in ours for name in vars(each)}:
        is_generated = name.startswith("set_") and name.endswith("_request")  # by scikit-learn
        if name in SPECIAL_METHODS or not (name.startswith("_") or is_generated):
            members[name] = describe(getattr(cls, name))
    return dict(sorted(members.items()))


def describe_commands():
    """Map each command, such as ``marginlearn fit``, to its arguments and flags."""
    # `main` is the one public name of the command line, so the app is caught as it is called.
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=0) as call,
        suppress(SystemExit),
    ):
        main(["--help"])
    program = typer.main.get_command(call.call_args.args[0])
    commands = {f"marginlearn {name}": each for name, each in program.commands.items()}
    return {name: _command(each) for name, each in {"marginlearn": program, **commands}.items()}


def _command(command):
    arguments, flags = [], {}
    for each in command.params:
        described = {
            "values": 0 if getattr(each, "is_flag", False) else each.nargs,
            "repeats": bool(each.multiple),
            "required": bool(each.required),
            "default": each.default if isinstance(each.default, str | int | float) else None,
        }
        if each.param_type_name == "argument":
            arguments.append(described)
        else:
            flags |= dict.fromkeys([*each.opts, *each.secondary_opts], described)
    return {"arguments": arguments, "flags": flags}


def python_breaks(released, current):
    """List the ways in which a use of the released name could fail on the current one."""
    if current is None:
        return ["is gone"]
    if current["kind"] != released["kind"]:
        return [f"is a {current['kind']}, and was a {released['kind']}"]
    lost = set(released.get("bases", [])) - set(current.get("bases", []))
    breaks = [f"is no longer a {name}" for name in sorted(lost)]
    if "parameters" in released and "parameters" in current:
        breaks += _signature_breaks(released["parameters"], current["parameters"])
    return breaks


def _signature_breaks(released, current):
    by_name = {each["name"]: each for each in current}
    order = [each["name"] for each in current if each["kind"] in POSITIONAL]
    for position, old in enumerate(released):
        name, kind = old["name"], old["kind"]
        if kind in VARIADIC:
            if all(each["kind"] != kind for each in current):
                yield f"lost its variadic {name}"
        elif (new := by_name.get(name)) is None:
            yield f"lost {name}"
        elif new["kind"] not in (kind, "positional_or_keyword"):
            yield f"made {name} {new['kind']}"
        elif kind in POSITIONAL and order.index(name) != position:
            yield f"moved {name}"
        elif "default" in old and new.get("default") != old["default"]:
            yield f"changed the default of {name} from {old['default']} to {new.get('default')}"
    for name in sorted(by_name.keys() - {each["name"] for each in released}):
        if "default" not in by_name[name] and by_name[name]["kind"] not in VARIADIC:
            yield f"requires the new {name}"


def command_breaks(released, current):
    """List the ways in which a released command line could fail on the current command."""
    if current is None:
        return ["is gone"]
    before, now = (
        {f"argument {number}": each for number, each in enumerate(command["arguments"], 1)}
        | command["flags"]
        for command in (released, current)
    )
    breaks = [
        f"requires {name}"
        for name, new in now.items()
        if new["required"] and not before.get(name, {}).get("required")
    ]
    for name, old in before.items():
        if (new := now.get(name)) is None:
            breaks.append(f"lost {name}")
        elif new["values"] != old["values"] or old["repeats"] > new["repeats"]:
            breaks.append(f"takes other values for {name}")
        elif not old["required"] and new["default"] != old["default"]:
            breaks.append(f"changed the default of {name}")
    return breaks
