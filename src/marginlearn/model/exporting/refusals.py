"""Say what cannot be exported, and what to do instead."""

from marginlearn._base.errors import InputError, option


def head_refusal(what: str, remedy: str) -> InputError:
    """Refuse a head, or a setting of one. The stages before it can still be written."""
    return InputError(
        f"{what} cannot be exported; pass {option('embedding_only', True)} to stop at the "
        f"embedding, or fit again with {remedy}."
    )


def metric_refusal(what: str, remedy: str) -> InputError:
    return InputError(f"{what} cannot be exported; fit again with {remedy}.")
