"""Write a model to its file, and read it from one of any released format."""

from typing import Any

from marginlearn._base.errors import InputError, quoted
from marginlearn._base.files import FilePath
from marginlearn.model.serialization.consistency import is_consistent, try_every_stage
from marginlearn.model.serialization.migrations import MIGRATIONS
from marginlearn.model.serialization.stored_types import (
    OWN_NETWORK,
    UnknownKindError,
    from_tree,
    to_tree,
)
from marginlearn.model.state.fitted import FittedModel
from marginlearn.storage._archive import Format, damaged, read_archive, write_archive

FORMAT = Format("marginlearn model", 3, ("settings", "model"))

# How an edit shows in a file that is too old to have checksums.
_EDITED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


def write_model(path: FilePath, settings: dict[str, Any], fitted: FittedModel, info: Any) -> None:
    write_archive(path, FORMAT, {"settings": settings, "model": to_tree(fitted)}, info)


def read_model(path: FilePath, network: Any) -> tuple[dict[str, Any], FittedModel]:
    """Return the settings and the model. If the checksums hold, any other error is a bug."""
    version, parts, has_checksums = read_archive(path, FORMAT)
    tree = parts.pop("model")
    try:
        for number in range(version, FORMAT.version):
            tree = MIGRATIONS[number](tree)
        fitted = from_tree(tree, network)
        if (is_sound := is_consistent(fitted)) and not has_checksums:
            try_every_stage(fitted)
    except UnknownKindError as error:
        if error.args == (OWN_NETWORK,):
            raise InputError(
                f"{path} holds the weights of a network of your own; "
                "open it in Python, with Model.load(path, network=module)."
            ) from None
        raise InputError(
            f"{path} holds a {quoted(*error.args)}, which this release does not know; "
            "upgrade marginlearn."
        ) from None
    except RuntimeError as error:  # It is how torch refuses weights.
        if network is None:
            raise
        raise InputError(
            f"The weights in {path} do not fit this network; "
            "give a module of the same build as the one that was fitted."
        ) from error
    except _EDITED as error:
        if has_checksums or isinstance(error, ImportError):
            raise
        raise damaged(path, FORMAT) from error
    if not is_sound:
        raise damaged(path, FORMAT)
    return parts["settings"], fitted
