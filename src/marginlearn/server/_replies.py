"""Replies, and the one line that each kind of failure becomes."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException as Refusal

from marginlearn._base.errors import InputError, quoted

log = logging.getLogger("marginlearn.server")


def reply(
    content: Mapping[str, Any],
    warnings: Sequence[str] = (),
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Reply in JSON, with null for a number that JSON lacks."""
    content = {**content, "warnings": warnings} if warnings else content
    body = to_json(content, inf_nan_mode="null", fallback=_plain)
    return Response(body, status, headers, "application/json")


def failure(error: Exception) -> Response:
    """Say what went wrong. Only the log has the text of an error that nobody foresaw."""
    status, headers = 422, None
    if isinstance(error, Refusal):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        message = _invalid(error.errors()[0])
    elif isinstance(error, InputError):
        message = str(error)
    elif isinstance(error, MemoryError):
        status, message = 503, "The memory ran out; send fewer items, or use a larger machine."
    else:
        log.error("Error: a request failed with %.300r.", error)
        status, message = 500, "The server failed on this request; see its log."
    return reply({"error": message}, status=status, headers=headers)


async def handle(request: Request, error: Exception) -> Response:
    """Reply to what a route or the router raised."""
    if isinstance(error, Refusal) and not isinstance(error, HTTPException):  # the router's own
        asked = f"{request.method} {quoted(request.scope['path'])}"
        message = f"This server has no route {asked}; see /openapi.json for those it has."
        error = HTTPException(error.status_code, message, dict(error.headers or {}))
    return failure(error)


def _invalid(fault: Mapping[str, Any]) -> str:
    if len(fault["loc"]) < 2:
        return 'The body is no JSON object; send one such as {"items": [...]}.'
    key = quoted(fault["loc"][1])
    match fault["type"]:
        case "extra_forbidden":
            return f"This route takes no key {key}; see /openapi.json for those it takes."
        case "missing":
            return f"The body lacks the key {key}; add it."
        case "too_long" if len(fault["loc"]) == 2:
            return (
                f"The list {key} has {len(fault['input']):,} entries, and the limit is "
                f"{fault['ctx']['max_length']:,}; send them in several requests."
            )
    cause = fault["msg"].removesuffix(".").replace(" after validation", "")
    return f"The value of {key} is not valid ({cause}); see /openapi.json for what it takes."


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
