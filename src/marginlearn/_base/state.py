"""An object's state as JSON settings plus arrays, so that storing it needs no pickle."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginlearn._base.errors import InputError, quoted

_PLAIN = (type(None), bool, int, float, str)


class UnknownKindError(LookupError):
    """The state names a class that the codec was not given."""


class NotSuppliedError(LookupError):
    """The state names an object of the caller's own, and the codec was not given it."""


@dataclass
class StateCodec:
    """Turns values into JSON and back, keeping their arrays aside in ``arrays``.

    Only the classes in ``kinds`` can be stored or built, each under its name there. Their state
    is what ``__getstate__`` gives, so renaming such an attribute changes the file format.
    Of the objects in ``supplied`` only the name is stored, so decoding needs them again.
    """

    kinds: Mapping[str, type]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    supplied: Mapping[str, Any] = field(default_factory=dict)

    def encode(self, value: Any, place: str) -> Any:
        """``place`` is the value's path from the top, and names its arrays."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list | tuple):
            return [self.encode(item, f"{place}/{index}") for index, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": self._encode_objects(value, place)}
            self.arrays[place] = value
            return {"array": place}
        if isinstance(value, dict):
            return {"mapping": self._encode_items(value, place)}
        for name, known in self.supplied.items():
            if value is known:
                return {"supplied": name}
        for name, kind in self.kinds.items():
            if type(value) is kind:
                state: Any = value.__getstate__() or {}
                state = {key: item for key, item in state.items() if key != "_sklearn_version"}
                return {"kind": name, "state": self._encode_items(state, place)}
        raise _unsavable(value, place)

    def decode(self, encoded: Any) -> Any:
        match encoded:
            case list():
                return [self.decode(item) for item in encoded]
            case {"array": place}:
                return self.arrays[place]
            case {"objects": items}:
                return np.array(items, dtype=object)
            case {"mapping": items}:
                return {key: self.decode(item) for key, item in items.items()}
            case {"supplied": name}:
                if self.supplied.get(name) is None:
                    raise NotSuppliedError(name)
                return self.supplied[name]
            case {"kind": name, "state": items}:
                if name not in self.kinds:
                    raise UnknownKindError(quoted(name))
                return _restored(self.kinds[name], self.decode({"mapping": items}))
        return encoded

    def _encode_objects(self, objects: NDArray[Any], place: str) -> Any:
        """They are read back as they stand, so each must be a plain value."""
        plain = [each.item() if isinstance(each, np.generic) else each for each in objects.flat]
        for each in plain:
            if not isinstance(each, _PLAIN):
                raise _unsavable(each, place)
        return np.array(plain, dtype=object).reshape(objects.shape).tolist()

    def _encode_items(self, items: Mapping[str, Any], place: str) -> dict[str, Any]:
        """A key may be a user's column name, which need not suit a file's name."""
        return {
            key: self.encode(item, f"{place}/{key if key.isidentifier() else number}")
            for number, (key, item) in enumerate(items.items())
        }


def _restored(kind: type, stored: dict[str, Any]) -> Any:
    """A setting that is newer than the file takes its default."""
    state = stored | _defaults_of(kind) | stored  # in the stored order, so it saves the same
    if is_dataclass(kind) and any(each.name not in state for each in fields(kind)):
        raise ValueError(f"a {kind.__name__} lacks a field")
    instance: Any = object.__new__(kind)
    getattr(instance, "__setstate__", vars(instance).update)(state)
    return instance


@cache
def _defaults_of(kind: type) -> dict[str, Any]:
    settings = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in settings if each.default is not each.empty}


def _unsavable(value: Any, place: str) -> InputError:
    return InputError(
        f"Cannot save {place}, a {type(value).__name__}; use numbers, text or arrays."
    )
