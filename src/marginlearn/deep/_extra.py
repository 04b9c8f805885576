"""The check for the ``deep`` extra."""

from marginlearn._base.errors import MissingExtraError


def require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            'Deep methods need PyTorch; run pip install "marginlearn[deep]", '
            'or in a clone pip install ".[deep]".'
        ) from error
