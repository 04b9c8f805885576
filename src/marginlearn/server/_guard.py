"""Refuse a request before it costs anything: a stranger's, another site's, or one too many."""

import asyncio
import ipaddress
import re
import secrets

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marginlearn._base.errors import quoted
from marginlearn.server import _limits as limits
from marginlearn.server._replies import failure

OPEN_PATHS = ("/", "/health", "/openapi.json")  # They tell nothing of the model.


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware that checks the headers, reads the body, and lets no traceback out."""

    def __init__(self, app: ASGIApp, host: str, token: str | None) -> None:
        self._app, self._token = app, token
        self._names = {"localhost", host.lower()}
        self._sizes: dict[int, int] = {}  # of the body of each request that is under way

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._check_caller(request)
            if scope["path"] not in OPEN_PATHS or request.method != "GET":
                self._reserve(request, 0)
            if request.method == "POST":
                receive = _replaying(await self._body(request), receive)
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            await failure(error)(scope, receive, send)
        finally:
            self._sizes.pop(id(request), None)

    def _check_caller(self, request: Request) -> None:
        if self._token is None:
            # Another site may point its own name at this address. It cannot know a token.
            name = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]").lower()
            if name not in self._names and not is_loopback(name):
                raise HTTPException(
                    403,
                    f"The Host {quoted(name)} is not this machine; use localhost, or start the "
                    "server with MARGINLEARN_TOKEN.",
                )
        elif request.scope["path"] not in OPEN_PATHS:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.strip().encode(), self._token.encode())
            if not is_right or scheme.lower() != "bearer":
                raise HTTPException(
                    401,
                    "The token is missing or wrong; send the header Authorization: Bearer TOKEN.",
                    {"WWW-Authenticate": "Bearer"},
                )

    def _reserve(self, request: Request, size: int) -> None:
        """Count a request, with so many bytes, among those under way."""
        if size > limits.BODY_BYTES:
            raise HTTPException(
                413,
                f"The body is over the limit of {limits.BODY_BYTES:,} bytes; "
                "send fewer or smaller items.",
            )
        self._sizes[id(request)] = size
        is_full = len(self._sizes) > limits.QUEUED_REQUESTS
        if is_full or sum(self._sizes.values()) > limits.QUEUED_BYTES:
            raise HTTPException(
                503,
                f"The queue is full, at {limits.QUEUED_REQUESTS} requests or "
                f"{limits.QUEUED_BYTES:,} bytes; try again in a moment.",
                {"Retry-After": "1"},
            )

    async def _body(self, request: Request) -> bytes:
        self._reserve(request, declared := int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > declared:
                        self._reserve(request, len(body))
        except TimeoutError:
            message = f"The body took over {limits.BODY_SECONDS} seconds; send fewer items."
            raise HTTPException(408, message, {"Connection": "close"}) from None
        return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    messages: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay
